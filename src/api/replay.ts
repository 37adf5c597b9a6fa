import type { Route } from "./route.ts";

export const replayRoutes: Route[] = [];
