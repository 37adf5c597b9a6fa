import { describe, expect, it } from "vitest";
import * as discord from "../adapters/discord/render.ts";
import * as slack from "../adapters/slack/render.ts";
import * as telegram from "../adapters/telegram/render.ts";
import { parse, plain, plainText, split } from "../src/markdown/index.ts";
import { read } from "../src/testing/slack/reading.ts";

const onSlack = (markdown) => slack.render(parse(markdown));
const onDiscord = (markdown) => discord.render(parse(markdown));
const onTelegram = (markdown) => telegram.render(parse(markdown));
const styledOnTelegram = (markdown) => {
  const { text, entities } = onTelegram(markdown);
  return entities.map(
    ({ type, offset, length }) => `${type}:${text.slice(offset, offset + length)}`,
  );
};
const spansOf = (markdown) => parse(markdown)[0].spans;
const within = (limit) => ({ limit, measure: (blocks) => slack.render(blocks).length });
const cut = (markdown, limit) =>
  split(parse(markdown), within(limit)).map((part) => slack.render(part));

describe("parsing", () => {
  it("keeps HTML as text, and still reads the Markdown inside it", () => {
    expect(
      plainText(parse("<details>\n**List<int>** of <std::vector> &amp; &#35;\n</details>")),
    ).toBe("<details>\nList<int> of <std::vector> & #\n</details>");
  });

  it("turns images into links", () => {
    expect(spansOf("![a cat](https://a.test/c.png)")).toEqual([
      { text: "a cat", href: "https://a.test/c.png" },
    ]);
    expect(spansOf("![](https://a.test/c.png)")[0].text).toBe("https://a.test/c.png");
  });

  it.each(["javascript:alert(1)", "tg://user?id=1", "slack://open", "data:text/html,x", "@U123"])(
    "does not link to %s",
    (href) => {
      expect(spansOf(`[here](${href})`)).toEqual([{ text: "here" }]);
    },
  );

  it("finds emphasis beside CJK text", () => {
    expect(spansOf("これは**「重要」**です")[1]).toEqual({ text: "「重要」", bold: true });
  });

  it.each(["10~20 or 30~40", "[Note]: important", "one\ntwo", "<div>\n  a*b*c\n</div>"])(
    "loses nothing of %j",
    (text) => {
      expect(plainText(parse(text))).toBe(text);
    },
  );

  it("follows 250 link definitions, and keeps further ones as text", () => {
    const cite = (n) => `See [source ${n}][${n}].\n\n[${n}]: https://a.test/${n}\n\n`;
    const text = plainText(parse(Array.from({ length: 251 }, (_, n) => cite(n + 1)).join("")));
    expect(text).toContain("See source 250 (https://a.test/250).");
    expect(text).toContain("See [source 251][251].\n\n[251]: https://a.test/251");
  });

  it("keeps the cells that a stray bar pushes out of a table", () => {
    expect(plainText(parse("a | b\n-|-\nc | d | e"))).toContain("e");
  });

  it.each(["> ", "- ", "*a ", "~~a ", "*", "[", "![a](", "> - "])(
    "survives %j many times over",
    (unit) => {
      const parts = split(parse(`${unit.repeat(5000)}end*`), discord.fit);
      expect(plainText(parts.at(-1))).toContain("end");
    },
  );

  it("gives the same words with no styling", () => {
    expect(plain(parse("# Hi\n\n- **see** [this](https://a.test)\n- [x] `done`"))).toEqual([
      { type: "paragraph", spans: [{ text: "Hi\n\n• see this (https://a.test)\n☑ done" }] },
    ]);
  });
});

