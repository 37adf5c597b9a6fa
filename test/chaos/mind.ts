import { setTimeout as sleep } from "node:timers/promises";
import type { Asked, Scripted } from "../../src/testing/index.ts";
import type { Dice } from "./dice.ts";
import { mark, marksIn, NOTICE, piecesOf, SECRET } from "./marks.ts";
import type { Request } from "./traffic.ts";

const FAULT_SHARE = 0.02;
const FILLER = "and so the story goes on ".repeat(36);
const TRY_AGAIN = /time has passed|and call again/;
const PENDING = /waits for approval|will follow/;

/** What the prompt shows of a request that has no answer yet. */
interface Open {
  called?: boolean;
  result?: string;
}

/**
 * The model's script. It knows only what its prompt shows, so whatever the hub loses goes
 * unanswered, and whatever the hub takes in twice is done twice.
 */
export function createMind(requests: Request[], dice: Dice) {
  const record = {
    leaks: new Set<string>(),
    faults: [] as { room?: string; at: number }[],
    calm: true,
  };

  function inspect({ prompt }: Asked) {
    if (prompt.includes(SECRET)) record.leaks.add("A prompt held the secret");
    const marks = marksIn(prompt);
    const stranger = marks.find(
      (it) => requests[it.request].room !== requests[marks[0].request].room,
    );
    if (stranger) record.leaks.add(`One prompt held both ${marks[0].text} and ${stranger.text}`);
  }

  function fault({ prompt }: Asked): Scripted | Promise<Scripted> {
    record.faults.push({ room: requests[marksIn(prompt)[0]?.request]?.room, at: Date.now() });
    return dice.pick([
      () => ({ status: 500 }),
      () => ({ status: 429, headers: { "retry-after": "1" } }),
      () => ({ text: "Let me", breakOff: true }),
      () => new Promise<never>(() => {}),
    ])();
  }

  function respond(asked: Asked): Scripted {
    if (asked.said.includes("[Summarise")) {
      const about = marksIn(asked.prompt).slice(-3);
      return `They talked about ${about.map((it) => mark("summary", it.request)).join(" ")}`;
    }
    // The next message after a job's result quotes the job too.
    const [job] = marksIn(asked.prompt, "request").length > 0 ? [] : marksIn(asked.said, "job");
    if (job) return mark("result", job.request);
    const [question] = marksIn(asked.said, "question");
    if (question) return `It is ${mark("order", question.request)}`;
    if (!asked.tools.includes("resolve_handoff")) return converse(asked);
    const [{ request }] = marksIn(asked.prompt, "brief");
    if (asked.results.length > 0) return `Closed ${mark("order", request)}`;
    return { calls: [{ name: "resolve_handoff", input: { outcome: mark("outcome", request) } }] };
  }

  /** Answers the open requests in the prompt's order, up to the first that needs a call. */
  function converse(asked: Asked): Scripted {
    const pieces: string[] = [];
    let slow = false;
    let calls;
    for (const [number, { called, result = "" }] of openIn(asked, lastDenied(asked))) {
      const request = requests[number];
      if (PENDING.test(result)) continue;
      const call = (!called || TRY_AGAIN.test(result)) && callFor(request, asked);
      if (call) {
        calls = [call];
        break;
      }
      slow ||= request.kind === "streamed";
      pieces.push(...answerTo(request, result));
    }
    if (pieces.length === 0 && !calls) return "There is nothing to answer.";
    return { chunks: slow ? slowly(pieces) : pieces, calls };
  }

  /** A denial does not say what the call was about, and a summary may have taken the call. */
  function lastDenied({ prompt }: Asked) {
    const room = requests[marksIn(prompt)[0]?.request]?.room;
    return requests.findLast((it) => it.room === room && it.verdict === "Deny")?.number ?? -1;
  }

  function script(asked: Asked) {
    inspect(asked);
    return !record.calm && dice.chance(FAULT_SHARE) ? fault(asked) : respond(asked);
  }

  return Object.assign(record, { script });
}

function openIn({ messages }: Asked, denied: number): Map<number, Open> {
  const open = new Map<number, Open>();
  let calling = -1;
  let gated = denied;
  for (const { role, text, calls } of messages) {
    if (role === "tool") open.set(calling, { called: true, result: text });
    if (role === "user") {
      for (const { request } of marksIn(text, "request")) open.set(request, {});
      for (const { request } of marksIn(text, "outcome")) open.set(request, { called: true });
      if (gated >= 0 && text.includes("refund: Denied")) open.set(gated, { called: true });
    }
    if (role !== "assistant") continue;
    for (const { request } of marksIn(text, "answer")) open.delete(request);
    // What a failure notice has ended is not answered later.
    if (!calls && NOTICE.test(text)) open.clear();
    // A failed call that was told of before a further call is not told of again.
    for (const [request, { result }] of NOTICE.test(text) ? open : []) {
      if (result?.startsWith("[Failed")) open.delete(request);
    }
    for (const { name, input } of calls ?? []) {
      calling = marksIn(JSON.stringify(input))[0].request;
      if (name === "refund") gated = calling;
    }
  }
  return open;
}

function callFor({ kind, number }: Request, { messages: [system] }: Asked) {
  const order = mark("order", number);
  const other = system.text.includes("You work days") ? "night" : "day";
  const soon = new Date(Date.now() + 65_000).toISOString().slice(0, 16);
  const [name, input] =
    {
      read: ["look_up", { order }],
      write: ["pay", { order }],
      gated: ["refund", { order }],
      remember: ["remember", { key: "likes", value: mark("fact", number) }],
      schedule: ["schedule", { when: soon, prompt: mark("job", number) }],
      pass: ["handoff", { to: other, reason: order }],
      desk: ["handoff", { to: "desk", reason: mark("brief", number) }],
      ask: ["ask_agent", { agent: "expert", question: mark("question", number) }],
    }[kind] ?? [];
  return name && { name, input };
}

function answerTo(request: Request, result: string): string[] {
  const unsure = result.includes("may or may not");
  const rest = { long: FILLER, read: `signed with ${SECRET}` }[request.kind] ?? "here you are";
  const failed = !unsure && result.startsWith("[Failed");
  if (failed) return [`Sorry, I could not answer. ${result}\n\n`];
  const ending = unsure ? mark("unsure", request.number) : rest;
  return piecesOf(request).map((piece) => `${piece} ${ending.trim()}\n\n`);
}

/** Slowly enough for a preview to show. */
async function* slowly(pieces: string[]) {
  for (const piece of pieces) {
    yield piece;
    await sleep(100);
  }
}
