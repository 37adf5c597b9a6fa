import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { TLSSocket } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { listenOnLoopback } from "../src/testing/wire.ts";
import { program } from "./support/program.ts";
import { PLATFORMS, surroundings } from "./support/world.ts";

const hasOpenssl = spawnSync("openssl", ["version"]).status === 0;

/** 127.0.01 is 127.0.0.1 too. The text keeps its length, so frames and headers stay right. */
const secured = (text) => text.replace(/\b(http|ws):\/\/127\.0\.0\.1:/g, "$1s://127.0.01:");

/** A proxy that speaks TLS for the emulators. They do not, so a call that goes round it fails. */
async function startProxy(folder) {
  const subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  const command = `req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem ${subject}`;
  spawnSync("openssl", command.split(" "), { cwd: folder });
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => readFileSync(join(folder, name)));
  const ports = new Set();
  const server = createServer().on("connect", ({ url }, socket) => {
    const port = url.split(":")[1];
    ports.add(port);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    const near = new TLSSocket(socket, { isServer: true, key, cert });
    const far = connect(Number(port), "127.0.0.1");
    near.pipe(far);
    far.on("data", (bytes) => near.write(secured(bytes.toString("latin1")), "latin1"));
    far.on("error", () => {}).on("close", () => near.end());
    near.on("error", () => {}).on("close", () => far.destroy());
  });
  const { url, close } = await listenOnLoopback(server);
  onTestFinished(close);
  return { url, ports, ca: join(folder, "cert.pem") };
}

test.skipIf(!hasOpenssl)(
  "HTTPS_PROXY carries calls, sockets and downloads, and NO_PROXY spares the model",
  async () => {
    const around = await surroundings({ platforms: PLATFORMS, script: () => "Read." });
    const { env, folder, model } = around;
    const proxy = await startProxy(folder);
    for (const name of ["SLACK_API_URL", "DISCORD_API_URL", "TELEGRAM_API_ROOT"]) {
      env[name] = secured(env[name]);
    }
    env.NODE_EXTRA_CA_CERTS = proxy.ca;
    const spared = new URL(model.url).host;
    const lines = [`HTTPS_PROXY=${proxy.url}`, `HTTP_PROXY=${proxy.url}`, `NO_PROXY=${spared}`];
    writeFileSync(join(folder, ".env"), lines.join("\n"));
    await program(around);

    const chats = PLATFORMS.map((platform) => around[platform]);
    for (const chat of chats) {
      const bytes = Buffer.from(`notes from ${chat.platform}`);
      const files = [{ name: "notes.txt", mime: "text/plain", bytes }];
      expect((await chat.ask(chat.admin, chat.dm(chat.admin), "read", { files })).text).toBe(
        "Read.",
      );
      expect(model.requests.at(-1).prompt).toContain(String(bytes));
    }
    expect(proxy.ports).toEqual(new Set(chats.map(({ wire }) => new URL(wire.url).port)));
  },
);
