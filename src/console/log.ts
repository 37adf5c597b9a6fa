import { useEffect, useState } from "preact/hooks";
import type { Client, ConversationRef } from "../api/client.ts";
import type { Delta, Event } from "../protocol/index.ts";
import { partsOf, reasonOf } from "./format.ts";
import { useCounter, useHub, useVisible } from "./hub.ts";

const PAGE = 200;
/** Past this many events, the earliest give way to new ones. */
const KEPT = 2000;
/** Deltas are gathered for this long, so that Markdown is not parsed for each token. */
const FRAME_MS = 50;

/** An answer that is being written. `from` is above 0 if its start came before we listened. */
export interface Draft {
  text: string;
  from: number;
}

interface Log {
  events: Event[];
  /** Present while there are earlier events to read. */
  next?: number;
  draft?: Draft;
}

function readPage(client: Client, id: string, before?: number, signal?: AbortSignal) {
  const options = { params: { id }, query: { before, limit: PAGE }, signal };
  return client.request("GET", "/v1/conversations/{id}/events", options);
}

function supersedes(event: Event, draft: Draft): boolean {
  if (event.type === "agent.run.finished") return true;
  if (event.type !== "agent.message.created" || event.message.role !== "assistant") return false;
  // The next step's first words can overtake the stored message of the step before.
  return partsOf(event.message).some(
    (part) => part.type === "text" && part.text.includes(draft.text.trim()),
  );
}

function extend(log: Log, arrivals: (Event | Delta)[]): Log {
  let { draft } = log;
  const added: Event[] = [];
  for (const event of arrivals) {
    if (event.type === "agent.message.delta") {
      const { text, offset } = event;
      draft =
        draft && offset === draft.from + draft.text.length
          ? { ...draft, text: draft.text + text }
          : { text, from: offset };
    } else {
      added.push(event);
      if (draft && supersedes(event, draft)) draft = undefined;
    }
  }
  if (added.length === 0) return { ...log, draft };
  const all = [...log.events, ...added];
  const events = all.slice(-Math.max(KEPT, log.events.length));
  return { events, next: events.length < all.length ? events[0]?.seq : log.next, draft };
}

/** Earlier events were rewritten, so what was read of them no longer holds. */
const rewrites = (event: Event | Delta) =>
  event.type === "agent.message.updated" ||
  (event.type === "agent.memory.updated" && event.change === "erased");

/** The end of a conversation's log, kept up to date across restarts of the hub. */
export function useLog({ agent, id }: ConversationRef) {
  const { client, pulse } = useHub();
  const visible = useVisible();
  const [log, setLog] = useState<Log>();
  const [error, setError] = useState<string>();
  const [attempt, again] = useCounter();

  useEffect(() => {
    if (error) again();
  }, [pulse]);

  useEffect(() => {
    if (!visible) return;
    const stop = new AbortController();
    const { signal } = stop;
    const arrivals: (Event | Delta)[] = [];
    let frame: ReturnType<typeof setTimeout> | undefined;
    function show() {
      const batch = arrivals.splice(0);
      frame = undefined;
      setLog((last) => last && extend(last, batch));
    }
    async function follow() {
      const page = await readPage(client, id, undefined, signal);
      // Back from another tab, with nothing new: the pages that were opened stay.
      const after = page.events.at(-1)?.seq;
      setLog((last) => (last && last.events.at(-1)?.seq === after ? last : page));
      setError(undefined);
      for await (const event of client.events(
        { agent, id },
        { after, signal, patienceMs: Infinity },
      )) {
        if (rewrites(event)) return again();
        arrivals.push(event);
        frame ??= setTimeout(show, FRAME_MS);
      }
    }
    follow().catch((cause) => signal.aborted || setError(reasonOf(cause)));
    return () => {
      stop.abort();
      clearTimeout(frame);
    };
  }, [client, agent, id, visible, attempt]);

  async function showEarlier() {
    const before = log?.next;
    const { events, next } = await readPage(client, id, before);
    setLog((last) =>
      last && last.next === before ? { ...last, events: [...events, ...last.events], next } : last,
    );
  }

  return { data: log, error, showEarlier };
}
