import type { JobInput } from "../../config/schedules.ts";
import {
  type Address,
  type Author,
  HubError,
  identityOf,
  reasonOf,
  splitIdentity,
} from "../../protocol/index.ts";
import { openChannel } from "../../store/channels.ts";
import type { Tx } from "../../store/db.ts";
import type { Destination, Job } from "../../store/schedules.ts";
import type { Services } from "../hub.ts";

/** Fills in what the config or an API request has left out. */
export function jobFrom({ config, redactor }: Services, input: JobInput, byDefault: Author): Job {
  const named = input.owner && splitIdentity(input.owner);
  return {
    ...input,
    prompt: redactor.redact(input.prompt),
    timezone: input.timezone ?? config.timezone,
    owner: named ? { ...named, name: named.id } : byDefault,
  };
}

/** Asks the platform for the channel that a job names, or else for its owner's DM. */
export async function locate({ adapters, redactor }: Services, job: Job): Promise<Address> {
  const { platform, id } = job.channel ? splitIdentity(job.channel) : job.owner;
  try {
    const adapter = adapters.get(platform);
    if (!adapter) throw new Error(`This hub is not connected to ${platform}.`);
    const target = job.channel ? { channel: id, thread: job.topic } : { user: id };
    const address = await adapter.locate(target);
    // A run in a DM knows what its requester said in private, so the two must be one person.
    if (job.channel && address.dm) {
      throw new Error("That is a DM. Leave `channel` out, and name the person as `owner`.");
    }
    return address;
  } catch (error) {
    const reason = redactor.redact(reasonOf(error));
    throw new HubError("no_destination", `Cannot post to ${platform}:${id}. ${reason}`);
  }
}

export async function destinationAt(tx: Tx, job: Job, address: Address): Promise<Destination> {
  return { address, channel: (await openChannel(tx, address, identityOf(job.owner))).id };
}
