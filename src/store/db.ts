import { type Delta, HubError } from "../protocol/index.ts";

export type Param = string | number | Buffer | null | undefined;

/**
 * SQL that SQLite and PostgreSQL both accept, with `?` for parameters. SQLite runs one transaction
 * at a time and ignores `FOR UPDATE`. PostgreSQL runs many, so lock what you read before changing
 * it, or make the change conditional.
 */
export interface Queries {
  readonly dialect: "sqlite" | "postgres";
  all<Row>(sql: string, ...params: Param[]): Promise<Row[]>;
  get<Row>(sql: string, ...params: Param[]): Promise<Row | undefined>;
  /** Gives the number of rows changed. */
  run(sql: string, ...params: Param[]): Promise<number>;
}

export interface Tx extends Queries {
  /** The time at which the transaction began. */
  readonly now: number;
  /** In a cluster, the node that commits it. That node lives for as long as the transaction. */
  readonly node?: string;
  /** Runs in this process once the transaction is safe on disk. */
  afterCommit(task: () => void): void;
  /** Tells every node once the transaction is safe on disk. */
  notify(notice: Notice): void;
}

/** A hint that saves polling. Whatever must not be lost is in a table too. */
export type Notice =
  | { type: "inbox"; conversation: string }
  | { type: "events"; conversation: string }
  /** It follows the event whose number is `after`. */
  | { type: "delta"; conversation: string; delta: Delta; after: number }
  | { type: "stop"; run: string }
  | { type: "outbox" }
  /** Text that was read before now may be gone. */
  | { type: "erased" }
  /** Something timed, such as a schedule, may be due sooner than was thought. */
  | { type: "due" }
  /** A node has come, gone or changed its duties, or this one may have missed notices. */
  | { type: "nodes" };

/** The nodes that share a database, as of this one's latest heartbeat. */
export interface Cluster {
  /** False while this node may have been declared dead, as after a freeze or during an outage. */
  isSure(): boolean;
  /** Which node has each duty. It is empty while this node is not sure of itself. */
  duties(): ReadonlyMap<string, string>;
  /**
   * Stands for a duty, which one node has at a time, or gives it up. Resolves after the first try.
   * Each later change comes with a `nodes` notice.
   */
  want(duty: string, wanted: boolean): Promise<void>;
}

export interface Db extends Queries {
  /**
   * This process, as an `owner` column names it. An owner that is not in `nodes` is dead. A process
   * that was declared dead goes on under a new id, and must leave alone what the old one held.
   */
  readonly node: string;
  /** Absent where this process is the only one that can use the store. */
  readonly cluster?: Cluster;
  /**
   * Runs `work` atomically, and resolves once it is safe on disk. Concurrent transactions share a
   * commit, so `work` awaits nothing but `tx`. It may be run again, so it changes nothing but `tx`.
   * Work that no person waits for is `patient`: it may wait a few milliseconds for a commit to share.
   */
  transact<T>(work: (tx: Tx) => Promise<T>, options?: { patient?: boolean }): Promise<T>;
  notify(notice: Notice): void;
  /** Gives the function that ends the subscription. */
  listen(listener: (notice: Notice) => void): () => void;
  close(): Promise<void>;
}

/** The disk or the database server is at fault, not the work, which can be tried again. */
export class StoreUnavailable extends HubError {
  constructor(cause: string) {
    super("store_unavailable", `The store is unavailable: ${cause}`);
  }
}

/** An error that says why something is not done, as opposed to a fault or an outage. */
export function isRefusal(error: unknown): error is HubError {
  return error instanceof HubError && !(error instanceof StoreUnavailable);
}

/**
 * Makes transactions that lock the same name take turns, from here to their commit. It is for a
 * check that no row lock covers, such as a count, or the absence of a row.
 */
export async function lockName(tx: Queries, name: string): Promise<void> {
  if (tx.dialect === "sqlite") return;
  await tx.get("SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || ?, 0))", name);
}

/**
 * Whether something could be stored now, which a read cannot tell when the disk is full. A cluster's
 * heartbeat is a write already. Elsewhere this writes once a second at most, however often it is asked.
 */
export function isWritable(db: Db): Promise<boolean> {
  const { cluster } = db;
  const probe = cluster
    ? db.get("SELECT 1")
    : db.transact((tx) =>
        tx.run("UPDATE nodes SET seen_at = ? WHERE abs(seen_at - ?) >= 1000", tx.now, tx.now),
      );
  return probe.then(
    () => cluster?.isSure() ?? true,
    () => false,
  );
}
