import { Readable } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import { headOf, moreIn } from "../agent/exchanges.ts";
import {
  type Attachment,
  type EventBody,
  identityOf,
  type Message,
  type Part,
  type Remark,
  textOf,
} from "../protocol/index.ts";
import { dropBlob, getBlob } from "../store/blobs.ts";
import { guardConversation } from "../store/conversations.ts";
import type { Tx } from "../store/db.ts";
import { arrive, keyOf, markTaken, type Turn, type Waiting, waitingIn } from "../store/inbox.ts";
import type { Request } from "../store/runs.ts";
import type { Read } from "./attachments.ts";
import { commit, keepBlob, persist } from "./commit.ts";
import type { Hub, Run } from "./hub.ts";
import { literal } from "./markup.ts";

const EARLIER_MESSAGES = 20;
const EARLIER_CHARACTERS = 2000;
/** Of a file's text, as many times the limit for a tool result. */
const FILE_SHARE = 3;

/** What had to be fetched before a message could enter the log. */
interface Fetched {
  files: Read[];
  earlier: Remark[];
}

/**
 * The head of the queue that belongs to this request. Another person's message ends it, and so
 * does one with other rights, so that nobody borrows anybody's.
 */
export function joinable(waiting: Waiting[], request: Request, now: number): Waiting[] {
  const end = waiting.findIndex(
    ({ item, dueAt }) =>
      item.kind === "reset" ||
      (item.kind === "note" && isOwnWords(item.message)) ||
      dueAt > now ||
      (item.kind === "turn" &&
        !isDeepStrictEqual({ ...item.request, replyTo: "" }, { ...request, replyTo: "" })),
  );
  return end < 0 ? waiting : waiting.slice(0, end);
}

/** An assistant's note would pass for the run's answer. A job's result comes with a line before it. */
function isOwnWords({ role, meta }: Message): boolean {
  return role === "assistant" || meta?.schedule !== undefined;
}

function needsFetching({ item }: Waiting) {
  return item.kind === "turn" && Boolean(item.attachments?.length || item.hasEarlier);
}

/** Moves the requester's waiting messages into the log, with their files and context. */
export async function join(hub: Hub, run: Run, signal: AbortSignal): Promise<void> {
  const due = joinable(await waitingIn(hub.db, run.conversation.id), run.request, hub.clock.now());
  if (due.length === 0) return;
  const fetched = new Map<string, Fetched>();
  await Promise.all(
    due.filter(needsFetching).map(async ({ key, item }) => {
      if (item.kind === "turn") fetched.set(key, await fetchFor(hub, run, item, signal));
    }),
  );
  signal.throwIfAborted();
  // Read again, for what was edited or deleted during a download.
  await persist(hub, signal, async (tx) => {
    await guardConversation(tx, run.conversation.id);
    await take(tx, hub, run, await waitingIn(tx, run.conversation.id), fetched);
  });
}

/** Takes what can be taken without fetching anything more. Gives whether that was all. */
export async function take(
  tx: Tx,
  hub: Hub,
  run: Run,
  waiting: Waiting[],
  fetched?: Map<string, Fetched>,
) {
  for (const entry of joinable(waiting, run.request, tx.now)) {
    const { key, item } = entry;
    const extra = fetched?.get(key);
    if (item.kind === "reset" || (needsFetching(entry) && !extra)) return false;
    for (const remark of extra?.earlier ?? []) await takeRemark(tx, hub, run, key, remark);
    // An erasure during the download has taken the attachments off the item.
    const files = item.kind === "turn" && item.attachments && extra?.files;
    const message =
      files && files.length > 0 ? await withFiles(tx, hub, run, item.message, files) : item.message;
    const bodies: EventBody[] = [{ type: "agent.message.created", message }];
    if (item.kind === "turn" && item.call) {
      const calling = {
        id: `${key}_call`,
        role: "assistant",
        content: "",
        agent: run.agent,
      } as const;
      bodies.push({ type: "agent.message.created", message: { ...calling, calls: [item.call] } });
    }
    const [event] = await commit(tx, run, ...bodies);
    await markTaken(tx, key, event?.seq);
    if (item.kind === "turn" && !hub.adapters.has(run.request.address.platform)) {
      for (const { ref } of item.attachments ?? []) await dropBlob(tx, ref);
    }
  }
  return true;
}

async function fetchFor(hub: Hub, run: Run, turn: Turn, signal: AbortSignal): Promise<Fetched> {
  const { address } = turn.request;
  const adapter = hub.adapters.get(address.platform);
  // What comes through the API is in the store already.
  const download = adapter
    ? adapter.download?.bind(adapter)
    : async ({ ref }: Attachment) =>
        Readable.from((await getBlob(hub.db, run.conversation.id, ref)) ?? []);

  async function files() {
    if (!turn.attachments?.length) return [];
    const { readAttachments } = await import("./attachments.ts");
    const { model, clock, config } = hub;
    return readAttachments(turn.attachments, {
      download,
      model,
      clock,
      signal,
      limits: config.limits,
    });
  }

  async function earlier() {
    if (!turn.hasEarlier) return [];
    try {
      return (await adapter?.earlier?.(address, turn.message.id, EARLIER_MESSAGES)) ?? [];
    } catch (error) {
      hub.log.warn({ error, run: run.id }, "Could not read the thread's earlier messages");
      return [];
    }
  }

  const [read, remarks] = await Promise.all([files(), earlier()]);
  return { files: read, earlier: remarks };
}

async function takeRemark(tx: Tx, hub: Hub, run: Run, cause: string, { id, author, text }: Remark) {
  const content = headOf(hub.redactor.redact(text), EARLIER_CHARACTERS);
  const message: Message = { id, role: "user", content, author };
  const [event] = await commit(tx, run, { type: "agent.message.created", message });
  const copy = {
    key: `${cause} < ${id}`,
    conversation: run.conversation.id,
    identity: identityOf(author),
    quotes: keyOf(run.request.address, id),
  };
  if (event) await arrive(tx, copy, { state: "taken", seq: event.seq });
}

async function withFiles(
  tx: Tx,
  hub: Hub,
  run: Run,
  message: Message,
  files: Read[],
): Promise<Message> {
  const { redact } = hub.redactor;
  const { requester, address, replyTo } = run.request;
  const conversation = run.conversation.id;
  const content: Part[] = [{ type: "text", text: textOf(message) }];
  const skipped: string[] = [];

  for (const file of files) {
    const name = redact(file.name);
    if (file.kind === "image") {
      content.push({
        type: "image",
        name,
        mime: file.mime,
        blob: await keepBlob(tx, run, file.bytes),
      });
    } else if (file.kind === "skipped") {
      const line = `Skipped ${name}: ${redact(file.why)}`;
      content.push({ type: "text", text: `[${line}]` });
      skipped.push(literal(line));
    } else {
      const whole = redact(file.text);
      let text = headOf(whole, hub.config.limits.resultCharacters * FILE_SHARE);
      if (text.length < whole.length) {
        const blob = await keepBlob(tx, run, Buffer.from(whole));
        content.push({ type: "file", name, mime: "text/plain", blob });
        text += moreIn(blob, text.length, whole.length);
      }
      content.push({
        type: "text",
        text: `${file.spoken ? "[Spoken]" : `[File: ${name}]`}\n${text}`,
      });
    }
  }
  if (skipped.length > 0) {
    const text = skipped.join("\n");
    const quotes = [identityOf(requester)];
    await hub.delivery.post(tx, { conversation, to: address, replyTo, text, quotes });
  }
  return { ...message, content };
}
