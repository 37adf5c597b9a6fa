import { randomUUID } from "node:crypto";
import type pg from "pg";
import { pause, systemClock } from "../../protocol/index.ts";
import type { Notice } from "../db.ts";

/** NOTIFY takes less than 8000 bytes. */
const FRAGMENT = 7900;
/** Notices gather for this long after a send, so a node notifies at most 100 times a second. */
const GAP_MS = 10;

/**
 * Carries notices between nodes, in order. A NOTIFY takes a lock on the whole server for its
 * commit, so they travel in batches after the transactions that they tell of, not inside them.
 */
export interface Relay {
  /** Listens and sends on this connection from now on. */
  attach(client: pg.Client): Promise<void>;
  send(notice: Notice): void;
  /** Resolves once all that was given has been sent, or lost with the connection. */
  flushed(): Promise<void> | undefined;
}

export function createRelay(receive: (notice: Notice) => void): Relay {
  const self = randomUUID();
  let line: { client: pg.Client; channel: string } | undefined;
  let batch: Notice[] = [];
  /** The batch's last notice about each conversation. */
  const latest = new Map<string, Notice>();
  let flushing: Promise<void> | undefined;

  async function flush() {
    await new Promise(setImmediate);
    while (batch.length > 0) {
      const payloads = fragmentsOf(self, batch);
      batch = [];
      latest.clear();
      await line?.client
        .query("SELECT pg_notify($1, it) FROM unnest($2::text[]) it", [line.channel, payloads])
        // Notices are hints, and the heartbeat mends the connection.
        .catch(() => {});
      await pause(systemClock, GAP_MS);
    }
    flushing = undefined;
  }

  return {
    async attach(client) {
      // Channels belong to the database, which hubs in other schemas may share.
      const { rows } = await client.query("SELECT 'partyline_' || md5(current_schema()) AS name");
      const channel: string = rows[0].name;
      // The fragments of one batch share a transaction, so nothing comes between them.
      let text = "";
      client.on("notification", ({ payload = "" }) => {
        const [sender, left, fragment] = payload.split(" ");
        if (sender === self) return;
        text += fragment;
        if (left !== "0") return;
        const notices = noticesIn(text);
        text = "";
        for (const notice of notices) receive(notice);
      });
      await client.query(`LISTEN ${channel}`);
      line = { client, channel };
    },

    send(notice) {
      const about = "conversation" in notice ? notice.conversation : "";
      const last = latest.get(about);
      if (last && absorb(last, notice)) return;
      const own = { ...notice };
      batch.push(own);
      latest.set(about, own);
      flushing ??= flush();
    },

    flushed: () => flushing,
  };
}

/** Makes `last` say what `next` says too, if one notice can. */
function absorb(last: Notice, next: Notice): boolean {
  if (last.type !== "delta" || next.type !== "delta") {
    return last.type === next.type && next.type !== "stop";
  }
  const { run, offset, text } = last.delta;
  if (next.delta.run !== run || next.delta.offset !== offset + text.length) return false;
  last.delta = { ...last.delta, text: text + next.delta.text };
  return true;
}

/** Base64 can be cut anywhere. Each fragment says how many follow it. */
function fragmentsOf(sender: string, notices: Notice[]): string[] {
  const text = Buffer.from(JSON.stringify(notices)).toString("base64");
  const length = Math.ceil(text.length / FRAGMENT);
  return Array.from({ length }, (_, index) => {
    const fragment = text.slice(index * FRAGMENT, (index + 1) * FRAGMENT);
    return `${sender} ${length - index - 1} ${fragment}`;
  });
}

/** A stray NOTIFY on the channel must not end the process. */
function noticesIn(text: string): Notice[] {
  try {
    return [...JSON.parse(Buffer.from(text, "base64").toString())];
  } catch {
    return [];
  }
}
