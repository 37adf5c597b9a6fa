import type { Migration } from "../migrate.ts";

/** Both hold terms that `passages.ts` has made, so both find the same passages. */
const TEXT_INDEX = {
  sqlite: `
    CREATE VIRTUAL TABLE passage_index USING fts5(
      terms, tokenize = 'ascii', detail = none, columnsize = 0
    );
    INSERT INTO passage_index (passage_index, rank) VALUES ('secure-delete', 1);`,
  postgres: `
    CREATE TABLE passage_index (
      rowid BIGINT PRIMARY KEY,
      terms TEXT NOT NULL,
      lexemes TSVECTOR GENERATED ALWAYS AS (array_to_tsvector(string_to_array(terms, ' '))) STORED
    );
    CREATE INDEX passage_terms ON passage_index USING gin (lexemes);`,
};

// A scope says whose a row is: an identity, a channel's id, or channel/thread.
export const memory: Migration = ({ dialect, serial, bytes, clustered }) => {
  // These ids are held across awaits, so SQLite must not give a deleted row's to a new one.
  const id = dialect === "sqlite" ? `${serial} AUTOINCREMENT` : serial;
  return `
  ALTER TABLE conversations ADD COLUMN indexed_to BIGINT NOT NULL DEFAULT 0;
  ALTER TABLE conversations ADD COLUMN oldest_at BIGINT; -- of its events, once some are pruned
  CREATE INDEX conversations_unindexed ON conversations (created_at) WHERE indexed_to < version;
  CREATE INDEX conversations_by_age ON conversations (coalesce(oldest_at, created_at));
  CREATE INDEX inbox_spent ON inbox (at) WHERE state IN ('ignored', 'handled');

  CREATE TABLE facts (
    id ${id},
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    version INTEGER NOT NULL DEFAULT 1,
    origin TEXT NOT NULL,
    identity TEXT NOT NULL,
    conversation TEXT NOT NULL,
    at BIGINT NOT NULL,
    UNIQUE (scope, key)
  );
  CREATE INDEX facts_by_conversation ON facts (conversation);

  -- Exchanges as recall finds them.
  CREATE TABLE passages (
    id ${id},
    scope TEXT NOT NULL,
    conversation TEXT NOT NULL,
    seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    at BIGINT NOT NULL,
    identity TEXT NOT NULL, -- with the agent, who pays for its vector
    agent TEXT NOT NULL,
    embed_at BIGINT DEFAULT 0, -- when to try; none once it has a vector
    text TEXT NOT NULL
  );
  CREATE INDEX passages_by_conversation ON passages (conversation, seq);
  CREATE INDEX passages_by_scope ON passages (scope, at);
  CREATE INDEX passages_unembedded ON passages (embed_at) WHERE embed_at IS NOT NULL;
  ${TEXT_INDEX[dialect]}

  CREATE TABLE vectors (
    passage ${dialect === "sqlite" ? "INTEGER" : "BIGINT"} PRIMARY KEY,
    scope TEXT NOT NULL,
    model TEXT NOT NULL,
    norm DOUBLE PRECISION NOT NULL,
    bytes ${bytes} NOT NULL
  );
  CREATE INDEX vectors_by_scope ON vectors (scope, passage);

  -- What a person has asked for and is yet to confirm.
  CREATE TABLE pending (
    identity TEXT NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (identity, kind)
  ) ${clustered};

  -- Erasures whose text may still be in the database's files.
  CREATE TABLE scrubs (id ${id}, at BIGINT NOT NULL);
`;
};
