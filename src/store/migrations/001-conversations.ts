import type { Migration } from "../migrate.ts";

// Times are milliseconds since 1970. Structured values are JSON text.
export const conversations: Migration = ({ serial, bytes, clustered }) => `
  CREATE TABLE nodes (id TEXT PRIMARY KEY, seen_at BIGINT NOT NULL);

  CREATE TABLE cursors (
    platform TEXT NOT NULL,
    account TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (platform, account, name)
  ) ${clustered};

  CREATE TABLE channels (
    id TEXT PRIMARY KEY,
    platform TEXT NOT NULL,
    account TEXT NOT NULL,
    platform_id TEXT NOT NULL,
    former_id TEXT, -- before a Telegram group became a supergroup
    name TEXT,
    dm_with TEXT, -- the identity on the other end of a DM
    agent TEXT, -- chosen with /agent
    admitted INTEGER NOT NULL DEFAULT 0, -- everyone in it may speak
    bot_turns INTEGER NOT NULL DEFAULT 0, -- messages from bots in a row
    bot_turn_at BIGINT NOT NULL DEFAULT 0,
    UNIQUE (platform, account, platform_id)
  );
  CREATE INDEX channels_moved ON channels (platform, account, former_id)
    WHERE former_id IS NOT NULL;

  CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    channel TEXT NOT NULL,
    thread TEXT NOT NULL, -- empty for the main line
    private_thread INTEGER NOT NULL,
    first_agent TEXT NOT NULL,
    agent TEXT, -- set where it differs from the channel's
    token TEXT, -- the API token that made it
    version BIGINT NOT NULL DEFAULT 0, -- the last event's number
    window_from BIGINT NOT NULL DEFAULT 1, -- prompts read the log from here
    summary TEXT, -- of what came before the window
    flows TEXT, -- each flow's state
    run TEXT, -- the run in progress
    owner TEXT, -- the node that holds that run
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (channel, thread)
  );
  CREATE INDEX conversations_running ON conversations (owner) WHERE run IS NOT NULL;

  CREATE TABLE events (
    conversation TEXT NOT NULL,
    seq BIGINT NOT NULL,
    at BIGINT NOT NULL,
    run TEXT,
    type TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (conversation, seq)
  );

  CREATE TABLE inbox (
    position ${serial},
    key TEXT NOT NULL UNIQUE, -- identifies the message, not its delivery
    conversation TEXT,
    identity TEXT,
    state TEXT NOT NULL, -- waiting, taken, handled or ignored
    reason TEXT, -- why it was ignored
    item TEXT, -- only while waiting
    quotes TEXT, -- the key of a message whose text this one holds a copy of
    seq BIGINT, -- its place in the log, once taken
    at BIGINT NOT NULL,
    due_at BIGINT NOT NULL
  );
  CREATE INDEX inbox_waiting ON inbox (conversation, position) WHERE state = 'waiting';
  CREATE INDEX inbox_quotes ON inbox (quotes) WHERE quotes IS NOT NULL;
  CREATE INDEX inbox_ignored ON inbox (position) WHERE state = 'ignored';

  CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    conversation TEXT NOT NULL,
    parent TEXT,
    identity TEXT NOT NULL, -- the requester
    request TEXT NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq BIGINT,
    crashes INTEGER NOT NULL DEFAULT 0,
    stopped INTEGER NOT NULL DEFAULT 0,
    ending TEXT,
    started_at BIGINT NOT NULL,
    finished_at BIGINT
  );
  CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;

  -- Files, long tool results, and the texts that snapshots name.
  CREATE TABLE blobs (
    id TEXT PRIMARY KEY,
    conversation TEXT, -- none for instructions and tool lists, which are shared
    identity TEXT, -- who it came from
    bytes ${bytes} NOT NULL,
    at BIGINT NOT NULL
  );
  CREATE INDEX blobs_by_conversation ON blobs (conversation);
`;
