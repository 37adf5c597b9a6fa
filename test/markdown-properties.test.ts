import fc from "fast-check";
import { describe, expect, it } from "vitest";
import * as discord from "../adapters/discord/render.ts";
import * as slack from "../adapters/slack/render.ts";
import * as telegram from "../adapters/telegram/render.ts";
import { growingText, parse, plainText, split } from "../src/markdown/index.ts";

const platforms = Object.entries({ slack, discord, telegram });
const check = (numRuns, ...property) =>
  fc.assert(fc.property(...property), {
    seed: Number(process.env.SEED ?? 7),
    numRuns: numRuns * Number(process.env.RUNS ?? 1),
  });
const some = (arbitrary, maxLength, glue) =>
  fc.array(arbitrary, { minLength: 1, maxLength, size: "max" }).map((all) => all.join(glue));

/** Each § becomes a word that occurs once, so that it can be followed through the parts. */
function numbered(markdown) {
  let count = 0;
  return markdown.replaceAll("§", () => `w${count++}w`);
}
const wordsOf = (parts) => parts.map(plainText).join("").match(/w\d+w/g) ?? [];

// What a model writes.
const phrase = fc.constantFrom(
  ...[
    "§",
    "§ and §.",
    "**§ §**",
    "*§*",
    "~~§~~",
    "`§ *`",
    "[§ *§*](https://a.test/x_y)",
    "snake_§",
  ],
  ...[
    "**§ *§* §**",
    "は**「§」**です",
    "👨‍👩‍👧‍👦",
    "List<int>",
    "<!channel>",
    "@here",
    "https://a.test/p",
    "&amp;",
  ],
);
const line = some(phrase, 8, " ");
const indented = (text, by) => text.replaceAll("\n", `\n${by}`);
const { block } = fc.letrec((tie) => ({
  block: fc.oneof(
    { maxDepth: 2 },
    some(line, 4, "\n"),
    some(line, 12, " "),
    phrase.map((text) => `## ${text}`),
    some(fc.constantFrom("§();", "  § * `§`", "§\n", "- §"), 40, "\n").map(
      (code) => `\`\`\`js\n${code}\n\`\`\``,
    ),
    some(fc.constantFrom("| § | **§** |", "| 重要 § | `§` |"), 25, "\n").map(
      (rows) => `| a | b |\n|---|---|\n${rows}`,
    ),
    tie("block").map((inner) => `> ${indented(inner, "> ")}`),
    fc.constantFrom("- ", "1. ").chain((marker) =>
      some(
        fc
          .tuple(line, fc.option(tie("block"), { freq: 2 }))
          .map(
            ([first, rest]) =>
              marker + indented(rest ? `${first}\n\n${rest}` : first, " ".repeat(marker.length)),
          ),
        4,
        "\n",
      ),
    ),
  ),
}));
const answer = some(block, 5, "\n\n").map(numbered);

// What nobody should write.
const debris = fc.constantFrom(
  ...[
    " § ",
    " § ",
    "a",
    " ",
    "\n",
    "\n",
    "\n\n",
    "    ",
    "\t",
    "\r\n",
    "*",
    "**",
    "_",
    "__",
    "~",
    "~~",
    "`",
    "```",
  ],
  ...[
    "\n```\n",
    "\n- ",
    "\n  - ",
    "\n1. ",
    "\n> ",
    "\n# ",
    "---",
    "===",
    "|",
    "\n|-|-|\n",
    "[",
    "]",
    "(",
    ")",
    "!",
    ":",
  ],
  ...[
    "](https://a.test)",
    "[x] ",
    "\\",
    "<",
    ">",
    "<b>",
    "&lt;",
    "&",
    "#",
    "@",
    "<@U1>",
    "/go",
    "重",
    "。",
    "😀",
    "\ud83d",
  ],
);
const mess = some(debris, 250, "").map(numbered);
const anything = fc.oneof(answer, mess, fc.string({ unit: "binary", maxLength: 400, size: "max" }));

const limit = fc.integer({ min: 150, max: 700 });
const chunking = fc.array(fc.integer({ min: 1, max: 120 }), { minLength: 1, maxLength: 8 });

function stream(markdown, sizes, fit, look = () => {}) {
  const text = growingText(fit);
  for (let at = 0, step = 0; at < markdown.length; step++) {
    const size = sizes[step % sizes.length];
    text.push(markdown.slice(at, at + size));
    at += size;
    look(text.parts());
  }
  text.push("\n\n");
  return text.parts();
}

/** The characters that a reader sees, without list markers, addresses or spacing. */
function visible(blocks) {
  const texts = [];
  JSON.stringify(blocks, (key, value) => {
    if (key === "text") texts.push(value);
    return value;
  });
  return texts.join("").replace(/[\s\u200b]/g, "");
}

