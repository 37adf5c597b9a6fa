import type { ModelRequest, ToolCall, Usage } from "../protocol/index.ts";
import type { Quirks } from "./quirks.ts";
import type { Target } from "./targets.ts";

/** What has been read of a reply so far. */
export interface Draft {
  /** Text that has not yet been passed on, `<think>` blocks included. */
  fresh: string;
  /** Characters of text, reasoning and arguments. */
  size: number;
  /** Set once the provider says how the answer ended. Without it, the answer is incomplete. */
  ending?: "complete" | "cut-off";
  /** Nothing more will come. */
  closed: boolean;
  tokens?: Omit<Usage, "cost">;
}

/** Reads one reply into a draft. It throws a `RequestFailure` for an error inside the reply. */
export interface Reader {
  /** The data of one server-sent event. */
  event(data: string): void;
  /** The body of a server that did not stream. */
  whole(json: string): void;
  /** The calls, whose ids may be empty or repeated, and what the provider wants back later. */
  result(): { calls: ToolCall[]; replay?: unknown };
}

/** One of the two APIs. */
export interface Dialect {
  path: string;
  body(request: ModelRequest, target: Target, quirks: Quirks): object;
  reader(draft: Draft): Reader;
}

/** Adds to the draft's text. Servers put `null` and worse where text belongs. */
export function addText(draft: Draft, text: unknown): void {
  if (typeof text !== "string") return;
  draft.fresh += text;
  draft.size += text.length;
}

/** Notes the provider's token counts, unless they are missing or mere zeros. */
export function noteTokens(draft: Draft, input: unknown, cached: unknown, output: unknown): void {
  const whole = (value: unknown) => (typeof value === "number" && value > 0 ? value : 0);
  if (whole(input) + whole(output) === 0) return;
  draft.tokens = {
    input: whole(input),
    cached: Math.min(whole(cached), whole(input)),
    output: whole(output),
  };
}
