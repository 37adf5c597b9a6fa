import type { Feature, Services } from "../hub/hub.ts";

export function memory(_services: Services): Feature {
  return {};
}
