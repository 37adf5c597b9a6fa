import { z } from "zod";
import { roleSchema } from "../protocol/index.ts";
import { handoffKeys } from "./destinations.ts";
import { scheduleKeys } from "./schedules.ts";
import { amount, count, httpUrl, identity, name, seconds, timezone } from "./values.ts";

const rate = z.number().min(0);
const price = z
  .strictObject({ input: rate, output: rate, cached: rate.optional() })
  .describe("Per million tokens");

const model = z.strictObject({
  model: z.string().optional().describe("The provider's id for it; by default this entry's name"),
  baseUrl: httpUrl.optional().describe("With apiKey, taken from `default` when left out"),
  apiKey: z.string().optional(),
  api: z.enum(["responses", "chat"]).optional().describe("By default, responses at OpenAI only"),
  promptTokens: count.optional().describe("The budget for a prompt; limits.promptTokens if unset"),
  outputTokens: count.optional(),
  outputTokensField: z.enum(["max_tokens", "max_completion_tokens"]).optional(),
  parameters: z.record(z.string(), z.unknown()).optional().describe("Added to every request"),
  price: price.optional(),
  fallbacks: z.array(z.string()).optional().describe("Models to try when this one fails"),
});

const flow = z
  .strictObject({
    start: name,
    states: z
      .record(name, z.record(z.string(), name))
      .describe("For each state, the legal tools and the state that each success leads to"),
  })
  .describe("Tools that the table does not name are legal in every state");

const agent = z.strictObject({
  description: z.string().optional().describe("Tells people and other agents what it is for"),
  instructions: z.string().default(""),
  model: z.string().optional(),
  tools: z.array(z.string()).optional().describe("Tools or MCP servers; by default the built-ins"),
  handoffs: z.array(z.string()).default([]).describe("Agents and destinations it may pass work to"),
  flow: name.optional(),
  icon: z.string().optional().describe("An emoji such as :robot_face:, or an image's URL"),
  recall: z.enum(["tool", "auto"]).default("tool"),
  recap: z.boolean().default(false).describe("Open new conversations with the channel's past"),
});

const route = z.strictObject({
  channel: identity.describe('"platform:id", or "platform:*" for all of its channels'),
  topic: z.string().optional().describe("One thread or topic of that channel"),
  agent: name.optional(),
  agents: z.array(name).optional().describe("Other agents that /agent may switch to here"),
  answer: z.enum(["addressed", "everything"]).default("addressed"),
});

const toolRules = z.strictObject({
  effect: z.enum(["read", "write"]).optional(),
  roles: z.array(roleSchema).optional(),
  approval: z.union([z.enum(["none", "admin", "requester"]), z.array(identity).min(1)]).optional(),
  idempotent: z.boolean().optional(),
  timeoutSeconds: seconds.optional(),
});

const mcpServer = z.union([
  z.strictObject({
    command: z.string(),
    args: z.array(z.string()).default([]),
    env: z.record(z.string(), z.string()).default({}).describe("The only variables it is given"),
  }),
  z.strictObject({ url: httpUrl, headers: z.record(z.string(), z.string()).default({}) }),
]);

const cap = z.strictObject({ tokens: count.optional(), cost: amount.optional() });

const budgets = z
  .strictObject({
    person: cap.extend({ tokens: count.default(2_000_000) }).prefault({}),
    channel: cap.prefault({}),
    agent: cap.prefault({}),
    messagesPerMinute: count.default(60).describe("For anyone but an admin"),
  })
  .describe("Daily caps; the day is the config's time zone's");

