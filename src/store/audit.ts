import type { Queries, Tx } from "./db.ts";

/** Who did what, for whom and why. */
export interface AuditEntry {
  /** Such as `tool.write`, `approval.decided`, `handoff` or `access.role`. */
  action: string;
  /** An identity, `agent:NAME`, or `hub`. */
  actor: string;
  /** The identity or channel that it was done for, or to. */
  subject: string;
  why: string;
  conversation?: string;
  run?: string;
  detail?: Record<string, unknown>;
}

export async function audit(tx: Tx, entry: AuditEntry): Promise<void> {
  await tx.run(
    `INSERT INTO audit (at, action, actor, subject, conversation, run, why, detail)
     VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
    tx.now,
    entry.action,
    entry.actor,
    entry.subject,
    entry.conversation,
    entry.run,
    entry.why,
    JSON.stringify(entry.detail ?? {}),
  );
}

export interface AuditQuery {
  action?: string;
  /** As actor or as subject. */
  identity?: string;
  conversation?: string;
  since?: number;
  until?: number;
  /** Entries on one side of this id: the later ones for `oldest`, else the earlier ones. */
  cursor?: number;
  order: "oldest" | "newest";
  limit: number;
}

export async function readAudit(db: Queries, query: AuditQuery) {
  const oldest = query.order === "oldest";
  const { action = "", identity = "", conversation = "" } = query;
  const rows = await db.all<
    Omit<AuditEntry, "detail"> & { id: number; at: number; detail: string }
  >(
    `SELECT position AS id, at, action, actor, subject, conversation, run, why, detail FROM audit
     WHERE position ${oldest ? ">" : "<"} ? AND at >= ? AND at < ? AND ? IN ('', action)
       AND ? IN ('', actor, subject) AND ? IN ('', conversation)
     ORDER BY position ${oldest ? "" : "DESC"} LIMIT ?`,
    query.cursor ?? (oldest ? 0 : Number.MAX_SAFE_INTEGER),
    query.since ?? 0,
    query.until ?? Number.MAX_SAFE_INTEGER,
    action,
    identity,
    conversation,
    query.limit,
  );
  return rows.map((row) => {
    const detail: Record<string, unknown> = JSON.parse(row.detail);
    return { ...row, detail };
  });
}
