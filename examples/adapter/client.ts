import { type Failure, PlatformError, reasonOf, type Surroundings, z } from "partyline";

const DEADLINE_MS = 40_000;

export interface Homeserver {
  url: string;
  accessToken: string;
}

const refusalSchema = z
  .object({ errcode: z.string(), retry_after_ms: z.number().optional() })
  .catch({ errcode: "M_UNKNOWN" });

/** Calls Matrix's client-server API, and turns each failure into a kind that the hub acts on. */
export function matrixClient({ url, accessToken }: Homeserver, { network }: Surroundings) {
  return async (
    method: string,
    path: string,
    init: { body?: object; signal?: AbortSignal } = {},
  ) => {
    const deadline = AbortSignal.timeout(DEADLINE_MS);
    const response = await network
      .fetch(`${url}/_matrix/client/v3${path}`, {
        method,
        headers: { authorization: `Bearer ${accessToken}`, "content-type": "application/json" },
        body: init.body && JSON.stringify(init.body),
        signal: init.signal ? AbortSignal.any([init.signal, deadline]) : deadline,
      })
      .catch(unanswered);
    if (response.ok) return response.json().catch(unanswered);

    const { errcode, retry_after_ms: ms = 1000 } = refusalSchema.parse(
      await response.json().catch(() => undefined),
    );
    const failure: Failure =
      response.status === 429
        ? { kind: "wait", ms, scope: "account" }
        : { kind: response.status >= 500 ? "uncertain" : "permanent" };
    const advice = response.status === 401 ? " Check the access token." : "";
    throw new PlatformError(`Matrix answered ${response.status} ${errcode}.${advice}`, failure);
  };
}

function unanswered(error: unknown): never {
  throw new PlatformError(`Matrix did not answer: ${reasonOf(error)}`, { kind: "uncertain" });
}
