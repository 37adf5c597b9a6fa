import Database from "better-sqlite3";
import { openChats } from "../chats.ts";
import { WEEK_MS, writeCrowd } from "../history.ts";
import { converse } from "../load.ts";
import { restAt } from "../rest.ts";
import { type Rig, withRig } from "../rig.ts";
import { percentile, type Row, type Scenario } from "../scenario.ts";
import { rounded } from "../table.ts";

const ROUNDS = 5;

/** The console's queries over HTTP: the slowest on a small store, and each on a large one. */
export const consoleQueries: Scenario = async function* (settings) {
  for (const conversations of settings.quick ? [100] : [1000, 100_000]) {
    const rows = await withRig(settings, {}, (rig) => rig.watch(timeQueries(rig, conversations)));
    const p50 = Math.max(...rows.map(({ figures }) => figures.p50 ?? 0));
    const name = `The console's slowest query, ${rounded(conversations)} conversations`;
    yield { name, figures: { p50 } };
    if (conversations > 1000) yield* rows;
  }
};

async function timeQueries(rig: Rig, conversations: number): Promise<Row[]> {
  const long = await writeCrowd(rig.dataDir, { conversations, events: conversations / 10 });
  addRecords(rig.store);
  const chats = await openChats(rig, "telegram");
  const { json, open } = restAt(rig, (await rig.startHub()).url);
  for (let n = 0; n < conversations / 100; n++) {
    const owner = `telegram:${chats.open().user.id}`;
    await json("/v1/schedules", { when: "0 9 29 2 *", prompt: "Report", owner });
  }
  await converse(rig, await open(), 10);
  const [{ id: run }] = (await json("/v1/runs")).runs;

  const rows: Row[] = [];
  for (const [name, path, wanted] of queriesOn(long, run)) {
    const times: number[] = [];
    while (times.length < ROUNDS) {
      const began = performance.now();
      const answer = JSON.stringify(await json(path));
      times.push(performance.now() - began);
      if (!answer.includes(wanted)) throw new Error(`${path} gave ${answer.slice(0, 300)}`);
    }
    rows.push({ name: `The console: ${name}`, figures: { p50: percentile(times, 0.5) } });
  }
  return rows;
}

/** A fact, an audit entry, an ignored message and a failed letter for each conversation. */
function addRecords(store: string) {
  const db = new Database(store);
  const each = "FROM conversations c JOIN channels h ON h.id = c.channel";
  db.exec(`
    INSERT INTO facts (scope, key, value, origin, identity, conversation, at)
      SELECT dm_with, 'city', 'Lund', 'told', dm_with, c.id, updated_at ${each};
    INSERT INTO audit (at, action, actor, subject, conversation, why, detail)
      SELECT updated_at, 'access.role', 'hub', dm_with, c.id, 'Made up', '{}' ${each};
    INSERT INTO inbox (key, conversation, identity, state, reason, at, due_at)
      SELECT c.id, c.id, dm_with, 'ignored', 'Made up', updated_at, 0 ${each};
    INSERT INTO outbox (id, conversation, platform, lane, state, owner, error, at, owed_from)
      SELECT c.id, c.id, platform, c.id, 'failed', '', 'Made up', updated_at, updated_at ${each}`);
  db.close();
}

/** Each with a text that its answer must hold. */
function queriesOn(long: string, run: string): [name: string, path: string, wanted: string][] {
  const sixDaysBack = Date.now() - (WEEK_MS / 7) * 6;
  const events = `/v1/conversations/${long}/events?limit=200`;
  const none = '":[]';
  return [
    ["conversations, first page", "/v1/conversations", long],
    ["conversations, six days back", `/v1/conversations?before=${sixDaysBack}~z`, "Person"],
    ["conversations of a platform that has none", "/v1/conversations?platform=discord", none],
    ["conversations that are running", "/v1/conversations?running=true", none],
    ["search for a rare word", "/v1/conversations?q=A77", "Person 77"],
    ["search for a common word", "/v1/conversations?q=order", "Person"],
    ["search for part of every name", "/v1/conversations?q=person", "Person"],
    ["the long conversation's last events", events, "warehouse"],
    ["the long conversation's first events", `${events}&before=201`, "warehouse"],
    [
      "the long conversation's state",
      `/v1/agents/assistant/conversations/${long}/state`,
      "assistant",
    ],
    ["the long conversation's runs", `/v1/runs?conversation=${long}`, "answered"],
    ["runs, first page", "/v1/runs", "answered"],
    ["runs with an ending that none has", "/v1/runs?ending=failed", none],
    ["one run", `/v1/runs/${run}`, "answered"],
    ["one run's prompts", `/v1/runs/${run}/prompts`, "Question"],
    ["people", "/v1/identities", "Person"],
    ["channels", "/v1/channels?dm=false", none],
    ["facts", "/v1/facts", "Lund"],
    ["facts that nothing matches", "/v1/facts?q=Oslo", none],
    ["the audit trail", "/v1/audit?action=access.role", "Made up"],
    ["the audit trail of someone unknown", "/v1/audit?identity=slack:nobody", none],
    ["schedules", "/v1/schedules", "Report"],
    ["ignored messages", "/v1/ignored", "Made up"],
    ["failed deliveries", "/v1/deliveries", "Made up"],
    ["overview", "/v1/overview", "telegram"],
    ["overview with a week's charts", "/v1/overview?range=week", "telegram"],
  ];
}
