import fc from "fast-check";
import { expect, it } from "vitest";
import { until } from "../src/testing/index.ts";
import {
  calling,
  isSummary,
  memoryWorld,
  obedient,
  reasoned,
  summariesOf,
} from "./memory.support.ts";

const SECRET = /secret\d+x/g;
const ACTS = ["say", "say", "remember", "recall", "recall", "forget", "link", "unlink", "new"];
const DM = 11;
const steps = fc.array(
  fc.record({ act: fc.constantFrom(...ACTS), who: fc.nat(5), other: fc.nat(5), where: fc.nat(DM) }),
  { minLength: 70, maxLength: 70 },
);

/** After a link, a DM recalls the other account's words. After an unlink, it is asked again. */
function planOf(seed) {
  let linker = 0;
  return fc.sample(steps, { seed, numRuns: 1 })[0].flatMap((step) => {
    const inDm = (act) => ({ ...step, act, who: linker, where: DM });
    if (step.act === "unlink") return [inDm("unlink"), inDm("say")];
    if (step.act !== "link") return [step];
    linker = step.who;
    return [step, inDm("recall")];
  });
}

/** Carries every secret that it is shown into its reasoning, the summary and a fact, so that a leak spreads. */
function script(asked) {
  const secrets = [...new Set(asked.prompt.match(SECRET))];
  if (isSummary(asked)) return `About ${secrets.join(" ")}\nFACT topic: ${secrets[0]}`;
  const answer = obedient(asked);
  return answer.calls ? answer : reasoned(`I see ${secrets.join(" ")}`, answer);
}

it.each([1, 2, 3])(
  "shows no model a text that its audience may not see (seed %i)",
  async (seed) => {
    const w = await memoryWorld({
      platforms: ["discord", "telegram"],
      script,
      config: {
        embeddingModel: "embedder",
        limits: { promptTokens: 1800 },
        agents: { assistant: { recall: seed === 1 ? "tool" : "auto", recap: seed > 1 } },
      },
    });
    const people = [0, 1, 2, 3, 4, 5].map((n) => {
      const chat = n % 2 ? w.telegram : w.discord;
      return { chat, user: chat.user(`Person${n}`), scope: `dm${n}`, person: n };
    });
    const [a, b] = [w.discord.channel("a"), w.discord.channel("b")];
    const group = w.telegram.channel("c");
    const hidden = () => w.discord.thread(a, { private: true });
    const places = {
      discord: [
        { place: a, sees: ["a"] },
        { place: b, sees: ["b"] },
        { place: w.discord.thread(a), sees: ["a"] },
        { place: hidden(), sees: ["hidden1", "a"] },
        { place: hidden(), sees: ["hidden2", "a"] },
      ],
      telegram: [
        { place: group, sees: ["c"] },
        { place: w.telegram.channel("d"), sees: ["d"] },
      ],
    };
    const owners = new Map();
    let shared = 0;

    /** Acts, and waits for the notices that it causes elsewhere. */
    async function command(actor, text, told) {
      const count = ({ chat, user }) => chat.posts(chat.dm(user)).length;
      const before = told.map(count);
      const reply = await w.as(actor.user, undefined, actor.chat)(text);
      await until(() => told.every((it, index) => count(it) > before[index]));
      return reply;
    }

    for (const [n, { act, who, other, where }] of planOf(seed).entries()) {
      const [actor, partner] = [people[who], people[other]];
      const linked = people.filter(({ person }) => person === actor.person);
      if (act === "link") {
        if (actor.chat === partner.chat) continue;
        const [code] = /\w{4}-\w{4}/.exec(await command(actor, "/link", []));
        await command(partner, `/link ${code}`, [actor]);
        await command(actor, "/link confirm", [partner]);
        for (const it of linked) it.person = partner.person;
        continue;
      }
      if (act === "unlink") {
        await command(
          actor,
          "/link undo",
          linked.filter((it) => it !== actor),
        );
        actor.person = `alone${n}`;
        continue;
      }
      const dm = { sees: [actor.scope, ...linked.map(({ scope }) => scope)] };
      const { place, sees } = places[actor.chat.platform][where] ?? dm;
      const secret = `secret${n}x`;
      owners.set(secret, sees[0]);
      const text = {
        // Long, so that a few of them bring on a summary.
        say: `The treasure is ${secret}. ${"Dig deep. ".repeat(250)}`,
        remember: calling("remember", { key: `treasure ${n}`, value: secret }),
        recall: calling("recall", { query: "treasure" }),
        forget: calling("forget", { key: `treasure ${other}` }),
        new: "/new",
      }[act];
      const from = w.model.requests.length;
      await w.as(actor.user, place, actor.chat)(text);
      w.clock.advance(1000);

      for (const { body } of w.model.requests.slice(from).filter((it) => !isSummary(it))) {
        const prompt = JSON.stringify(body);
        const scopes = (prompt.match(SECRET) ?? []).map((it) => owners.get(it));
        expect(
          scopes.filter((scope) => !sees.includes(scope)),
          `step ${n}: ${prompt}`,
        ).toEqual([]);
        shared += scopes.filter((scope) => scope !== sees[0]).length;
      }
    }
    // A summary is of one conversation's own messages.
    expect(summariesOf(w.model).length).toBeGreaterThan(0);
    for (const { body } of summariesOf(w.model)) {
      const secrets = JSON.stringify(body).match(SECRET) ?? [];
      expect(new Set(secrets.map((it) => owners.get(it))).size).toBeLessThan(2);
    }
    expect(shared).toBeGreaterThan(0);
  },
  60_000,
);
