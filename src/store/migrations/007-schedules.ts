import type { Migration } from "../migrate.ts";

export const schedules: Migration = () => "SELECT 1;";
