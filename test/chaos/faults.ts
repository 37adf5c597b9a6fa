import { setTimeout as sleep } from "node:timers/promises";
import { LEASE_MS } from "../../src/store/postgres/nodes.ts";
import { type Fault, until } from "../../src/testing/index.ts";
import type { Dice } from "./dice.ts";
import type { Nodes } from "./nodes.ts";
import type { Store } from "./stores.ts";
import type { Traffic } from "./traffic.ts";

export const TOKEN = "chaos-admin-token";
const OUTAGE_MS = 1500;
const RECOVERY_MS = 60_000;
const CALL_FAULTS: Fault[] = [
  { how: "rate-limit", seconds: 1 },
  ...(["error", "drop", "hang"] as const).flatMap((how) => [{ how }, { how: `${how}-after` }]),
];

/** A time during which a node could not record what it had just sent. */
export interface Cut {
  cause: string;
  from: number;
  to: number;
}

interface Scene {
  dice: Dice;
  nodes: Nodes;
  store: Store;
  traffic: Traffic;
  tamper?(store: Store): Promise<unknown>;
}

export function createFaults({ dice, nodes, store, traffic, tamper }: Scene) {
  const { emulators } = traffic;
  const counts: Record<string, number> = {};
  const cuts: Cut[] = [];
  const acknowledged: string[] = [];

  function count(name: string) {
    counts[name] = (counts[name] ?? 0) + 1;
  }

  async function cut(cause: string, during: () => Promise<unknown>) {
    count(cause);
    const from = Date.now();
    await during();
    cuts.push({ cause, from, to: Date.now() });
  }

  /** Ends every fault of the platforms, also the calls and connections that hang. */
  function calm() {
    for (const { wire, disconnect } of emulators) {
      wire.heal();
      wire.server.closeAllConnections();
      disconnect();
    }
  }

  async function kill() {
    const slot = dice.below(nodes.all.length);
    await cut("SIGKILL", () => nodes.all[slot].stop("SIGKILL"));
    await tamper?.(store);
    await nodes.start(slot);
  }

  /** Long enough, where there are others, for the node to be declared dead. */
  function freeze() {
    const { child } = dice.pick(nodes.all);
    return cut("freeze", async () => {
      child.kill("SIGSTOP");
      await sleep(store.nodes > 1 ? LEASE_MS + 2000 : 3500);
      child.kill("SIGCONT");
    });
  }

  /** Nothing may be acknowledged meanwhile, and afterwards the same processes must answer. */
  async function outage(name: string) {
    calm();
    await nodes.healthy(RECOVERY_MS);
    const first = traffic.requests.length;
    await cut(name, async () => {
      const restore = await store.outages[name](nodes.all.map(({ pid }) => pid));
      await expectNoAcknowledgement(name);
      await restore();
    });
    const owed = traffic.requests.slice(first).filter(({ kind }) => kind === "plain");
    await until(() => !owed.some((request) => traffic.open.has(request)), RECOVERY_MS);
    await nodes.healthy(RECOVERY_MS);
  }

  async function expectNoAcknowledgement(name: string) {
    const first = traffic.requests.length;
    for (const { platform } of emulators) traffic.send(platform, "plain");
    const answers = nodes.all.map(({ url }) =>
      fetch(`${url}/v1/agents/day/conversations`, {
        method: "POST",
        headers: { authorization: `Bearer ${TOKEN}` },
      }),
    );
    await sleep(OUTAGE_MS);
    for (const { status } of await Promise.all(answers)) {
      if (status !== 503) acknowledged.push(`The API answered ${status} during a ${name}`);
    }
    for (const { url } of nodes.all) {
      if ((await fetch(`${url}/healthz`)).ok) acknowledged.push(`/healthz was ok during a ${name}`);
    }
    for (const { platform, unacknowledged } of emulators) {
      // Discord takes no acknowledgements. What its cursor skips shows as lost.
      if (platform === "discord") continue;
      const sent = traffic.requests.slice(first).filter(({ room }) => room.startsWith(platform));
      if (unacknowledged() >= sent.length) continue;
      acknowledged.push(`A ${platform} message was acknowledged during a ${name}`);
    }
  }

  /** One misdeed of a platform. */
  function harass() {
    const emulator = dice.pick(emulators);
    const what = dice.weighted({ call: 24, redelivery: 4, disconnect: 2, stall: 1, expiry: 1 });
    const fault = dice.pick(CALL_FAULTS);
    const target = dice.weighted({ send: 5, edit: 2, stream: 1, other: 1 });
    count(what === "call" ? `platform ${fault.how.replace("-after", "")}` : `platform ${what}`);
    if (what === "call") emulator.wire.fail(target, fault);
    else if (what === "redelivery") traffic.redeliver(20);
    else if (what === "expiry") emulators[1].expireSessions();
    else emulator[what]();
  }

  const outages = Object.keys(store.outages).map((name) => () => outage(name));
  return { counts, cuts, acknowledged, kill, harass, calm, disasters: [...outages, freeze] };
}
