import { z } from "zod";
import { stepsOf } from "../agent/progress.ts";
import { defineAct } from "../hub/built-in.ts";
import { commit } from "../hub/commit.ts";
import type { HubTool, Run } from "../hub/hub.ts";
import { HubError, identityOf } from "../protocol/index.ts";
import { type Audience, audienceOf } from "../store/audience.ts";
import type { Queries, Tx } from "../store/db.ts";
import { append } from "../store/events.ts";
import {
  dropFacts,
  evictFact,
  type Fact,
  factsFor,
  type NewFact,
  writeFact,
} from "../store/facts.ts";
import { knownFacts, relevantFacts } from "./blocks.ts";
import { isDoubtful } from "./sources.ts";

/** For one person's identity, channel or private thread. */
const MOST_FACTS = 200;

/** "Home city" and "home_city" are one key. */
export function keyOf(text: string): string {
  return text
    .toLowerCase()
    .replace(/[\s_\p{Cc}]+/gu, " ")
    .trim()
    .replaceAll(" ", "_");
}

export const factInput = z.object({
  key: z.string().max(64).refine(keyOf, "must not be empty"),
  value: z.string().min(1).max(500),
});

/** Writes a fact, unless its key has changed since `seen` was read. Gives it and what it replaces. */
export async function remember(tx: Tx, audience: Audience, given: NewFact, seen: Fact[]) {
  const fact = { ...given, key: keyOf(given.key), value: given.value.replaceAll("\0", " ") };
  const facts = await factsFor(tx, audience);
  const own = facts.filter(({ scope }) => scope === audience.own);
  const old = own.find(({ key }) => key === fact.key);
  const replaced = facts.find(({ key }) => key === fact.key);
  if (replaced && replaced.value !== fact.value && !isAmong(seen, replaced))
    throw conflict(replaced);
  if (!old && own.length >= MOST_FACTS) await makeRoom(tx, own);
  // A fact that is only repeated stays its first author's, and as trusted as it was.
  const repeated = old?.value === fact.value && {
    identity: old.identity,
    conversation: old.conversation,
    origin: fact.origin === "tool" ? old.origin : fact.origin,
  };
  const written = await writeFact(tx, audience, { ...fact, ...repeated }, old);
  if (!written) throw conflict((await factsFor(tx, audience)).find(({ key }) => key === fact.key));
  return { written, replaced };
}

/** The oldest extracted fact gives way. What was noted on purpose never does. */
async function makeRoom(tx: Tx, own: Fact[]): Promise<void> {
  const oldest = own.findLast(({ origin }) => origin === "summary");
  if (oldest) return evictFact(tx, oldest);
  throw new HubError("memory_full", `${MOST_FACTS} facts are kept here already. Forget one first.`);
}

function isAmong(seen: Fact[], fact: Fact): boolean {
  return seen.some(({ id, version }) => id === fact.id && version === fact.version);
}

function conflict(now: Fact | undefined): HubError {
  const state = now ? `It now says ${JSON.stringify(now.value)}` : "It is gone";
  return new HubError(
    "conflict",
    `Someone changed this fact meanwhile. ${state}. Take that into account, and call again.`,
  );
}

/** Tells the conversations that facts came from that they are gone. */
export async function noteForgotten(tx: Tx, facts: Fact[]): Promise<void> {
  for (const { conversation, key } of facts) {
    await append(tx, conversation, [{ type: "agent.memory.updated", change: "forgotten", key }]);
  }
}

/** The tools, and the blocks of a prompt. A run may overwrite only what it has last been shown. */
export function openFacts(db: Queries) {
  const seenBy = new WeakMap<Run, Fact[]>();

  /** A run that was resumed has no record of it, but it saw what is older than its last prompt. */
  async function seenIn(tx: Tx, run: Run, audience: Audience): Promise<Fact[]> {
    const shownAt = stepsOf(run.log, run.id).at(-1)?.snapshot.at ?? 0;
    return seenBy.get(run) ?? (await factsFor(tx, audience)).filter(({ at }) => at < shownAt);
  }

  const tools: HubTool[] = [
    defineAct({
      name: "remember",
      description: "Keeps a lasting fact about this person or channel. The same key replaces it",
      input: factInput,
      async act(tx, input, run) {
        const source = {
          origin: isDoubtful(input, run.log, run.id) ? "tool" : "told",
          identity: identityOf(run.request.requester),
          conversation: run.conversation.id,
        } as const;
        const audience = await audienceToChange(tx, run);
        const seen = await seenIn(tx, run, audience);
        const { written, replaced } = await remember(tx, audience, { ...input, ...source }, seen);
        await commit(tx, run, {
          type: "agent.memory.updated",
          change: "remembered",
          key: written.key,
        });
        tx.afterCommit(() => seenBy.set(run, [written, ...seen]));
        // The prompt shows only so many facts, so the model may not know what it has replaced.
        const lost = replaced && replaced.value !== written.value;
        return lost ? `Remembered, in place of ${JSON.stringify(replaced.value)}.` : "Remembered.";
      },
    }),
    defineAct({
      name: "forget",
      description: "Drops a known fact",
      input: factInput.pick({ key: true }),
      async act(tx, input, run) {
        const key = keyOf(input.key);
        const audience = await audienceToChange(tx, run);
        const seen = await seenIn(tx, run, audience);
        const dropped = await dropFacts(tx, audience, key);
        if (dropped.length === 0) throw new HubError("not_found", "No fact here has that key.");
        const unseen = dropped.find((fact) => !isAmong(seen, fact));
        if (unseen) throw conflict(unseen);
        await commit(tx, run, { type: "agent.memory.updated", change: "forgotten", key });
        return "Forgotten.";
      },
    }),
  ];

  /** `known` stands in the cached prefix. `relevant` gives those left out that bear on the question. */
  async function blocks(run: Run, audience: Audience, question: () => string) {
    const all = await factsFor(db, audience);
    seenBy.set(run, all);
    const { known, rest } = knownFacts(all, run);
    return { known, relevant: relevantFacts(rest, question) };
  }

  return { tools, blocks };
}

/** One who has only been handed over to a channel is no member of it. */
function audienceToChange(tx: Tx, { request, conversation }: Run): Promise<Audience> {
  if (!request.origin) return audienceOf(tx, conversation);
  const message = "A request from another channel cannot change what is remembered here.";
  throw new HubError("forbidden", message);
}
