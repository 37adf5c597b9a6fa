import type { OpenRoute, Route } from "../route.ts";
import { accessRoutes } from "./access.ts";
import { conversationRoutes } from "./conversations.ts";
import { directoryRoutes } from "./directory.ts";
import { listingRoutes } from "./listings.ts";
import { memoryRoutes } from "./memory.ts";
import { messageRoute } from "./messages.ts";
import { monitoringRoutes } from "./monitoring.ts";
import { oversightRoutes } from "./oversight.ts";
import { overviewRoute } from "./overview.ts";
import { replayRoutes } from "./replay.ts";
import { runRoutes } from "./runs.ts";
import { scheduleRoutes } from "./schedules.ts";
import { sessionRoutes } from "./sessions.ts";
import { unansweredRoutes } from "./unanswered.ts";

/** Every route but `/openapi.json`, which is made from these. */
export const routes = [
  ...conversationRoutes,
  messageRoute,
  ...listingRoutes,
  ...runRoutes,
  ...replayRoutes,
  ...unansweredRoutes,
  ...oversightRoutes,
  ...accessRoutes,
  ...directoryRoutes,
  ...sessionRoutes,
  ...memoryRoutes,
  ...scheduleRoutes,
  overviewRoute,
  ...monitoringRoutes,
] satisfies (Route | OpenRoute)[];
