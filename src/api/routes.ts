import { accessRoutes } from "./access.ts";
import { browseRoutes } from "./browse.ts";
import { conversationRoutes } from "./conversations.ts";
import { memoryRoutes } from "./memory.ts";
import { messageRoute } from "./messages.ts";
import { oversightRoutes } from "./oversight.ts";
import { replayRoutes } from "./replay.ts";
import type { Route } from "./route.ts";
import { scheduleRoutes } from "./schedules.ts";

export const routes = [
  ...conversationRoutes,
  messageRoute,
  ...oversightRoutes,
  ...accessRoutes,
  ...memoryRoutes,
  ...scheduleRoutes,
  ...replayRoutes,
  ...browseRoutes,
] satisfies Route[];
