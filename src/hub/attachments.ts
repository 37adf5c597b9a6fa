import { addAbortSignal } from "node:stream";
import type { Limits } from "../config/schema.ts";
import {
  type Adapter,
  type Attachment,
  type Clock,
  clip,
  HubError,
  type Model,
  PlatformError,
  systemClock,
  within,
} from "../protocol/index.ts";
import { readUpTo } from "../tools/bounds.ts";
import { pdfText } from "../tools/pdf.ts";

/** What became of a file. `why` is for the sender, and follows "Skipped report.zip: ". */
export type Read =
  | { kind: "image"; name: string; mime: string; bytes: Buffer }
  | { kind: "text"; name: string; text: string; spoken?: true }
  | { kind: "skipped"; name: string; why: string };

interface Reading {
  model: Pick<Model, "transcribe">;
  signal: AbortSignal;
  clock?: Clock;
}

interface Downloading extends Reading {
  download: Adapter["download"];
  limits: Pick<Limits, "attachments" | "attachmentBytes">;
}

interface Upload {
  name: string;
  mime?: string;
  bytes: Uint8Array;
}

const DOWNLOAD_MS = 60_000;
const PDF_MS = 30_000;
const TRANSCRIBE_MS = 120_000;
const MAX_CHARACTERS = 200_000;

const IMAGES = new Map([
  ["png", "image/png"],
  ["apng", "image/png"],
  ["jpg", "image/jpeg"],
  ["gif", "image/gif"],
  ["webp", "image/webp"],
]);

/** Transcription endpoints go by the extension, and know neither `.oga` nor `.opus`. */
const SOUNDS = new Map([
  ...["flac", "mp3", "m4a", "ogg", "wav", "mp4", "webm"].map((ext) => [ext, ext] as const),
  ["oga", "ogg"],
  ["opus", "ogg"],
]);

const NO_ACCESS =
  "the platform gave a sign-in page in its place; an admin should check that the bot may read files (on Slack, the files:read scope)";
const READABLE = "send text, a PDF, audio, or a PNG, JPEG, GIF or WebP image";

/** Downloads and reads a message's files, all at once, and gives them in order. Never throws. */
export function readAttachments(attachments: Attachment[], options: Downloading): Promise<Read[]> {
  const most = options.limits.attachments;
  return Promise.all(
    attachments.map(async (attachment, index) => {
      const { name, mime } = attachment;
      if (index >= most)
        return skipped(name, `only ${most} files of a message are read; send it separately`);
      // A signal of its own, since Node warns about more than ten listeners on one.
      const own = { ...options, signal: AbortSignal.any([options.signal]) };
      try {
        const bytes = await fetchBytes(attachment, own);
        if (standsInForFile(attachment, bytes)) return skipped(name, NO_ACCESS);
        return await readBytes({ name, mime, bytes }, own);
      } catch (error) {
        return skipped(
          name,
          explain(error, own.signal, "it could not be downloaded; send it again"),
        );
      }
    }),
  );
}

/** Reads a file by what its bytes are, whatever it is called. Never throws. */
export async function readBytes(file: Upload, options: Reading): Promise<Read> {
  try {
    return await interpret(file, options);
  } catch (error) {
    return skipped(
      file.name,
      explain(error, options.signal, "it could not be read; it may be damaged"),
    );
  }
}

async function fetchBytes(attachment: Attachment, options: Downloading): Promise<Buffer> {
  const { download, limits, signal, clock = systemClock } = options;
  if (!download) throw unreadable("files cannot be fetched from here; paste the text instead");
  const tooLarge = `it is larger than ${sizeOf(limits.attachmentBytes)}; send a smaller one`;
  if ((attachment.size ?? 0) > limits.attachmentBytes) throw unreadable(tooLarge);
  const late = unreadable("the download took too long; send it again");
  const { bytes, whole } = await within({ clock, ms: DOWNLOAD_MS, late, signal }, async (signal) =>
    readUpTo(addAbortSignal(signal, await download(attachment, signal)), limits.attachmentBytes),
  );
  if (!whole) throw unreadable(tooLarge);
  return bytes;
}

/** A web page where the platform announced something else, or a page of another size. */
function standsInForFile({ name, mime = "", size }: Attachment, bytes: Buffer): boolean {
  const isPage = /^\s*<(!doctype html|html)/i.test(bytes.toString("utf8", 0, 512));
  if (!isPage) return false;
  if (/^(image|audio|video)\/|pdf$/.test(mime)) return true;
  if (size === bytes.length) return false;
  const couldBePage = /html/.test(mime) || /\.x?html?$/i.test(name);
  return !couldBePage || (size !== undefined && /(sign|log)[ _-]?in/i.test(bytes.toString()));
}

