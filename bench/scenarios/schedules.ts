import Database from "better-sqlite3";
import { openChats } from "../chats.ts";
import { measureBot, metered, standardLoad } from "../load.ts";
import { restAt } from "../rest.ts";
import { type Rig, withRig } from "../rig.ts";
import type { Row, Scenario } from "../scenario.ts";
import { rounded } from "../table.ts";

const CREATORS = 20;
const HALF_A_YEAR_MS = 182 * 86_400_000;

/** Jobs, each with its own owner and DM: adding them, living with them, and all coming due at once. */
export const schedules: Scenario = async function* (settings) {
  for (const count of settings.quick ? [40] : [100, 10_000]) {
    yield* await withRig(settings, {}, (rig) => measureJobs(rig, count));
  }
};

async function measureJobs(rig: Rig, count: number): Promise<Row[]> {
  const chats = await openChats(rig, "telegram");
  const jobs = Array.from({ length: count }, () => ({
    chat: chats.open(),
    turn: rig.script.begin(),
  }));
  const when = `0 9 1 ${new Date(Date.now() + HALF_A_YEAR_MS).getMonth() + 1} *`;

  let hub = await rig.startHub();
  const { json } = restAt(rig, hub.url);
  const unsent = jobs.values();
  async function create() {
    for (const { chat, turn } of unsent) {
      const owner = `telegram:${chat.user.id}`;
      await json("/v1/schedules", { when, prompt: turn.question, owner });
    }
  }
  const adding = await metered(rig, count, () =>
    Promise.all(Array.from({ length: CREATORS }, create)),
  );
  await hub.stop();

  const load = { ...standardLoad(rig.settings), turns: 3, alone: 10 };
  const start = async () => {
    hub = await rig.startHub();
  };
  const resting = await measureBot(rig, chats, { start, load });
  await hub.stop();

  makeDue(rig);
  const due = await metered(rig, count, () =>
    Promise.all([start(), ...jobs.map(({ chat, turn }) => chat.sees(turn.answer))]),
  );
  chats.verify();

  const name = `${rounded(count)} schedules`;
  return [
    {
      name: `Plain turns beside ${name}`,
      figures: { ...resting, other: adding.cpu },
      unit: "ms of CPU to add a job",
    },
    { name: `${name} due at once, start-up included`, figures: due },
  ];
}

/** The hub has the real clock, so the jobs are moved instead. */
function makeDue({ store }: Rig) {
  const db = new Database(store);
  db.prepare("UPDATE schedules SET next_at = ?").run(Date.now());
  db.close();
}
