/** A run of text in one style. `text` is literal: each platform escapes it as it must. */
export interface Span {
  text: string;
  bold?: true;
  italic?: true;
  strike?: true;
  code?: true;
  href?: string;
}

export interface ListItem {
  blocks: Block[];
  /** Set on task list items. */
  checked?: boolean;
  /** The item began in the previous part, so it gets no marker of its own. */
  continued?: true;
}

/** Parsed Markdown. Adapters render it and never parse. */
export type Block =
  | { type: "paragraph"; spans: Span[] }
  | { type: "heading"; level: number; spans: Span[] }
  | { type: "code"; language: string; text: string }
  | { type: "quote"; blocks: Block[] }
  | { type: "list"; start?: number; items: ListItem[] }
  | { type: "table"; head: Span[][]; rows: Span[][][] }
  | { type: "rule" };

/** How much one message holds. */
export interface Fit {
  limit: number;
  /** The size of these blocks once rendered, in the platform's own units. */
  measure(blocks: Block[]): number;
}
