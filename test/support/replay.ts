import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { defineTool, z } from "../../src/index.ts";
import { until } from "../../src/testing/index.ts";
import { world } from "./world.ts";

export const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

export const call = (name, input) => ({ calls: [{ name, input }] });
export const looksUp = ({ results }) =>
  results.length > 0
    ? `It says ${results.at(-1).split("\n").at(-1)}`
    : call("stock", { item: "tea" });

/** A hub with a read and a write, which count how often they run. */
export async function shop({ agent, config, run, ...options } = {}) {
  const ran = [];
  const tool = (name, effect) =>
    defineTool({
      name,
      description: name,
      input: z.object({ item: z.string() }),
      effect,
      async run({ item }) {
        ran.push(name);
        return (await run?.()) ?? `${ran.length} of ${item}`;
      },
    });
  const assistant = { instructions: "Be brief.", tools: ["stock", "order"], ...agent };
  const it = await world({
    script: looksUp,
    tools: [tool("stock", "read"), tool("order", "write")],
    config: { agents: { assistant }, ...config },
    ...options,
  });
  const post = (path, body) => it.api.call("POST", path, body);
  return Object.assign(it, {
    ran,
    async configure(changed) {
      writeFileSync(join(it.folder, "partyline.yaml"), JSON.stringify(changed));
      await it.restart();
    },
    /** The latest run of the conversation that was last active. */
    async lastRun() {
      const [{ id, firstAgent }] = (await it.api.get("/v1/conversations")).conversations;
      const path = `/v1/agents/${firstAgent}/conversations/${id}/history`;
      return (await it.api.get(path)).messages.at(-1).run;
    },
    prompts: async (run) => (await it.api.get(`/v1/runs/${run}/prompts`)).prompts,
    replay: (run, body) => post(`/v1/runs/${run}/replay`, body),
    async fork(run) {
      const { status, body } = await post(`/v1/runs/${run}/fork`);
      expect(status).toBe(201);
      const path = `/v1/agents/${body.agent}/conversations/${body.id}`;
      const history = async () => (await it.api.get(`${path}/history`)).messages;
      const state = () => it.api.get(`${path}/state`);
      async function ask(content) {
        await post(`${path}/messages`, { content });
        await until(() => state().then((now) => !now.run && now.waiting === 0));
        return (await history()).at(-1);
      }
      return { ...body, path, history, state, ask };
    },
  });
}
