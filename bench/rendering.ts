import * as discord from "../adapters/discord/render.ts";
import * as slack from "../adapters/slack/render.ts";
import * as telegram from "../adapters/telegram/render.ts";
import { growingText, parse, split } from "../src/markdown/index.ts";
import type { Block, Fit } from "../src/protocol/index.ts";
import { ownCpu } from "./processes.ts";
import { percentile } from "./scenario.ts";

interface Platform {
  fit: Fit;
  render(blocks: Block[]): unknown;
}

const PLATFORMS: Record<string, Platform> = { slack, discord, telegram };
const TOKEN = 4;
const PREVIEW_EVERY = 400;
const SMALL = 20_000;
const LARGE = 200_000;
const ROUNDS = 5;
/** A sample this long holds its share of garbage collections, which a shorter one can dodge. */
const SAMPLE_MS = 200;

type Shape = [opening: string, piece: (n: number) => string, ending?: string];

const sentence = (n: number) => `Sentence ${n} goes on for a while, with *one* word stressed. `;

const SHAPES: Record<string, Shape> = {
  mixed: [
    "",
    (n) =>
      `## Step ${n}\n\nRun the **installer** and read [the guide](https://example.com/${n}). It takes a minute.\n\n` +
      `- Check \`config.yaml\`\n- Restart\n\n\`\`\`sh\nserve --port ${n}\n\`\`\`\n\n`,
  ],
  paragraph: ["", sentence],
  cjk: ["", (n) => `これは${n}番目の**「重要」**な文で、改行も空白もありません。`],
  code: ["```ts\n", (n) => `const value${n} = compute(${n}, "text");\n`],
  list: ["", (n) => `${n + 1}. An item of the list\n   - with a detail\n`],
  table: ["| Id | Name | State |\n|---|---|---|\n", (n) => `| ${n} | name ${n} | open |\n`],
  base64: ["", (n) => btoa(String(n).padStart(9, "?"))],
  "code line": ["```json\n", (n) => `{"id":${n},"state":"open"},`],
  // A preview cannot drop the beginning of these, and has to read it again.
  "table cell": ["| Id | Text |\n|---|---|\n| 1 | ", sentence],
  "HTML line": ["<html>\n<body>", (n) => `<p class="item">Item ${n}</p>`],
  "blank lines": ["An *early* word.", () => "\n"],
  "quote with one mark": ["> ", (n) => `${sentence(n)}\n`],
  // The last line changes every message before it.
  citations: ["", (n) => `Claim ${n} has a source [1].\n\n`, "[1]: https://example.com\n\n"],
};

/** In milliseconds of CPU, but for the ratio. Each is the median of the rounds. */
export interface RenderingResult {
  platform: string;
  shape: string;
  /** A streamed answer of 200 kB, and that over one of 20 kB. */
  large: number;
  ratio: number;
  /** The final reply of 200 kB. It is the longest step, since previews are spread over time. */
  final: number;
}

/** Streams answers as the hub does: tokens in, a preview now and then, and the final reply. */
export function measureRendering(): RenderingResult[] {
  return Object.entries(PLATFORMS).flatMap(([name, platform]) =>
    Object.entries(SHAPES).map(([shape, parts]) => {
      const [small, large] = [answerOf(parts, SMALL), answerOf(parts, LARGE)];
      stream(small, platform);
      // The sizes take turns, so that a change in the machine's load or the JIT's work meets both.
      const rounds = Array.from({ length: ROUNDS }, () => ({
        small: cpuOf(() => stream(small, platform)),
        large: cpuOf(() => stream(large, platform)),
        final: cpuOf(() => finish(large, platform)),
      }));
      const median = (figure: (round: (typeof rounds)[number]) => number) =>
        Math.round(percentile(rounds.map(figure), 0.5) * 10) / 10;
      return {
        platform: name,
        shape,
        large: median((round) => round.large),
        ratio: median((round) => round.large / round.small),
        final: median((round) => round.final),
      };
    }),
  );
}

function answerOf([opening, piece, ending = ""]: Shape, size: number): string {
  let answer = opening;
  for (let n = 0; answer.length < size; n++) answer += piece(n);
  return answer + ending;
}

function stream(answer: string, platform: Platform): void {
  const text = growingText(platform.fit);
  let shown: Block[][] = [];
  for (let at = 0; at < answer.length; at += TOKEN) {
    text.push(answer.slice(at, at + TOKEN));
    if (at % PREVIEW_EVERY && at + TOKEN < answer.length) continue;
    const parts = text.parts();
    for (const [index, part] of parts.entries()) if (part !== shown[index]) platform.render(part);
    shown = parts;
  }
  finish(answer, platform);
}

function finish(answer: string, { fit, render }: Platform): void {
  for (const part of split(parse(answer), fit)) render(part);
}

/** The mean CPU time of the work, which is repeated until it fills a sample. */
function cpuOf(work: () => void): number {
  const before = ownCpu();
  for (let times = 1; ; times++) {
    work();
    const spent = ownCpu() - before;
    if (spent >= SAMPLE_MS) return spent / times;
  }
}
