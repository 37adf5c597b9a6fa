import { HubError } from "../protocol/index.ts";
import { onThread } from "./thread.ts";

const MAX_PAGES = 200;

interface Job {
  bytes: Uint8Array;
  pages: number;
  characters: number;
}

const extract = onThread("unpdf", async (unpdf: typeof import("unpdf"), job: Job) => {
  // Outside the `try`: a parser that does not load is not the file's fault.
  await unpdf.getResolvedPDFJS();
  try {
    const pdf = await unpdf.getDocumentProxy(new Uint8Array(job.bytes), { verbosity: 0 });
    let text = "";
    let read = 0;
    while (read < Math.min(pdf.numPages, job.pages) && text.length <= job.characters) {
      const { items } = await (await pdf.getPage(++read)).getTextContent();
      for (const item of items) if ("str" in item) text += item.str + (item.hasEOL ? "\n" : "");
      text += "\n\n";
    }
    return { text: text.trim(), read, pages: pdf.numPages };
  } catch (error) {
    return error instanceof Error && error.name === "PasswordException" ? "locked" : "damaged";
  }
});

/** A PDF's text, which says where it was cut. Failures are worded for whoever sent the file. */
export async function pdfText(bytes: Uint8Array, characters: number, signal: AbortSignal) {
  const result = await extract({ bytes, pages: MAX_PAGES, characters }, signal);
  if (result === "locked") throw unreadable("the PDF has a password; send a copy without one");
  if (result === "damaged") throw unreadable("the PDF is damaged; export it again");
  const { text, read, pages } = result;
  if (!text) throw unreadable("the PDF has no text, as with a scan; send its pages as images");
  if (read === pages && text.length <= characters) return text;
  return `${text.slice(0, characters)}\n\n[Cut at page ${read} of ${pages}.]`;
}

function unreadable(why: string) {
  return new HubError("unreadable", why);
}
