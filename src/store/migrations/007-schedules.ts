import type { Migration } from "../migrate.ts";

export const schedules: Migration = ({ serial }) => `
  CREATE TABLE schedules (
    position ${serial},
    id TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL, -- config, api or chat
    owner TEXT NOT NULL, -- an identity
    token TEXT, -- the API token that the owner speaks through
    job TEXT NOT NULL,
    channel TEXT, -- with the address, missing until a configured destination has been found
    address TEXT,
    paused INTEGER NOT NULL DEFAULT 0,
    next_at BIGINT, -- none once it is over
    running TEXT, -- the conversation of the occurrence in progress
    last TEXT, -- how the latest occurrence ended
    last_run TEXT,
    skipped INTEGER NOT NULL DEFAULT 0,
    alerted_on TEXT -- the day of its latest alert
  );
  CREATE INDEX schedules_due ON schedules (next_at)
    WHERE paused = 0 AND channel IS NOT NULL AND next_at IS NOT NULL;
  CREATE INDEX schedules_running ON schedules (channel) WHERE running IS NOT NULL;
  CREATE INDEX schedules_configured ON schedules (id) WHERE source = 'config';
  CREATE INDEX schedules_by_owner ON schedules (owner, next_at);
  CREATE INDEX schedules_alerted ON schedules (owner, alerted_on) WHERE alerted_on IS NOT NULL;
  CREATE INDEX schedules_by_channel ON schedules (channel, position);
  CREATE INDEX schedules_by_token ON schedules (token, position) WHERE token IS NOT NULL;
`;
