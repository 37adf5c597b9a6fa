import { LRUCache } from "lru-cache";
import {
  type Author,
  PlatformError,
  reasonOf,
  type Surroundings,
} from "../../src/protocol/index.ts";
import { type Client, given } from "./client.ts";

/** The bot's own ids. */
export interface Self {
  user: string;
  bot?: string;
  team?: string;
}

export interface Profile {
  author: Author;
  standing?: "member" | "unknown";
}

export type Directory = ReturnType<typeof createDirectory>;

/** Short enough that someone who has been made a guest soon counts as one. */
const KEPT_MS = 10 * 60_000;
const RETRY_MS = 2000;

/** Who is who. A failed look-up gives the bare id, and never stops a message. */
export function createDirectory({ api }: Client, { clock, log }: Surroundings) {
  let known: Promise<Self> | undefined;

  async function identify(): Promise<Self> {
    const { user_id, bot_id, team_id } = await api.auth.test();
    if (user_id) return { user: user_id, bot: bot_id, team: team_id };
    const message = "Slack named no user for the bot token. Check SLACK_BOT_TOKEN.";
    throw new PlatformError(message, { kind: "permanent" });
  }

  function self() {
    known ??= identify().catch((error) => {
      known = undefined;
      throw error;
    });
    return known;
  }

  /** `unknown` gives the stand-in for an id that could not be looked up. */
  function cached<T>(
    lookUp: (id: string) => Promise<T>,
    unknown: (id: string, forGood: boolean) => T,
  ) {
    const cache = new LRUCache<string, { value: Promise<T>; until: number }>({ max: 10_000 });
    return (id: string) => {
      const hit = cache.get(id);
      if (hit && hit.until > clock.now()) return hit.value;
      const value: Promise<T> = lookUp(id).catch((error) => {
        log.warn({ id, reason: reasonOf(error) }, "A Slack look-up failed");
        const failure = error instanceof PlatformError ? error.failure : undefined;
        const pause = failure?.kind === "wait" ? failure.ms : RETRY_MS;
        const forGood = failure?.kind === "permanent";
        entry.until = clock.now() + (forGood ? KEPT_MS : pause);
        // Through an outage, what Slack last said still holds.
        return hit && !forGood ? hit.value : unknown(id, forGood);
      });
      const entry = { value, until: clock.now() + KEPT_MS };
      cache.set(id, entry);
      return value;
    };
  }

  async function profile(id: string): Promise<Profile> {
    const { team } = await self();
    const { user = {} } = await api.users.info({ user: id });
    const name = user.profile?.display_name || user.profile?.real_name || user.name || id;
    const bot = user.is_bot || id === "USLACKBOT";
    const author = { platform: "slack", id, name, team: user.team_id, ...(bot && { bot }) };
    const limited = user.is_restricted || user.is_ultra_restricted || user.is_stranger;
    const member = team && user.team_id === team && !bot && !limited && !user.deleted;
    return member ? { author, standing: "member" } : { author };
  }

  async function channelName(channel: string) {
    return (await api.conversations.info({ channel })).channel?.name;
  }

  async function openDm(users: string) {
    const { channel } = await api.conversations.open({ users });
    return given(channel?.id, "conversations.open");
  }

  return {
    self,
    openDm,
    profile: cached(profile, (id, forGood): Profile => {
      const author = { platform: "slack", id, name: id };
      return forGood ? { author } : { author, standing: "unknown" };
    }),
    channelName: cached(channelName, () => undefined),
  };
}
