import {
  type Emulator,
  type Place,
  type Seen,
  startDiscord,
  startSlack,
  startTelegram,
  type User,
} from "../src/testing/index.ts";
import type { Ask } from "./load.ts";
import { reservePort } from "./ports.ts";
import type { Rig } from "./rig.ts";

const EMULATORS = { slack: startSlack, discord: startDiscord, telegram: startTelegram };
export const NAMES = { slack: "Slack", discord: "Discord", telegram: "Telegram" };

export type Platform = keyof typeof EMULATORS;
export type Chats = Awaited<ReturnType<typeof openChats>>;

/** One person's DM with the bot. */
export interface Chat {
  user: User;
  place: Place;
  ask: Ask;
  /** Waits for an answer, whatever brings it about. A long one may take several posts. */
  sees(answer: string): Promise<void>;
}

/** Starts an emulated platform on which everyone may speak, and points the rig's programs at it. */
export async function openChats(rig: Rig, platform: Platform, { webhook = false } = {}) {
  const port = webhook ? await reservePort() : "";
  const webhookUrl = webhook ? `http://127.0.0.1:${port}` : undefined;
  const emulator: Emulator = await EMULATORS[platform]({ webhookUrl });
  rig.defer(emulator.close);
  Object.assign(rig.env, emulator.env, {
    PARTYLINE_ADMINS: `${platform}:${emulator.user("Admin").id}`,
    PARTYLINE_ALLOW: `${platform}:*`,
    PARTYLINE_WEBHOOK_PORT: port,
  });

  const owed = new Map<string, { place: Place; answers: string[] }>();
  const waiting = new Map<string, { ending: string; arrive(): void }>();
  const textIn = (place: Place) => emulator.posts(place).map(({ text }) => text);

  emulator.onPost(({ place, raw, streaming }: Seen) => {
    const waiter = waiting.get(place.channel);
    if (!waiter || streaming || !raw.endsWith(waiter.ending)) return;
    waiting.delete(place.channel);
    waiter.arrive();
  });
  rig.witnesses.push(() => {
    const [channel = ""] = waiting.keys();
    const shown = channel && textIn({ channel }).at(-1)?.slice(-300);
    return `${waiting.size} chats are waiting. The first of them last saw: ${shown}`;
  });

  return {
    emulator,
    /** Discord and webhooks keep nothing for a bot that is not there yet. */
    keepsMessages: platform !== "discord" && !webhook,
    open({ thread = false } = {}): Chat {
      const user = emulator.user(`Person${owed.size}`);
      const place = thread ? emulator.thread(emulator.dm(user)) : emulator.dm(user);
      const answers: string[] = [];
      owed.set(place.channel, { place, answers });
      const sees = (answer: string) => {
        answers.push(answer);
        return new Promise<void>((arrive) =>
          waiting.set(place.channel, { ending: "done", arrive }),
        );
      };
      const ask: Ask = ({ question, answer }) => {
        emulator.say(user, place, question);
        return sees(answer);
      };
      return { user, place, ask, sees };
    },
    /** Throws unless each chat shows its answers, whole, once and in order, and only `besides` more. */
    verify(besides = /^$/) {
      const wordsOf = (texts: string[]) => texts.join(" ").trim().split(/\s+/).join(" ");
      for (const { place, answers } of owed.values()) {
        const shown = wordsOf(textIn(place).map((text) => text.replace(besides, "")));
        const wanted = wordsOf(answers);
        if (shown === wanted) continue;
        const from = Math.max(0, [...wanted].findIndex((letter, at) => letter !== shown[at]) - 80);
        const [got, due] = [shown, wanted].map((text) => text.slice(from, from + 600));
        throw new Error(`A ${platform} chat shows\n  ${got}\nand should show\n  ${due}`);
      }
    },
  };
}
