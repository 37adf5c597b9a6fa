import { z } from "zod";
import { jobSchema } from "../../config/schedules.ts";
import { type Address, HubError, identityOf } from "../../protocol/index.ts";
import type { Queries } from "../../store/db.ts";
import { getRun, type Request } from "../../store/runs.ts";
import { defineAct } from "../built-in.ts";
import type { HubTool, Run, Services } from "../hub.ts";
import { comingTimes, createJob } from "./jobs.ts";

export function scheduleTool(services: Services): HubTool {
  const { when, prompt, timezone } = jobSchema.shape;
  return defineAct({
    name: "schedule",
    description: "Runs a self-contained prompt later or regularly, and posts the answer here",
    input: z.object({ when, prompt, timezone, missed: z.enum(["run", "skip"]).optional() }),
    roles: ["admin", "member"],
    async act(tx, { timezone = services.config.timezone, missed = "run", ...input }, run) {
      if (!isAskedHere(run) || (await isFromAnotherHub(tx, run.request))) {
        const message = "Scheduled and handed-on work cannot add schedules. A person has to ask.";
        throw new HubError("forbidden", message);
      }
      const { requester: owner, tools, ceiling } = run.request;
      const schedule = await createJob(tx, services, {
        source: "chat",
        actor: identityOf(owner),
        job: { ...input, timezone, missed, owner, tools, ceiling, agent: run.agent },
        to: { channel: run.conversation.channel, address: whereAsked(services, run.request) },
      });
      const times = comingTimes(schedule, 3).join("; ");
      return `Scheduled as ${schedule.id}. Next: ${times} (${timezone}). Confirm these times. /schedules lists, pauses and deletes.`;
    },
  });
}

/** Not so in a job's or a question's own thread, nor in another channel. So no job can breed. */
function isAskedHere({ conversation, request: { address, origin } }: Run): boolean {
  return (
    !origin &&
    conversation.thread === (address.thread ?? "") &&
    [conversation.platformId, conversation.formerId].includes(address.channel)
  );
}

/** This hub's own handoffs add hops too, but only another's can precede a request's first run. */
async function isFromAnotherHub(db: Queries, { hops, parent }: Request): Promise<boolean> {
  if (!hops) return false;
  const earlier = parent && (await getRun(db, parent));
  return earlier ? isFromAnotherHub(db, earlier.request) : true;
}

/** Where a message on the main line is answered in a new thread, "here" still means the channel. */
function whereAsked({ adapters }: Services, { address, replyTo }: Request): Address {
  const { answersInThreads } = adapters.get(address.platform)?.capabilities ?? {};
  const opened = answersInThreads && address.thread === replyTo;
  return opened ? { ...address, thread: undefined } : address;
}
