import { createHash } from "node:crypto";
import type { CreateEmbeddingResponse, EmbeddingCreateParams } from "openai/resources/embeddings";
import { estimateTokens } from "../../protocol/index.ts";
import { Refusal } from "./asked.ts";

export type Embed = (text: string) => ArrayLike<number> | Promise<ArrayLike<number>>;
export type Transcribe = (audio: { name: string; bytes: Buffer }) => string | Promise<string>;

const DIMENSIONS = 256;

/** A unit vector of word counts, so texts are near when they share words. */
export function bagOfWords(text: string): number[] {
  const counts = new Array<number>(DIMENSIONS).fill(0);
  for (const word of text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [""]) {
    const slot = createHash("sha256").update(word).digest().readUInt8() % DIMENSIONS;
    counts[slot] = (counts[slot] ?? 0) + 1;
  }
  const length = Math.hypot(...counts);
  return counts.map((count) => count / length);
}

export async function embeddings(body: EmbeddingCreateParams, embed: Embed) {
  const texts = [body.input ?? []].flat().map(String);
  const sizes = texts.map(estimateTokens);
  const tokens = sizes.reduce((sum, size) => sum + size, 0);
  if (texts.length === 0 || texts.includes("")) throw new Refusal("'input' cannot be empty.");
  if (texts.length > 2048 || tokens > 300_000) throw new Refusal("'input' is too large.");
  if (sizes.some((size) => size > 8192)) {
    throw new Refusal("This model's maximum context length is 8192 tokens.");
  }
  const data = await Promise.all(
    texts.map(async (text, index) => {
      const numbers = Array.from(await embed(text));
      const embedding =
        body.encoding_format === "base64"
          ? Buffer.from(Float32Array.from(numbers).buffer).toString("base64")
          : numbers;
      return { object: "embedding", index, embedding };
    }),
  );
  const usage: CreateEmbeddingResponse.Usage = { prompt_tokens: tokens, total_tokens: tokens };
  return { object: "list", model: body.model, data, usage };
}

export async function transcription(body: Buffer, type: string, transcribe: Transcribe) {
  const form = await new Response(body, { headers: { "content-type": type } }).formData();
  const file = form.get("file");
  if (!form.get("model") || !file || typeof file === "string") {
    throw new Refusal("'model' and 'file' are required.");
  }
  if (!/\.(flac|mp3|mp4|mpeg|mpga|m4a|ogg|wav|webm)$/i.test(file.name)) {
    throw new Refusal("Unsupported file format.");
  }
  return {
    text: await transcribe({ name: file.name, bytes: Buffer.from(await file.arrayBuffer()) }),
  };
}
