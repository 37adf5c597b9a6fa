// What check-package.js runs in a folder where the package has been installed.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createClient } from "partyline";
import { startModel, startTestHub, until } from "partyline/testing";

const script = ({ results }) =>
  results.at(-1) ?? { calls: [{ name: "book_room", input: { room: "Attic" } }] };
const config = "examples/testing/partyline.yaml";
const token = "package-check-token";

const model = await startModel(script);
const settings = { PARTYLINE_PORT: "0", PARTYLINE_TOKEN: token, PARTYLINE_CONFIG: config };
const hub = spawn("node_modules/.bin/partyline", ["start"], {
  env: { PATH: process.env.PATH, ...model.env, ...settings },
  stdio: ["ignore", "pipe", "inherit"],
});
const ended = once(hub, "exit");
let printed = "";
hub.stdout.on("data", (chunk) => {
  printed += chunk;
});

try {
  const [, url] = await until(() => /listening on (\S+)/.exec(printed));
  const client = createClient({ url, token });
  const conversation = await client.start("rooms");
  await client.send(conversation, "The attic, please");
  const approval = await until(async () => (await client.state(conversation)).approvals[0]);
  await client.decide(approval.id, "approve");
  await until(async () => JSON.stringify(await client.history(conversation)).includes("is booked"));

  const page = await (await fetch(url)).text();
  const files = [...page.matchAll(/(?:src|href)="([^"#]+)"/g)].map(([, path]) => path);
  assert(
    files.some((path) => path.endsWith(".js")),
    `The console's page has no script: ${page}`,
  );
  for (const path of files) assert((await fetch(new URL(path, url))).ok, `${path} is not served`);
  // These load a dependency on first use.
  const { run } = (await client.history(conversation)).messages.at(-1);
  assert((await client.request("POST", `/v1/runs/${run}/replay`)).same);
  assert.match(await (await client.open("GET", "/metrics")).text(), /partyline_runs_total/);
} finally {
  hub.kill();
  await Promise.all([ended, model.close()]);
}

for (const platform of ["slack", "discord", "telegram"]) {
  const { chat, admin, sees, stop } = await startTestHub({ platform, script: () => "**Hello**" });
  await sees(chat.say(admin, chat.dm(admin), "Hi").place, "Hello").finally(stop);
}
