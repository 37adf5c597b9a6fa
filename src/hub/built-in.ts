import { z } from "zod";
import { headOf, moreIn } from "../agent/exchanges.ts";
import { type Event, HubError } from "../protocol/index.ts";
import { getBlob } from "../store/blobs.ts";
import { defineTool } from "../tools/define.ts";
import type { ActDefinition, Feature, HubTool, Services } from "./hub.ts";

/** A tool that changes only the hub's own state, and so needs no approval. */
export function defineAct<Input extends z.ZodType>(definition: ActDefinition<Input>): HubTool {
  const { act, when, ...described } = definition;
  const tool = defineTool({
    roles: ["admin", "member", "guest"],
    ...described,
    effect: "write",
    approval: "none",
    run() {
      throw new Error(`${definition.name} runs only inside a commit`);
    },
  });
  return { ...tool, when, act };
}

/** Lets the model read on where a long tool result or file was cut. */
export function paging({ db, config }: Services): Feature {
  const tool = defineTool({
    name: "read_more",
    description: "Reads on in a tool result or file that was cut",
    input: z.object({ id: z.string(), offset: z.number().int().min(0) }),
    effect: "read",
    async run({ id, offset }, { conversation }) {
      const text = (await getBlob(db, conversation, id))?.toString();
      if (text === undefined) throw new HubError("not_found", "Use the id from the cut's note.");
      // Room is left for the note, so that a page is never cut again.
      const page = headOf(
        text.slice(offset),
        Math.ceil(config.limits.resultCharacters * 0.9) - 150,
      );
      const end = offset + page.length;
      return end < text.length ? page + moreIn(id, end, text.length) : page;
    },
  });
  return { tools: [{ ...tool, when: (run) => run.log.some(isCut) }] };
}

function isCut(event: Event): boolean {
  if (event.type === "agent.tool.finished") return "whole" in event.result;
  if (event.type !== "agent.message.created") return false;
  const { content } = event.message;
  return typeof content !== "string" && content.some((part) => part.type === "file");
}
