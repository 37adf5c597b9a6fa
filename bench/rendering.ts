import { fileURLToPath } from "node:url";
import * as discord from "../adapters/discord/render.ts";
import * as slack from "../adapters/slack/render.ts";
import * as telegram from "../adapters/telegram/render.ts";
import { growingText, parse, split } from "../src/markdown/index.ts";
import type { Block, Fit } from "../src/protocol/index.ts";

interface Platform {
  fit: Fit;
  render(blocks: Block[]): unknown;
}

const PLATFORMS: Record<string, Platform> = { slack, discord, telegram };
const TOKEN = 4;
const PREVIEW_EVERY = 400;
const ROUNDS = 2;

/** Each shape is an opening and a piece that is repeated. */
const SHAPES: Record<string, [string, (n: number) => string]> = {
  mixed: [
    "",
    (n) =>
      `## Step ${n}\n\nRun the **installer** and read [the guide](https://example.com/${n}). It takes a minute.\n\n` +
      `- Check \`config.yaml\`\n- Restart\n\n\`\`\`sh\nserve --port ${n}\n\`\`\`\n\n`,
  ],
  paragraph: ["", (n) => `Sentence ${n} goes on for a while, with *one* word stressed. `],
  cjk: ["", (n) => `これは${n}番目の**「重要」**な文で、改行も空白もありません。`],
  code: ["```ts\n", (n) => `const value${n} = compute(${n}, "text");\n`],
  list: ["", (n) => `${n + 1}. An item of the list\n   - with a detail\n`],
  table: ["| Id | Name | State |\n|---|---|---|\n", (n) => `| ${n} | name ${n} | open |\n`],
};

export interface RenderingResult {
  platform: string;
  shape: string;
  /** Milliseconds of CPU for a streamed answer of 20,000 and of 200,000 characters. */
  small: number;
  large: number;
  ratio: number;
}

/** Streams answers as the hub does: tokens in, a preview now and then, and the final reply. */
export function measureRendering(): RenderingResult[] {
  const round = (value: number) => Math.round(value * 10) / 10;
  return Object.entries(PLATFORMS).flatMap(([name, platform]) =>
    Object.entries(SHAPES).map(([shape, [opening, piece]]) => {
      const cost = (size: number, times: number) => {
        let answer = opening;
        for (let n = 0; answer.length < size; n++) answer += piece(n);
        return (
          leastCpu(() => {
            for (let time = 0; time < times; time++) stream(answer, platform);
          }) / times
        );
      };
      const large = cost(200_000, 1);
      const small = cost(20_000, 3);
      return {
        platform: name,
        shape,
        small: round(small),
        large: round(large),
        ratio: round(large / small),
      };
    }),
  );
}

function stream(answer: string, { fit, render }: Platform): void {
  const text = growingText(fit);
  let shown: Block[][] = [];
  for (let at = 0; at < answer.length; at += TOKEN) {
    text.push(answer.slice(at, at + TOKEN));
    if (at % PREVIEW_EVERY) continue;
    const parts = text.parts();
    for (const [index, part] of parts.entries()) if (part !== shown[index]) render(part);
    shown = parts;
  }
  for (const part of split(parse(answer), fit)) render(part);
}

function leastCpu(work: () => void): number {
  const times = Array.from({ length: ROUNDS }, () => {
    const before = process.cpuUsage();
    work();
    const { user, system } = process.cpuUsage(before);
    return (user + system) / 1000;
  });
  return Math.min(...times);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) console.table(measureRendering());
