import { ChannelType, Routes } from "discord-api-types/v10";
import { LRUCache } from "lru-cache";
import { type Address, failedAs } from "../../src/protocol/index.ts";
import { type Client, idOf } from "./client.ts";
import { type Channel, channelSchema, guildSchema, type Role, rolesSchema } from "./payloads.ts";

export type Directory = ReturnType<typeof createDirectory>;

function isThread(type: number | undefined): boolean {
  return type === ChannelType.PrivateThread || isPublicThread(type);
}

function isPublicThread(type: number | undefined) {
  return type === ChannelType.PublicThread || type === ChannelType.AnnouncementThread;
}

/** To Discord a thread is a channel, so this is where calls for an address go. */
export function roomOf(address: Address): string {
  return address.thread ?? address.channel;
}

export function addressOf(account: string, { id, type, parent_id }: Channel): Address {
  const base = { platform: "discord", account, dm: type === ChannelType.DM };
  if (!isThread(type)) return { ...base, channel: id };
  const privateThread = !(parent_id && isPublicThread(type));
  return { ...base, channel: parent_id ?? id, thread: id, privateThread };
}

/** Channels and roles: what the gateway has told, and a look-up for what it has not. */
export function createDirectory(client: Client) {
  const channels = new LRUCache<string, Channel>({ max: 20_000 });
  const roles = new LRUCache<string, Role[]>({ max: 2500 });

  async function channel(id: string): Promise<Channel | undefined> {
    const found =
      channels.get(id) ?? channelSchema.safeParse(await client.get(Routes.channel(id))).data;
    channels.set(id, found);
    return found;
  }

  return {
    channel,
    known: (id: string) => channels.get(id),

    /**
     * The channel of an event, given its type if the event tells it. A thread's address needs its
     * parent, so there a look-up that may work later is thrown. Without one, a channel stands alone
     * and a thread is private: neither shares what it learns.
     */
    async channelOf(id: string, type?: number): Promise<Channel> {
      if (type === ChannelType.DM) return { id, type };
      const needed = type === undefined || isThread(type);
      const found = await channel(id).catch((error) => {
        if (needed && !failedAs(error, "permanent")) throw error;
      });
      return found ?? { id, type: type ?? ChannelType.GuildText };
    },

    async openDm(recipient_id: string): Promise<string> {
      return idOf(
        await client.post(Routes.userChannels(), { body: { recipient_id } }),
        "temporary",
      );
    },

    async roles(guild: string | null | undefined): Promise<Role[]> {
      if (!guild) return [];
      const found =
        roles.get(guild) ?? rolesSchema.safeParse(await client.get(Routes.guildRoles(guild))).data;
      roles.set(guild, found);
      return found ?? [];
    },

    /** Takes in an event about a server, and gives the channels that it told of. */
    learn(type: string, data: unknown): Channel[] {
      let told: Channel[] = [];
      if (type === "GUILD_CREATE") {
        const guild = guildSchema.safeParse(data).data;
        if (!guild) return [];
        roles.set(guild.id, guild.roles);
        told = [...guild.channels, ...guild.threads].map((one) => ({ ...one, guild_id: guild.id }));
      } else if (/^(CHANNEL|THREAD)_(CREATE|UPDATE)$/.test(type)) {
        const one = channelSchema.safeParse(data).data;
        if (one) told = [one];
      } else if (type.startsWith("GUILD_ROLE_")) roles.clear();
      for (const one of told) channels.set(one.id, one);
      return told;
    },
  };
}
