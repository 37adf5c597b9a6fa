import { describe, expect, onTestFinished, test } from "vitest";
import { createClient } from "../src/api/client.ts";
import { converse } from "../src/cli/chat/dialogue.ts";
import { until } from "../src/testing/index.ts";
import { CONTROL, desk, fakeTerminal, finished, HOSTILE } from "./cli.support.ts";
import { desk as handoffDesk } from "./handoffs.support.ts";
import { cli } from "./support/program.ts";
import { latch, TOKEN } from "./support/world.ts";

const CTRL_C = "\x03";
const CTRL_D = "\x04";
const never = new Promise(() => {});

async function* pieces(...steps) {
  for (const step of steps) typeof step === "string" ? yield step : await step;
}

describe("on a terminal", () => {
  async function sitDown(it, known) {
    const hub = createClient({ url: it.hub.url, token: TOKEN });
    const conversation = known ?? (await hub.start("assistant"));
    const screen = fakeTerminal();
    const left = converse(hub, conversation, screen.terminal);
    onTestFinished(() => screen.terminal.input.end() && left);
    await screen.shows(`Talking to ${conversation.agent}`);
    return Object.assign(screen, { hub, conversation, left });
  }

  test("an answer shows as it is written, once, and typing meanwhile does not garble it", async () => {
    const rest = latch();
    const it = await desk({
      script: () => ({ chunks: pieces("First half", rest, ", second half") }),
    });
    const screen = await sitDown(it);
    screen.type("Hello\r");
    await screen.shows("First half");
    screen.type("and next");
    rest.open();
    await screen.shows("> and next");
    expect(screen.text().split("First half, second half")).toHaveLength(2);
    screen.type(`${CTRL_C}${CTRL_D}`);
    expect(await screen.left).toBe(0);
    expect(screen.text()).toContain(`--conversation ${screen.conversation.id}`);
  });

  test("shows tools at work, and passes commands through", async () => {
    const it = await desk();
    const screen = await sitDown(it);
    screen.type("look_up 7\r");
    await screen.shows('look_up {"order":"7"}');
    await screen.shows("look_up: Searching for 7");
    await screen.shows("look_up done in");
    await screen.shows("Result: Shipped");
    await screen.shows("> ");
    screen.type("/status\r");
    await screen.shows("Agent assistant is idle");
    await screen.shows("> ");
    expect(it.model.requests).toHaveLength(2);
  });

  test("shows a handoff, and who speaks when a person answers", async () => {
    const it = await handoffDesk();
    const hub = createClient({ url: it.hub.url, token: TOKEN });
    const screen = await sitDown(it, await hub.start("triage"));
    screen.type("Pass to team\r");
    await screen.shows("triage → team (opened): Order 1042 is late");
    await screen.shows("> ");
    screen.type("Anyone there?\r");
    const thread = await it.thread();
    await it.away.sees(thread, "Anyone there?");
    it.away.say(it.maya, thread, "It ships on Monday");
    await screen.shows("Maya: It ships on Monday");
    await screen.shows("> ");
  });

  test("Ctrl-C stops the turn and the chat goes on; at the prompt it leaves", async () => {
    const it = await desk({ script: () => ({ chunks: pieces("Once upon", never) }) });
    const screen = await sitDown(it);
    screen.type("Tell a story\r");
    await screen.shows("Once upon");
    screen.type(CTRL_C);
    await screen.shows("> ");
    expect((await it.api.get("/v1/runs")).runs).toMatchObject([{ ending: "stopped" }]);
    it.model.script(() => "Still here");
    screen.type("Hello?\r");
    await screen.shows("Still here");
    await screen.shows("> ");
    screen.type(CTRL_C);
    expect(await screen.left).toBe(0);
  });

  test("asks for approval with the exact call, and runs it only after a yes", async () => {
    const it = await desk();
    const screen = await sitDown(it);
    screen.type("refund 7\r");
    await screen.shows("refund needs approval");
    await screen.shows('"order": "7"');
    await screen.shows("Approve?");
    screen.type("n too much\r");
    await screen.shows("Denied by Admin: too much");
    await screen.shows("> ");

    screen.type("refund 8\r");
    await screen.shows("Approve?");
    screen.type("yes, but wait\r");
    await screen.shows("Echo:");
    await screen.shows("Approve?");
    expect(it.refunds).toEqual([]);
    screen.type("y\r");
    await screen.shows("Result: Refund 1");
    expect(it.refunds).toEqual(["8"]);
  });

  test("what was typed before the question is no answer to it, and it can wait", async () => {
    const go = latch();
    const it = await desk();
    it.model.script(() => go.then(() => ({ calls: [{ name: "refund", input: { order: "7" } }] })));
    const screen = await sitDown(it);
    screen.type("Refund it\ry");
    go.open();
    await screen.shows("Approve?");
    screen.type("\r");
    await screen.shows("It waits for: partyline approvals approve apr_");
    await screen.shows("> y");
    screen.type(`${CTRL_C}${CTRL_D}`);
    await screen.left;
    expect(it.refunds).toEqual([]);

    it.model.script(() => "Refunded");
    const again = await sitDown(it, screen.conversation);
    await again.shows("> Refund it");
    await again.shows("Approve?");
    const [approval] = (await it.api.get("/v1/approvals")).approvals;
    await again.hub.decide(approval.id, "approve");
    await again.shows("Refunded");
    await again.shows("> ");
  });

  test("nothing that the model writes gives the terminal an order, even in pieces", async () => {
    const calls = [
      { name: "look_up", input: { order: HOSTILE } },
      { name: HOSTILE, input: {} },
      { name: "refund", input: { order: HOSTILE } },
    ];
    const it = await desk({ script: () => ({ chunks: [...HOSTILE], calls }) });
    const screen = await sitDown(it);
    screen.type("Hello\r");
    await screen.shows("Approve?");
    const card = screen.raw.slice(screen.raw.indexOf("␛"), screen.raw.lastIndexOf("}"));
    expect(card).toContain("needs approval");
    expect(card).toContain("\\u009b31m");
    expect(card).not.toMatch(CONTROL);
    expect(screen.raw).not.toContain("\x1b]");
  });

  test("an answer that breaks off starts again, and a restart of the hub is sat out", async () => {
    const answers = [{ text: "Wrong start", breakOff: true }, "Right answer", "Back again"];
    const it = await desk({ script: () => answers.shift() });
    const screen = await sitDown(it);
    screen.type("Hello\r");
    await screen.shows("Wrong");
    await screen.shows("starts again.\nRight answer");
    await screen.shows("> ");

    await it.stop();
    await screen.shows("The hub has gone");
    screen.type("Anyone?\r");
    await screen.shows("cannot be reached");
    await it.start();
    await screen.shows("The hub is back");
    screen.type("Hello\r");
    await screen.shows("Back again");
  });
});

