import type { Migration } from "../migrate.ts";

export const access: Migration = ({ clustered }) => `
  CREATE TABLE identities (
    id TEXT PRIMARY KEY, -- platform:id
    person TEXT NOT NULL, -- the same for linked identities
    name TEXT NOT NULL,
    role TEXT, -- given by an admin; or 'blocked'
    standing TEXT, -- what the platform says of them
    minute BIGINT NOT NULL DEFAULT 0, -- when they last wrote
    sent INTEGER NOT NULL DEFAULT 0 -- in that minute
  ) ${clustered};
  CREATE INDEX identities_by_person ON identities (person);
  CREATE INDEX identities_by_role ON identities (role) WHERE role IS NOT NULL;

  -- Who has spoken in a channel, and so can see it.
  CREATE TABLE presence (
    channel TEXT NOT NULL,
    identity TEXT NOT NULL,
    PRIMARY KEY (channel, identity)
  ) ${clustered};

  CREATE TABLE codes (
    code TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    holder TEXT NOT NULL, -- the identity that it was given to
    address TEXT,
    expires_at BIGINT NOT NULL,
    UNIQUE (kind, holder)
  );

  CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    agents TEXT, -- the agents that it may talk to; all if none
    created_at BIGINT NOT NULL
  );
`;
