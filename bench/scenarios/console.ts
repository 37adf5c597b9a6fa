import { WEEK_MS, writeCrowd } from "../history.ts";
import { restAt } from "../rest.ts";
import { withRig } from "../rig.ts";
import { percentile, type Row, type Scenario } from "../scenario.ts";
import { rounded } from "../table.ts";

const ROUNDS = 5;

/** The console's queries over HTTP: the slowest on a small store, and each on a large one. */
export const consoleQueries: Scenario = async function* (settings) {
  for (const conversations of settings.quick ? [100] : [1000, 100_000]) {
    const rows = await withRig(settings, {}, async (rig) => {
      const long = await writeCrowd(rig.dataDir, { conversations, events: conversations / 10 });
      const { json } = restAt(rig, (await rig.startHub()).url);
      const timed: Row[] = [];
      for (const [name, path] of Object.entries(queriesOn(long))) {
        const times: number[] = [];
        while (times.length < ROUNDS) {
          const began = performance.now();
          await rig.watch(json(path));
          times.push(performance.now() - began);
        }
        timed.push({ name: `The console: ${name}`, figures: { p50: percentile(times, 0.5) } });
      }
      return timed;
    });
    const p50 = Math.max(...rows.map(({ figures }) => figures.p50 ?? 0));
    const name = `The console's slowest query, ${rounded(conversations)} conversations`;
    yield { name, figures: { p50 } };
    if (conversations > 1000) yield* rows;
  }
};

function queriesOn(long: string) {
  return {
    "conversations, first page": "/v1/conversations",
    "conversations, six days back": `/v1/conversations?before=${Date.now() - (WEEK_MS / 7) * 6}~z`,
    "conversations of a platform that has none": "/v1/conversations?platform=discord",
    "conversations that are running": "/v1/conversations?running=true",
    "search for a rare word": "/v1/conversations?q=A77",
    "search for a common word": "/v1/conversations?q=order",
    "search for part of every name": "/v1/conversations?q=person",
    "the long conversation's last events": `/v1/conversations/${long}/events?limit=200`,
    "the long conversation's first events": `/v1/conversations/${long}/events?limit=200&before=201`,
    "the long conversation's state": `/v1/agents/assistant/conversations/${long}/state`,
    "the long conversation's runs": `/v1/runs?conversation=${long}`,
    "runs, first page": "/v1/runs",
    "runs with an ending that none has": "/v1/runs?ending=failed",
    people: "/v1/identities",
    channels: "/v1/channels?dm=false",
    overview: "/v1/overview",
    "overview with a week's charts": "/v1/overview?range=week",
  };
}
