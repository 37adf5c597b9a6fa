import type { Migration } from "../migrate.ts";
import { conversations } from "./001-conversations.ts";
import { outbox } from "./002-outbox.ts";
import { access } from "./003-access.ts";
import { oversight } from "./004-oversight.ts";
import { memory } from "./005-memory.ts";
import { handoffs } from "./006-handoffs.ts";
import { schedules } from "./007-schedules.ts";
import { browsing } from "./008-browsing.ts";
import { forks } from "./009-forks.ts";
import { traces } from "./010-traces.ts";
import { presence } from "./011-presence.ts";

/** In order. A released migration never changes: add the next one instead. */
export const migrations: Migration[] = [
  conversations,
  outbox,
  access,
  oversight,
  memory,
  handoffs,
  schedules,
  browsing,
  forks,
  traces,
  presence,
];
