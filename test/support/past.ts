import { expect } from "vitest";
import { calling, tool } from "./tools.ts";
import { world } from "./world.ts";

const NOW = Date.parse("2027-03-01T10:00:00Z");
const FILE = Buffer.from("A file with a NUL \0 and 語.");

function script(asked) {
  if (asked.results.length > 0) return `Results: ${asked.results}`;
  const [, name, input] = /^call (\w+) (.*)/m.exec(asked.said) ?? [];
  if (name) return calling([name, JSON.parse(input)])(asked);
  return `Heard: ${asked.said.split("\n").filter((line) => /^\w/.test(line))}`;
}

/** The same hub each time, an `hour` after the last. `env` says where its store is. */
export function hubOn(env, hour, platforms = []) {
  const refund = tool("refund", undefined, { effect: "write" });
  const report = tool("report", () => FILE.toString().repeat(5000));
  const agents = {
    assistant: { tools: ["refund", "report", "remember", "recall"], handoffs: ["billing"] },
    billing: { description: "Invoices" },
  };
  const now = NOW + hour * 3_600_000;
  return world({ env, now, platforms, script, tools: [refund, report], config: { agents } });
}

/** Uses every feature of a hub, stops it, and gives what the API then showed. */
export async function livePast(env) {
  const it = await hubOn(env, 0, ["telegram"]);
  const { api, chat } = it;
  await chat.ask(chat.admin, chat.dm(chat.admin), "Hello from Telegram");
  await chat.ask(chat.user("Ana"), chat.channel("team"), "Hello, team", { mention: true });
  const [notes, waiting, handed] = [await api.open(), await api.open(), await api.open()];
  await notes.ask("The heron nests by the old mill, 語 and \0 included");
  await notes.ask('call remember {"key":"city","value":"Lisbon"}');
  await notes.ask("call report {}");
  await notes.ask('call recall {"query":"mill"}');
  await waiting.ask('call refund {"order":7}');
  await handed.ask('call handoff {"to":"billing","reason":"An invoice"}');
  await api.call("POST", "/v1/schedules", { when: "0 9 * * 1", prompt: "Sum up the week" });
  const token = await api.call("POST", "/v1/tokens", { name: "script", role: "member" });

  const paths = [
    ...[notes, waiting, handed].flatMap(({ path }) => [`${path}/history`, `${path}/state`]),
    ...["facts", "approvals", "audit", "schedules", "tokens", "runs"].map((name) => `/v1/${name}`),
  ];
  const views = {};
  for (const path of paths) {
    const { status, body } = await api.call("GET", path);
    expect([path, status]).toEqual([path, 200]);
    views[path] = body;
  }
  await it.stop();
  return { views, secret: token.body.secret, notes: notes.path, waiting: waiting.path };
}

/** Starts a hub on what `livePast` left. It must show the same, and carry on from there. */
export async function expectPast(env, past) {
  const { api, model } = await hubOn(env, 1);
  for (const [path, view] of Object.entries(past.views)) {
    expect(await api.get(path), path).toMatchObject(view);
  }
  expect((await api.as(past.secret).call("GET", "/v1/agents")).status).toBe(200);

  const found = await (await api.open()).ask('call recall {"query":"heron"}');
  expect(found.content).toContain("nests by the old mill");
  expect(model.requests.at(-1).prompt).toContain("Lisbon");

  const [{ id }] = past.views[`${past.waiting}/state`].approvals;
  await api.call("POST", `/v1/approvals/${id}`, { decision: "approve" });
  await api.call("POST", `${past.notes}/messages`, { content: "Still there?" });
  const history = async (path) => JSON.stringify(await api.get(`${path}/history`));
  await expect.poll(() => history(past.waiting), { timeout: 20_000 }).toContain("refund ran");
  await expect.poll(() => history(past.notes), { timeout: 20_000 }).toMatch(/Heard: .*Still there/);
}
