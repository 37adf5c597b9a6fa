import { hash } from "node:crypto";
import type { Outcome, RunContext } from "../agent/context.ts";
import { runAgent } from "../agent/loop.ts";
import { HubError, identityOf, reasonOf } from "../protocol/index.ts";
import { type Blob, getBlob, putBlob } from "../store/blobs.ts";
import { guardConversation } from "../store/conversations.ts";
import { StoreUnavailable, type Tx } from "../store/db.ts";
import { Superseded } from "../store/events.ts";
import { getRun } from "../store/runs.ts";
import { charge, payerOf } from "./budgets.ts";
import type { Claim } from "./claim.ts";
import { commit, persist } from "./commit.ts";
import { finish } from "./finish.ts";
import { positionIn } from "./flows.ts";
import { beginCall, toolsOf } from "./gate.ts";
import type { Hub, Run } from "./hub.ts";
import { endCall } from "./results.ts";
import { settingFor } from "./setting.ts";
import { join } from "./take.ts";
import { openVoice, type Voice } from "./voice.ts";

/** A run that so many processes have died with is given up. */
export const MOST_CRASHES = 4;
export const STOPPED = "Stopped.";

/** The hub is shutting down. The run stays as it is, and is resumed. */
export class Interrupted extends Error {}

/** Takes a claimed run to its end, whatever that is. */
export async function execute(
  hub: Hub,
  claimed: Claim,
  controller: AbortController,
): Promise<void> {
  const { run } = claimed;
  const { runSeconds } = hub.config.limits;
  const cancelTimeout = hub.clock.after(runSeconds * 1000, () =>
    controller.abort(new HubError("timed_out", `I gave up after ${runSeconds} seconds.`)),
  );
  const voice = openVoice(hub, run);
  const { context, keepTexts } = contextFor(hub, claimed, voice, controller.signal);
  try {
    const outcome = await hub.observer.run(run, context, (watched) =>
      attempt(hub, claimed, watched),
    );
    await persist(hub, controller.signal, async (tx) => {
      await keepTexts(tx);
      await finish(tx, hub, run, await heedingStop(tx, run, outcome), voice);
    });
  } finally {
    cancelTimeout();
    voice.close();
  }
}

/** A stop can be stored before its notice is heard, and must leave nothing waiting for people. */
async function heedingStop(tx: Tx, run: Run, outcome: Outcome): Promise<Outcome> {
  if (outcome.ending !== "waiting") return outcome;
  await guardConversation(tx, run.conversation.id);
  return (await getRun(tx, run.id))?.stopped ? { ending: "stopped", notice: STOPPED } : outcome;
}

async function attempt(
  hub: Hub,
  { run, stopped, crashes }: Claim,
  context: RunContext,
): Promise<Outcome> {
  try {
    if (stopped) throw new HubError("stopped", STOPPED);
    if (crashes >= MOST_CRASHES) {
      throw new HubError("crashing", "The hub went down each time that I worked on this.");
    }
    return await runAgent(context);
  } catch (error) {
    if ([Interrupted, Superseded, StoreUnavailable].some((kind) => error instanceof kind))
      throw error;
    const code = error instanceof HubError ? error.code : "internal_error";
    const message = hub.redactor.redact(reasonOf(error));
    if (code === "stopped" || code === "timed_out" || code === "over_budget") {
      return { ending: code, notice: message };
    }
    hub.log.error({ error, conversation: run.conversation.id, run: run.id }, "A run failed");
    // A provider's or a program's own words are for those who can act on them.
    const plain =
      run.role === "admin" || ["model_not_configured", "crashing", "forbidden"].includes(code);
    const cause = plain ? message : `Please try again. If it goes on, tell an admin: ${code}.`;
    return {
      ending: "failed",
      notice: `Sorry, I could not answer. ${cause}`,
      error: { code, message },
    };
  }
}

function contextFor(hub: Hub, claimed: Claim, voice: Voice, signal: AbortSignal) {
  const { run } = claimed;
  const conversation = run.conversation.id;
  const texts = new Map<string, Blob>();
  let { joined } = claimed;

  /** Names a text by its content, so that a thousand snapshots share one copy. */
  function name(text: string, own?: boolean) {
    const id = `text_${hash("sha256", own ? conversation + text : text, "base64url").slice(0, 16)}`;
    const owner = own ? { conversation, identity: identityOf(run.request.requester) } : {};
    texts.set(id, { id, bytes: Buffer.from(text), ...owner });
    return id;
  }

  async function keepTexts(tx: Tx) {
    for (const blob of texts.values()) await putBlob(tx, blob);
    tx.afterCommit(() => texts.clear());
  }

  const context: RunContext = {
    id: run.id,
    log: run.log,
    signal,
    clock: hub.clock,
    limits: hub.config.limits,
    async join() {
      if (!joined) await join(hub, run, signal);
      joined = false;
    },
    setting: () => settingFor(hub, run, signal),
    image: (blob) => getBlob(hub.db, conversation, blob),
    complete: (request) => voice.speak({ ...request, signal, cacheKey: conversation }),
    snapshot: ({ model: _, instructions, tools, background, aside, ...plain }, from) => ({
      ...plain,
      from,
      to: run.log.at(-1)?.seq ?? from,
      instructions: name(instructions),
      tools: name(JSON.stringify(tools)),
      background: background && name(background, true),
      aside: aside && name(aside, true),
    }),
    record: (message, step) =>
      persist(hub, signal, async (tx) => {
        await commit(tx, run, { type: "agent.message.created", message, step });
        await keepTexts(tx);
        await charge(tx, hub, payerOf(run), step.usage);
      }),
    tools: () => toolsOf(hub, run),
    inFlow: (tool) => positionIn(hub.config, run.agent, run.conversation)?.governs(tool) ?? false,
    begin: (call) => beginCall({ hub, run, voice, signal }, call),
    end: (call, outcome) => endCall({ hub, run, voice, signal }, call, outcome),
  };
  return { context, keepTexts };
}
