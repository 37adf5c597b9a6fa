import { listingRoutes } from "./browse/conversations.ts";
import { directoryRoutes } from "./browse/directory.ts";
import { overviewRoute } from "./browse/overview.ts";
import { silenceRoutes } from "./browse/silence.ts";
import { sessionRoutes } from "./sessions.ts";

/** What the console and the command line look around with. */
export const browseRoutes = [
  ...listingRoutes,
  ...directoryRoutes,
  ...silenceRoutes,
  overviewRoute,
  ...sessionRoutes,
];
