import { createContext } from "preact";
import { useContext, useEffect, useMemo, useReducer, useRef, useState } from "preact/hooks";
import type { AnswerOf, Client, PathOf, RequestOptions } from "../api/client.ts";
import { followEvents } from "../api/client-events.ts";
import { reasonOf } from "./format.ts";

/** However busy the hub is, pages are read again no more often than this. */
const CALM_MS = 1000;
/** Health, pairing requests and ignored messages are in no log, so nothing announces them. */
const POLL_MS = 10_000;

export interface Connection {
  client: Client;
  connected: boolean;
  /** Counts up whenever what is shown may be out of date. */
  pulse: number;
  refresh(): void;
}

export const HubContext = createContext<Connection | undefined>(undefined);

export function useHub(): Connection {
  const connection = useContext(HubContext);
  if (!connection) throw new Error("A page was rendered outside the console");
  return connection;
}

export const useCounter = () => useReducer<number, void>((count) => count + 1, 0);

/** A browser opens six connections to a host, so tabs in the background must hold no streams. */
export function useVisible(): boolean {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const update = () => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", update);
    return () => document.removeEventListener("visibilitychange", update);
  }, []);
  return visible;
}

/** Follows the hub's changes, for as long as the tab is looked at. */
export function useConnection(client: Client): Connection {
  const [pulse, refresh] = useCounter();
  const [connected, setConnected] = useState(true);
  const visible = useVisible();
  useEffect(() => {
    if (!visible) return;
    const stop = new AbortController();
    const poll = setInterval(refresh, POLL_MS);
    let calm: ReturnType<typeof setTimeout> | undefined;
    function changed() {
      calm ??= setTimeout(() => {
        calm = undefined;
        refresh();
      }, CALM_MS);
    }
    function onConnection(up: boolean) {
      setConnected(up);
      if (up) changed();
    }
    // `onConnection` says nothing of a stream that has never opened.
    const open = (options: RequestOptions) =>
      client.open("GET", "/v1/changes", options).catch((error) => {
        if (!stop.signal.aborted) setConnected(false);
        throw error;
      });
    async function follow() {
      const options = { signal: stop.signal, patienceMs: Infinity, onConnection };
      for await (const _ of followEvents(open, options)) changed();
    }
    follow().catch(() => setConnected(false));
    return () => {
      stop.abort();
      clearInterval(poll);
      clearTimeout(calm);
    };
  }, [client, visible]);
  return useMemo(() => ({ client, connected, pulse, refresh }), [client, connected, pulse]);
}

type Reading = Pick<RequestOptions, "params" | "query"> & { tick?: number | string };

export interface Loading<Data> {
  data?: Data;
  error?: string;
}

/**
 * Reads a route, and again at each pulse, or else whenever `tick` changes. One request is in
 * flight at a time, and the last answer stays on show meanwhile.
 */
export function useGet<Path extends PathOf<"GET">>(
  path: Path,
  { tick, ...options }: Reading = {},
): Loading<AnswerOf<"GET", Path>> {
  const { client, pulse } = useHub();
  const key = JSON.stringify([path, options]);
  const [state, setState] = useState<Loading<AnswerOf<"GET", Path>> & { key?: string }>({});
  const reload = useRef(() => {});
  useEffect(() => {
    const stop = new AbortController();
    let wanted = false;
    let busy = false;
    reload.current = async () => {
      wanted = true;
      if (busy) return;
      busy = true;
      while (wanted && !stop.signal.aborted) {
        wanted = false;
        const result = await client.request("GET", path, { ...options, signal: stop.signal }).then(
          (data) => ({ data, error: undefined }),
          (error) => ({ error: reasonOf(error) }),
        );
        if (!stop.signal.aborted)
          setState((last) => ({ ...(last.key === key && last), ...result, key }));
      }
      busy = false;
    };
    return () => stop.abort();
  }, [key, client]);
  // What has failed is tried again at each pulse, whatever its tick.
  const retry = useRef(0);
  if (state.error || tick === undefined) retry.current = pulse;
  useEffect(() => void reload.current(), [key, client, tick, retry.current]);
  return state.key === key ? state : {};
}

/** Runs what a control asks for, one thing at a time, and then has the page read again. */
export function useAction() {
  const { client, refresh } = useHub();
  const [state, setState] = useState<{ busy?: boolean; error?: string }>({});
  async function run(action: (client: Client) => Promise<unknown>) {
    if (state.busy) return;
    setState({ busy: true });
    setState(
      await action(client).then(
        () => ({}),
        (error) => ({ error: reasonOf(error) }),
      ),
    );
    refresh();
  }
  return { ...state, run };
}
