import { type ComponentChildren, h } from "preact";
import { useMemo } from "preact/hooks";
import { parse } from "../../markdown/parse.ts";
import type { Block, Span } from "../../protocol/index.ts";

/** An answer as elements. The parser leaves HTML as text, and makes links of images. */
export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="markdown">{parse(text).map(block)}</div>, [text]);
}

function span({ text, bold, italic, strike, code, href }: Span) {
  let node: ComponentChildren = code ? <code>{text}</code> : text;
  if (bold) node = <strong>{node}</strong>;
  if (italic) node = <em>{node}</em>;
  if (strike) node = <s>{node}</s>;
  if (!href) return node;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {node}
    </a>
  );
}

const row = (tag: "th" | "td", cells: Span[][]) => (
  <tr>{cells.map((cell) => h(tag, { dir: "auto" }, cell.map(span)))}</tr>
);

function block(it: Block): ComponentChildren {
  switch (it.type) {
    case "paragraph":
      return <p dir="auto">{it.spans.map(span)}</p>;
    case "heading":
      return h(`h${Math.min(it.level + 2, 6)}`, { dir: "auto" }, it.spans.map(span));
    case "code":
      return <pre>{it.text}</pre>;
    case "quote":
      return <blockquote>{it.blocks.map(block)}</blockquote>;
    case "rule":
      return <hr />;
    case "list": {
      const items = it.items.map(({ blocks, checked }, index) => (
        <li key={index} data-checked={checked?.toString()}>
          {blocks.map(block)}
        </li>
      ));
      return it.start === undefined ? <ul>{items}</ul> : <ol start={it.start}>{items}</ol>;
    }
    case "table":
      return (
        <table>
          <thead>{row("th", it.head)}</thead>
          <tbody>{it.rows.map((cells) => row("td", cells))}</tbody>
        </table>
      );
  }
}
