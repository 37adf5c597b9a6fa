import type { Feature, Services } from "../hub.ts";

export function handoffs(_services: Services): Feature {
  return {};
}
