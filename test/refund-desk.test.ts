import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { program } from "./support/program.ts";
import { calling } from "./support/tools.ts";
import { surroundings } from "./support/world.ts";

const PARTYLINE_CONFIG = fileURLToPath(
  new URL("../examples/refund-desk/partyline.yaml", import.meta.url),
);

test("the refund desk keeps to its flow, across a restart, and refunds once approved", async () => {
  const around = await surroundings({ platforms: ["telegram"], env: { PARTYLINE_CONFIG } });
  const { chat, model } = around;
  const ana = chat.user("Ana");
  const dm = chat.dm(ana);
  const order = { order: "A-100" };
  async function attempt(outcome, ...calls) {
    model.script(calling(...calls));
    chat.say(ana, dm, "go on");
    return chat.sees(dm, outcome);
  }

  const hub = await program(around);
  await attempt(/illegal_step: refund is not legal now.*legal tools now: find_order\./, [
    "refund",
    { ...order, amount: 40 },
  ]);
  await attempt("not_found", ["find_order", { order: "A-999" }]);
  await attempt(/illegal_step: quote_refund/, ["quote_refund", order]);
  await attempt(/Desk lamp.*"amount":40/s, ["find_order", order], ["quote_refund", order]);
  await hub.kill("SIGTERM");

  await program(around);
  await attempt("those who can approve it", ["refund", { ...order, amount: 40 }]);
  expect((await chat.ask(ana, dm, "/status")).text).toMatch(
    /refund is at quoted.*refund .*: pending/s,
  );
  chat.click(chat.admin, await chat.sees(chat.dm(chat.admin), "needs approval"), "Approve");
  await chat.sees(dm, "Refunded 40 for A-100.");
  expect((await chat.ask(ana, dm, "/status")).text).toContain("refund is at new");
});
