import type { Migration } from "../migrate.ts";

export const browsing: Migration = ({ clustered }) => `
  -- The one index that a turn updates for the sake of listings. Runs are listed by their ids,
  -- which begin with the time, and a conversation's runs through its log.
  CREATE INDEX conversations_by_activity ON conversations (updated_at, id);

  -- Sign-in links, and the sessions that they are exchanged for.
  CREATE TABLE passes (
    hash TEXT PRIMARY KEY,
    kind TEXT NOT NULL, -- link or session
    token TEXT NOT NULL, -- the admin's token that it stands for
    expires_at BIGINT NOT NULL
  ) ${clustered};
`;
