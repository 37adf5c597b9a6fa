import { PassThrough, Readable } from "node:stream";
import { expect, test, vi } from "vitest";
import { readAttachments, readBytes } from "../src/hub/attachments.ts";
import { PlatformError } from "../src/protocol/index.ts";
import { testClock } from "../src/testing/clock.ts";
import { until } from "../src/testing/until.ts";
import { pdfOf } from "./fixtures/pdf.ts";

const binary = (head) => Buffer.concat([Buffer.from(head, "latin1"), Buffer.alloc(64)]);
const png = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);
const voice = binary(`OggS${"\0".repeat(24)}OpusHead`);
const mp4 = binary("\0\0\0\x18ftypmp42");
const signIn = Buffer.from("<!DOCTYPE html><html><title>Sign in</title></html>");

const model = { transcribe: async () => "Call me back" };
const signal = new AbortController().signal;
const limits = { attachments: 10, attachmentBytes: 1024 * 1024 };
const skippedFor = (words) => ({ kind: "skipped", why: expect.stringContaining(words) });
const read = (bytes, file = {}, options = {}) =>
  readBytes({ name: "file", bytes: Buffer.from(bytes), ...file }, { model, signal, ...options });
const fetchAll = (attachments, download, options = {}) =>
  readAttachments(attachments, { download, model, limits, signal, ...options });
const giving = (bytes) => async () => Readable.from([bytes]);
const photo = { ref: "1", name: "photo.png", mime: "image/png" };

test.each([
  [png, "image/png"],
  [binary("\xff\xd8\xff\xe0"), "image/jpeg"],
  [binary("GIF89a"), "image/gif"],
  [binary("RIFF\0\0\0\0WEBP"), "image/webp"],
])("the bytes, not the name, make an image (%#)", async (bytes, mime) => {
  expect(await read(bytes, { name: "notes.txt", mime: "text/plain" })).toEqual({
    kind: "image",
    name: "notes.txt",
    mime,
    bytes,
  });
});

test.each([
  ["plain", "Grüße 👋", "Grüße 👋"],
  ["a BOM", "\uFEFFa,b", "a,b"],
  ["UTF-16", Buffer.from("\uFEFFGrüße", "utf16le"), "Grüße"],
  ["an image's first letters", "GIF ideas\nBMW", "GIF ideas\nBMW"],
  ["XML", '<?xml version="1.0"?><a/>', '<?xml version="1.0"?><a/>'],
])("text with %s is text", async (_, bytes, text) => {
  expect(await read(bytes, { name: "photo.png" })).toEqual({
    kind: "text",
    name: "photo.png",
    text,
  });
});

test("long text and long PDFs are cut, and say so", async () => {
  const { text } = await read("日本語".repeat(400_000));
  expect(text.length).toBeLessThan(200_100);
  expect(text).toContain("[Cut here");
  const pdf = await read(pdfOf(Array.from({ length: 205 }, (_, at) => `Page ${at + 1}`)));
  expect(pdf.text).toMatch(/^Page 1\n\nPage 2\n.*Page 200\n\n\[Cut at page 200 of 205\.\]$/s);
});

test.each([
  ["", {}, "empty"],
  [binary("PK\x03\x04"), {}, "ZIP files cannot be read"],
  [binary("\x01\x02"), {}, "this kind of file"],
  [mp4, { mime: "video/mp4" }, "MP4 files cannot be read"],
  [Buffer.from("Grüße", "latin1"), { mime: "text/csv" }, "save it as UTF-8"],
  ["%PDF-1.4 and no more", {}, "the PDF is damaged"],
  [pdfOf([""]), {}, "no text"],
])("what cannot be read is skipped with a reason (%#)", async (bytes, file, why) => {
  expect(await read(bytes, file)).toMatchObject(skippedFor(why));
});

test("voice is transcribed under an extension that the endpoint knows", async () => {
  const transcribe = vi.fn(model.transcribe);
  const options = { model: { transcribe } };
  expect(await read(voice, { name: "voice.oga" }, options)).toEqual({
    kind: "text",
    name: "voice.oga",
    text: "Call me back",
    spoken: true,
  });
  await read(mp4, { mime: "audio/mp4" }, options);
  expect(transcribe.mock.calls.map(([audio]) => audio.name)).toEqual(["audio.ogg", "audio.mp4"]);
});

