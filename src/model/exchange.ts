import { type NetworkResponse, reasonOf, type Surroundings } from "../protocol/index.ts";
import { failureOf, RequestFailure } from "./failure.ts";

/** Room for the longest answers, at some 250 bytes of framing a token. */
const BODY_CHARACTERS = 64 * 1024 * 1024;
const ERROR_CHARACTERS = 64 * 1024;
const DRAIN_MS = 2000;

/** Is given the body piece by piece, and says when it needs no more. */
export type Take = (text: string) => "more" | "done" | "hang-up";

export type Exchange = (url: string, init: RequestInit, take: Take) => Promise<void>;

/**
 * Sends one request and reads its body under an idle watchdog. It fails with a `RequestFailure`,
 * with the reason of `init.signal`, or with what `take` threw.
 */
export function exchanger({ network, clock }: Surroundings, idleSeconds: number): Exchange {
  const idleMs = idleSeconds * 1000;

  return (url, init, take) =>
    new Promise((resolve, reject) => {
      const { signal } = init;
      signal?.throwIfAborted();
      const connection = new AbortController();
      let hangUp = () => connection.abort();
      let settled = false;
      let heardAt = clock.now();
      let cancelTimer = clock.after(idleMs, watch);

      // A chunk only notes the time. The one timer looks at it when it comes due.
      function watch() {
        const left = heardAt + idleMs - clock.now();
        if (left > 0) cancelTimer = clock.after(left, watch);
        else fail(new RequestFailure("silent", `it sent nothing for ${idleSeconds} s`));
      }

      function settle() {
        settled = true;
        cancelTimer();
        signal?.removeEventListener("abort", stop);
      }

      function fail(error: unknown) {
        if (settled) return;
        settle();
        reject(error);
        hangUp();
      }

      const stop = () => fail(signal?.reason);
      const lose = (error: unknown) => fail(new RequestFailure("temporary", describe(error)));

      function read(response: NetworkResponse) {
        const { stream, ok, status } = response;
        let size = 0;
        let errorBody = "";
        const refuse = () =>
          fail(failureOf(jsonOrText(errorBody), status, retryAfterMs(response, clock.now())));

        function pass(text: string) {
          if (size > BODY_CHARACTERS) throw new RequestFailure("refused", "its answer has no end");
          if (size === text.length && /^\s*<(!doctype|html)/i.test(text)) {
            throw new RequestFailure("refused", "it answered with a web page");
          }
          const wish = take(text);
          if (wish === "more" || settled) return;
          settle();
          resolve();
          if (wish === "hang-up") return hangUp();
          // The socket is reused only once the body has ended, which the reply need not wait for.
          const cancelDrain = clock.after(DRAIN_MS, hangUp);
          stream.on("close", cancelDrain);
        }

        // Aborting a request whose body has all arrived raises an error on a socket nobody watches.
        hangUp = () => void stream.destroy();
        heardAt = clock.now();
        stream.setEncoding("utf8");
        stream.on("error", ok ? lose : refuse);
        stream.on("end", () => {
          if (!ok) return refuse();
          settle();
          resolve();
        });
        // Unlike `data`, `readable` gives all the HTTP chunks of one network read as one piece.
        stream.on("readable", () => {
          for (let text = stream.read(); text !== null; text = stream.read()) {
            if (settled) continue;
            heardAt = clock.now();
            size += text.length;
            try {
              if (ok) pass(text);
              else if (size > ERROR_CHARACTERS) refuse();
              else errorBody += text;
            } catch (error) {
              fail(error);
            }
          }
        });
      }

      signal?.addEventListener("abort", stop);
      network.fetch(url, { ...init, signal: connection.signal }).then(read, lose);
    });
}

function describe(error: unknown): string {
  const code = error instanceof Error && "code" in error ? error.code : undefined;
  return `the connection failed: ${code ?? reasonOf(error)}`;
}

function jsonOrText(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return body.replace(/<[^<>]*>/g, " ");
  }
}

function retryAfterMs({ headers }: NetworkResponse, now: number): number | undefined {
  const after = headers.get("retry-after") ?? "";
  return [
    Number.parseFloat(headers.get("retry-after-ms") ?? ""),
    Number.parseFloat(after) * 1000,
    Date.parse(after) - now,
  ].find((ms) => ms >= 0);
}
