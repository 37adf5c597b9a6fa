import type { Migration } from "../migrate.ts";

export const outbox: Migration = ({ serial }) => `
  CREATE TABLE outbox (position ${serial});
`;