describe("splitting", () => {
  it.each(["", " \n ", "\u200b", "---", "```\n```", "-"])("makes no part of %j", (markdown) => {
    expect(split(parse(markdown), slack.fit)).toEqual([]);
  });

  it("prefers blocks, then lines, sentences and words", () => {
    expect(cut("one two three\n\nfo\nfive six", 20)).toEqual(["one two three", "fo\nfive six"]);
    expect(cut("one two three\nfo. Five six", 20)).toEqual(["one two three", "fo. Five six"]);
    expect(cut("One two three. Fo five six", 20)).toEqual(["One two three.", "Fo five six"]);
    expect(cut("**one two three fourteen**", 20)).toEqual(["**one two three**", "**fourteen**"]);
  });

  it("keeps a heading with its text", () => {
    expect(cut("one two three four\n\n# Hi\n\nfive six", 28)).toEqual([
      "one two three four",
      "# Hi\n\nfive six",
    ]);
  });

  it("carries numbering on, and repeats a table's head", () => {
    expect(cut("7. one\n7. two\n7. three", 15)).toEqual(["7. one\n8. two", "9. three"]);
    const parts = cut(`|a|\n|-|\n${"|row|\n".repeat(9)}`, 60);
    expect(parts.length).toBeGreaterThan(1);
    for (const part of parts) expect(part).toMatch(/^\| a \|\n\| --- \|\n\| row \|/);
  });

  it("sends a row or link that no message can hold as text", () => {
    const address = `https://a.test/${"x".repeat(3000)}`;
    const parts = split(
      parse(`|a|\n|-|\n|${"word ".repeat(900)}|\n\n[b](${address})`),
      discord.fit,
    );
    const text = parts.map(plainText).join("");
    expect(text.match(/word/g)).toHaveLength(900);
    expect(text).toContain(address);
  });

  describe.each(Object.entries({ slack, discord, telegram }))("for %s", (_, { fit }) => {
    const family = "👨‍👩‍👧‍👦";

    it("keeps a long code block with inner fences exact", () => {
      const code = `\`\`\`js\n  if (a < b) say("${family}");\n\n\`\`\`\n`.repeat(400).trim();
      const parts = split(parse(`\`\`\`\`md\n${code}\n\`\`\`\``), fit);
      expect(parts.length).toBeGreaterThan(1);
      for (const part of parts) {
        expect(fit.measure(part)).toBeLessThanOrEqual(fit.limit);
        expect(part).toMatchObject([{ type: "code", language: "md" }]);
      }
      expect(parts.map(plainText).join("\n")).toBe(code);
    });

    it("never cuts an emoji at the limit", () => {
      const code = `x${family.repeat(1500)}`;
      const texts = split(parse(`\`\`\`\n${code}\n\`\`\``), fit).map(plainText);
      expect(texts.length).toBeGreaterThan(1);
      for (const text of texts) expect(text.replaceAll(family, "")).toMatch(/^x?$/);
      expect(texts.join("")).toBe(code);
    });
  });

  it("loses no row that has more entities than Telegram takes", () => {
    const parts = split(parse(`|a|\n|-|\n|${"/b ".repeat(120)}|`), telegram.fit);
    for (const part of parts) expect(telegram.render(part).entities.length).toBeLessThan(100);
    expect(parts.map(plainText).join().match(/\/b/g)).toHaveLength(120);
  });

  it("keeps to Telegram's hundred entities", () => {
    const counts = split(parse("**a** b ".repeat(250)), telegram.fit).map(
      (part) => telegram.render(part).entities.length,
    );
    expect(Math.max(...counts)).toBeLessThan(100);
    expect(counts.reduce((a, b) => a + b)).toBe(250);
  });
});

