import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { checkConfig } from "../src/config/check.ts";
import { loadConfig } from "../src/config/load.ts";
import { fileSchema } from "../src/config/schema.ts";
import { redactor, secretsOf } from "../src/config/secrets.ts";
import { VARIABLES } from "../src/config/variables.ts";
import { folderWith } from "./fixtures/tool-bench.ts";

const load = (files = {}, env = {}) => loadConfig({ env, cwd: folderWith(files) });
const yaml = (text, env) => load({ "partyline.yaml": text }, env);

async function complaint(loading) {
  const error = await loading.catch((error) => error);
  expect(error.code).toBe("invalid_config");
  return error.message;
}

describe("variables", () => {
  test("with nothing set there is one agent, and absolute folders", async () => {
    const cwd = folderWith();
    const config = await loadConfig({ env: {}, cwd });
    expect(Object.keys(config.agents)).toEqual(["assistant"]);
    expect(config).toMatchObject({ folder: cwd, dataDir: join(cwd, "data"), port: 8787 });
    expect(config.models).toEqual({});
  });

  test("the environment wins over .env, empty values are unset, and .env is passed on", async () => {
    const env = { OPENAI_MODEL: "real", OPENAI_API_KEY: "", PARTYLINE_HOST: " " };
    const dotenv = `OPENAI_MODEL=file\nOPENAI_API_KEY=sk-file\nSHOP=north\nPARTYLINE_PORT=0\nDISCORD_BOT_TOKEN=
PARTYLINE_ADMINS=discord:1234567890123456789, slack:U1,\nTELEGRAM_API_ROOT=http://localhost:1\nPARTYLINE_LOG_LEVEL=DEBUG`;
    const config = await load({ ".env": dotenv }, env);
    expect(config).toMatchObject({
      models: { default: { model: "real", apiKey: "sk-file" } },
      admins: ["discord:1234567890123456789", "slack:U1"],
      host: "127.0.0.1",
      port: 0,
      logLevel: "debug",
    });
    expect(config.discord ?? config.telegram).toBeUndefined();
    expect(env.SHOP).toBe("north");
  });

  test.each([
    ["\uFEFFOPENAI_MODEL=m\r\nOTHER=1\r\n", "m"],
    ["OTHER=1\rOPENAI_MODEL=m\r", "m"],
    ['export OPENAI_MODEL="m"', "m"],
    ["  # it's a comment\n \t\n\tOPENAI_MODEL\t= 'm' # why\n", "m"],
    ["OTHER=\nOPENAI_MODEL=m  # why", "m"],
    ['PEM="a\nb=c"\nOPENAI_MODEL="m#1=2"', "m#1=2"],
    ["OPENAI_MODEL=old\nOPENAI_MODEL=m", "m"],
    ["OPENAI_MODEL= # none yet", undefined],
    ["", undefined],
  ])(".env as people save it: %j", async (text, model) => {
    expect((await load({ ".env": text })).models.default?.model).toBe(model);
  });

  test.each([
    ["A=1\nOPENAI_API_KEY: sk-hush\n", ".env:2: write it as NAME=value"],
    ['OPENAI_API_KEY="sk-hush\nB=1', ".env:1 OPENAI_API_KEY: the value must end with the quote"],
    ['OPENAI_API_KEY="sk-hush\nB="1"', ".env:1 OPENAI_API_KEY: the value must end with the quote"],
    ["OPENAI_API_KEY=“sk-hush”", "typographic"],
    ["OPENAI_API_KEY=sk-hush#2", "put the value in quotes"],
    [Buffer.from("\uFEFFOPENAI_API_KEY=sk-hush", "utf16le"), "save it as UTF-8"],
    ["\nPARTYLINE_PORT=hush", ".env:2 PARTYLINE_PORT: must be a number"],
    ["PARTYLINE_PORT=70000", "must be at most 65535"],
    ["PARTYLINE_ADMINS=slack:U1,12345", 'PARTYLINE_ADMINS, entry 2: write it as "platform:id"'],
    ["OPENAI_BASE_URL=localhost:11434", "OPENAI_BASE_URL: must be a whole URL"],
    ["DATABASE_URL=mysql://me:hush@db/x", "DATABASE_URL: must start with postgres://"],
    ["SLACK_BOT_TOKEN=xoxb-hush", "SLACK_APP_TOKEN: missing"],
    [
      "SLACK_BOT_TOKEN=xapp-hush\nSLACK_APP_TOKEN=xoxb-hush",
      /:1 SLACK_BOT_TOKEN.*\n.*:2 SLACK_APP/,
    ],
    ["SLACK_APP_TOKEN=xoxb-hush", "move it to SLACK_BOT_TOKEN"],
    ['PARTYLINE_TOKEN="hush hush"', "PARTYLINE_TOKEN: a header cannot carry it"],
    ["TELEGRAM_BOT_TOKEN=1:a\nTELEGRAM_WEBHOOK_SECRET=hush!", "Telegram takes only"],
    ["PARTYLINE_CONFIG=other.yaml", "PARTYLINE_CONFIG: there is no file"],
  ])("a bad .env names the cause and no value (%#)", async (text, words) => {
    const message = await complaint(load({ ".env": text }));
    expect(message).toMatch(words);
    expect(message).not.toContain("hush");
  });
});

