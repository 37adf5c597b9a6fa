import type { Migration } from "../migrate.ts";
import { conversations } from "./001-conversations.ts";
import { outbox } from "./002-outbox.ts";

/** In order. A released migration never changes: add the next one instead. */
export const migrations: Migration[] = [conversations, outbox];
