import { headOf } from "../../agent/exchanges.ts";
import { type ErrorShape, identityOf } from "../../protocol/index.ts";
import type { Tx } from "../../store/db.ts";
import { claimAlert, lockSchedule, type Schedule } from "../../store/schedules.ts";
import { admins, dmOf } from "../access.ts";
import { today } from "../budgets.ts";
import type { Letter } from "../delivery/index.ts";
import type { Services } from "../hub.ts";
import { literal } from "../markup.ts";
import { note } from "./places.ts";

const ALERTS_A_DAY = 5;
const TAG = "schedule alert ";

export function titleOf({ id, job }: Schedule): string {
  const head = headOf(job.prompt, 60);
  return `\`${id}\` “${literal(head)}${head === job.prompt ? "" : "…"}”`;
}

/** Tells a failed job's owner, once a day. Admins stand in for an owner who cannot be told. */
export async function alert(
  tx: Tx,
  services: Services,
  schedule: Schedule,
  { error, conversation }: { error: ErrorShape; conversation?: string },
): Promise<void> {
  const { id, job, to } = schedule;
  const { code, message } = error;
  if (!(await claimAlert(tx, schedule, today(services), ALERTS_A_DAY))) return;
  services.log.warn({ schedule: id, code }, "A scheduled job failed");

  const about = (title: string) =>
    `The scheduled job ${title} failed: ${literal(message)}\n\nFurther failures today are shown only in \`/schedules\` and the API.`;
  if (to?.address.platform === "api") return note(tx, services, schedule, about(titleOf(schedule)));
  const owner = identityOf(job.owner);
  const overseers = await admins(tx, services.config);
  const reachable = services.adapters.has(job.owner.platform) && code !== "forbidden";
  for (const identity of reachable ? [owner] : overseers) {
    // Admins have just had the budget's own alert.
    if (code === "over_budget" && overseers.includes(identity)) continue;
    await services.delivery.post(tx, {
      to: dmOf(identity),
      text: about(reachable ? titleOf(schedule) : `\`${id}\` of ${literal(owner)}`),
      quotes: [owner],
      conversation,
      tag: reachable ? TAG + id : undefined,
    });
  }
}

/**
 * Calls the owner in the job's channel, if an undelivered letter was their alert. A bot cannot
 * write to someone who has closed their DMs, or on Telegram never opened one.
 */
export async function alertInChannel(tx: Tx, { delivery }: Services, { tag }: Letter) {
  if (!tag?.startsWith(TAG)) return;
  const id = tag.slice(TAG.length);
  const schedule = await lockSchedule(tx, id);
  const address = schedule?.to?.address;
  if (!schedule || !address || address.dm) return;
  const { owner } = schedule.job;
  await delivery.post(tx, {
    to: address,
    text: `The scheduled job \`${id}\` failed, and I cannot write to its owner. See \`/schedules\`.`,
    mentions: owner.platform === address.platform ? [owner.id] : undefined,
  });
}