describe("the file", () => {
  test.each(["", "# nothing yet\n", "---\n", "agents:\nlimits:\nroutes:\n"])(
    "%j gives the defaults",
    async (text) => {
      expect(Object.keys((await yaml(text)).agents)).toEqual(["assistant"]);
    },
  );

  test("a BOM, CRLF, an agent with no body and ids without quotes all work", async () => {
    const text = `\uFEFFagents:
  plain:
  wordy:
    recap: yes
    instructions: |
      One
      Two
routes:
  - channel: discord:1234567890123456789
    topic: 1234567890123456789
  - { channel: slack:C1, topic: 1700000000.000100 }
mcp:
  shop: { command: node, args: [--port, 080], env: { DEBUG: true } }
models:
  m: { model: 4.10, parameters: { temperature: 0.5, user: 1234567890123456789, stop: null } }
`;
    const config = await yaml(text.replaceAll("\n", "\r\n"));
    expect(config.agents).toMatchObject({
      plain: { instructions: "" },
      wordy: { instructions: "One\nTwo\n", recap: true },
    });
    expect(config.routes.map(({ topic }) => topic)).toEqual([
      "1234567890123456789",
      "1700000000.000100",
    ]);
    expect(config.mcp.shop).toMatchObject({ args: ["--port", "080"], env: { DEBUG: "true" } });
    expect(config.models.m).toEqual({
      model: "4.10",
      parameters: { temperature: 0.5, user: "1234567890123456789", stop: null },
    });
  });

  test("variables fill values of any type, and stay text", async () => {
    const text = `limits: { steps: \${STEPS} }
models:
  default: { model: mine }
agents:
  a: &base { instructions: "\${ODD} $\${ODD} \${NONE:-else} costs $5", tools: [\${STEPS}] }
  b: { <<: *base, tools: [] }`;
    const config = await yaml(text, {
      STEPS: "3",
      ODD: "x: [$&",
      OPENAI_MODEL: "theirs",
      OPENAI_API_KEY: "k",
    });
    const instructions = `x: [$& \${ODD} else costs $5`;
    expect(config.limits.steps).toBe(3);
    expect(config.models.default).toEqual({ model: "mine", apiKey: "k" });
    expect(config.agents).toMatchObject({
      a: { instructions, tools: ["3"] },
      b: { instructions, tools: [] },
    });
  });

  test("paths start at the file's folder", async () => {
    const elsewhere = folderWith({ "team.yaml": "timezone: Asia/Tokyo" });
    const config = await load({}, { PARTYLINE_CONFIG: join(elsewhere, "team.yaml") });
    expect(config).toMatchObject({ folder: elsewhere, timezone: "Asia/Tokyo" });
    expect(await complaint(load({ "partyline.yml": "" }))).toContain("rename it");
  });

  test.each([
    ["agents:\n\ta: {}", ":2: YAML does not allow tabs"],
    ["agents:\n  a:\n    model: m\n\trecap: true", ":4: YAML does not allow tabs"],
    ["timezone:\u00A0UTC\nagents:", ":1: there is a no-break space"],
    ["```yaml\nagents:\n```", ":1: remove the ``` lines"],
    ["agents:\n  a:\n  a:", ":3: this key is there twice"],
    ["agents:\n  a:\n    instructions: Note: hush", ":3: put quotes around a value with a colon"],
    ["agents:\n  a:\n    instructions: @hush", ":3: this is not valid YAML"],
    ["agents:\n  a:\n    instructions: *hush", ":3 agents.a.instructions: put quotes around"],
    [
      "agents: &x\n  a: { <<: *x, b: *x }\nmodels: &m\n  m: { parameters: { p: *m } }",
      "contains itself",
    ],
    ["models:\n  m: { apiKey:sk-hush }", ":2 models.m.apiKey: write `key: value`"],
    ["timezone:hush", ":1: write `key: value`"],
    [
      "agents:\n  a:\n    instruction: hush",
      /:3 agents.a.instruction: there is no such.*instructions/,
    ],
    ["port: 80", ":1 port: there is no such setting"],
    ["agents: {}", ":1 agents: name at least one agent"],
    ["agents:\n  my agent:", ":2 agents.my agent: use up to 48 letters"],
    ["agents:\n  a:\n  2:", ":3 agents.2: put a letter in the name"],
    ["agents:\n  a:\n    tools: recall", ":3 agents.a.tools: must be a list"],
    ["limits:\n  promptTokens: 24,000", ":2 limits.promptTokens: must be a number"],
    ["limits:\n  runSeconds: 9999999", ":2 limits.runSeconds: must be at most"],
    ["tools:\n  t: { timeoutSeconds: 9999999 }", "timeoutSeconds: must be at most"],
    ["models:\n  m: { price: { input: -1, output: 1 } }", "price.input: must be at least 0"],
    ['schedules:\n  s: { when: "0 9 * * *", prompt: "" }', "prompt: must not be empty"],
    ["routes:\n  - agent: assistant", ":2 routes[0].channel: missing"],
    ["routes:\n  - channel: 1234567890123456789", 'write it as "platform:id"'],
    ["mcp:\n  shop:\n    args: [a]", ":2 mcp.shop.command: missing"],
    ["mcp:\n  shop:\n    url: hush", ":3 mcp.shop.url: must be a whole URL"],
    ["tools:\n  t: { approval: hush }", "must be one of none, admin, requester"],
    ["tools:\n  t: { approval: [hush] }", 'write it as "platform:id"'],
    [`models:\n  m:\n    apiKey: \${KEY}`, ":3 models.m.apiKey: KEY is not set"],
  ])("a bad file names the place and the cause: %j", async (text, words) => {
    const message = await complaint(yaml(text));
    expect(message).toMatch(words);
    expect(message).not.toContain("hush");
  });

  test("every problem is listed at once", async () => {
    const text = `timezone: Mars
agents:
  a: { flow: nope, handoffs: [anyone] }
routes:
  - { channel: "slack:C1", agent: b, agents: [a, constructor] }
models:
  m: { fallbacks: [n] }
flows:
  f: { start: x, states: { open: { pay: paid } } }`;
    const message = await complaint(yaml(text, { PARTYLINE_PORT: "x" }));
    expect(message.match(/(?<=- ).*?(?=: )/g)).toEqual([
      "partyline.yaml:1 timezone",
      "PARTYLINE_PORT",
      "partyline.yaml:3 agents.a.flow",
      "partyline.yaml:5 routes[0].agent",
      "partyline.yaml:5 routes[0].agents[1]",
      "partyline.yaml:7 models.m.fallbacks[0]",
      "partyline.yaml:9 flows.f.start",
      "partyline.yaml:9 flows.f.states.open.pay",
      "partyline.yaml:3 agents.a.handoffs[0]",
    ]);
  });

  test("a library's settings get the same checks", () => {
    expect(checkConfig({}).limits.steps).toBe(8);
    expect(() => checkConfig({ routes: [{ channel: "slack:C1", agent: "b" }], prot: 1 })).toThrow(
      /prot: there is no such setting.*\n.*routes\[0\].agent: "b" is not under agents/,
    );
  });
});

