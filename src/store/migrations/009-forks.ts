import type { Migration } from "../migrate.ts";

export const forks: Migration = ({ clustered }) => `
  -- The channels whose words a fork may hold, so that an erasure in one takes the fork along.
  CREATE TABLE forks (
    channel TEXT NOT NULL,
    identity TEXT NOT NULL, -- the fork's own user
    PRIMARY KEY (channel, identity)
  ) ${clustered};
`;
