import { charge, checkBudget } from "../hub/budgets.ts";
import type { Services } from "../hub/hub.ts";
import { HubError, type Usage, within } from "../protocol/index.ts";
import type { Payer } from "../store/usage.ts";
import {
  adoptModel,
  postponeEmbedding,
  putVector,
  shelve,
  type Unembedded,
  unembedded,
} from "../store/vectors.ts";

const BATCH = 32;
const BATCH_MS = 50_000;
/** A batch that fails, or whose node dies, is tried again after this. */
const RETRY_MS = 60_000;
/** For a passage that is over budget, or that the model refuses. */
const LATER_MS = 3_600_000;
const REFUSALS = ["model_refused", "context_overflow"];
/** A person is waiting, and text search can answer alone. */
const QUERY_MS = 3000;

export interface Embeddings {
  /** Embeds a batch of passages. Gives false if there is none to do now. */
  embedBatch(): Promise<boolean>;
  /** Gives nothing during an outage, or over budget. */
  embedQuery(text: string, payer: Payer, signal: AbortSignal): Promise<Float32Array | undefined>;
}

/** Gives nothing unless the config names an embedding model. */
export function openEmbeddings(
  services: Services,
  background: () => AbortSignal,
): Embeddings | undefined {
  const { db, clock, log, config } = services;
  const { embed } = services.model;
  if (!embed || !config.embeddingModel) return undefined;
  const model = config.models[config.embeddingModel]?.model ?? config.embeddingModel;
  let adopted = false;
  let batchesFrom = 0;
  let queriesFrom = 0;
  const late = new HubError("timeout", "No embedding came in time.");

  const ask = (ms: number, texts: string[], signal: AbortSignal) =>
    within({ clock, ms, late, signal }, (own) => embed(texts, own)).catch((error) => {
      if (!signal.aborted) log.warn({ error }, "Embedding failed; recall goes by text meanwhile");
      return error instanceof HubError && REFUSALS.includes(error.code) ? "refused" : "down";
    });

  async function canPay(payer: Payer): Promise<boolean> {
    try {
      await checkBudget(services, payer);
      return true;
    } catch (error) {
      if (error instanceof HubError && error.code === "over_budget") return false;
      throw error;
    }
  }

  async function claim(due: Unembedded[]): Promise<Unembedded[]> {
    const paid = new Set<Unembedded>();
    for (const passage of due) if (await canPay(passage)) paid.add(passage);
    return db.transact(async (tx) => {
      const claimed: Unembedded[] = [];
      for (const passage of due) {
        const until = tx.now + (paid.has(passage) ? RETRY_MS : LATER_MS);
        const first = await postponeEmbedding(tx, passage.id, until);
        if (first && paid.has(passage)) claimed.push(passage);
      }
      return claimed;
    });
  }

  /** Gives whether any was embedded. One text can spoil a request, so a refused one is halved. */
  async function embedAll(passages: Unembedded[], signal: AbortSignal): Promise<boolean> {
    const texts = passages.map(({ text }) => text);
    const answer = await ask(BATCH_MS, texts, signal);
    if (answer === "down") return false;
    if (answer === "refused" && passages.length > 1) {
      const first = await embedAll(passages.slice(0, passages.length >> 1), signal);
      return (await embedAll(passages.slice(passages.length >> 1), signal)) || first;
    }
    return db.transact(async (tx) => {
      if (answer === "refused") {
        for (const { id } of passages) await shelve(tx, id, tx.now + LATER_MS);
        return false;
      }
      for (const [index, { id }] of passages.entries()) {
        const vector = answer.vectors[index];
        if (vector) await putVector(tx, id, model, vector);
      }
      for (const { payer, usage } of shares(passages, answer.usage)) {
        await charge(tx, services, payer, usage);
      }
      return true;
    });
  }

  return {
    async embedBatch() {
      if (!adopted) await db.transact((tx) => adoptModel(tx, model));
      adopted = true;
      const signal = background();
      const due = clock.now() < batchesFrom ? [] : await unembedded(db, clock.now(), BATCH);
      if (due.length === 0) return false;
      const passages = await claim(due);
      if (passages.length === 0) return true;
      const embedded = await embedAll(passages, signal);
      if (!embedded) batchesFrom = clock.now() + RETRY_MS;
      return embedded;
    },

    async embedQuery(text, payer, signal) {
      if (clock.now() < queriesFrom || !(await canPay(payer))) return undefined;
      const answer = await ask(QUERY_MS, [text], signal);
      if (answer === "down" && !signal.aborted) queriesFrom = clock.now() + RETRY_MS;
      if (answer === "down" || answer === "refused") return undefined;
      await db.transact((tx) => charge(tx, services, payer, answer.usage));
      return answer.vectors[0];
    },
  };
}

/** Splits one call's usage among its payers, by the length of their texts. */
function shares(passages: Unembedded[], total: Usage): { payer: Payer; usage: Usage }[] {
  const length = passages.reduce((sum, { text }) => sum + text.length, 0);
  const parts = new Map<string, { payer: Payer; share: number }>();
  for (const { identity, channel, agent, text } of passages) {
    const key = `${identity} ${channel} ${agent}`;
    const share = (parts.get(key)?.share ?? 0) + text.length / length;
    parts.set(key, { payer: { identity, channel, agent }, share });
  }
  return [...parts.values()].map(({ payer, share }) => ({
    payer,
    usage: {
      input: Math.round(total.input * share),
      cached: 0,
      output: 0,
      cost: total.cost * share,
    },
  }));
}