describe("the docs", () => {
  const example = readFileSync(".env.example", "utf8");
  const manual = readFileSync("docs/configuration.md", "utf8");

  test("list every variable and every limit", () => {
    for (const name of [...Object.keys(VARIABLES), "PARTYLINE_CONFIG"]) {
      expect(example).toMatch(new RegExp(`^(# )?${name}=`, "m"));
      expect(manual).toContain(`\`${name}\``);
    }
    for (const [key, value] of Object.entries(checkConfig({}).limits)) {
      expect(manual).toContain(`| \`${key}\` | ${value} |`);
    }
  });

  test("name every key of the file", () => {
    const pages = readdirSync("docs").filter((name) => name.endsWith(".md"));
    const all = pages.map((name) => readFileSync(join("docs", name), "utf8")).join("\n");
    const keys = [];
    JSON.stringify(z.toJSONSchema(fileSchema, { io: "input" }), (key, value) => {
      if (key === "properties") keys.push(...Object.keys(value));
      return value;
    });
    expect(keys).toContain("recallSimilarity");
    expect(keys.filter((key) => !new RegExp(`[\`.]${key}\`|\\b${key}:`).test(all))).toEqual([]);
  });

  test("have a .env.example that, as Docker's --env-file, unsets nothing of the image's", () => {
    const set = readFileSync("Dockerfile", "utf8").match(/PARTYLINE_\w+=/g);
    expect(set).toContain("PARTYLINE_DATA_DIR=");
    expect(set.filter((name) => example.includes(`\n${name}`))).toEqual([]);
  });

  test("have examples that load", async () => {
    const files = { ".env": example, "partyline.yaml": /```yaml\n(.*?)```/s.exec(manual)[1] };
    const config = await load(files, { SHOP_TOKEN: "t" });
    expect(config.models.local.baseUrl).toBe("http://localhost:11434/v1");
  });
});

