import { stepsOf } from "../../agent/progress.ts";
import { type Author, HubError, identityOf } from "../../protocol/index.ts";
import { eventsAfter } from "../../store/events.ts";
import { meet } from "../../store/identities.ts";
import type { Hub } from "../hub.ts";
import { isAgent } from "../routes.ts";
import { type Comparison, compare, deedsOf } from "./compare.ts";
import { finishedRecording, lastAgentOf } from "./recording.ts";
import { rehearse } from "./rehearse.ts";

interface ReplayRequest {
  run: string;
  model?: string;
  agent?: string;
  /** Who asks for it, and pays. */
  by: Author;
  /** Aborting it ends the replay. So does `limits.runSeconds`. */
  controller: AbortController;
}

/** Runs a past run again and compares the two. It sends nothing, and runs no tool. */
export async function replay(hub: Hub, request: ReplayRequest): Promise<Comparison> {
  const { db, config, clock } = hub;
  const recording = await finishedRecording(db, request.run);
  const { id, conversation, lastSeq, ending } = recording.run;
  const [first] = recording.steps;
  const began = first?.snapshot.agent ?? lastAgentOf(recording);
  const { agent = began, model, by, controller } = request;
  if (!isAgent(config, agent)) {
    const known = Object.keys(config.agents).join(", ");
    throw new HubError("unknown_agent", `There is no agent "${agent}". Name one of: ${known}.`);
  }
  const asked = recording.log.some(
    (it) =>
      it.run === id &&
      it.type === "agent.message.created" &&
      it.message.role === "user" &&
      !it.hidden,
  );
  if (!asked) {
    throw new HubError("expired", "That run's message was deleted, erased or never read.");
  }

  // A person's budget is summed over known identities.
  await db.transact((tx) => meet(tx, by));
  const { runSeconds } = config.limits;
  const cancelTimeout = clock.after(runSeconds * 1000, () =>
    controller.abort(new HubError("timed_out", `The replay took over ${runSeconds} seconds.`)),
  );
  const rehearsal = { agent, model, payer: identityOf(by), signal: controller.signal };
  const { log, ...end } = await rehearse(hub, recording, rehearsal).finally(cancelTimeout);

  const [last] = await eventsAfter(db, conversation, (lastSeq ?? 0) - 1, 1);
  return compare(
    {
      ...deedsOf(recording.log, id),
      agent: began,
      ending: ending ?? "failed",
      error: last?.type === "agent.run.finished" ? last.error : undefined,
      instructions: (await recording.text(first?.snapshot.instructions)) ?? "",
    },
    {
      ...deedsOf(log, id),
      ...end,
      agent,
      instructions: stepsOf(log, id)[0]?.snapshot.instructions ?? "",
    },
  );
}
