import type { Readable } from "node:stream";
import { type Attachment, PlatformError, unanswered } from "../../src/protocol/index.ts";
import type { Signal } from "./client.ts";
import type { Parts } from "./index.ts";

/** A file's bytes. Its link lasts an hour, so it is asked for only now. */
export async function download(
  { client, network }: Parts,
  { ref }: Attachment,
  signal: Signal,
): Promise<Readable> {
  const { file_path } = await client.api.getFile({ file_id: ref }, signal);
  const url = client.fileUrl(file_path);
  const { ok, status, stream } = await network.fetch(url, { signal }).catch((error) => {
    throw unanswered("The download from Telegram", error, "temporary");
  });
  if (ok) return stream;
  stream.destroy();
  throw new PlatformError(`Telegram did not hand the file over (${status}). Send it again.`, {
    kind: status >= 500 ? "temporary" : "permanent",
  });
}
