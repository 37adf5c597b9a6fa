import type { Migration } from "../migrate.ts";

export const handoffs: Migration = () => `
  -- The agents that passed the conversation on, and can be handed it back. Spaces part them.
  ALTER TABLE conversations ADD COLUMN handed_by TEXT;

  CREATE TABLE handoffs (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL, -- ask, channel or person
    state TEXT NOT NULL, -- open, resolved, failed, timed_out or stopped
    conversation TEXT NOT NULL, -- where it began, and where its ending is reported
    run TEXT NOT NULL,
    identity TEXT NOT NULL, -- the requester
    linked TEXT, -- the conversation of this hub in which it is worked on
    work TEXT NOT NULL,
    at BIGINT NOT NULL,
    due_at BIGINT NOT NULL -- its deadline, or the time at which it ended
  );
  CREATE INDEX handoffs_open ON handoffs (conversation) WHERE state = 'open';
  CREATE UNIQUE INDEX handoffs_linked ON handoffs (linked) WHERE state = 'open';
  CREATE INDEX handoffs_due ON handoffs (state, due_at);
  CREATE INDEX handoffs_by_run ON handoffs (run);
`;
