import { randomInt } from "node:crypto";
import type { Address } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";

/** No 0, 1, I or O, which are mistaken for each other. */
const ALPHABET = "23456789ABCDEFGHJKLMNPQRSTUVWXYZ";

/** A single-use code that a person types, such as `7KQ2-M9XD`. */
export interface Code {
  code: string;
  holder: string;
  /** The holder's name, if they have written. */
  name: string | null;
  address: Address | undefined;
  expiresAt: number;
}

export type CodeKind = "admin" | "pairing" | "link";

interface Issue {
  kind: CodeKind;
  holder: string;
  address?: Address;
  /** Of four characters, or 20 bits, each. */
  groups: number;
  lastsMs: number;
}

/** Makes a code, unless the holder has one of that kind that is still good. */
export async function issueCode(tx: Tx, issue: Issue): Promise<string | undefined> {
  await tx.run("DELETE FROM codes WHERE expires_at <= ?", tx.now);
  const group = () => Array.from({ length: 4 }, () => ALPHABET[randomInt(32)]).join("");
  const code = Array.from({ length: issue.groups }, group).join("-");
  const made = await tx.run(
    `INSERT INTO codes (code, kind, holder, address, expires_at) VALUES (?, ?, ?, ?, ?)
     ON CONFLICT DO NOTHING`,
    code,
    issue.kind,
    issue.holder,
    JSON.stringify(issue.address),
    tx.now + issue.lastsMs,
  );
  return made ? code : undefined;
}

export async function listCodes(db: Queries, kind: CodeKind, now: number): Promise<Code[]> {
  const rows = await db.all<Omit<Code, "address"> & { address: string | null }>(
    `SELECT code, holder, name, address, expires_at AS "expiresAt"
     FROM codes LEFT JOIN identities ON identities.id = holder
     WHERE kind = ? AND expires_at > ? ORDER BY expires_at`,
    kind,
    now,
  );
  return rows.map((row) => ({
    ...row,
    address: row.address ? JSON.parse(row.address) : undefined,
  }));
}

/** Uses a code up, and gives whose it was. */
export async function redeemCode(tx: Tx, kind: CodeKind, code: string) {
  const row = await tx.get<{ holder: string; address: string | null }>(
    "DELETE FROM codes WHERE kind = ? AND code = ? AND expires_at > ? RETURNING holder, address",
    kind,
    code.toUpperCase(),
    tx.now,
  );
  if (!row) return undefined;
  const address: Address | undefined = row.address ? JSON.parse(row.address) : undefined;
  return { holder: row.holder, address };
}

export async function countCodes(tx: Tx, kind: CodeKind): Promise<number> {
  const sql = "SELECT count(*) AS count FROM codes WHERE kind = ? AND expires_at > ?";
  return (await tx.get<{ count: number }>(sql, kind, tx.now))?.count ?? 0;
}
