import { createRequire } from "node:module";

// Together these take some 60 ms to load, and plain prose needs none of them. Parsing and
// rendering are synchronous, so they are required rather than imported.
const require = createRequire(import.meta.url);

function onFirstUse<Library>(name: string): () => Library {
  let library: Library | undefined;
  return () => (library ??= require(name));
}

export const marked = onFirstUse<typeof import("marked")>("marked");
export const cjkFriendly = onFirstUse<typeof import("marked-cjk-friendly")>("marked-cjk-friendly");
export const entities = onFirstUse<typeof import("entities/decode")>("entities/decode");
export const stringWidth = onFirstUse<typeof import("string-width")>("string-width");
