const CODE = /(```[\s\S]*?```|`[^`\n]+`)/;
const CONTROL = /<([^<>|]+)(?:\|([^<>]*))?>/g;
// Control sequences come first, so that a star or tilde in a URL is left alone.
const STYLED =
  /<[^<>]+>|(?<![\p{L}\p{N}*~])([*~])([^\s*~](?:[^*~\n]*[^\s*~])?)\1(?![\p{L}\p{N}*~])/gu;
const ENTITIES: Record<string, string> = { "&amp;": "&", "&lt;": "<", "&gt;": ">" };

/** The ids of the users that a text mentions. */
export function mentionsIn(mrkdwn: string): string[] {
  return Array.from(mrkdwn.matchAll(/<@(\w+)[|>]/g), ([, id = ""]) => id);
}

/** Slack's markup as plain Markdown. `names` maps the ids of users to their names. */
export function toMarkdown(mrkdwn: string, names: ReadonlyMap<string, string>): string {
  function control(target: string, label: string | undefined, inCode: boolean) {
    const id = target.slice(1);
    if (target.startsWith("@")) return `@${names.get(id) ?? label ?? id}`;
    if (target.startsWith("#")) return `#${label || id}`;
    if (target.startsWith("!")) return label && id.includes("^") ? label : `@${id}`;
    // Slack makes links of bare hosts and addresses, also in code. The label is what was typed.
    const typed = label && (inCode || target.replace(/^\w+:(\/\/)?/, "") === label);
    if (typed) return label;
    return label && label !== target ? `[${label}](${target})` : target;
  }

  function piece(text: string, inCode: boolean) {
    return text
      .replace(CONTROL, (_, target, label) => control(target, label, inCode))
      .replace(/&(?:amp|lt|gt);/g, (entity) => ENTITIES[entity] ?? entity);
  }

  let markdown = "";
  let afterFence = false;
  for (const [index, text] of mrkdwn.split(CODE).entries()) {
    const inCode = index % 2 === 1;
    const fenced = inCode && text.startsWith("```");
    // Slack's fences may stand anywhere in a line, and Markdown's need one of their own.
    const crowded =
      (fenced || afterFence) && /^[^\n]/.test(text) && !/^\n?$/.test(markdown.slice(-1));
    if (crowded) markdown += "\n";
    if (fenced) {
      const code = piece(text.slice(3, -3), true).replace(/^\n|\n$/g, "");
      markdown += ["```", code, "```"].join("\n");
    } else markdown += piece(inCode ? text : restyle(text), inCode);
    afterFence = fenced;
  }
  return markdown;
}

/** Bold and strikethrough take doubled marks in Markdown. Italics are the same in both. */
function restyle(text: string) {
  return text.replace(STYLED, (whole, mark) => (mark ? mark + whole + mark : whole));
}

export function escapeMrkdwn(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
