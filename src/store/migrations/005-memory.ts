import type { Migration } from "../migrate.ts";

export const memory: Migration = () => "SELECT 1;";