describe("with piped input", () => {
  test("prints only the answers, a line a message", async () => {
    const it = await desk();
    const { code, stdout, stderr } = await it.pipe("One\r\n\nlook_up 7\n/new\nTwo");
    expect(stdout).toMatch(/^Echo: .*One\nResult: Shipped\nStarting afresh.\nEcho: .*Two\n$/);
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  });

  test("takes --whole, --agent and --conversation", async () => {
    const it = await desk();
    await it.pipe("One\nTwo\n", "--whole", "--agent", "billing");
    expect(it.model.requests).toHaveLength(1);
    const [{ id }] = await it.json("conversations");
    expect((await it.pipe("Three", "--conversation", id)).code).toBe(0);
    expect(it.model.requests[1].prompt).toMatch(/Bill\..*One\nTwo.*Three/s);

    const unknown = await it.pipe("Hello", "--agent", "nobody");
    expect(unknown).toMatchObject({
      code: 5,
      stderr: expect.stringContaining("assistant, billing"),
    });
    expect((await it.pipe("Hello", "--conversation", "conv_none")).code).toBe(5);
  });

  test("a failed run ends it with 1, and says why on standard error", async () => {
    const it = await desk({ script: () => ({ status: 401, error: "Bad key" }) });
    const { code, stdout, stderr } = await it.pipe("One\nTwo\n");
    expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
    expect(stderr).toContain("OPENAI_API_KEY");
    expect(it.model.requests).toHaveLength(1);
  });

  test("a line of input never approves a call", async () => {
    const it = await desk();
    const { code, stderr } = await it.pipe("refund 7\ny\n");
    expect(code).toBe(6);
    expect(it.refunds).toEqual([]);
    await it.run(.../partyline (approvals approve \S+)/.exec(stderr)[1].split(" "));
    await until(() => it.refunds.length === 1);
  });

  test("once a person has taken over it says so, and ends with 6", async () => {
    const it = await handoffDesk();
    it.env.PARTYLINE_PORT = new URL(it.hub.url).port;
    const { code, stderr } = await finished(it, ["chat"], "Pass to team\nAnyone there?\nMore\n");
    expect([code, stderr]).toEqual([6, expect.stringContaining("A person has taken")]);
    await it.away.sees(await it.thread(), "Anyone there?");
  });

  test("control characters are shown, not sent", async () => {
    const it = await desk({ script: () => HOSTILE });
    const { stdout } = await it.pipe("Hello");
    expect(stdout).toContain("␛[2J");
    expect(stdout).not.toMatch(CONTROL);
  });

  test("an interrupt stops the turn", async () => {
    const it = await desk({ script: () => never });
    const run = cli(it, "chat");
    run.child.stdin.write("Hello\n");
    await until(() => it.model.requests.length === 1);
    expect(await run.kill("SIGINT")).toBe(130);
    await until(async () => (await it.api.get("/v1/runs")).runs[0].ending === "stopped");
  });
});
