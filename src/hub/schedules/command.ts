import { localTime } from "../../agent/time.ts";
import { HubError, identityOf } from "../../protocol/index.ts";
import { listSchedules, lockSchedule, type Schedule } from "../../store/schedules.ts";
import type { Command, Invocation } from "../hub.ts";
import { literal } from "../markup.ts";
import { titleOf } from "./alerts.ts";
import { comingTimes, deleteJob, setPaused, statusOf } from "./jobs.ts";

const LISTED = 30;
const USAGE = "`/schedules pause ID`, `/schedules resume ID` or `/schedules delete ID`";

export const schedulesCommand: Command = {
  name: "schedules",
  description: "List, pause, resume or delete scheduled jobs",
  async run(invocation) {
    const { tx, args, author, role } = invocation;
    if (args === "" || args === "list") return list(invocation);
    const [, word, id] = /^(pause|resume|delete)\s+`?([\w-]+)`?$/i.exec(args) ?? [];
    if (!word || !id) return `Send \`/schedules\`, ${USAGE}.`;
    const schedule = await lockSchedule(tx, id);
    if (!schedule || !isShown(schedule, invocation)) {
      throw new HubError("not_found", "There is no such job here. `/schedules` lists them.");
    }
    const actor = identityOf(author);
    if (role !== "admin" && identityOf(schedule.job.owner) !== actor) {
      throw new HubError("forbidden", "Only its owner or an admin can change that job.");
    }
    const verb = word.toLowerCase();
    if (verb !== "delete") {
      return describe(await setPaused(tx, schedule, verb === "pause", actor), invocation);
    }
    await deleteJob(tx, invocation.hub, schedule, actor);
    return `Deleted ${titleOf(schedule)}.`;
  },
};

/** A DM shows its person's jobs. A channel shows its own, and a private thread keeps its own. */
function isShown({ job, to }: Schedule, { author, address, channel }: Invocation): boolean {
  if (address.dm) return identityOf(job.owner) === identityOf(author);
  if (to?.channel !== channel) return false;
  return !to.address.privateThread || to.address.thread === address.thread;
}

async function list(invocation: Invocation): Promise<string> {
  const { tx, author, address, channel } = invocation;
  const found = await listSchedules(
    tx,
    address.dm ? { by: "owner", is: identityOf(author) } : { by: "channel", is: channel },
    { limit: LISTED * 10 },
  );
  const shown = found.filter((schedule) => isShown(schedule, invocation));
  if (shown.length === 0) return "Nothing is scheduled here. Tell me what to do, and when.";
  const lines = shown.slice(0, LISTED).map((schedule) => `- ${describe(schedule, invocation)}`);
  if (shown.length > LISTED) {
    lines.push(`- These are the newest ${LISTED}. The API lists them all.`);
  }
  return `${lines.join("\n")}\n\nChange one with ${USAGE}.`;
}

function describe(schedule: Schedule, { tx, address, channel }: Invocation): string {
  const { job, to, last, paused, skipped } = schedule;
  const [next] = comingTimes(schedule, 1);
  const status = statusOf(schedule, tx.now);
  // A failure's own words are meant for the owner alone.
  const why = last?.error && literal(address.dm ? last.error.message : last.error.code);
  const ended =
    last && `Last, ${localTime(last.at, job.timezone)}: ${status}${why ? ` (${why})` : ""}.`;
  return [
    `${titleOf(schedule)}, \`${job.when}\` in ${literal(job.timezone)}.`,
    !address.dm && `By ${literal(job.owner.name)}.`,
    to?.channel !== channel && "Posts elsewhere.",
    paused ? "Paused." : next && `Next: ${next}.`,
    status === "running" ? "Running now." : ended,
    skipped > 0 && `Times skipped: ${skipped}.`,
  ]
    .filter(Boolean)
    .join(" ");
}
