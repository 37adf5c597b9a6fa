import { ApiError, type Client, type ConversationRef } from "../../api/client.ts";
import type { Delta, Event } from "../../protocol/index.ts";
import { EXIT } from "../exit.ts";
import { oneLine, paint, type Terminal, tame } from "../terminal.ts";
import { openKeyboard } from "./keyboard.ts";
import { type Asking, cardFor, PROMPT, plainReply, remarkOf, transcript } from "./transcript.ts";

const QUESTION = "Approve? y, n with any reason, or Enter for later: ";
const EARLIER_MESSAGES = 10;

/** Holds a conversation on a terminal until the person leaves, and gives the exit code. */
export async function converse(hub: Client, conversation: ConversationRef, terminal: Terminal) {
  const state = await hub.state(conversation);
  const earlier = await hub.history(conversation, {
    before: state.version + 1,
    limit: EARLIER_MESSAGES,
  });
  const leaving = new AbortController();
  const undecided = new Map<string, Asking>(state.approvals.map((it) => [it.id, it]));
  let asking: Asking | undefined;
  /** What was half typed when a question came. It must not be taken for the answer. */
  let draft = "";
  let running = state.run !== null;
  /** Something has been sent whose run has not begun yet. */
  let expecting = false;
  let stopping = false;
  let code: number = EXIT.ok;
  let sending = Promise.resolve();

  const keyboard = openKeyboard(terminal, { line: onLine, interrupt, end: () => leaving.abort() });
  const screen = transcript((text) => {
    keyboard.hide();
    terminal.output.write(text);
  });

  /** Shows what the moment calls for: nothing while the agent works, a question, or the prompt. */
  function refresh() {
    if (leaving.signal.aborted) return;
    const busy = running || expecting;
    const next = busy ? undefined : undecided.values().next().value;
    if (next !== asking) {
      keyboard.hide();
      const typed = keyboard.takeLine();
      if (!asking) draft = typed;
      if (next) screen.say(cardFor(next));
      else keyboard.type(draft);
      asking = next;
    }
    if (busy) keyboard.hide();
    else keyboard.show(asking ? QUESTION : PROMPT);
  }

  function complain(error: unknown) {
    if (!(error instanceof ApiError)) throw error;
    expecting = false;
    screen.note(error.message, "red");
  }

  /** Calls the hub in the order of the typing. A refusal is shown, and the chat goes on. */
  function call(work: () => Promise<unknown>) {
    expecting = true;
    sending = sending.then(work).catch(complain).then(refresh);
  }

  async function send(text: string) {
    const { reply } = await hub.send(conversation, text);
    if (reply === undefined) return;
    expecting = false;
    if (reply) screen.say(`${plainReply(reply)}\n`);
  }

  function onLine(line: string, seen: boolean) {
    const text = line.trim();
    if (/^\/(exit|quit)$/.test(text)) return leaving.abort();
    const denial = /^no?(?:[\s,]+(.*))?$/i.exec(text);
    if (asking && (!text || denial || /^y(es)?$/i.test(text))) {
      const { id } = asking;
      undecided.delete(id);
      if (text) call(() => hub.decide(id, denial ? "deny" : "approve", denial?.[1]));
      else screen.note(`It waits for: partyline approvals approve ${id}`);
    } else if (text) {
      if (!seen) screen.say(PROMPT + tame(text));
      call(() => send(text));
    }
    refresh();
  }

  function interrupt() {
    if (stopping) code = EXIT.interrupted;
    if (stopping || !(running || expecting)) return leaving.abort();
    stopping = true;
    call(async () => {
      if ((await hub.stop(conversation)).stopped && running) return;
      stopping = false;
      expecting = false;
    });
  }

  function onEvent(event: Event | Delta) {
    screen.show(event);
    if (event.type === "agent.approval.requested")
      undecided.set(event.approval, { ...event, id: event.approval });
    if (event.type === "agent.approval.decided") undecided.delete(event.approval);
    // A message that enters the log outside any run is one that a person will answer.
    if (event.type === "agent.message.created" && !event.run) expecting = false;
    if (event.type === "agent.run.started") running = true;
    if (event.type === "agent.run.finished") {
      running = expecting = stopping = false;
      screen.say("");
    }
    refresh();
  }

  let lost = false;
  function onConnection(connected: boolean) {
    if (!connected) screen.note("The hub has gone. Waiting for it to come back.", "yellow");
    else if (lost) screen.note("The hub is back.");
    lost = !connected;
    refresh();
  }

  const hint = "/help lists commands, Ctrl-C stops an answer, Ctrl-D leaves.";
  screen.say(`Talking to ${paint("bold", oneLine(state.agent))}. ${paint("dim", hint)}\n`);
  for (const message of earlier.messages) screen.say(remarkOf(message));
  refresh();
  try {
    const options = { after: state.version, signal: leaving.signal, onConnection };
    for await (const event of hub.events(conversation, options)) onEvent(event);
    if (code === EXIT.ok) await sending;
  } finally {
    keyboard.close();
    screen.say(paint("dim", `To go on: partyline chat --conversation ${conversation.id}`));
  }
  return code;
}
