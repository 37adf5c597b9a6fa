import type { IncomingMessage } from "node:http";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { clip, HubError } from "../protocol/index.ts";
import { readUpTo } from "./bounds.ts";
import { pdfText } from "./pdf.ts";
import { onThread } from "./thread.ts";

const MAX_BYTES = 5 * 1024 * 1024;
const MAX_CHARACTERS = 200_000;
/** Office's zipped formats have "xml" inside a word of their types. */
const READABLE = /^text\/|json|yaml|javascript|pdf$|[/+]xml\b/;

/** The readable text of a web page, a text file or a PDF. It says where it was cut. */
export async function pageText(response: IncomingMessage, url: URL, signal: AbortSignal) {
  const header = response.headers["content-type"] ?? "text/plain";
  const type = header.replace(/;.*/, "").trim().toLowerCase();
  if (!READABLE.test(type)) {
    throw new HubError("fetch_failed", `That is not a page of text but ${type.slice(0, 80)}.`);
  }
  const zipped = response.headers["content-encoding"] === "gzip";
  // A failure of the pipeline reaches its reader.
  const body = zipped ? pipeline(response, createGunzip(), () => {}) : response;
  const { bytes, whole } = await readUpTo(body, MAX_BYTES);
  if (type.endsWith("pdf")) {
    if (!whole) throw new HubError("fetch_failed", `The PDF is over ${MAX_BYTES / 2 ** 20} MB.`);
    return pdfText(bytes, MAX_CHARACTERS, signal);
  }
  const isHtml = type.includes("html");
  const source = decode(bytes, isHtml ? `${header} ${bytes.toString("latin1", 0, 1024)}` : header);
  const text = isHtml ? await htmlText({ html: source, url: url.href }, signal) : source;
  if (whole && text.length <= MAX_CHARACTERS) {
    return text.trim() || "[The page has no text. It may need JavaScript.]";
  }
  return `${clip(text, MAX_CHARACTERS)}\n\n[Cut here: the page is longer.]`;
}

/** In the first charset that `hints` names, or as UTF-8 if there is none that Node knows. */
function decode(bytes: Buffer, hints: string): string {
  const charset = /charset=["']?([\w-]+)/i.exec(hints)?.[1];
  try {
    return new TextDecoder(charset).decode(bytes);
  } catch {
    return bytes.toString();
  }
}

const htmlText = onThread(
  "html-to-text",
  (library: typeof import("html-to-text"), page: { html: string; url: string }) =>
    library.convert(page.html, {
      wordwrap: false,
      limits: { maxDepth: 200 },
      formatters: {
        link(element, walk, builder) {
          walk(element.children, builder);
          const href = element.attribs?.href;
          if (!href || href.startsWith("#") || !URL.canParse(href, page.url)) return;
          const target = new URL(href, page.url).href;
          if (target.startsWith("http")) builder.addInline(` [${target}]`);
        },
      },
      selectors: [
        { selector: "a", format: "link" },
        {
          selector: "tr",
          format: "block",
          options: { leadingLineBreaks: 1, trailingLineBreaks: 1 },
        },
        ...["td", "th"].map((selector) => ({
          selector,
          format: "inlineSurround",
          options: { suffix: " | " },
        })),
        ...["h1", "h2", "h3", "h4", "h5", "h6"].map((selector) => ({
          selector,
          options: { uppercase: false },
        })),
        ...["nav", "img", "svg", "noscript", "template", "[hidden]"].map((selector) => ({
          selector,
          format: "skip",
        })),
      ],
    }),
);
