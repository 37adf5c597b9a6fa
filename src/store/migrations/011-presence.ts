import type { Migration } from "../migrate.ts";

export const presence: Migration = () => `
  -- When they first spoke there. Zero, where that is not known, makes an erasure reach all the way back.
  ALTER TABLE presence ADD COLUMN since BIGINT NOT NULL DEFAULT 0;
`;
