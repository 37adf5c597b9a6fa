import { describe, expect, it, vi } from "vitest";
import { fit } from "../adapters/discord/render.ts";
import * as slack from "../adapters/slack/render.ts";
import { growingText, parse, plainText, split } from "../src/markdown/index.ts";

/** Work is counted as the characters that previews give to the parser. */
const work = vi.hoisted(() => ({ read: 0 }));
vi.mock("../src/markdown/unfinished.ts", async (original) => {
  const { parseFinished } = await original();
  return {
    parseFinished(source) {
      work.read += source.length;
      return parseFinished(source);
    },
  };
});

const PREVIEW_EVERY = 400;
const SENTENCE = "This sentence goes on for a while. ";
const filled = (unit, size) => unit.repeat(Math.ceil(size / unit.length));

/** Streams the Markdown, and gives how much each preview read. */
function stream(text, markdown) {
  const reads = [];
  for (let at = 0; at < markdown.length; at += PREVIEW_EVERY) {
    work.read = 0;
    text.push(markdown.slice(at, at + PREVIEW_EVERY));
    text.parts();
    reads.push(work.read);
  }
  return reads;
}

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

describe("the cost of previews", () => {
  it.each([
    ["a table cell", "| a | b |\n|---|---|\n| c | ", SENTENCE],
    ["a line of HTML", "<html>\n<body>", "<p>An item</p>"],
    ["blank lines", "Hello", "\n"],
    ["blank lines of code", "```\nx", "\n"],
    ["spaces", "Hello", " "],
    ["a rule", "Hello\n\n", "-"],
    ["a quote with one mark", "> ", `${SENTENCE}\n`],
    ["base64", "", "UGFydHlsaW5l+/"],
    ["a line of code", "```json\n", '{"id":1},'],
    ["emphasis that is never closed", "**", SENTENCE],
    ["Japanese", "", "改行も空白もありません"],
  ])("is in proportion to the length of %s", (_, opening, unit) => {
    const text = growingText(fit);
    stream(text, opening + filled(unit, 60_000));
    const more = filled(unit, 140_000);
    expect(sum(stream(text, more)) / more.length).toBeLessThan(40);
  });

  it("is one more reading when a late definition changes every part", () => {
    const body = filled("A claim has its source [1].\n\n", 100_000);
    const definition = "[1]: https://a.test\n\n";
    const text = growingText(fit);
    stream(text, body);
    expect(sum(stream(text, definition))).toBeLessThan(1.5 * body.length);
    expect(text.parts()).toEqual(split(parse(body + definition), fit));
  });
});

describe("the pace of previews", () => {
  it.each([
    ["prose", "", SENTENCE, 120_000],
    ["a table", "| a | b |\n|---|---|\n", "| one | two |\n", 120_000],
    ["a list of long links", "", `- [A page](https://a.test/${"x".repeat(80)})\n`, 120_000],
    ["any text of 50,000 characters", "| a |\n|---|\n| ", SENTENCE, 49_900],
  ])("skips none for %s", (_, opening, unit, size) => {
    expect(stream(growingText(slack.fit), opening + filled(unit, size))).not.toContain(0);
  });

  it("is not slowed by much text that comes at once", () => {
    const text = growingText(fit);
    text.push(filled(SENTENCE, 100_000));
    text.parts();
    text.push("The end");
    expect(plainText(text.parts().at(-1))).toContain("The end");
  });

  it("catches up, with nothing lost, once the costly text is over", () => {
    const costly = `| a |\n|---|\n| ${filled(SENTENCE, 70_000)} |\n\n`;
    const after = `${filled(SENTENCE, 20_000)}\n\n`;
    const text = growingText(fit);
    expect(stream(text, costly)).toContain(0);
    expect(stream(text, after).slice(-10)).not.toContain(0);
    expect(text.parts()).toEqual(split(parse(costly + after), fit));
  });
});
