import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { reasonOf } from "../protocol/index.ts";
import { type Asked, askedOfChat, askedOfResponses, Refusal } from "./model/asked.ts";
import { chatFormat, responsesFormat } from "./model/formats.ts";
import {
  bagOfWords,
  type Embed,
  embeddings,
  type Transcribe,
  transcription,
} from "./model/media.ts";
import { play, type Scripted, sendError, sendJson } from "./model/play.ts";
import { listenOnLoopback } from "./wire.ts";

export type { Asked, Scripted };

/** Decides what the model does with a request. A promise that never settles makes it hang. */
export type Script = (asked: Asked) => Scripted | Promise<Scripted>;

export interface ScriptedModel {
  /** The variables that point a hub at this model. */
  readonly env: { OPENAI_API_KEY: string; OPENAI_BASE_URL: string; OPENAI_MODEL: string };
  /** The base URL, which ends in `/v1`. */
  readonly url: string;
  /** Every request that reached the script, oldest first. */
  readonly requests: Asked[];
  /** Replaces the script. One that throws gives a 500, as do the next two. */
  script(script: Script): void;
  /** Replaces the bag of words. It is called for each text. */
  embedWith(embed: Embed): void;
  transcribeWith(transcribe: Transcribe): void;
  close(): Promise<void>;
}

const KEY = "sk-scripted-model-key";
const MODEL = "scripted";

const echo: Script = ({ said }) => `Scripted answer to: ${said.split("\n", 1)[0]}`;

/**
 * A loopback server that speaks OpenAI's API and answers from a script. It refuses with a 400 the
 * histories that OpenAI would. With `record: false`, `requests` stays empty, for benchmarks.
 */
export async function startModel(script = echo, { record = true } = {}): Promise<ScriptedModel> {
  const requests: Asked[] = [];
  let embed: Embed = bagOfWords;
  let transcribe: Transcribe = ({ name }) => `Scripted transcript of ${name}`;
  let current = script;
  let serial = 0;

  async function answer(asked: Asked, format: typeof chatFormat, response: ServerResponse) {
    if (record) requests.push(asked);
    await play(await current(asked), asked, format(asked, ++serial), response);
  }

  async function handle(request: IncomingMessage, body: Buffer, response: ServerResponse) {
    const { authorization, "content-type": type = "" } = request.headers;
    // Like a local server it needs no key, and like OpenAI it refuses a wrong one.
    if (authorization && authorization !== `Bearer ${KEY}`) {
      const error = { message: "Incorrect API key provided.", code: "invalid_api_key" };
      return sendError(response, { status: 401, error });
    }
    const route = `${request.method} ${request.url?.split("?", 1)[0]}`;
    switch (route) {
      case "POST /v1/chat/completions":
        return answer(askedOfChat(parse(body)), chatFormat, response);
      case "POST /v1/responses":
        return answer(askedOfResponses(parse(body)), responsesFormat, response);
      case "POST /v1/embeddings":
        return sendJson(response, 200, await embeddings(parse(body), embed));
      case "POST /v1/audio/transcriptions":
        return sendJson(response, 200, await transcription(body, type, transcribe));
      case "GET /v1/models": {
        const data = [{ id: MODEL, object: "model", created: 0, owned_by: "partyline" }];
        return sendJson(response, 200, { object: "list", data });
      }
      default:
        return sendError(response, { status: 404, error: `Invalid URL (${route})` });
    }
  }

  const server = createServer((request, response) => {
    const chunks: Buffer[] = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () =>
      handle(request, Buffer.concat(chunks), response).catch((error) => {
        if (response.headersSent) return void response.destroy();
        sendError(response, {
          status: error instanceof Refusal ? 400 : 500,
          error: reasonOf(error),
        });
      }),
    );
  });
  const { url: origin, close } = await listenOnLoopback(server);
  const url = `${origin}/v1`;

  return {
    env: { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: url, OPENAI_MODEL: MODEL },
    url,
    requests,
    script(next) {
      current = next;
    },
    embedWith(next) {
      embed = next;
    },
    transcribeWith(next) {
      transcribe = next;
    },
    close,
  };
}

function parse(body: Buffer) {
  try {
    return JSON.parse(body.toString());
  } catch {
    throw new Refusal("The body of the request is not valid JSON.");
  }
}
