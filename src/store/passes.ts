import { createHmac } from "node:crypto";
import type { Queries, Tx } from "./db.ts";
import { newSecret } from "./tokens.ts";

/** A secret that stands for a token for a while: a sign-in link's code, or a session. */
export interface Pass {
  kind: "link" | "session";
  secret: string;
  /** The hub's own token. Hashes are keyed with it, so changing it ends every pass. */
  key: string;
}

const hashOf = ({ key, secret }: Pass) => createHmac("sha256", key).update(secret).digest("hex");

export async function issuePass(
  tx: Tx,
  { token, lastsMs, ...pass }: Omit<Pass, "secret"> & { token: string; lastsMs: number },
) {
  const secret = newSecret();
  const expiresAt = tx.now + lastsMs;
  await tx.run("DELETE FROM passes WHERE expires_at <= ?", tx.now);
  await tx.run(
    "INSERT INTO passes (hash, kind, token, expires_at) VALUES (?, ?, ?, ?)",
    hashOf({ ...pass, secret }),
    pass.kind,
    token,
    expiresAt,
  );
  return { secret, expiresAt };
}

const GOOD = "FROM passes WHERE hash = ? AND kind = ? AND expires_at > ?";

/** The id of the token that a pass stands for, while it is good. */
export async function checkPass(db: Queries, pass: Pass, now: number) {
  const sql = `SELECT token ${GOOD}`;
  return (await db.get<{ token: string }>(sql, hashOf(pass), pass.kind, now))?.token;
}

/** Uses a pass up, and gives the id of the token that it stood for. */
export async function spendPass(tx: Tx, pass: Pass) {
  const sql = `DELETE ${GOOD} RETURNING token`;
  return (await tx.get<{ token: string }>(sql, hashOf(pass), pass.kind, tx.now))?.token;
}
