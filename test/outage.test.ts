import { expect, test } from "vitest";
import { until } from "../src/testing/index.ts";
import { flakyLink, onPostgres, ownServer, sql } from "./support/postgres.ts";
import { program } from "./support/program.ts";
import { latch, PLATFORMS, surroundings, world } from "./support/world.ts";

onPostgres("outages of PostgreSQL", () => {
  test("nothing is acknowledged while it is down, and nothing is lost or repeated", async () => {
    const server = await ownServer();
    let answer;
    const script = async ({ said }) => answer.then(() => `Answer to ${said}`);
    const env = { DATABASE_URL: server.url };
    const it = await surroundings({ platforms: PLATFORMS, env, script });
    const [a, b] = [await program(it), await program(it)];
    const chats = PLATFORMS.map((name) => it[name]);
    const status = async ({ api }) => (await api.call("GET", "/healthz")).status;
    const talk = await b.api.open();
    const expected = [];

    for (const action of ["down", "crash"]) {
      answer = latch();
      const sayAll = (text) => {
        for (const chat of chats) {
          const user = chat.user(text);
          expected.push([chat, chat.say(user, chat.dm(user), text).place, text]);
        }
      };
      sayAll(`before ${action}`);
      await until(() => it.model.requests.length >= expected.length);
      await until(() => chats.every((chat) => chat.unacknowledged() === 0));
      // Telegram repeats a send whose record a crash cuts off, so none is left in flight.
      await until(
        async () => !(await sql(server.url, "SELECT 1 FROM outbox WHERE state = 'pending'"))[0],
      );
      await server.do(action);
      answer.open();
      sayAll(`during ${action}`);
      await until(async () => (await status(a)) === 503 && (await status(b)) === 503);
      const refusal = await talk.send("now?");
      expect([refusal.status, refusal.body.error.code]).toEqual([503, "store_unavailable"]);
      expect([it.slack.unacknowledged(), it.telegram.unacknowledged()]).toEqual([1, 1]);

      await server.do("up");
      for (const [chat, place, text] of expected) await chat.sees(place, text);
      await until(async () => (await status(a)) === 200 && (await status(b)) === 200);
    }
    expect(chats.flatMap((chat) => chat.posts())).toHaveLength(expected.length);
    expect((await talk.ask("and now?")).content).toContain("and now?");
  }, 120_000);

  test("a reply whose commit was answered by a crash is still sent, once", async () => {
    const server = await ownServer();
    const link = await flakyLink(server.url);
    const script = () => {
      link.cut("after", "COMMIT\0", () => server.do("crash").then(() => server.do("up")));
      return "Committed.";
    };
    const { chat, model } = await world({
      platforms: ["telegram"],
      env: { DATABASE_URL: link.url },
      script,
    });
    chat.say(chat.admin, chat.dm(chat.admin), "hello");
    await chat.sees(chat.dm(chat.admin), "Committed.");
    expect([chat.posts().length, model.requests.length]).toEqual([1, 1]);
  });
});
