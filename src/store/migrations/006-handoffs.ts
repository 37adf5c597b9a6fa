import type { Migration } from "../migrate.ts";

export const handoffs: Migration = () => "SELECT 1;";
