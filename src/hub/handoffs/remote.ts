import { hash } from "node:crypto";
import { headOf } from "../../agent/exchanges.ts";
import type { Client, ConversationRef } from "../../api/client.ts";
import { pause, reasonOf, textOf } from "../../protocol/index.ts";
import { type Handoff, lockHandoff, openRemote, saveHandoff } from "../../store/handoffs.ts";
import { roleFor } from "../access.ts";
import type { Services } from "../hub.ts";
import { isAnswer, questionOf } from "./ask.ts";
import { type Closing, closeHandoff } from "./close.ts";
import { type TargetOf, targetNamed } from "./targets.ts";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 15_000;
const STOP_MS = 5000;

/**
 * Carries questions to other hubs. Every step can be repeated, so a restarted hub starts again from
 * the stored handoff, and it does no harm that each node of a cluster follows the same question.
 */
export function remoteAsks(services: Services) {
  const following = new Map<string, { ended: AbortController; done: Promise<void> }>();
  const closing = new AbortController();

  return {
    /** Follows the questions that are open, and lets go of the others. */
    async reconcile() {
      const open = await openRemote(services.db);
      const ids = new Set(open.map(({ id }) => id));
      for (const [id, { ended }] of following) if (!ids.has(id)) ended.abort();
      for (const handoff of open) {
        if (following.has(handoff.id) || closing.signal.aborted) continue;
        const ended = new AbortController();
        const done = follow(services, handoff, ended.signal, closing.signal)
          .catch((error) =>
            services.log.warn({ error }, "Could not follow a question to another hub"),
          )
          .finally(() => following.delete(handoff.id));
        following.set(handoff.id, { ended, done });
      }
    },

    async close() {
      closing.abort();
      for (const { ended } of following.values()) ended.abort();
      await Promise.all([...following.values()].map(({ done }) => done));
    },
  };
}

/** `signal` aborts when the handoff has ended, or when this hub shuts down, as `closing` does. */
async function follow(
  services: Services,
  handoff: Handoff,
  signal: AbortSignal,
  closing: AbortSignal,
) {
  const { db, config, clock, network, log } = services;
  const end = (how: Closing) => db.transact((tx) => closeHandoff(tx, services, handoff, how));
  const target = targetNamed(config, handoff.work.to);
  if (target?.kind !== "hub") {
    return void (await end({ state: "failed", outcome: "It is no longer in the config." }));
  }
  const { createClient, ApiError } = await import("../../api/client.ts");
  const client = createClient({ url: target.url, token: target.token, fetch: network.fetch });

  const line = { client, target, handoff, signal };
  let there: ConversationRef | undefined;
  for (let ms = FIRST_RETRY_MS; !signal.aborted; ms = Math.min(ms * 2, LONGEST_RETRY_MS)) {
    try {
      there ??= await conversationFor(services, line);
      const ending = await ask(services, line, there);
      if (ending) return void (await end(ending));
    } catch (error) {
      if (signal.aborted) break;
      log.warn({ error, destination: target.name }, "Another hub did not take a question");
      const status = error instanceof ApiError ? error.status : 0;
      if (status >= 300 && status < 500 && status !== 429) {
        return void (await end({ state: "failed", outcome: headOf(reasonOf(error), 500) }));
      }
    }
    await pause(clock, ms, signal);
  }
  if (there && !closing.aborted) await client.stop(there, { signal: AbortSignal.timeout(STOP_MS) });
}

interface Line {
  client: Client;
  target: TargetOf<"hub">;
  handoff: Handoff;
  signal: AbortSignal;
}

/** Several nodes may each start one on the other hub. All then use the one that is stored first. */
async function conversationFor({ db }: Services, { client, target, handoff, signal }: Line) {
  const { agent } = target;
  if (handoff.work.remote?.id) return { agent, id: handoff.work.remote.id };
  // What the other hub remembers of one conversation must not come up in another.
  const user = hash("sha256", handoff.conversation).slice(0, 24);
  const { id } = await client.start(agent, { user, signal });
  return db.transact(async (tx) => {
    const stored = await lockHandoff(tx, handoff.id);
    const remote = { id: stored?.work.remote?.id ?? id };
    if (stored) await saveHandoff(tx, { ...stored, work: { ...stored.work, remote } });
    return { agent, ...remote };
  });
}

/** Sends the question, and reads the log up to the first run that waits for nothing more. */
async function ask(
  { db, config }: Services,
  { client, handoff, signal }: Line,
  there: ConversationRef,
): Promise<Closing | undefined> {
  const { request } = handoff.work;
  const role = await roleFor(db, config, request);
  if (!role) return { state: "failed", outcome: "The requester no longer has access." };
  const meta = { role, tools: request.tools, hops: request.hops };
  const message = { content: questionOf(handoff), meta };
  await client.send(there, message, { idempotencyKey: handoff.id, signal });

  let said: string[] = [];
  for await (const event of client.events(there, { signal })) {
    if (event.type === "agent.run.started") said = [];
    if (event.type === "agent.message.created" && event.message.role === "assistant") {
      said.push(textOf(event.message));
    }
    if (event.type !== "agent.run.finished" || event.reason === "waiting") continue;
    const outcome = headOf(said.filter(Boolean).join("\n\n"), config.limits.messageCharacters);
    return { state: isAnswer(event.reason) ? "resolved" : "failed", outcome };
  }
  return undefined;
}
