import type { Readable } from "node:stream";
import { type Attachment, PlatformError } from "../../src/protocol/index.ts";
import { httpFailure, translate } from "./client.ts";
import type { Parts } from "./index.ts";

const MAX_REDIRECTS = 3;

/** A file's bytes. The token goes to Slack's own hosts alone, also after a redirect. */
export async function download(
  { options, client, network }: Parts,
  attachment: Attachment,
  signal: AbortSignal,
): Promise<Readable> {
  let url = attachment.ref;
  // In a shared channel, an event gives only the file's id.
  if (/^F\w+$/.test(url)) {
    const { file } = await client.api.files.info({ file: url });
    url = file?.url_private ?? "";
  }
  if (!client.owns(url)) throw refusal("The file is kept outside Slack. Upload a copy instead.");
  for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
    const headers: Record<string, string> = client.owns(url)
      ? { authorization: `Bearer ${options.botToken}` }
      : {};
    const response = await network.fetch(url, { headers, signal }).catch((error) => {
      throw translate("download", error);
    });
    // Without the scope, Slack answers with its sign-in page and a 200.
    const page = response.headers.get("content-type")?.startsWith("text/html");
    const signIn =
      page && attachment.mime !== "text/html" && !response.headers.has("content-disposition");
    if (response.ok && !signIn) return response.stream;
    response.stream.destroy();
    if (response.status >= 400) throw httpFailure("download", response);
    const location = response.headers.get("location");
    if (!location || !URL.canParse(location, url)) break;
    url = new URL(location, url).href;
    if (!client.owns(url) && !/^https:\/\/[\w.-]+\.slack-(edge|files)\.com\//.test(url)) break;
  }
  throw refusal(
    "Slack did not hand over the file. Add the scope files:read, then reinstall the app.",
  );
}

function refusal(message: string) {
  return new PlatformError(message, { kind: "permanent" });
}
