import { ComponentType } from "discord-api-types/v10";
import type { Answer, Fault } from "../wire.ts";
import { buttonsOf, type Draft, type Upload } from "./posts.ts";

export function refusal(status: number, code: number, message: string): Answer {
  return { status, body: { code, message } };
}

export function invalid(field: string, message: string): Answer {
  const errors = { [field]: { _errors: [{ code: "BASE_TYPE_INVALID", message }] } };
  return { status: 400, body: { code: 50035, message: "Invalid Form Body", errors } };
}

export function tooFast(ms: number, global = false): Answer {
  const retry_after = ms / 1000;
  return {
    status: 429,
    body: { code: 0, message: "You are being rate limited.", retry_after, global },
    headers: {
      "retry-after": String(Math.ceil(retry_after)),
      "x-ratelimit-scope": global ? "global" : "user",
      ...(global
        ? { "x-ratelimit-global": "true" }
        : { "x-ratelimit-remaining": "0", "x-ratelimit-reset-after": String(retry_after) }),
    },
  };
}

/** Discord's words for a planned fault. */
export function refuse(fault: Fault): Answer {
  if (fault.how === "rate-limit") return tooFast(fault.seconds * 1000);
  if (fault.how === "forbidden") return refusal(403, 50013, "Missing Permissions");
  if (fault.how === "bad-format") return invalid("content", "Could not be interpreted.");
  return refusal(500, 0, "500: Internal Server Error");
}

/** Discord counts code points. */
export const longer = (text: string, limit: number) =>
  text.length > limit && [...text].length > limit;

/** Why Discord would refuse this message, if it would. */
export function objection(draft: Draft, uploads: Upload[], hasFiles = false): Answer | undefined {
  const { content, nonce, components, allowed_mentions: allowed } = draft;
  const buttons = buttonsOf(draft);
  if (longer(content ?? "", 2000)) return invalid("content", "Must be 2000 or fewer in length.");
  if (longer(String(nonce), 25)) return invalid("nonce", "Must be 25 or fewer in length.");
  if (uploads.some((file) => file.bytes.length > 10 * 1024 * 1024)) {
    return refusal(413, 40005, "Request entity too large");
  }
  const rows = (components ?? []).map((row) =>
    row.type === ComponentType.ActionRow ? row.components.length : 0,
  );
  if (rows.length > 5 || rows.some((size) => size < 1 || size > 5)) {
    return invalid("components", "Must be between 1 and 5 in length.");
  }
  if (buttons.some(({ label, custom_id: id }) => !label || longer(label, 80) || longer(id, 100))) {
    return invalid("components", "A label holds 1 to 80 characters, and a custom id 100.");
  }
  if (new Set(buttons.map((button) => button.custom_id)).size < buttons.length) {
    return invalid("components", "Component custom id cannot be duplicated");
  }
  const named = [allowed?.users ?? [], allowed?.roles ?? []];
  if (named.some((ids) => ids.length > 100 || ids.some((id) => !/^\d+$/.test(id)))) {
    return invalid("allowed_mentions", "Must be at most 100 snowflakes.");
  }
  if (!content?.trim() && !hasFiles && uploads.length + buttons.length === 0) {
    return refusal(400, 50006, "Cannot send an empty message");
  }
  return undefined;
}
