import type { ModelRequest, PromptMessage } from "../protocol/index.ts";
import type { RequestFailure } from "./failure.ts";
import type { Target } from "./targets.ts";

/** Each way in which a server departs from OpenAI, and the complaint that gives it away. */
const COMPLAINTS = [
  ["no-stream-options", /stream_options|include_usage/i],
  ["no-cache-key", /prompt_cache_key/i],
  ["no-encrypted-reasoning", /encrypted.content.{0,40}not supported|\binclude\]/i],
  ["needs-completion-tokens", /max_tokens.{0,120}max_completion_tokens/i],
  [
    "needs-reasoning-content",
    /reasoning_content.{0,80}(must|missing|required)|missing.{0,20}reasoning_content/i,
  ],
  ["needs-signatures", /thought.?signature/i],
  [
    "one-system-message",
    /system (message|role).{0,60}(beginning|first|start)|role 'system' after/i,
  ],
  ["no-replay", /reasoning(_content|_details|['"`])|encrypted.content|signature|\brs_\w/i],
  ["no-images", /image|vision|multi-?modal|content.{0,20}must be a string/i],
  ["no-extras", /(unknown|unrecognized|unexpected|extra) (field|param|arg|input|key|propert)/i],
] as const;

export type Quirk = (typeof COMPLAINTS)[number][0];
export type Quirks = ReadonlySet<Quirk>;

const CACHE_KEY_CHARACTERS = 64;

/** These may be the fault of one conversation, such as a broken image, so they are not kept. */
const NOT_KEPT: Quirk[] = ["no-images", "no-replay"];

/** What is known before any request, which spares the first one a refusal. */
export function knownQuirks({ host }: Target): Quirks {
  if (host === "api.deepseek.com") return new Set(["needs-reasoning-content"]);
  if (host.endsWith(".googleapis.com")) return new Set(["needs-signatures", "no-cache-key"]);
  return new Set();
}

/** The quirks that would explain a failure, likeliest first. */
export function suspectedQuirks({ kind, status, said }: RequestFailure): Quirk[] {
  // Local servers answer what they cannot take with a 500.
  if (kind !== "refused" && status !== 500) return [];
  return COMPLAINTS.filter(([, words]) => words.test(said)).map(([quirk]) => quirk);
}

/** The quirks that hold for the model's later requests too. */
export function lastingQuirks(quirks: Quirks): Quirks {
  return new Set([...quirks].filter((quirk) => !NOT_KEPT.includes(quirk)));
}

/** The request without what the server cannot take, in either API. */
export function adaptRequest(
  request: ModelRequest,
  { provider }: Target,
  quirks: Quirks,
): ModelRequest {
  const messages = request.messages
    .filter((message) => message.role !== "assistant" || message.content || message.calls?.length)
    .map((message, index): PromptMessage => {
      if (message.role === "user") return adaptUser(message, quirks);
      if (message.role === "assistant") return adaptAssistant(message, provider, quirks);
      const misplaced = message.role === "system" && index > 0 && quirks.has("one-system-message");
      return misplaced ? { role: "user", content: message.content } : message;
    });
  const keyless = quirks.has("no-cache-key") || quirks.has("no-extras");
  const cacheKey = keyless ? undefined : request.cacheKey?.slice(-CACHE_KEY_CHARACTERS);
  return { ...request, messages, cacheKey };
}

function adaptUser(message: PromptMessage & { role: "user" }, quirks: Quirks): PromptMessage {
  const { content } = message;
  if (typeof content === "string") return message;
  if (content.some((part) => part.type === "image") && !quirks.has("no-images")) return message;
  const texts = content.map((part) =>
    part.type === "text" ? part.text : "[An image was attached here, but you cannot see it.]",
  );
  return { role: "user", content: texts.join("\n\n") };
}

function adaptAssistant(
  { content, calls, vendor }: PromptMessage & { role: "assistant" },
  provider: string,
  quirks: Quirks,
): PromptMessage {
  return {
    role: "assistant",
    content,
    // A name that a model made up would be refused in every later request.
    calls: calls?.map((call) => ({
      ...call,
      name: call.name.replace(/[^\w-]/g, "_").slice(0, 64),
    })),
    vendor: vendor?.provider === provider && !quirks.has("no-replay") ? vendor : undefined,
  };
}
