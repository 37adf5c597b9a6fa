import type { Feature, Services } from "../hub/hub.ts";

export function observe(_services: Services): Feature {
  return {};
}
