import { identityOf } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";
import type { Request } from "./runs.ts";
import { among } from "./sql.ts";

export type Decision = "approve" | "deny" | "expire";

/** One exact call that waits for a decision. */
export interface Approval {
  id: string;
  conversation: string;
  state: "pending" | Decision;
  expiresAt: number;
  action: {
    run: string;
    tool: string;
    /** JSON. */
    arguments: string;
    why: string;
    request: Request;
    /** Any admin, or these identities. */
    approvers: "admin" | string[];
    /** Where it is shown: `here`, or the identity of an approver. */
    cards: string[];
  };
}

type Row = Omit<Approval, "action"> & { action: string };

const SELECT = `SELECT id, conversation, state, expires_at AS "expiresAt", action FROM approvals`;

const toApproval = (row: Row): Approval => ({ ...row, action: JSON.parse(row.action) });

export async function insertApproval(tx: Tx, approval: Approval): Promise<void> {
  await tx.run(
    `INSERT INTO approvals (id, conversation, identity, state, action, created_at, expires_at)
     VALUES (?, ?, ?, 'pending', ?, ?, ?)`,
    approval.id,
    approval.conversation,
    identityOf(approval.action.request.requester),
    JSON.stringify(approval.action),
    tx.now,
    approval.expiresAt,
  );
  tx.notify({ type: "due" });
}

export async function getApproval(db: Queries, id: string) {
  const row = await db.get<Row>(`${SELECT} WHERE id = ?`, id);
  return row && toApproval(row);
}

/** Those of one conversation, or of all, the first to expire first. */
export async function pendingApprovals(db: Queries, conversation?: string): Promise<Approval[]> {
  const order = "ORDER BY expires_at LIMIT 1000";
  const rows = await (conversation
    ? db.all<Row>(`${SELECT} WHERE state = 'pending' AND conversation = ? ${order}`, conversation)
    : db.all<Row>(`${SELECT} WHERE state = 'pending' ${order}`));
  return rows.map(toApproval);
}

/** Gives false if it was decided already, which is what makes an approval single-use. */
export async function settleApproval(tx: Tx, id: string, decision: Decision, by: string) {
  const sql = "UPDATE approvals SET state = ?, decided_by = ? WHERE id = ? AND state = 'pending'";
  return (await tx.run(sql, decision, by, id)) > 0;
}

export async function dropApprovalsOf(tx: Tx, identities: string[]): Promise<void> {
  await tx.run(`DELETE FROM approvals WHERE identity IN ${among(identities)}`, ...identities);
}
