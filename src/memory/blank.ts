import {
  type Author,
  type Event,
  identityOf,
  type Message,
  withoutReasoning,
} from "../protocol/index.ts";
import type { Conversation } from "../store/conversations.ts";
import type { Footprint } from "../store/footprint.ts";

const NOBODY: Author = { platform: "hub", id: "erased", name: "Erased" };

/** Whose events are meant in one conversation. In their DM, all are. */
interface Subject extends Pick<Footprint, "identities" | "runs"> {
  dm: boolean;
}

export function subjectIn({ dmWith }: Conversation, { identities, runs }: Footprint): Subject {
  return { identities, runs, dm: identities.includes(dmWith ?? "") };
}

function isThem({ identities }: Pick<Subject, "identities">, author: Author | undefined) {
  return author !== undefined && identities.includes(identityOf(author));
}

/** What they said, and what was done and answered on their behalf. */
export function isTheirs(subject: Subject, event: Event): boolean {
  if (subject.dm) return true;
  if (event.type === "agent.approval.decided") return isThem(subject, event.by);
  if (event.type === "agent.message.created" && event.message.author) {
    return isThem(subject, event.message.author);
  }
  return subject.runs.has(event.run ?? "");
}

/** Somebody else's message without what it holds of theirs, or nothing if it holds none. */
export function withoutTraces(message: Message, footprint: Footprint): Message | undefined {
  if (isThem(footprint, message.forwardedFrom)) {
    const content = "[A forwarded message was erased.]";
    return { ...message, content, forwardedFrom: undefined, quoted: undefined };
  }
  if (isThem(footprint, message.quoted?.author)) return { ...message, quoted: undefined };
  // The hub reports a decision under the approval's id, and an ending under the handoff's and `_end`.
  if (message.author || !footprint.decisions.has(message.id.replace(/_end$/, ""))) return undefined;
  return { ...message, content: "[The pending call has ended.]" };
}

/** A message without its copy of a post by the bot of `account`, unless that answers someone else. */
export function withoutPost(message: Message, account: string, identities: string[]) {
  const { author, quoted } = message;
  // One of a thread's earlier posts.
  if (author?.bot && author.id === account) return { ...message, author: NOBODY, content: "" };
  const forAnother = quoted?.answers !== undefined && !identities.includes(quoted.answers);
  return quoted?.author.id === account && !forAnother
    ? { ...message, quoted: undefined }
    : undefined;
}

/** An event without its words, or nothing if its kind holds none. */
export function blank(event: Event): Event | undefined {
  switch (event.type) {
    case "agent.message.created": {
      const { id, role } = event.message;
      return withoutReasoning({ ...event, message: { id, role, content: "" }, hidden: true });
    }
    case "agent.run.started":
      return { ...event, requester: NOBODY };
    case "agent.tool.started":
      return { ...event, input: {} };
    case "agent.tool.progress":
      return { ...event, text: "" };
    case "agent.tool.finished":
      return { ...event, result: { status: "done", output: "[Erased]" } };
    case "agent.file.sent":
      return { ...event, name: "" };
    case "agent.memory.updated":
      return { ...event, key: undefined };
    case "agent.handoff":
      return { ...event, reason: "" };
    case "agent.approval.requested":
      return { ...event, input: {}, why: "" };
    case "agent.approval.decided":
      return { ...event, by: event.by && NOBODY, reason: undefined };
    case "agent.run.finished":
      return event.error && { ...event, error: { ...event.error, message: "" } };
    case "agent.message.updated":
    case "agent.flow.moved":
    case "agent.state.snapshotted":
      return undefined;
  }
}