const limits = z.strictObject({
  steps: count.default(8).describe("Model calls in a run"),
  runSeconds: seconds.default(600),
  toolSeconds: seconds.default(60),
  modelIdleSeconds: seconds.default(120).describe("Silence from a model before it is tried again"),
  approvalHours: amount.default(24),
  deliveryHours: amount.default(24).describe("How long a reply is owed"),
  promptTokens: count.default(24_000),
  resultCharacters: count
    .min(500)
    .default(8000)
    .describe("Of a tool result, shown to the model at once"),
  messageCharacters: count.default(100_000),
  attachmentBytes: count.default(20 * 1024 * 1024),
  attachments: count.default(10).describe("In one message"),
  waitingMessages: count.default(100).describe("In one conversation's queue"),
  concurrentRuns: count.default(10_000),
  eventReaders: count.default(2000),
  requestsPerMinute: count.default(600).describe("For each API token but an admin's"),
  hops: count.default(6).describe("Handoffs that one request may go through"),
  botExchanges: count.default(6).describe("Answers to other bots before a person speaks again"),
});

/** What `partyline.yaml` may hold. */
export const fileSchema = z.strictObject({
  timezone: timezone.default("UTC"),
  models: z.record(z.string(), model).default({}).describe("`default` is filled from OPENAI_*"),
  embeddingModel: z.string().optional().describe("Turns on recall by meaning"),
  recallSimilarity: z
    .number()
    .min(0)
    .max(1)
    .default(0.35)
    .describe("The least cosine similarity that counts as a match; it depends on embeddingModel"),
  transcriptionModel: z.string().default("whisper-1"),
  agents: z.record(name, agent).prefault({ assistant: {} }).describe("The first is the default"),
  routes: z.array(route).default([]),
  bots: z.array(identity).default([]).describe("Other bots that are answered"),
  toolModules: z.array(z.string()).default([]),
  mcp: z.record(name, mcpServer).default({}),
  tools: z.record(z.string(), toolRules).default({}).describe("Overrides, by tool or MCP server"),
  flows: z.record(name, flow).default({}),
  retentionDays: count.optional().describe("Deletes what is older. By default nothing is deleted"),
  ...handoffKeys,
  ...scheduleKeys,
  budgets: budgets.prefault({}),
  limits: limits.prefault({}),
});

const port = z.number().int().min(0).max(65_535);

/** Everything that a hub is started with: the file, and what the environment gives. */
export const configSchema = fileSchema.extend({
  /** Relative paths in the config start here. */
  folder: z.string().default("."),
  dataDir: z.string().default("data"),
  databaseUrl: z
    .string()
    .regex(/^(postgres(ql)?:\/\/|$)/, "must start with postgres://; leave it out to use SQLite")
    .optional(),
  host: z.string().default("127.0.0.1"),
  port: port.default(8787),
  token: z
    .string()
    .regex(/^[!-~]*$/, "a header cannot carry it; use ASCII without spaces")
    .optional(),
  webhookHost: z.string().default("127.0.0.1"),
  webhookPort: port.default(8788),
  logLevel: z.enum(["debug", "info", "warn", "error", "silent"]).default("info"),
  admins: z.array(identity).default([]),
  allow: z.array(identity).default([]),
  /** Values to keep out of logs, events, prompts and replies, besides the tokens and keys here. */
  secrets: z.array(z.string()).default([]),
  slack: z
    .strictObject({
      botToken: z.string(),
      appToken: z.string().optional(),
      signingSecret: z.string().optional(),
      apiUrl: httpUrl.optional(),
    })
    .optional(),
  discord: z.strictObject({ botToken: z.string(), apiUrl: httpUrl.optional() }).optional(),
  telegram: z
    .strictObject({
      botToken: z.string(),
      apiRoot: httpUrl.optional(),
      webhookUrl: httpUrl.optional(),
      webhookSecret: z
        .string()
        .regex(/^[\w-]{0,256}$/, "Telegram takes only up to 256 letters, digits, _ and -")
        .optional(),
    })
    .optional(),
});

export type Config = z.output<typeof configSchema>;
export type ConfigInput = z.input<typeof configSchema>;
export type AgentConfig = z.output<typeof agent>;
export type Limits = Config["limits"];
