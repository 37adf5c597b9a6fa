import { z } from "zod";
import { estimateTokens } from "../protocol/index.ts";
import type { Client } from "./client.ts";
import { failureOf, RequestFailure } from "./failure.ts";

/** OpenAI takes 8,192 tokens an input and 300,000 a request. Our count is only an estimate. */
const INPUT_TOKENS = 6000;
const BATCH_INPUTS = 32;

const answerSchema = z.object({
  data: z.array(z.object({ index: z.number().optional(), embedding: z.array(z.number()).min(1) })),
  usage: z.object({ prompt_tokens: z.number().optional() }).nullish(),
});

/** The texts in groups that fit one request, each cut to what the model takes. */
export function* batchesOf(texts: string[]): Generator<string[]> {
  for (let at = 0; at < texts.length; at += BATCH_INPUTS) {
    yield texts.slice(at, at + BATCH_INPUTS).map(fitted);
  }
}

function fitted(text: string): string {
  let head = text;
  for (let tokens = estimateTokens(head); tokens > INPUT_TOKENS; tokens = estimateTokens(head)) {
    head = head.slice(0, Math.floor((0.95 * head.length * INPUT_TOKENS) / tokens));
  }
  // An empty input is refused, and so is half a surrogate pair.
  return head.replace(/\p{Surrogate}/gu, "") || " ";
}

/** One request for the vectors of `input`, in its order. */
export async function embedBatch({ sdk, target }: Client, input: string[], signal: AbortSignal) {
  const answer = await sdk.embeddings.create(
    // Left to itself, the SDK asks for base64 and misreads a server that sends numbers anyway.
    { model: target.model, input, ...target.parameters, encoding_format: "float" },
    { signal },
  );
  const { data, usage } = answerSchema.safeParse(answer).data ?? {};
  if (!data) throw failureOf(answer);
  if (data.length !== input.length) {
    throw new RequestFailure("refused", `it gave ${data.length} vectors for ${input.length} texts`);
  }
  data.sort((a, b) => (a.index ?? 0) - (b.index ?? 0));
  return {
    vectors: data.map(({ embedding }) => Float32Array.from(embedding)),
    tokens: usage?.prompt_tokens || estimateTokens(input.join("")),
  };
}
