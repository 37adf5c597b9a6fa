import { chmodSync, existsSync, writeFileSync } from "node:fs";
import { stringify } from "yaml";

const ENV_HEADING = "# Partyline's secrets. Keep this file out of version control.\n";

/** Sets variables in a `.env` file, keeps its other lines, and closes it to other users. */
export function writeEnvFile(
  path: string,
  before: string | undefined,
  values: Map<string, string>,
) {
  let text = (before ?? ENV_HEADING).replace(/([^\n])$/, "$1\n");
  for (const [name, value] of values) {
    const assignment = `${name}=${value.includes("#") ? `"${value}"` : value}`;
    const lines = new RegExp(`^([ \\t]*(?:export[ \\t]+)?)${name}[ \\t]*=.*$`, "gm");
    if (text.search(lines) >= 0) text = text.replace(lines, (_, start) => start + assignment);
    else if (value) text += `${assignment}\n`;
  }
  if (existsSync(path)) chmodSync(path, 0o600);
  writeFileSync(path, text, { mode: 0o600, flush: true });
}

export function writeConfigFile(path: string, answers: { instructions: string; timezone: string }) {
  // The config reads a dollar and braces as a variable, unless the dollar is doubled.
  const instructions = answers.instructions.replace(/\$(?=\{[A-Za-z_]\w*(:-[^}]*)?\})/g, "$$$$");
  const settings = { timezone: answers.timezone, agents: { assistant: { instructions } } };
  writeFileSync(path, `# docs/configuration.md lists every setting.\n${stringify(settings)}`);
}
