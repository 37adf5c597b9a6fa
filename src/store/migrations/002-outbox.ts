import type { Migration } from "../migrate.ts";

export const outbox: Migration = ({ serial }) => `
  -- A run's preview is a row too, which its final letter then fills.
  CREATE TABLE outbox (
    position ${serial},
    id TEXT NOT NULL UNIQUE,
    conversation TEXT,
    run TEXT,
    platform TEXT NOT NULL,
    lane TEXT NOT NULL, -- letters in one lane keep their order
    state TEXT NOT NULL, -- preview, pending, delivered or failed
    owner TEXT NOT NULL, -- the node that may send it
    letter TEXT, -- only until it is delivered
    progress TEXT, -- the platform's messages, without their text
    error TEXT,
    at BIGINT NOT NULL,
    owed_from BIGINT NOT NULL, -- its deadline counts from here
    settled_at BIGINT
  );
  CREATE INDEX outbox_pending ON outbox (lane, position) WHERE state = 'pending';
  CREATE INDEX outbox_failed ON outbox (position) WHERE state = 'failed';
  CREATE INDEX outbox_by_conversation ON outbox (conversation, position);
`;
