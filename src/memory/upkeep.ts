import type { Services } from "../hub/hub.ts";
import { indexBatch } from "../store/recall.ts";
import { pruneOld, pruneSpent } from "../store/retention.ts";
import { needsScrub, scrub } from "../store/scrub.ts";
import type { Embeddings } from "./embeddings.ts";

const DAY = 86_400_000;
/** No platform delivers a message again after this long. */
const SPENT_MS = 30 * DAY;
const PRUNE_EVERY_MS = 3_600_000;
/** A search indexes its own audience first, so without embeddings there is no hurry. */
const INDEX_EVERY_MS = 30_000;
const EMBED_EVERY_MS = 1000;
/** Between the batches of a backlog, which leaves most of the time to conversations. */
const BREATH_MS = 25;
/** Rewriting the file holds the hub up, so it then rests this many times as long, whoever asks. */
const SCRUB_REST = 100;
const SCRUB_RETRY_MS = 60_000;

/** Memory's background work, a batch of each kind at a time. Gives when to call it again. */
export function upkeep({ db, clock, config, log }: Services, embeddings: Embeddings | undefined) {
  const every = embeddings ? EMBED_EVERY_MS : INDEX_EVERY_MS;
  let indexAt = clock.now() + every;
  let pruneAt = clock.now() + INDEX_EVERY_MS;
  let scrubAt = 0;

  async function scrubAndRest() {
    const began = clock.now();
    const clean = await scrub(db).catch((error) =>
      log.warn({ error }, "Could not rewrite the database after an erasure, and will try again"),
    );
    scrubAt =
      clock.now() + Math.max((clock.now() - began) * SCRUB_REST, clean ? 0 : SCRUB_RETRY_MS);
  }

  const prune = () =>
    db.transact(async (tx) => {
      const spent = await pruneSpent(tx, tx.now - SPENT_MS);
      if (!config.retentionDays) return spent;
      const before = tx.now - config.retentionDays * DAY;
      return (await pruneOld(tx, before, Math.min(before, tx.now - SPENT_MS))) || spent;
    });

  return async (): Promise<number> => {
    const dirty = await needsScrub(db);
    if (dirty && clock.now() >= scrubAt) await scrubAndRest();
    if (clock.now() >= pruneAt) {
      const more = await prune();
      pruneAt = clock.now() + (more ? BREATH_MS : PRUNE_EVERY_MS);
    }
    if (clock.now() >= indexAt) {
      const indexed = await indexBatch(db);
      const embedded = await embeddings?.embedBatch();
      indexAt = clock.now() + (indexed || embedded ? BREATH_MS : every);
    }
    return Math.min(indexAt, pruneAt, dirty ? scrubAt : Infinity);
  };
}
