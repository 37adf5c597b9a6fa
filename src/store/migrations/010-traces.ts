import type { Migration } from "../migrate.ts";

export const traces: Migration = ({ clustered }) => `
  -- The chats in which the hub has posted someone's words, where others may since have quoted them.
  CREATE TABLE shown (
    identity TEXT NOT NULL,
    platform TEXT NOT NULL,
    account TEXT NOT NULL,
    platform_id TEXT NOT NULL,
    at BIGINT NOT NULL, -- the first time
    PRIMARY KEY (identity, platform, account, platform_id)
  ) ${clustered};

  -- The facts that were dropped, and must not be extracted again.
  CREATE TABLE forgotten (
    scope TEXT NOT NULL,
    key_hash TEXT NOT NULL,
    PRIMARY KEY (scope, key_hash)
  ) ${clustered};

  -- Where its thread is one that only the hub knows: the platform's thread that it works for.
  ALTER TABLE conversations ADD COLUMN home_thread TEXT;
`;
