import { z } from "zod";
import { headOf } from "../agent/exchanges.ts";
import { localDay } from "../agent/time.ts";
import { payerOf } from "../hub/budgets.ts";
import type { Run, Services } from "../hub/hub.ts";
import { HubError, identityOf } from "../protocol/index.ts";
import { type Audience, audienceOf } from "../store/audience.ts";
import { getConversation } from "../store/conversations.ts";
import {
  earlierConversations,
  type Found,
  type Match,
  passagesFor,
  searchText,
} from "../store/recall.ts";
import type { Payer } from "../store/usage.ts";
import { wordsIn, wordsSought } from "../store/words.ts";
import { defineTool } from "../tools/define.ts";
import { block } from "./blocks.ts";
import type { Embeddings } from "./embeddings.ts";
import { nearest } from "./nearest.ts";

const RESULTS = 5;
const NEIGHBOURS = 40;
const QUERY_CHARACTERS = 2000;
const SNIPPET_CHARACTERS = 500;
const RECAP_LINES = 4;
const RECAP_CHARACTERS = 240;
/** Reciprocal rank fusion: what both rankings like beats what only one of them puts first. */
const FUSION = 10;

interface Search {
  audience: Audience;
  query: string;
  payer: Payer;
  signal: AbortSignal;
  /** Leaves out text matches that are too weak. */
  strong?: (match: Match) => boolean;
}

/** The part of a text that holds most of the query's words. */
function snippetOf(text: string, query: string): string {
  if (text.length <= SNIPPET_CHARACTERS) return text;
  const sought = wordsSought(query);
  let best = { start: 0, held: 0 };
  for (let start = 0; start < text.length; start += SNIPPET_CHARACTERS / 2) {
    const words = wordsIn(text.slice(start, start + SNIPPET_CHARACTERS * 0.75));
    const held = sought.filter((word) => words.has(word)).length;
    if (held > best.held) best = { start, held };
  }
  const start = Math.max(0, best.start - 40);
  const rest = text.slice(start).replace(/^[\uDC00-\uDFFF]/, "");
  const snippet = headOf(rest, SNIPPET_CHARACTERS);
  return `${start > 0 ? "…" : ""}${snippet}${snippet.length < rest.length ? "…" : ""}`;
}

/** The `recall` tool, and what an agent can have recalled for it unasked. */
export function openRecall({ db, config }: Services, embeddings: Embeddings | undefined) {
  const recalled = new WeakMap<Run, { query: string; text: string }>();
  const dayOf = (at: number) => localDay(at, config.timezone);

  async function byMeaning({ audience, query, payer, signal }: Search): Promise<Found[]> {
    const vector = await embeddings?.embedQuery(query, payer, signal);
    if (!vector) return [];
    const least = config.recallSimilarity;
    const ids = await nearest({ db, config }, audience, {
      vector,
      least,
      limit: NEIGHBOURS,
      signal,
    });
    return passagesFor(db, audience, ids);
  }

  async function find(search: Search): Promise<Found[]> {
    // The slow part comes first, so that no text is held while an erasure could pass.
    const near = await byMeaning(search);
    const matches = await searchText(db, search.audience, search.query);
    const fused = new Map<string, { found: Found; score: number }>();
    for (const ranking of [matches.filter(search.strong ?? Boolean), near]) {
      const counted = new Set<string>();
      for (const [rank, found] of ranking.entries()) {
        // A long exchange is kept in pieces, of which the best stands for all.
        const key = `${found.conversation} ${found.seq}`;
        if (counted.has(key)) continue;
        counted.add(key);
        const entry = fused.get(key) ?? { found, score: 0 };
        entry.score += 1 / (FUSION + rank);
        fused.set(key, entry);
      }
    }
    return [...fused.values()].sort((a, b) => b.score - a.score).map(({ found }) => found);
  }

  function linesOf(found: Found[], query: string): string[] {
    return found.slice(0, RESULTS).map(({ at, platform, channel, dmWith, ...it }) => {
      const place = dmWith ? "DM" : JSON.stringify(channel ?? "channel");
      const source = `${dayOf(at)}, ${platform} ${place}, ${it.conversation}`;
      return `(${source}) ${JSON.stringify(snippetOf(it.text, query))}`;
    });
  }

  const tool = defineTool({
    name: "recall",
    description: "Searches earlier conversations with this person, or in this channel",
    input: z.object({ query: z.string().min(1).max(QUERY_CHARACTERS) }),
    effect: "read",
    async run({ query }, { conversation: id, requester, agent, signal }) {
      const conversation = await getConversation(db, id);
      if (!conversation) throw new HubError("not_found", "This conversation is gone.");
      const payer = { identity: identityOf(requester), channel: conversation.channel, agent };
      const audience = await audienceOf(db, conversation);
      const lines = linesOf(await find({ audience, query, payer, signal }), query);
      return block("Said earlier", lines) || "Nothing was found.";
    },
  });

  /** The best matches for a run's question that its prompt does not hold anyway. */
  async function automatic(run: Run, audience: Audience, question: string, signal: AbortSignal) {
    const query = headOf(question, QUERY_CHARACTERS);
    const known = recalled.get(run);
    if (known?.query === query) return known.text;
    if (wordsSought(query).length === 0) return "";
    const found = await find({ audience, query, payer: payerOf(run), signal, strong: isRelevant });
    const from = run.log[0]?.seq ?? 0;
    const unseen = found.filter((it) => it.conversation !== run.conversation.id || it.seq < from);
    const text = block("Said earlier, and perhaps relevant", linesOf(unseen, query));
    recalled.set(run, { query, text });
    return text;
  }

  /** A few lines on the audience's conversations before this one. It costs no model call. */
  async function recap(run: Run, audience: Audience): Promise<string> {
    const earlier = await earlierConversations(db, audience, run.log[0]?.at ?? 0);
    const lines = earlier
      .slice(0, RECAP_LINES)
      .map(({ at, text }) => `(${dayOf(at)}) ${JSON.stringify(headOf(text, RECAP_CHARACTERS))}`);
    return block("Earlier conversations here", lines);
  }

  return { tool, automatic, recap };
}

/** One shared word among many is chance. */
function isRelevant({ matched, share }: Match): boolean {
  return share >= 0.5 || (matched > 1 && share >= 0.25);
}