describe("rendering", () => {
  it.each([
    "It's ~5 km (3.1 mi) - that's 2 * 3 < 7, isn't it? R&D said so!",
    "Open my_file_name.txt in C:\\Users, see [1], and mail bo@a.test about #3.",
    "See https://a.test/x_/_y?a=1&b=2, or (https://b.test).",
    "你好，世界。",
  ])("leaves ordinary prose alone: %s", (prose) => {
    expect([onSlack(prose), onDiscord(prose), onTelegram(prose).text]).toEqual([
      prose,
      prose,
      prose,
    ]);
  });

  it.each([
    ["[Docs]: https://a.test", "[Docs]: https://a.test"],
    ["[Note]: important", "[Note]: important"],
    ["\\[two\nlines]: important", "[two\nlines]: important"],
    ["- \\[two\n  lines]: important", "[two\nlines]: important"],
    ["\\[see `a]:`b", "[see a]:b"],
    ["[`a[0]:`b](https://a.test)", "a[0]:b"],
  ])("shows %j on Slack, though it looks like a link's definition", (markdown, shown) => {
    expect(read([{ dialect: "markdown", source: onSlack(markdown) }])).toBe(shown);
  });

  const rich =
    "## Plan\n\n1. **Bold** *it* ~~no~~ `a*b`\n   - [link](https://a.test)\n   - [x] done\n\n> quote";

  it("writes lists, tasks, quotes and headings for each platform", () => {
    expect(onSlack(rich)).toBe(rich);
    expect(onDiscord(rich)).toBe(rich.replace("[x]", "☑"));
    expect(onTelegram(rich).text).toBe("Plan\n\n1. Bold it no a*b\n   • link\n   ☑ done\n\nquote");
    expect(styledOnTelegram(rich)).toEqual([
      "bold:Plan",
      "bold:Bold",
      "italic:it",
      "strikethrough:no",
      "code:a*b",
      "text_link:link",
      "blockquote:quote",
    ]);
  });

  it("shows a table, bold and angle brackets everywhere", () => {
    const markdown = "|Name|Qty|\n|-|-|\n|りんご|3|\n|fig|12|\n\n**Use** List<int>";
    const columns = "Name   | Qty\n-------+----\nりんご | 3\nfig    | 12";
    expect(onSlack(markdown)).toBe(
      "| Name | Qty |\n| --- | --- |\n| りんご | 3 |\n| fig | 12 |\n\n**Use** List\\<int>",
    );
    expect(onDiscord(markdown)).toBe(`\`\`\`\n${columns}\n\`\`\`\n\n**Use** List<int>`);
    expect(onTelegram(markdown).text).toBe(`${columns}\n\nUse List<int>`);
    expect(styledOnTelegram(markdown)).toEqual([`pre:${columns}`, "bold:Use"]);
  });

  it("lists the rows of a table that is too wide", () => {
    const long = "word ".repeat(15).trim();
    expect(onDiscord(`|Name|Note|\n|-|-|\n|fig|${long}|`)).toBe(`- **Name: fig**\n  Note: ${long}`);
  });

  it("makes emphasis count beside CJK text on a strict reader", () => {
    expect(onSlack("は**「重要」**です")).toBe("は**\u200b「重要」\u200b**です");
    expect(onSlack("は**重要**です")).toBe("は**重要**です");
  });

  it("keeps inner fences inside their block", () => {
    const markdown = "````md\n```js\nx\n```\n````";
    expect(onSlack(markdown)).toBe(markdown);
    expect(onDiscord(markdown).match(/```/g)).toHaveLength(2);
    expect(onTelegram(markdown).text).toBe("```js\nx\n```");
  });

  it("leaves a last code block open for a Slack stream", () => {
    expect(slack.render(parse("- a\n  ```js\n  x\n  ```"), { open: true })).toBe(
      "- a\n  ```js\n  x",
    );
  });

  it("pings nobody, however the mention is written", () => {
    const markdown =
      "<!channel> &lt;!here> `<!everyone>` <@U123> <@&42> @every[one](x) &#64;here @some_name @[other](x) tg://user?id=1";
    expect(onSlack(markdown)).not.toMatch(/<[!@]|@here|@everyone/);
    expect(onDiscord(markdown)).not.toMatch(/<@[&\w]|@here|@everyone/);
    expect(onTelegram(markdown).text).not.toMatch(/@\w|tg:\/\//);
  });

  it("leaves code as it is", () => {
    const code = "<!DOCTYPE html>\n@decorator /run";
    const markdown = `\`\`\`\n${code}\n\`\`\``;
    expect([onSlack(markdown), onDiscord(markdown), onTelegram(markdown).text]).toEqual([
      markdown,
      markdown,
      code,
    ]);
  });

  it("spells out a mail link where only the web can be linked", () => {
    const markdown = "[Write](mailto:bo@a.test)";
    expect(onSlack(markdown)).toBe(markdown);
    expect(onDiscord(markdown)).toBe("Write (mailto:bo@a.test)");
    expect(onTelegram(markdown)).toEqual({ text: "Write (mailto:bo@a.test)", entities: [] });
  });

  it("makes no command or spoiler", () => {
    expect(styledOnTelegram("Tap /forget, not and/or /usr/bin")).toEqual(["code:/forget"]);
    expect(onDiscord("</forget:123> a ||b||")).toBe("\\</forget:123> a \\|\\|b\\|\\|");
  });
});
