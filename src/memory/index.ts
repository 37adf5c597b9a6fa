import { setMaxListeners } from "node:events";
import { saidIn, stepsOf } from "../agent/progress.ts";
import type { Feature, Services } from "../hub/hub.ts";
import { agentNamed } from "../hub/routes.ts";
import { audienceOf } from "../store/audience.ts";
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
  const closing = new AbortController();
  // Each summary in flight listens to it.
  setMaxListeners(0, closing.signal);
  const embeddings = openEmbeddings(services, closing.signal);
  const summaries = openSummaries(services, closing.signal);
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

    async close() {
      closing.abort();
      await summaries.settled();
    },
  };
}
