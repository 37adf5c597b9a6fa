import type { Feature, Services } from "../hub.ts";

export function schedules(_services: Services): Feature {
  return {};
}
