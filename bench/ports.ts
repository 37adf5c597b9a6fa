import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";

/** Below the ports that the system hands to `listen(0)` and to outgoing connections. */
const RANGE = { from: 20_000, to: 30_000 };
const TRIES = 100;
const HOST = "127.0.0.1";

/**
 * A loopback port for a server that must be named before it starts, or that starts twice. It
 * stays reserved until this process ends: a UDP socket of the same number keeps other callers off.
 */
export async function reservePort(): Promise<string> {
  for (let tried = 1; ; tried++) {
    const port = randomInt(RANGE.from, RANGE.to);
    const claim = createSocket("udp4").unref();
    try {
      await once(claim.bind(port, HOST), "listening");
      const probe = createServer().listen(port, HOST);
      await once(probe, "listening");
      await once(probe.close(), "close");
      return String(port);
    } catch (error) {
      claim.close();
      if (tried === TRIES) throw error;
    }
  }
}
