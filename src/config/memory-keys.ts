import { z } from "zod";
import { count } from "./values.ts";

export const memoryKeys = {
  retentionDays: count.optional().describe("Deletes what is older. By default nothing is deleted"),
  recallSimilarity: z
    .number()
    .min(0)
    .max(1)
    .default(0.35)
    .describe("The least cosine similarity that counts as a match; it depends on embeddingModel"),
};
