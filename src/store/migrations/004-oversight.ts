import type { Migration } from "../migrate.ts";

export const oversight: Migration = ({ serial, clustered }) => `
  CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    conversation TEXT NOT NULL,
    identity TEXT NOT NULL, -- the requester
    state TEXT NOT NULL, -- pending, approve, deny or expire
    action TEXT NOT NULL,
    decided_by TEXT,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
  );
  CREATE INDEX approvals_pending ON approvals (conversation) WHERE state = 'pending';

  CREATE TABLE usage (
    day TEXT NOT NULL,
    identity TEXT NOT NULL,
    channel TEXT NOT NULL,
    agent TEXT NOT NULL,
    calls BIGINT NOT NULL,
    input BIGINT NOT NULL,
    cached BIGINT NOT NULL,
    output BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (day, identity, channel, agent)
  ) ${clustered};

  CREATE TABLE audit (
    position ${serial},
    at BIGINT NOT NULL,
    action TEXT NOT NULL,
    actor TEXT NOT NULL,
    subject TEXT NOT NULL,
    conversation TEXT,
    run TEXT,
    why TEXT NOT NULL,
    detail TEXT NOT NULL
  );
`;
