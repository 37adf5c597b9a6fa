import type { Client } from "./client.ts";
import { failureOf } from "./failure.ts";

/** One request for the words in a recording. */
export async function transcribeOnce(
  { sdk, target }: Client,
  audio: { name: string; bytes: Buffer },
  signal: AbortSignal,
): Promise<string> {
  // The format is judged by the name, and Telegram's names for Ogg are not on the list.
  const file = new File([audio.bytes], audio.name.replace(/\.(oga|opus)$/i, ".ogg"));
  const answer: string | { text?: unknown } = await sdk.audio.transcriptions.create(
    { model: target.model, file, ...target.parameters },
    { signal },
  );
  const text = typeof answer === "string" ? answer : answer.text;
  if (typeof text !== "string") throw failureOf(answer);
  return text.trim();
}
