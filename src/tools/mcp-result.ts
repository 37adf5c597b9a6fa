import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/sdk/types.js";
import { HubError } from "../protocol/index.ts";
import type { ToolContext } from "./define.ts";

const MAX_FILES = 10;

/** An MCP result as text for the model. Its images, sounds and binary files go to the conversation. */
export function resultText(result: CallToolResult, tool: string, context: ToolContext): string {
  let files = 0;

  function attach(base64: string, mime = "application/octet-stream", uri = "") {
    if (result.isError || ++files > MAX_FILES) return `[A file of type ${mime} was left out.]`;
    const extension = /^\w+\/(\w{2,4})\b/.exec(mime)?.[1] ?? "bin";
    const name =
      /[\w-][\w.-]{0,80}\.\w{1,8}$/.exec(uri.slice(-100))?.[0] ??
      `${tool.replace(/[^\w-]/g, "_")}-${files}.${extension}`;
    context.attach({ name, mime, bytes: Buffer.from(base64, "base64") });
    return `[The file ${name} (${mime}) is sent to the conversation.]`;
  }

  function textOf(block: ContentBlock): string {
    switch (block.type) {
      case "text":
        return block.text;
      case "image":
      case "audio":
        return attach(block.data, block.mimeType);
      case "resource_link":
        return `${block.name}: ${block.uri}`;
      case "resource": {
        const { resource } = block;
        return "text" in resource
          ? resource.text
          : attach(resource.blob, resource.mimeType, resource.uri);
      }
    }
  }

  const text =
    result.content.map(textOf).join("\n") || JSON.stringify(result.structuredContent) || "";
  if (!result.isError) return text;
  throw new HubError("tool_failed", text.slice(0, 4000) || "The tool failed and gave no reason.");
}
