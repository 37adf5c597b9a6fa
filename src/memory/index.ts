import { setMaxListeners } from "node:events";
import { saidIn, stepsOf } from "../agent/progress.ts";
import type { Feature, Services } from "../hub/hub.ts";
import { agentNamed } from "../hub/routes.ts";
import { audienceOf } from "../store/audience.ts";
import type { Db } from "../store/db.ts";
import { noteShown } from "../store/erasure.ts";
import { joined, summaryBlock } from "./blocks.ts";
import { forget, list } from "./commands.ts";
import { openEmbeddings } from "./embeddings.ts";
import { openFacts } from "./facts.ts";
import { linking } from "./link.ts";
import { openRecall } from "./recall.ts";
import { openSummaries } from "./summaries.ts";
import { upkeep } from "./upkeep.ts";

/** Summaries, facts and recall, and people's control over them. */
export function memory(services: Services): Feature {
  const { db, config } = services;
  const background = backgroundSignal(db);
  const embeddings = openEmbeddings(services, background.signal);
  const summaries = openSummaries(services, background.signal);
  const facts = openFacts(db);
  const recall = openRecall(services, embeddings);
  const { link, divert } = linking(services);

  return {
    tools: [...facts.tools, recall.tool],
    commands: [list, forget, link],
    divert,
    tick: upkeep(services, embeddings),

    async brief(run, signal) {
      // A replay has no owner, and takes these texts from its snapshot.
      if (!run.owner) return undefined;
      const agent = agentNamed(config, run.agent);
      const { summary } = run.conversation;
      const question = () => saidIn(run.log, run.id, "user").join("\n");
      const audience = await audienceOf(db, run.conversation);
      const past = summaryBlock(summary) || (agent.recap && (await recall.recap(run, audience)));
      const recalled =
        agent.recall === "auto" && (await recall.automatic(run, audience, question(), signal));
      const { known, relevant } = await facts.blocks(run, audience, question);
      return { background: joined(past, known), aside: joined(relevant, recalled) };
    },

    async finishing(tx, run, { answer }) {
      const step = answer?.step ?? stepsOf(run.log, run.id).at(-1);
      if (step) tx.afterCommit(() => summaries.after(run, step.snapshot));
    },

    async settled(tx, { quotes = [] }, outcome) {
      if ("address" in outcome) await noteShown(tx, quotes, outcome.address);
    },

    async close() {
      background.close();
      await summaries.settled();
    },
  };
}

/** Model calls in the background end at shutdown, and at an erasure, lest a retry send the text. */
function backgroundSignal(db: Db) {
  function open() {
    const controller = new AbortController();
    // Each summary in flight listens to it.
    setMaxListeners(0, controller.signal);
    return controller;
  }
  let current = open();
  const stopListening = db.listen(({ type }) => {
    if (type !== "erased") return;
    current.abort();
    current = open();
  });
  return {
    signal: () => current.signal,
    close() {
      stopListening();
      current.abort();
    },
  };
}
