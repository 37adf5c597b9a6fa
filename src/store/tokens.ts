import { hash, randomBytes } from "node:crypto";
import type { Role } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";
import { newId } from "./ids.ts";

/** An API token. Only an admin's sees conversations that it did not make. */
export interface Token {
  id: string;
  name: string;
  role: Role;
  /** The agents that it may talk to; all of them if absent. */
  agents?: string[];
}

type Row = Omit<Token, "agents"> & { agents: string | null };

const SELECT = "SELECT id, name, role, agents FROM tokens";

function toToken(row: Row): Token {
  return { ...row, agents: row.agents ? JSON.parse(row.agents) : undefined };
}

export function newSecret(): string {
  return `pl_${randomBytes(24).toString("base64url")}`;
}

/** Gives the token with its secret, of which only a hash is kept. */
export async function createToken(tx: Tx, token: Omit<Token, "id">) {
  const id = newId("tok", tx.now);
  const secret = newSecret();
  await tx.run(
    "INSERT INTO tokens (id, hash, name, role, agents, created_at) VALUES (?, ?, ?, ?, ?, ?)",
    id,
    hash("sha256", secret),
    token.name,
    token.role,
    JSON.stringify(token.agents),
    tx.now,
  );
  return { id, ...token, secret };
}

export async function tokenBySecret(db: Queries, secret: string) {
  const row = await db.get<Row>(`${SELECT} WHERE hash = ?`, hash("sha256", secret));
  return row && toToken(row);
}

export async function getToken(db: Queries, id: string) {
  const row = await db.get<Row>(`${SELECT} WHERE id = ?`, id);
  return row && toToken(row);
}

export async function listTokens(db: Queries): Promise<Token[]> {
  return (await db.all<Row>(`${SELECT} ORDER BY id`)).map(toToken);
}

export async function revokeToken(tx: Tx, id: string): Promise<boolean> {
  return (await tx.run("DELETE FROM tokens WHERE id = ?", id)) > 0;
}
