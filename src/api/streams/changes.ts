import type { ServerResponse } from "node:http";
import type { Hub } from "../../hub/hub.ts";
import { type Streams, write } from "./streams.ts";

/** Changes are gathered for this long, and at most so many conversations are named at once. */
const GATHER_MS = 250;
const MOST_CHANGES = 200;

export interface Changes {
  /** Streams which conversations change. Nothing is kept, so after a break, list them again. */
  open(response: ServerResponse): void;
  close(): void;
}

export function watchChanges({ db, clock }: Hub, streams: Streams): Changes {
  const watchers = new Set<ServerResponse>();
  const changed = new Set<string>();
  let cancelGathering: (() => void) | undefined;

  function announce() {
    const conversations = [...changed].slice(0, MOST_CHANGES);
    const data = JSON.stringify({ conversations, more: changed.size > MOST_CHANGES });
    changed.clear();
    cancelGathering = undefined;
    for (const watcher of watchers) write(watcher, `event: changed\ndata: ${data}\n\n`);
  }

  const stopListening = db.listen((notice) => {
    if (notice.type !== "events" || watchers.size === 0) return;
    if (changed.size <= MOST_CHANGES) changed.add(notice.conversation);
    cancelGathering ??= clock.after(GATHER_MS, announce);
  });

  return {
    open(response) {
      if (!streams.begin(response)) return;
      watchers.add(response);
      response.on("close", () => watchers.delete(response));
    },
    close() {
      stopListening();
      cancelGathering?.();
    },
  };
}
