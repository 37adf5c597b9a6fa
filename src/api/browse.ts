import type { Route } from "./route.ts";

export const browseRoutes: Route[] = [];