describe("secrets", () => {
  test("are gathered from tokens, URLs, the environment and MCP servers", async () => {
    const env = {
      OPENAI_API_KEY: "ollama",
      TELEGRAM_BOT_TOKEN: "123:telegram",
      DATABASE_URL: "postgres://me:p%40ss-word@db/hub",
      HTTPS_PROXY: "http://me:proxy-pass@proxy:3128",
      STRIPE_KEY: "sk_live_123",
      PGPASSWORD: "postgres",
      TOKEN_FILE: "/run/token.txt",
      KEYBOARD: "de-latin1",
      PWD: "/srv/partyline",
    };
    const text = `mcp:
  a: { command: x, env: { GITHUB_PAT: ghp_12345678, REGION: eu-central-1 } }
  b: { url: "https://b.test/?api_key=in-the-url", headers: { Authorization: Bearer abc.def.ghi, Accept: text/plain } }`;
    expect(secretsOf(await yaml(text, env)).sort()).toEqual([
      "123:telegram",
      "abc.def.ghi",
      "ghp_12345678",
      "in-the-url",
      "p%40ss-word",
      "p@ss-word",
      "proxy-pass",
      "sk_live_123",
    ]);
  });

  test("are masked as written, in JSON and in URLs", () => {
    const secret = 'a"b\\c/d e+(f';
    const { redact } = redactor([secret]);
    expect(redact(`x ${secret} ${secret}`)).toBe("x [redacted] [redacted]");
    expect(redact(JSON.stringify({ secret }))).toBe('{"secret":"[redacted]"}');
    expect(redact(`?k=${encodeURIComponent(secret)}`)).toBe("?k=[redacted]");
    expect(redact(`${new URLSearchParams({ k: secret })}`)).toBe("k=[redacted]");
    expect(redactor([]).redact("as it is")).toBe("as it is");
  });

  test("a stream holds back only what could begin a secret", () => {
    const stream = redactor(["xoxb-12345"]).stream();
    const pieces = ["Hello ", "a fox", "! xoxb-1", "2345", " xo"];
    expect(pieces.map((piece) => stream.push(piece))).toEqual([
      "Hello ",
      "a fo",
      "x! ",
      "[redacted]",
      " ",
    ]);
    expect(stream.end()).toBe("xo");
  });

  test("a stream gives the same text however it is cut", () => {
    const text = (minLength) =>
      fc.string({ unit: fc.constantFrom("a", "b", "/"), minLength, maxLength: 5 });
    const property = fc.property(
      fc.array(text(2), { maxLength: 3 }),
      fc.array(text(0)),
      (secrets, pieces) => {
        const { redact, stream } = redactor(secrets);
        const { push, end } = stream();
        expect(pieces.map((piece) => push(piece)).join("") + end()).toBe(redact(pieces.join("")));
      },
    );
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });
});