const valid = {
  slack(part) {
    const markdown = slack.render(part);
    expect(markdown).not.toMatch(/<!channel|<@U/);
    expect(visible(parse(markdown)), markdown).toBe(visible(part));
  },
  discord(part) {
    const fences = discord.render(part).match(/```/g) ?? [];
    expect(fences.length % 2).toBe(0);
  },
  telegram(part) {
    const { text, entities } = telegram.render(part);
    expect(text.isWellFormed()).toBe(true);
    const open = [];
    for (const { type, offset, length } of entities) {
      while (open.at(-1)?.end <= offset) open.pop();
      expect(offset + length).toBeLessThanOrEqual(open.at(-1)?.end ?? text.length);
      if (["code", "pre"].includes(type))
        expect(open.filter((o) => o.type !== "blockquote")).toEqual([]);
      open.push({ type, end: offset + length });
    }
  },
};

describe.each(platforms)("on %s", (name, platform) => {
  function expectSendable(parts, fit) {
    for (const part of parts) {
      expect(fit.measure(part)).toBeLessThanOrEqual(fit.limit);
      expect(visible(part)).not.toBe("");
      valid[name](part);
    }
  }

  it("splits any Markdown into valid parts that hold all of it once", () => {
    check(150, anything, limit, (markdown, limit) => {
      const fit = { ...platform.fit, limit };
      const blocks = parse(markdown);
      const parts = split(blocks, fit);
      expectSendable(parts, fit);
      expectAllOnce(parts, blocks);
    });
  });

  it("does the same for any chunking of a stream", () => {
    check(40, anything, limit, chunking, (markdown, limit, sizes) => {
      const fit = { ...platform.fit, limit };
      const seen = new Set();
      const parts = stream(markdown, sizes, fit, (now) => {
        for (const part of now) seen.add(part);
      });
      expectSendable([...seen, ...parts], fit);
      expectAllOnce(parts, parse(`${markdown}\n\n`));
    });
  });

  it("streams an ordinary answer into the parts of the final reply", () => {
    check(25, answer, limit, chunking, (markdown, limit, sizes) => {
      const fit = { ...platform.fit, limit: limit + 300 };
      expect(stream(markdown, sizes, fit)).toEqual(split(parse(markdown), fit));
    });
  });
});

/** Only a table's head may come again. */
function expectAllOnce(parts, blocks) {
  const heads = new Set();
  JSON.stringify(blocks, (key, value) => {
    if (key === "head") for (const word of visible(value).match(/w\d+w/g) ?? []) heads.add(word);
    return value;
  });
  if (!JSON.stringify(blocks).includes('"table"')) expect(visible(parts)).toBe(visible(blocks));
  const once = (words) =>
    words.filter((word, index) => !heads.has(word) || words.indexOf(word) === index);
  expect(once(wordsOf(parts))).toEqual(wordsOf([blocks]));
}

it("loses no word in parsing", () => {
  check(100, answer, (markdown) => {
    expect(wordsOf([parse(markdown)])).toEqual(markdown.match(/w\d+w/g) ?? []);
  });
});

describe("a growing text", () => {
  it("only ever appends to a Slack stream", () => {
    check(
      40,
      some(block, 2, "\n\n")
        .filter((text) => text.length < 700)
        .map(numbered),
      (markdown) => {
        let sent = "";
        stream(markdown, [1], slack.fit, ([part = []]) => {
          const now = slack.render(part, { open: true });
          expect(now.slice(0, sent.length)).toBe(sent);
          sent = now;
        });
      },
    );
  });

  it.each([
    ["Hello", "Hello"],
    ["Hello **wor", "Hello"],
    ["Hello **world*", "Hello"],
    ["Hello [a link](https://a.te", "Hello"],
    ["Hello `code", "Hello"],
    ["Hello\n```py", "Hello"],
    ["```py\nx\n``", "```py\nx\n```"],
    ["Hello\n\n| a | b |\n|--", "Hello"],
    ["| a |\n|---|\n| b |\n| c", "| a |\n| --- |\n| b |"],
    ["- a\n- **b", "- a"],
    ["Hello <!chan", "Hello"],
  ])("shows %j as %j", (written, shown) => {
    const text = growingText(slack.fit);
    text.push(written);
    expect(text.parts().map((part) => slack.render(part))).toEqual([shown]);
  });

  it("does not wait for ever on a mark that is never closed", () => {
    const text = growingText(slack.fit);
    text.push(`2*3 ${"and so on ".repeat(60)}end`);
    expect(plainText(text.parts()[0])).toContain("end");
  });

  it("loses nothing when a mark closes many parts later", () => {
    const markdown = numbered(`**${"§ ".repeat(400)}§** §`);
    expect(wordsOf(stream(markdown, [50], { ...slack.fit, limit: 200 }))).toEqual(
      markdown.match(/w\d+w/g),
    );
  });

  it.each([
    ["paragraph", "", "Word § and **§**. "],
    ["code block", "```js\n", "call(§);\n"],
    ["list", "", "1. item §\n"],
    ["nested list", "- top\n", "  - item §\n"],
    ["quote", "", "> line §\n"],
    ["table", "|a|b|\n|-|-|\n", "|§|§|\n"],
  ])("leaves settled parts of one huge %s alone", (_, opening, unit) => {
    const markdown = numbered(opening + unit.repeat(1200));
    const versions = [];
    const parts = stream(markdown, [333], discord.fit, (now) => versions.push(now));
    const halfWay = versions[versions.length >> 1].slice(0, -2);
    expect(halfWay.length).toBeGreaterThan(0);
    for (const [index, part] of halfWay.entries()) expect(parts[index]).toBe(part);
    expect(parts).toEqual(split(parse(markdown), discord.fit));
  });
});
