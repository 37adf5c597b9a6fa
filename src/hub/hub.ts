import type { z } from "zod";
import type { Outcome, Setting } from "../agent/context.ts";
import type { Config } from "../config/schema.ts";
import type { Redactor } from "../config/secrets.ts";
import type { Observer } from "../observe/observer.ts";
import type {
  Adapter,
  Address,
  Author,
  Event,
  InboundClick,
  Model,
  Role,
  Surroundings,
  ToolCall,
} from "../protocol/index.ts";
import type { Conversation } from "../store/conversations.ts";
import type { Db, Tx } from "../store/db.ts";
import type { Turn } from "../store/inbox.ts";
import type { Request } from "../store/runs.ts";
import type { Tool, ToolDefinition } from "../tools/define.ts";
import type { Toolbox } from "../tools/toolbox.ts";
import type { Delivery, Letter, Outcome as Settlement } from "./delivery/index.ts";

/** What a feature is built with. */
export interface Services extends Surroundings {
  config: Config;
  db: Db;
  model: Model;
  adapters: Map<string, Adapter>;
  delivery: Delivery;
  redactor: Redactor;
  observer: Observer;
}

/** The running hub, as its own parts see it. */
export interface Hub extends Services {
  toolbox: Toolbox;
  features: Feature[];
  commands: Map<string, Command>;
  builtIn: Map<string, HubTool>;
}

/** A run that this node holds. */
export interface Run {
  readonly id: string;
  /** The node. Empty in a replay, for which `brief` and `when` store and send nothing. */
  readonly owner: string;
  readonly request: Request;
  /** As it was when the run was claimed. */
  readonly conversation: Conversation;
  /** The prompt's window and then the run's own events, as they are committed. */
  readonly log: Event[];
  /** The active agent. A handoff changes it. */
  agent: string;
  /** The requester's, as of the latest step. */
  role: Role;
}

/** A part of the product with a folder or file of its own, and the moments at which it acts. */
export interface Feature {
  tools?: HubTool[];
  commands?: Command[];
  /** Answers a click on one of its buttons, in private. Empty text only acknowledges it. */
  click?(tx: Tx, click: InboundClick, role: Role | undefined): Promise<string | undefined>;
  /** Gives true to keep a message from starting a run. It still enters the log. */
  divert?(tx: Tx, conversation: string, turn: Turn): Promise<boolean>;
  /** Gives true if what is said here without addressing the bot belongs in the log all the same. */
  listening?(tx: Tx, conversation: string): Promise<boolean>;
  /** Gives true to keep a run's reply out of the chat. It still enters the log. */
  withholds?(run: Run, outcome: Outcome): boolean;
  /** What to tell the model at this step. */
  brief?(run: Run, signal: AbortSignal): Promise<Brief | undefined>;
  /** Joins the commit that ends a run, after the reply has been posted. */
  finishing?(tx: Tx, run: Run, end: Outcome & { reply: string }): Promise<void>;
  /** Joins the commit of a Stop, whether or not anything was running. Gives true if it ended work. */
  stopping?(tx: Tx, conversation: string): Promise<boolean>;
  /** Joins the commit that records a letter as delivered or failed. */
  settled?(tx: Tx, letter: Letter, outcome: Settlement): Promise<void>;
  /**
   * Does what is due and gives the time of the next thing, if any. It is called at start, then, at
   * a `due` notice and at least once a minute, on every node.
   */
  tick?(): Promise<number | undefined>;
  /** Joins the erasure of a person, to blank or drop what it keeps of these identities. */
  erasing?(tx: Tx, identities: string[]): Promise<void>;
  /** What it keeps of these identities, for an export of a person's data. */
  exporting?(identities: string[]): Promise<Record<string, unknown>>;
  close?(): Promise<void>;
}

export type Brief = Partial<Pick<Setting, "instructions" | "background" | "aside">>;

export interface Command {
  name: string;
  description: string;
  /** Gives the reply, as Markdown. A `HubError`'s message is the reply too. */
  run(invocation: Invocation): Promise<string>;
}

export interface Invocation {
  tx: Tx;
  hub: Hub;
  args: string;
  author: Author;
  role: Role;
  address: Address;
  /** Our id for the address's channel. */
  channel: string;
  /** Absent where the bot has not spoken yet, as on a Slack channel's main line. */
  conversation: Conversation | undefined;
}

/** A built-in tool. */
export interface HubTool extends Tool {
  /** Offers it exactly when this holds, whatever the agent's `tools` says. */
  when?(run: Run): boolean;
  /** Takes the place of `run`, inside the commit of its result, so it happens exactly once. */
  act?(tx: Tx, input: unknown, run: Run, call: ToolCall): Promise<Acted>;
}

/** A pending result ends the run. What it waits for comes back through the inbox. */
export type Acted = string | { pending: string };

export interface ActDefinition<Input extends z.ZodType>
  extends Pick<ToolDefinition<Input>, "name" | "description" | "input" | "roles">,
    Pick<HubTool, "when"> {
  act(tx: Tx, input: z.output<Input>, run: Run, call: ToolCall): Promise<Acted>;
}
