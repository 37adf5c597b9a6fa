import type { Config } from "../config/schema.ts";
import {
  HubError,
  type Model,
  type ModelReply,
  type ModelRequest,
  type Surroundings,
} from "../protocol/index.ts";
import { type Client, openClient } from "./client.ts";
import { batchesOf, embedBatch } from "./embed.ts";
import { exchanger } from "./exchange.ts";
import { withRetries } from "./retry.ts";
import { priced, targetOf } from "./targets.ts";
import { transcribeOnce } from "./transcribe.ts";

export { whatToSet } from "./targets.ts";

/** The client for every configured model. It loads and calls nothing until it is used. */
export function createModel(
  config: Pick<Config, "models" | "embeddingModel" | "transcriptionModel" | "limits">,
  surroundings: Surroundings,
): Model {
  const exchange = exchanger(surroundings, config.limits.modelIdleSeconds);
  const clients = new Map<string, Promise<Client>>();

  function clientFor(name: string): Promise<Client> {
    const client = clients.get(name) ?? openClient(targetOf(config, name), exchange);
    clients.set(name, client);
    return client;
  }

  async function complete(original: ModelRequest): Promise<ModelReply> {
    const request = restartable(original);
    const { model = "default", signal } = request;
    const names = new Set([model, ...((await clientFor(model)).target.fallbacks ?? [])]);
    const failures: HubError[] = [];
    for (const name of names) {
      try {
        const { target, ask } = await clientFor(name);
        const hasFallback = failures.length < names.size - 1;
        return await withRetries(surroundings, { target, signal, hasFallback }, () => {
          request.onRestart?.();
          return ask(request);
        });
      } catch (error) {
        signal.throwIfAborted();
        // A prompt that is too long is the caller's to shorten.
        if (!(error instanceof HubError) || error.code === "context_overflow") throw error;
        failures.push(error);
      }
    }
    const messages = failures.map(({ message }) => message).join(" The fallback failed too: ");
    throw new HubError(failures[0]?.code ?? "model_unavailable", messages);
  }

  async function embed(name: string, texts: string[], signal: AbortSignal) {
    const client = await clientFor(name);
    const vectors: Float32Array[] = [];
    let input = 0;
    for (const batch of batchesOf(texts)) {
      const answer = await withRetries(surroundings, { target: client.target, signal }, () =>
        embedBatch(client, batch, signal),
      );
      vectors.push(...answer.vectors);
      input += answer.tokens;
    }
    return { vectors, usage: priced(client.target, { input, cached: 0, output: 0 }) };
  }

  const { embeddingModel, transcriptionModel } = config;
  return {
    complete,
    embed: embeddingModel ? (texts, signal) => embed(embeddingModel, texts, signal) : undefined,
    async transcribe(audio, signal) {
      const client = await clientFor(transcriptionModel);
      return withRetries(surroundings, { target: client.target, signal }, () =>
        transcribeOnce(client, audio, signal),
      );
    },
  };
}

/** A request whose `onRestart` reaches the caller only when there is text to take back. */
function restartable(request: ModelRequest): ModelRequest {
  let spoke = false;
  return {
    ...request,
    onText(text) {
      spoke = true;
      request.onText?.(text);
    },
    onRestart() {
      if (spoke) request.onRestart?.();
      spoke = false;
    },
  };
}
