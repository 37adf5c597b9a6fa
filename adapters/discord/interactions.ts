import type { RequestData } from "discord.js";
import {
  RESTJSONErrorCodes as Code,
  MessageFlags,
  InteractionResponseType as Response,
  Routes,
} from "discord-api-types/v10";
import { refusedWith } from "../../src/protocol/index.ts";
import { type Client, idOf } from "./client.ts";

export type Interactions = ReturnType<typeof createInteractions>;

/** Everything that answering takes, so that any process can do it. */
export function handleOf(
  kind: "command" | "click",
  interaction: { id: string; application_id: string; token: string },
): string {
  return [kind, interaction.application_id, interaction.id, interaction.token].join(" ");
}

export function isClick(handle: string): boolean {
  return handle.startsWith("click ");
}

/** Whether a call failed because its handle is too old, or was never acknowledged in time. */
export function isExpired(error: unknown): boolean {
  return refusedWith(error, Code.UnknownWebhook, Code.InvalidWebhookToken, Code.UnknownInteraction);
}

function routesOf(handle: string) {
  const [, application = "", id = "", token = ""] = handle.split(" ");
  return {
    callback: Routes.interactionCallback(id, token),
    answers: Routes.webhook(application, token),
    answer: (message: string) => Routes.webhookMessage(application, token, message),
  };
}

/** Answers to commands and clicks, which only their author sees. */
export function createInteractions(client: Client) {
  const deferring = new Map<string, Promise<void>>();

  async function acknowledge(handle: string) {
    const body = isClick(handle)
      ? { type: Response.DeferredMessageUpdate }
      : {
          type: Response.DeferredChannelMessageWithSource,
          data: { flags: MessageFlags.Ephemeral },
        };
    await client.post(routesOf(handle).callback, { body, auth: false }).catch((error) => {
      if (!refusedWith(error, Code.InteractionHasAlreadyBeenAcknowledged)) throw error;
    });
  }

  /** An answer can overtake the acknowledgement, or a crash can come between the two. */
  async function acknowledged<T>(handle: string, call: () => Promise<T>): Promise<T> {
    await deferring.get(handle)?.catch(() => {});
    try {
      return await call();
    } catch (error) {
      if (!refusedWith(error, Code.UnknownWebhook)) throw error;
      await acknowledge(handle);
      return call();
    }
  }

  return {
    /** Tells Discord, within its three seconds, that an answer will follow. */
    defer(handle: string): Promise<void> {
      const deferred = acknowledge(handle).finally(() => deferring.delete(handle));
      deferring.set(handle, deferred);
      return deferred;
    },
    /** The first answer to a command takes the place of its "thinking…". */
    async answer(handle: string, body: object, files: RequestData["files"]): Promise<string> {
      const request = { body: { ...body, flags: MessageFlags.Ephemeral }, files, auth: false };
      const sent = await acknowledged(handle, () => client.post(routesOf(handle).answers, request));
      return idOf(sent, "uncertain");
    },
    async edit(handle: string, id: string, body: object) {
      await client.patch(routesOf(handle).answer(id), { body, auth: false });
    },
    /** Ends it without a word. A click was ended by its deferral, and its original is the card. */
    async dismiss(handle: string) {
      if (isClick(handle)) return;
      const thinking = routesOf(handle).answer("@original");
      await acknowledged(handle, () => client.delete(thinking, { auth: false })).catch((error) => {
        if (!isExpired(error) && !refusedWith(error, Code.UnknownMessage)) throw error;
      });
    },
  };
}
