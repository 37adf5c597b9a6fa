import type { Migration } from "../migrate.ts";

export const browsing: Migration = () => "SELECT 1;";
