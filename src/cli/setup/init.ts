import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import * as clack from "@clack/prompts";
import { parseEnvFile } from "../../config/env-file.ts";
import { loadConfig } from "../../config/load.ts";
import { readTextFile } from "../../config/text-file.ts";
import { timezone as timezoneSchema } from "../../config/values.ts";
import { type Env, valueIn } from "../../config/variables.ts";
import { type Finding, HubError, reasonOf } from "../../protocol/index.ts";
import { type Terminal, tame } from "../terminal.ts";
import {
  checkModels,
  checkPlatform,
  findingsOf,
  PLATFORM_NAMES,
  PLATFORMS,
  type Platform,
} from "./checks.ts";
import { writeConfigFile, writeEnvFile } from "./files.ts";
import { slackManifest, withEmptyFolder, withSurroundings } from "./rehearsal.ts";
import { type Question, TOPICS } from "./topics.ts";

interface Interview {
  terminal: Terminal;
  env: Env;
  /** The variables that have been answered, which are all that is written. */
  answers: Map<string, string>;
}

const LOG = { ok: clack.log.success, warning: clack.log.warn, fault: clack.log.error };

/**
 * Asks what a hub needs, checks each answer, and writes `.env` and `partyline.yaml` at the end.
 * Like `loadConfig`, it adds what `.env` holds to `env`, so that a proxy named there is used.
 */
export async function init({ cwd, env, terminal }: { cwd: string; env: Env; terminal: Terminal }) {
  const envFile = join(cwd, ".env");
  const before = await readTextFile(envFile, ".env");
  const outside = { ...env };
  for (const [name, { value }] of parseEnvFile(before ?? "").variables) env[name] ||= value;
  const configName = valueIn(env, "PARTYLINE_CONFIG") ?? "partyline.yaml";
  const configFile = resolve(cwd, configName);
  const confirm = (message: string, initialValue: boolean) =>
    answered(clack.confirm({ ...terminal, message, initialValue }));
  const interview: Interview = { terminal, env, answers: new Map() };

  clack.intro("Set up Partyline", terminal);
  if (before === undefined || (await confirm("Update .env? Its other lines stay.", false))) {
    await setUp("model", interview);
    for (const platform of await askPlatforms(interview)) await setUp(platform, interview);
  }
  const settings =
    (!existsSync(configFile) || (await confirm(`Replace ${configName}?`, false))) &&
    (await askSettings(terminal));

  const { answers } = interview;
  if (answers.size > 0) writeEnvFile(envFile, before, answers);
  if (settings) writeConfigFile(configFile, settings);
  for (const [name, value] of answers) {
    if ((valueIn(outside, name) ?? value) !== value)
      clack.log.warn(`This shell's own ${name} wins over .env. Unset it.`, terminal);
  }
  const written = [answers.size > 0 && ".env", settings && configName].filter(Boolean);
  clack.outro(
    written.length > 0
      ? `Wrote ${written.join(" and ")}. Next: \`partyline start\`, or in a clone \`npm start\`.`
      : "Nothing was changed.",
    terminal,
  );
}

async function answered<T>(prompt: Promise<T | typeof clack.CANCEL_SYMBOL>): Promise<T> {
  const answer = await prompt;
  if (clack.isCancel(answer)) throw new HubError("interrupted", "Nothing was written.");
  return answer;
}

function askPlatforms({ terminal, env }: Interview): Promise<Platform[]> {
  const options = PLATFORMS.map((value) => ({
    value,
    label: PLATFORM_NAMES[value],
    hint: valueIn(env, `${TOPICS[value].prefix}BOT_TOKEN`) && "has a token, which stays",
  }));
  const message = "Which platforms do you want to set up now?";
  return answered(clack.multiselect({ ...terminal, message, options, required: false }));
}

/** Asks a topic's questions until their answers pass, or the person has had enough. */
async function setUp(name: keyof typeof TOPICS, { terminal, env, answers }: Interview) {
  const { prefix, steps, questions } = TOPICS[name];
  // Without the prompts' guide line, so that it can be copied.
  if (name === "slack") terminal.output.write(`\n${await slackManifest({ name: "Partyline" })}\n`);
  clack.log.info(steps.join("\n"), terminal);
  const values = Object.fromEntries(Object.entries(env).filter(([it]) => it.startsWith(prefix)));
  for (let next = "ask"; next !== "keep"; ) {
    for (const question of next === "ask" ? questions : [])
      values[question.variable] = await ask(question, valueIn(values, question.variable), terminal);
    clack.log.step("Checking…", terminal);
    const findings = await check(name, values);
    for (const { level, message } of findings) LOG[level](tame(message), terminal);
    next = findings.some(({ level }) => level === "fault") ? await askWhatNow(terminal) : "keep";
    if (next === "skip") return;
  }
  for (const { variable } of questions) answers.set(variable, values[variable] ?? "");
}

async function ask(question: Question, known: string | undefined, terminal: Terminal) {
  const { message, secret, optional } = question;
  const kept = secret ? known : undefined;
  const validate = (text = "") => {
    if (/[^!-~]|["'`]/.test(text.trim())) return "Give the value alone, with no spaces or quotes.";
    return text.trim() || kept || optional ? undefined : "This one is needed.";
  };
  const answer = await answered(
    secret
      ? clack.password({
          ...terminal,
          validate,
          message: kept ? `${message}. Enter keeps it` : message,
        })
      : clack.text({ ...terminal, validate, message, initialValue: known }),
  );
  return answer.trim() || kept;
}

function askWhatNow(terminal: Terminal): Promise<string> {
  const options = [
    { value: "ask", label: "Enter it again" },
    { value: "check", label: "Check again", hint: "once you have put it right" },
    { value: "keep", label: "Keep it as it is" },
    { value: "skip", label: "Leave it out" },
  ];
  return answered(clack.select({ ...terminal, message: "What now?", options }));
}

/** The variables are tried alone, so that a slip in the folder's files is not blamed on them. */
async function check(name: keyof typeof TOPICS, variables: Env): Promise<Finding[]> {
  try {
    const config = await withEmptyFolder((cwd) => loadConfig({ env: { ...variables }, cwd }));
    return await withSurroundings((around) =>
      findingsOf(
        config,
        name === "model" ? checkModels(config, around) : checkPlatform(name, config, around),
      ),
    );
  } catch (error) {
    return [{ level: "fault", message: reasonOf(error) }];
  }
}

async function askSettings(terminal: Terminal) {
  const usual = "Answer the team's questions briefly.";
  const message = "What should the agent do?";
  const instructions = await answered(
    clack.text({ ...terminal, message, placeholder: usual, defaultValue: usual }),
  );
  const timezone = await answered(
    clack.text({
      ...terminal,
      message: "The team's time zone",
      initialValue: Intl.DateTimeFormat().resolvedOptions().timeZone,
      validate: (text = "") => timezoneSchema.safeParse(text.trim()).error?.issues[0]?.message,
    }),
  );
  return { instructions, timezone: timezone.trim() };
}