test("silence and a failed transcription are explained", async () => {
  const using = (transcribe) => read(voice, {}, { model: { transcribe } });
  expect(await using(async () => " ")).toMatchObject(skippedFor("no speech"));
  expect(await using(() => Promise.reject(new Error("404")))).toMatchObject(
    skippedFor("type the message"),
  );
});

test("an album downloads in parallel and keeps its order", async () => {
  const streams = [];
  const album = ["a", "b", "c"].map((name) => ({ ref: name, name }));
  const reading = fetchAll(album, async () => streams[streams.push(new PassThrough()) - 1]);
  await until(() => streams.length === 3);
  for (const stream of streams.toReversed()) stream.end(png);
  expect((await reading).map(({ kind, name }) => `${kind} ${name}`)).toEqual([
    "image a",
    "image b",
    "image c",
  ]);
});

test("a sign-in page in place of a file gives an access hint, and a real page is read", async () => {
  const html = { ref: "2", name: "login.html", mime: "text/html" };
  const files = [
    photo,
    { ref: "3", name: "notes.txt" },
    { ...html, size: 9000 },
    { ...html, size: signIn.length },
    html,
  ];
  const hint = skippedFor("files:read");
  expect(await fetchAll(files, giving(signIn))).toMatchObject([
    hint,
    hint,
    hint,
    { kind: "text" },
    { kind: "text" },
  ]);
});

test("a file over the limit is not fetched, or is dropped as soon as it passes it", async () => {
  const endless = new Readable({
    read() {
      this.push(Buffer.alloc(65_536));
    },
  });
  const download = vi.fn(async () => endless);
  const reads = await fetchAll(
    [
      { ...photo, size: 2e6 },
      { ...photo, size: 10 },
    ],
    download,
  );
  expect(reads).toMatchObject([skippedFor("larger than 1 MB"), skippedFor("larger than 1 MB")]);
  expect(download).toHaveBeenCalledOnce();
  expect(endless.destroyed).toBe(true);
});

test("files beyond the count are skipped", async () => {
  const reads = await fetchAll(Array(12).fill(photo), giving(png));
  expect(reads.filter(({ kind }) => kind === "image")).toHaveLength(10);
  expect(reads[11]).toMatchObject(skippedFor("only 10 files"));
});

test("downloads that stall end at the deadline, or on Stop", async () => {
  const clock = testClock();
  const stalled = new PassThrough();
  const download = ({ ref }) => (ref === "1" ? Promise.resolve(stalled) : new Promise(() => {}));
  const reading = fetchAll([photo, { ...photo, ref: "2" }], download, { clock });
  clock.advance(60_000);
  expect(await reading).toMatchObject([skippedFor("too long"), skippedFor("too long")]);
  expect(stalled.destroyed).toBe(true);

  const stop = new AbortController();
  const stopped = fetchAll([{ ...photo, ref: "2" }], download, { signal: stop.signal });
  stop.abort();
  expect(await stopped).toMatchObject([skippedFor("stopped")]);
});

test("a failed download is explained without its URL, and the others are read", async () => {
  const failures = {
    net: new Error("GET /file/bot123:SECRET/a failed"),
    scope: new PlatformError("The app lacks files:read.", { kind: "permanent" }),
  };
  const download = ({ ref }) => (failures[ref] ? Promise.reject(failures[ref]) : giving(png)());
  const reads = await fetchAll(
    ["net", "scope", "fine"].map((ref) => ({ ref, name: ref })),
    download,
  );
  expect(reads).toMatchObject([
    skippedFor("send it again"),
    skippedFor("lacks files:read"),
    { kind: "image" },
  ]);
  expect(reads[0].why).not.toContain("SECRET");
  expect(await fetchAll([photo], undefined)).toMatchObject([skippedFor("cannot be fetched")]);
});
