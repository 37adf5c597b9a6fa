import type { Adapter, Cursors, Inbound, Link } from "../protocol/index.ts";
import { StoreUnavailable } from "../store/db.ts";
import type { Hub } from "./hub.ts";
import { receive } from "./intake.ts";

/** A batch stops growing here, so that its transaction holds few locks. */
const BATCH_ITEMS = 32;

interface Batch {
  account: string;
  items: Inbound[];
  cursors?: Cursors;
  stored: Promise<void>;
}

/**
 * Stores what an adapter hands over, in the order of the calls. SQLite keeps that order by itself.
 * In a cluster one batch is stored at a time, and the calls that come meanwhile share the next.
 */
export function receiverFor(hub: Hub, { platform, capabilities }: Adapter): Link["receive"] {
  const { db } = hub;
  if (!db.cluster) {
    return (account, items, cursors) => receive(hub, { platform, account, items, cursors });
  }
  const holder = db.node;
  let last: Promise<void> | undefined;
  let open: Batch | undefined;

  function begin(account: string): Batch {
    // What waits behind a batch that fails must fail too, or it would get ahead of the redelivery.
    const stored = Promise.resolve(last).then(() => {
      if (open === batch) open = undefined;
      // Its cursors are stale, since another node may have held the connection meanwhile.
      if (capabilities.receiving === "connection" && holder !== db.node) {
        throw new StoreUnavailable("this node was declared dead, and is joining again");
      }
      return receive(hub, { platform, account, items: batch.items, cursors: batch.cursors });
    });
    const batch: Batch = { account, items: [], stored };
    const end = () => {
      if (open === batch) open = undefined;
      if (last === stored) last = undefined;
    };
    stored.then(end, end);
    last = stored;
    return batch;
  }

  return (account, items, cursors) => {
    if (open?.account !== account || open.items.length >= BATCH_ITEMS) open = begin(account);
    open.items.push(...items);
    if (cursors) open.cursors = { ...open.cursors, ...cursors };
    return open.stored;
  };
}
