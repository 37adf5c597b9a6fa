/** The same JSON, with whatever would be unseen or would move other text as an escape. */
export function spellOut(json: string): string {
  return json.replace(/(?!\n)[\p{Cc}\p{Cf}]/gu, (char) =>
    char.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  );
}

/** JSON for people to read, in which what they see is all that there is. */
export function toJson(value: unknown, indent = 2): string {
  return spellOut(JSON.stringify(value, null, indent) ?? "");
}