async function interpret(file: Upload, options: Reading): Promise<Read> {
  const { name } = file;
  const { signal, clock = systemClock } = options;
  const bytes = Buffer.from(file.bytes.buffer, file.bytes.byteOffset, file.bytes.length);
  if (bytes.length === 0) return skipped(name, "it is empty");
  const { fileTypeFromBuffer } = await import("file-type");
  // Only the head, or it would unpack a whole archive to tell which kind it is.
  const ext =
    (
      await fileTypeFromBuffer(
        bytes.subarray(0, bytes.toString("latin1", 0, 2) === "PK" ? 4100 : undefined),
      ).catch(() => undefined)
    )?.ext ?? "";

  if (ext === "pdf") {
    const late = unreadable("the PDF took too long to read; send only the pages that matter");
    const text = await within({ clock, ms: PDF_MS, late, signal }, (signal) =>
      pdfText(bytes, MAX_CHARACTERS, signal),
    );
    return { kind: "text", name, text };
  }
  // Before the signatures, some of which are plain letters: a list may start with "GIF" or "BMW".
  const text = textOf(bytes);
  if (text !== undefined) return { kind: "text", name, text };
  const mime = IMAGES.get(ext);
  if (mime) return { kind: "image", name, mime, bytes };
  const sound = SOUNDS.get(ext);
  // MP4 and WebM hold films as well as Slack's voice clips; only the sender's label tells which.
  const film = (ext === "mp4" || ext === "webm") && !file.mime?.startsWith("audio/");
  if (sound && !film) {
    return {
      kind: "text",
      name,
      text: await transcribe(`audio.${sound}`, bytes, options),
      spoken: true,
    };
  }
  if (ext) return skipped(name, `${ext.toUpperCase()} files cannot be read; ${READABLE}`);
  if (file.mime?.startsWith("text/"))
    return skipped(name, "its encoding is unknown; save it as UTF-8");
  return skipped(name, `this kind of file cannot be read; ${READABLE}`);
}

/** The text, if the bytes are UTF-8, or UTF-16 with its mark. */
function textOf(bytes: Buffer): string | undefined {
  const mark = bytes.toString("hex", 0, 2);
  const encoding = mark === "fffe" ? "utf-16le" : mark === "feff" ? "utf-16be" : "utf-8";
  const head = bytes.subarray(0, MAX_CHARACTERS * 4);
  const stream = head.length < bytes.length;
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(head, { stream });
    if (text.includes("\0")) return undefined;
    if (!stream && text.length <= MAX_CHARACTERS) return text;
    return `${clip(text, MAX_CHARACTERS)}\n\n[Cut here. The whole file has ${sizeOf(bytes.length)}.]`;
  } catch {
    return undefined;
  }
}

async function transcribe(name: string, bytes: Buffer, options: Reading): Promise<string> {
  const { model, signal, clock = systemClock } = options;
  const late = unreadable("transcribing it took too long; send a shorter recording");
  const text = await within({ clock, ms: TRANSCRIBE_MS, late, signal }, (signal) =>
    model.transcribe({ name, bytes }, signal),
  ).catch((error) => {
    if (error === late) throw late;
    const fix = "type the message, or ask an admin to check the transcription model";
    throw unreadable(`it could not be transcribed; ${fix}`);
  });
  if (!text.trim()) throw unreadable("no speech could be heard in it");
  return text.trim();
}

/** Only errors that were worded for people are passed on: others may hold a URL with a token. */
function explain(error: unknown, signal: AbortSignal, otherwise: string): string {
  if (signal.aborted) return "the work was stopped before it was read";
  if (error instanceof PlatformError && error.failure.kind === "permanent") {
    return `it could not be downloaded (${error.message})`;
  }
  return error instanceof HubError && error.code === "unreadable" ? error.message : otherwise;
}

function sizeOf(bytes: number): string {
  if (bytes < 1024) return `${bytes} bytes`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} kB` : `${Math.round(bytes / 2 ** 20)} MB`;
}

function unreadable(why: string) {
  return new HubError("unreadable", why);
}

function skipped(name: string, why: string): Read {
  return { kind: "skipped", name, why };
}
