import type pg from "pg";
import { type Logger, pause, reasonOf, systemClock } from "../../protocol/index.ts";
import type { Cluster, Notice, Queries } from "../db.ts";
import { newId } from "../ids.ts";
import { connect, queriesOn } from "./connection.ts";
import * as nodes from "./nodes.ts";
import { createRelay } from "./relay.ts";

const BEAT_MS = 1000;
const RETRY_MS = 250;
/** A node stops acting on its lease a little before the others may end it. */
const SURE_MS = nodes.LEASE_MS - 1000;
/** After an outage, the others get this long to come back before they are judged. */
const AMNESTY_MS = 3000;

export interface Heartbeat extends Cluster {
  node(): string;
  /** Tells the other nodes. */
  broadcast(notice: Notice): void;
  /** Gives up this node's id and all that it holds, as a crash would. */
  resign(): void;
  stop(): Promise<void>;
}

/**
 * Keeps this node in `nodes`, on a connection of its own that also carries the notices. It runs on
 * real time whatever the hub's clock says, since the server measures the lease.
 */
export async function startHeartbeat(
  url: string,
  log: Logger,
  emit: (notice: Notice) => void,
): Promise<Heartbeat> {
  const wanted = new Set<string>();
  const relay = createRelay((notice) => (notice.type === "nodes" ? nudge.abort() : emit(notice)));
  let node = newId("node", Date.now());
  let enrolled: string | undefined;
  let line: { client: pg.Client; queries: Queries } | undefined;
  let duties = new Map<string, string>();
  /** The roster as last told to this process. Empty while it is not sure of itself. */
  let told = "";
  let alone = true;
  let sureUntil = 0;
  let judgesFrom = 0;
  let lapse: NodeJS.Timeout | undefined;
  let nudge = new AbortController();
  let asking: (() => void)[] = [];
  let stopped = false;

  const isSure = () => performance.now() < sureUntil;

  function tell(roster: string) {
    if (roster === told) return;
    told = roster;
    emit({ type: "nodes" });
  }

  function doubt() {
    sureUntil = 0;
    tell("");
  }

  function hangUp() {
    void line?.client.end();
    line = undefined;
    judgesFrom = Number.POSITIVE_INFINITY;
    doubt();
  }

  async function dial() {
    const client = await connect(url, SURE_MS);
    const opened = { client, queries: queriesOn(client) };
    line = opened;
    client.on("error", () => {
      if (line !== opened) return;
      hangUp();
      nudge.abort();
    });
    // A heartbeat that a crash loses does no harm, and a slow disk must not look like a death.
    await client.query("SET synchronous_commit = off");
    await relay.attach(client);
    await nodes.attend(opened.queries, node);
    judgesFrom = Math.min(judgesFrom, performance.now() + AMNESTY_MS);
    return opened;
  }

  function resign() {
    node = newId("node", Date.now());
    doubt();
    emit({ type: "nodes" });
    nudge.abort();
  }

  /** Gives the time until the next. */
  async function beat(): Promise<number> {
    const { queries } = line ?? (await dial());
    const began = performance.now();
    const id = node;
    const joining = enrolled !== id;
    if (joining) {
      // Tried once for each id. If the answer is lost, the next renewal tells what became of it.
      enrolled = id;
      await nodes.attend(queries, id);
      await nodes.enrol(queries, id);
    } else if (!(await nodes.renew(queries, id))) {
      log.warn({ node: id }, "This node was declared dead, and joins again under a new id");
      resign();
      return 0;
    }
    const judging = began >= judgesFrom;
    const buried = judging && (await nodes.bury(queries, id)) > 0;
    const shifted = await nodes.takeDuties(queries, id, [...wanted]);
    const roster = await nodes.roster(queries);
    if (id !== node || !line) return 0;

    sureUntil = began + SURE_MS;
    clearTimeout(lapse);
    lapse = setTimeout(doubt, sureUntil - performance.now());
    alone = roster.every((it) => it.node === id);
    duties = new Map(roster.flatMap((it) => (it.duty === null ? [] : [[it.duty, it.node]])));
    if (isSure()) tell(roster.map((it) => `${it.node} ${it.duty}`).join());
    if (joining || buried || shifted) relay.send({ type: "nodes" });

    const silent = new Set(roster.filter((it) => it.silent && it.node !== id).map((it) => it.node));
    if (!judging || silent.size === 0) return BEAT_MS;
    for (const other of silent) {
      await nodes.evict(queries, other).catch((error) => {
        log.warn(
          { node: other, reason: reasonOf(error) },
          "Could not end a silent node's sessions",
        );
      });
    }
    return RETRY_MS;
  }

  async function keepBeating(wait: number) {
    for (let failing = false; ; ) {
      await pause(systemClock, wait, nudge.signal);
      nudge = new AbortController();
      const answered = asking;
      asking = [];
      try {
        if (stopped) return;
        wait = await beat();
        if (failing) log.info({}, "PostgreSQL is back");
        failing = false;
      } catch (error) {
        if (!failing) log.warn({ reason: reasonOf(error) }, "Lost PostgreSQL; reconnecting");
        failing = true;
        wait = RETRY_MS;
        hangUp();
      } finally {
        for (const resolve of answered) resolve();
      }
    }
  }

  const beating = keepBeating(
    await beat().catch((error) => {
      hangUp();
      throw error;
    }),
  );

  return {
    node: () => node,
    isSure,
    duties: () => (isSure() ? duties : new Map()),
    async want(duty, want) {
      if (want) wanted.add(duty);
      else wanted.delete(duty);
      if (stopped) return;
      nudge.abort();
      await new Promise<void>((resolve) => asking.push(resolve));
    },
    broadcast(notice) {
      if (!alone) relay.send(notice);
    },
    resign,
    async stop() {
      stopped = true;
      nudge.abort();
      await beating;
      clearTimeout(lapse);
      // If this fails, the others find out by themselves.
      if (line) await nodes.leave(line.queries, node).catch(() => {});
      relay.send({ type: "nodes" });
      await relay.flushed();
      await line?.client.end();
      sureUntil = 0;
    },
  };
}
