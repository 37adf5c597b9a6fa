import { type Failure, PlatformError, type Surroundings, unanswered, within, z } from "partyline";

const DEADLINE_MS = 40_000;
const late = new Error("no answer came in time");

export interface Homeserver {
  url: string;
  accessToken: string;
}

const refusalSchema = z
  .object({ errcode: z.string(), retry_after_ms: z.number().optional() })
  .catch({ errcode: "M_UNKNOWN" });

/** Calls Matrix's client-server API, and turns each failure into a kind that the hub acts on. */
export function matrixClient({ url, accessToken }: Homeserver, { network, clock }: Surroundings) {
  return async (
    method: string,
    path: string,
    init: { body?: object; signal?: AbortSignal } = {},
  ) => {
    const request = {
      method,
      headers: { authorization: `Bearer ${accessToken}`, "content-type": "application/json" },
      body: init.body && JSON.stringify(init.body),
    };
    const deadline = { clock, ms: DEADLINE_MS, late, signal: init.signal };
    const { status, answer } = await within(deadline, async (signal) => {
      const response = await network.fetch(`${url}/_matrix/client/v3${path}`, {
        ...request,
        signal,
      });
      // A failure can be a proxy's page, and its status still counts.
      const answer = await (response.ok ? response.json() : response.json().catch(() => undefined));
      return { status: response.status, answer };
    }).catch((error) => {
      throw unanswered("The call to Matrix", error, "uncertain");
    });
    if (status < 300) return answer;

    const { errcode, retry_after_ms: ms = 1000 } = refusalSchema.parse(answer);
    const failure: Failure =
      status === 429
        ? { kind: "wait", ms, scope: "account" }
        : { kind: status >= 500 ? "uncertain" : "permanent" };
    const advice = status === 401 ? " Check the access token." : "";
    throw new PlatformError(`Matrix answered ${status} ${errcode}.${advice}`, failure);
  };
}
