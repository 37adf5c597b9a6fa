import type { Migration } from "../migrate.ts";

export const forks: Migration = ({ clustered }) => `
  -- The channels whose words a fork may hold, so that an erasure in one takes the fork along.
  CREATE TABLE forks (
    channel TEXT NOT NULL,
    identity TEXT NOT NULL, -- the fork's own user
    PRIMARY KEY (channel, identity)
  ) ${clustered};

  INSERT INTO forks (channel, identity)
  SELECT original.channel, h.dm_with FROM audit a
    JOIN conversations original ON original.id = a.conversation
    JOIN conversations fork ON fork.id = replace(replace(a.detail, '{"fork":"', ''), '"}', '')
    JOIN channels h ON h.id = fork.channel
  WHERE a.action = 'conversation.forked';
`;
