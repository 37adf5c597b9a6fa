import type { Limits } from "../config/schema.ts";
import type {
  Clock,
  Ending,
  ErrorShape,
  Event,
  Message,
  ModelReply,
  ModelRequest,
  Result,
  Snapshot,
  Step,
  ToolCall,
  ToolSpec,
} from "../protocol/index.ts";
import type { Tool, ToolContext } from "../tools/define.ts";

/** What the next model call is made with. A handoff changes it between two steps. */
export interface Setting
  extends Pick<Snapshot, "agent" | "at" | "timezone" | "tokens" | "closing"> {
  model?: string;
  instructions: string;
  tools: ToolSpec[];
  /** Data that seldom changes, such as the summary. It comes before the messages. */
  background?: string;
  /** Data for this message alone. It comes after it, where it costs no cached prefix. */
  aside?: string;
}

/** A call whose tool and input are known to be good. */
export interface Attempt {
  call: ToolCall;
  tool: Tool;
  input: unknown;
}

/** What running a tool gave, before it is cut to size. */
export interface Yield {
  result: Result;
  files: Parameters<ToolContext["attach"]>[0][];
  ms: number;
}

/** How a run ended, and its last words if they are not in the log yet. */
export interface Outcome {
  ending: Ending;
  answer?: { message: Message; step: Step };
  /** The hub's own words on why it ended so. */
  notice?: string;
  error?: ErrorShape;
}

/** All that the loop knows of the world. Each run has its own. */
export interface RunContext {
  readonly id: string;
  /** The recent messages and tool calls. Every commit adds to it. */
  readonly log: readonly Event[];
  readonly signal: AbortSignal;
  readonly clock: Clock;
  readonly limits: Limits;

  /** Lets in what the requester has sent since the last step. */
  join(): Promise<void>;
  /** Throws if a budget is spent. */
  setting(): Promise<Setting>;
  image(blob: string): Promise<Buffer | undefined>;
  complete(request: Omit<ModelRequest, "signal">): Promise<ModelReply>;
  /** Keeps the setting's texts, and names them. */
  snapshot(setting: Setting, from: number): Snapshot;
  /** Commits a step that goes on with tool calls. */
  record(message: Message, step: Step): Promise<void>;

  /** The active agent's tools, before the requester's rights narrow them. */
  tools(): Tool[];
  /** Whether a flow has a say about this tool, so that its calls must take turns. */
  inFlow?(tool: string): boolean;
  /**
   * Checks rights, flow and approval, and commits the start of the call. Gives what the tool is to
   * be told, or nothing if the call has its result already.
   */
  begin(attempt: Attempt): Promise<Omit<ToolContext, "signal" | "attach"> | undefined>;
  /** Commits the result of a call. */
  end(call: ToolCall, outcome: Yield): Promise<void>;
}
