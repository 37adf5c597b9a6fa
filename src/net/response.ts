import type { IncomingMessage } from "node:http";
import { Readable } from "node:stream";
import type { NetworkResponse } from "../protocol/index.ts";

/** A `Response` over a Node stream. Headers and the web stream are built only when asked for. */
export class NodeResponse implements NetworkResponse {
  readonly type = "default";
  readonly redirected = false;
  readonly url: string;
  readonly stream: IncomingMessage;
  readonly status: number;
  #headers: Headers | undefined;
  #body: ReadableStream | undefined;

  constructor(url: string, stream: IncomingMessage) {
    this.url = url;
    this.stream = stream;
    this.status = stream.statusCode ?? 0;
  }

  get ok() {
    return this.status >= 200 && this.status < 300;
  }

  get statusText() {
    return this.stream.statusMessage ?? "";
  }

  get bodyUsed() {
    return this.stream.readableDidRead;
  }

  get headers() {
    this.#headers ??= new Headers(
      Object.entries(this.stream.headers).map(([name, value]) => [name, String(value)]),
    );
    return this.#headers;
  }

  get body() {
    this.#body ??= Readable.toWeb(this.stream);
    return this.#body;
  }

  bytes(): Promise<Buffer<ArrayBuffer>> {
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      if (this.stream.destroyed) reject(this.stream.errored ?? new Error("The body is closed"));
      this.stream.on("data", (chunk) => chunks.push(chunk));
      this.stream.on("end", () => resolve(Buffer.concat(chunks)));
      this.stream.on("error", reject);
    });
  }

  async text() {
    return (await this.bytes()).toString();
  }

  async json(): Promise<unknown> {
    return JSON.parse(await this.text());
  }

  async arrayBuffer() {
    return new Uint8Array(await this.bytes()).buffer;
  }

  async blob() {
    return new Blob([await this.bytes()]);
  }

  formData() {
    return new Response(this.body, { headers: this.headers }).formData();
  }

  clone(): never {
    throw new Error("This response can be read only once");
  }
}
