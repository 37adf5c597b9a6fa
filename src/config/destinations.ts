import { z } from "zod";
import { amount, httpUrl, identity, name } from "./values.ts";

const description = z.string().optional().describe("Tells agents what to pass to it");
const channel = identity.refine((id) => !id.endsWith(":*"), "name one channel, not *");

const destination = z.discriminatedUnion(
  "kind",
  [
    z.strictObject({
      kind: z.literal("channel"),
      description,
      channel: channel.describe("Each handoff opens a thread here"),
      hours: amount.default(72).describe("How long it may stay unresolved"),
      confirm: z.boolean().default(true).describe("A member there must send the agent's outcome"),
    }),
    z.strictObject({
      kind: z.literal("person"),
      description,
      channel: channel.optional().describe("Where they are; by default in the conversation itself"),
      people: z.array(identity).default([]).describe("Users or groups to notify"),
      minutes: amount.default(30).describe("How long to wait for their first answer"),
      hours: amount.default(24).describe("The silence after which the agent takes over again"),
    }),
    z.strictObject({
      kind: z.literal("hub"),
      description,
      url: httpUrl,
      token: z.string().min(1),
      agent: name.describe("Its name on that hub"),
      minutes: amount.default(15).describe("How long to wait for the answer"),
    }),
  ],
  "must be one of channel, person, hub",
);

export type Destination = z.output<typeof destination>;

export const handoffKeys = {
  destinations: z
    .record(name, destination)
    .default({})
    .describe("Channels, people and other hubs' agents, for an agent's `handoffs` to name"),
};
