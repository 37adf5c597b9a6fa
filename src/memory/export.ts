import type { Hub } from "../hub/hub.ts";
import { getBlob } from "../store/blobs.ts";
import { getConversation } from "../store/conversations.ts";
import { logOf } from "../store/events.ts";
import { filesOf, recordsOf, runsAway } from "../store/export.ts";
import { footprintOf } from "../store/footprint.ts";
import { isTheirs, subjectIn } from "./blank.ts";

/** All that is kept of a person, as the pieces of one JSON object. It may be larger than memory. */
export async function* exportOf(hub: Hub, identities: string[]): AsyncGenerator<string> {
  const { db } = hub;
  const records: Record<string, unknown> = await recordsOf(db, identities);
  for (const feature of hub.features) Object.assign(records, await feature.exporting?.(identities));
  const footprint = await footprintOf(db, identities);
  const away = await runsAway(db, identities);
  const summaries: object[] = [];

  async function* events() {
    for (const id of footprint.conversations) {
      const conversation = await getConversation(db, id);
      if (!conversation) continue;
      const subject = subjectIn(conversation, footprint);
      const { summary } = conversation;
      if (subject.dm && summary) summaries.push({ conversation: id, summary });
      for await (const event of logOf(db, id)) {
        const signed = event.type === "agent.message.created" && event.message.author;
        if (away.has(event.run ?? "") && !signed) continue;
        if (isTheirs(subject, event)) yield { conversation: id, ...event };
      }
      await new Promise(setImmediate);
    }
  }

  async function* files() {
    for (const file of await filesOf(db, identities)) {
      yield {
        ...file,
        base64: (await getBlob(db, file.conversation, file.id))?.toString("base64"),
      };
    }
  }

  yield '{"events":';
  yield* arrayOf(events());
  yield ',"files":';
  yield* arrayOf(files());
  yield `,${JSON.stringify({ summaries, ...records }).slice(1)}`;
}

async function* arrayOf(items: AsyncIterable<object>): AsyncGenerator<string> {
  let separator = "";
  yield "[";
  for await (const item of items) {
    yield `${separator}\n${JSON.stringify(item)}`;
    separator = ",";
  }
  yield "]";
}
