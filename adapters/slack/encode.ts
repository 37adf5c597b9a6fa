import type { KnownBlock } from "@slack/types";
import { plainText } from "../../src/markdown/index.ts";
import type { Button, Post } from "../../src/protocol/index.ts";
import { escapeMrkdwn } from "./mrkdwn.ts";
import { render } from "./render.ts";

/** A post's content. Blocks are needed only for buttons and mentions. */
export function contentOf(post: Post) {
  const plain = !post.buttons?.length && !post.mentions?.length;
  return plain ? { markdown_text: render(post.body) } : blocksOf(post);
}

/** `text` is what a notification shows. Escaping can make it five times as long, up to 4,000. */
export function blocksOf({ body, buttons = [], mentions = [] }: Post) {
  const pings = mentions.map((id) => (id.startsWith("S") ? `<!subteam^${id}>` : `<@${id}>`));
  const blocks: KnownBlock[] = [];
  if (pings.length > 0)
    blocks.push({ type: "section", text: { type: "mrkdwn", text: pings.join(" ") } });
  if (body.length > 0) blocks.push({ type: "markdown", text: render(body) });
  if (buttons.length > 0) blocks.push({ type: "actions", elements: buttons.map(buttonOf) });
  return { blocks, text: [...pings, escapeMrkdwn(clip(plainText(body), 600))].join(" ") };
}

function buttonOf({ label, value, style }: Button, index: number) {
  const text = { type: "plain_text", text: clip(label, 75) } as const;
  return { type: "button", action_id: `button_${index}`, text, value, style } as const;
}

export function speakerOf({ speaker }: Post) {
  const { name: username, icon } = speaker ?? {};
  return icon?.startsWith(":") ? { username, icon_emoji: icon } : { username, icon_url: icon };
}

/** Lets `find` know the post again. Slack drops an `event_type` that holds a period. */
export function metadataOf({ key }: Post) {
  return { event_type: "partyline_post", event_payload: { key } };
}

export function clip(text: string, limit: number): string {
  if (text.length <= limit) return text;
  return `${text.slice(0, limit - 1).replace(/[\ud800-\udbff]$/, "")}…`;
}
