import { describe, expect, it } from "vitest";
import { essay, SECRET, startRig, wordsIn, wordsOf } from "./support/delivery.ts";

const LONG = essay(3000);

/** Each form that a preview takes. */
const FORMS = [
  { name: "a Slack stream", platform: "slack" },
  { name: "Slack edits", platform: "slack", streaming: false },
  { name: "Discord edits", platform: "discord" },
  { name: "Telegram edits", platform: "telegram" },
  { name: "a Telegram draft", platform: "telegram", dm: true },
];

async function start({ platform, dm, streaming = true }) {
  const rig = await startRig(platform);
  rig.emulator.setStreaming?.(streaming);
  const { place, address } = await rig.chat(dm);
  const posts = () => rig.emulator.posts(place);
  const drafts = () => rig.emulator.drafts(place);
  const everything = () => [...posts().flatMap((post) => post.versions), ...drafts()].join("\n");
  const shows = (words) => rig.until(() => everything().includes(words));
  return { rig, place, address, posts, drafts, everything, shows };
}

describe.each(FORMS)("a preview as $name", (form) => {
  it("is not needed for a quick answer", async () => {
    const { rig, address } = await start(form);
    const run = rig.run(address);
    run.push("Hello");
    rig.skip(200);
    await run.finish("Hello");
    await rig.pass(2000);
    expect(rig.calls("send", "edit", "stream", "typing")).toMatchObject([{ kind: "send" }]);
  });

  it("is not needed for a whole answer whose letter is slow to be stored", async () => {
    const { rig, address } = await start(form);
    const run = rig.run(address);
    run.push("Hello");
    run.complete();
    await rig.pass(5000);
    await run.finish("Hello");
    expect(rig.calls("send", "edit", "stream", "typing")).toMatchObject([{ kind: "send" }]);
  });

  it("shows typing, then the first words within a second, then the answer once", async () => {
    const { rig, address, posts, shows } = await start(form);
    const run = rig.run(address);
    await rig.until(() => rig.calls("typing").length > 0);
    const firstToken = Date.now();
    run.push("Once **upon");
    await shows("Once");
    expect(Date.now() - firstToken).toBeLessThanOrEqual(1000);
    run.push(" a** time");
    await shows("time");
    await run.finish("Once **upon a** time, the end.");
    expect(posts()).toMatchObject([{ text: "Once upon a time, the end.", streaming: false }]);

    await rig.pass(1000);
    const calls = rig.wire.calls.length;
    await rig.pass(200_000, 10_000);
    expect(rig.wire.calls).toHaveLength(calls);
  });

  it("rolls a long answer into further messages", async () => {
    const { rig, address, posts } = await start(form);
    const run = rig.run(address);
    for (const chunk of LONG.match(/.{1,2500}/gs)) {
      run.push(chunk);
      await rig.pass(2000, 250);
    }
    await rig.until(() => posts().length >= 2);
    const previews = posts().map((post) => post.id);
    await run.finish(LONG);
    expect(wordsIn(posts())).toEqual(wordsOf(LONG));
    expect(posts().slice(0, previews.length)).toMatchObject(previews.map((id) => ({ id })));
    expect(posts().some((post) => post.streaming)).toBe(false);
  });

  it("replaces void text, and removes what is left over", async () => {
    const { rig, address, posts, shows } = await start(form);
    const run = rig.run(address);
    run.push(LONG);
    await shows("2999");
    run.restart();
    run.push("On second thought");
    await shows("second thought");
    expect(wordsIn(posts())).toEqual(["On", "second", "thought"]);
    await run.finish("No.");
    expect(wordsIn(posts())).toEqual(["No."]);
  });

  it("is removed by an empty final letter", async () => {
    const { rig, address, posts, shows } = await start(form);
    const run = rig.run(address);
    run.push(LONG);
    await shows("2999");
    await run.end("");
    await rig.deliver({ to: address, text: "Stopped." });
    expect(wordsIn(posts())).toEqual(["Stopped."]);
  });

  it.each([true, false])("is taken over after a crash (resumed preview: %s)", async (again) => {
    const { rig, address, posts, shows } = await start(form);
    const first = rig.run(address);
    first.push(LONG);
    await shows("2999");
    await rig.pass(100);
    const { id } = posts()[0];
    await rig.crash();

    const resumed = rig.run(address, { id: first.id });
    if (again) {
      resumed.push("Another go");
      await shows("Another go");
    }
    await resumed.finish("Another go, and shorter.");
    expect(posts()).toMatchObject([{ id, text: "Another go, and shorter.", streaming: false }]);
  });

  it("never shows a secret that arrives in pieces", async () => {
    const { rig, address, everything, shows } = await start(form);
    const run = rig.run(address);
    for (const piece of ["The key is ", ...SECRET.match(/.{1,2}/g), " indeed"]) {
      run.push(piece);
      await rig.pass(1000, 250);
    }
    await shows("[secret] indeed");
    expect(everything()).not.toContain("sk-");
  });

  it("names the agent that took over", async () => {
    const { rig, address, posts, shows } = await start(form);
    const run = rig.run(address, { speaker: { name: "triage" } });
    run.push("One moment");
    await shows("moment");
    run.restart();
    run.speak({ name: "billing" });
    run.push("Paid");
    await shows("Paid");
    await run.finish("Paid.", { speaker: { name: "billing" } });
    expect(posts()).toMatchObject([
      form.platform === "slack"
        ? { text: "Paid.", speaker: "billing" }
        : { text: "billing: Paid." },
    ]);
  });

  it("waits until an earlier answer has gone out", async () => {
    const { rig, address, posts, shows } = await start(form);
    await rig.post({ to: address, text: LONG });
    const run = rig.run(address);
    run.push("Next");
    await shows("Next");
    await run.finish("Next.");
    expect(wordsIn(posts())).toEqual([...wordsOf(LONG), "Next."]);
  });
});

describe.each(FORMS.slice(1, 4))("$name", (form) => {
  it("obey a wait of 149 seconds, and then give the whole answer once", async () => {
    const { rig, place, address, posts, shows } = await start(form);
    const run = rig.run(address);
    run.push("First");
    await shows("First");
    rig.wire.fail("edit", { how: "rate-limit", seconds: 149 });
    run.push(" second");
    const refused = await rig.until(() => rig.wire.calls.find((call) => call.status === 429));
    run.push(" third");
    await rig.pass(120_000, 2000);
    await rig.outcomeOf(await run.end("First second third."), 2000);

    const later = rig.wire.calls.slice(rig.wire.calls.indexOf(refused) + 1);
    const early = later.filter(({ at }) => at < refused.at + 149_000);
    expect(early.filter(({ channel }) => channel === place.channel)).toEqual([]);
    expect(posts()).toMatchObject([{ text: "First second third." }]);
  });

  it("go on in a new message when the preview was deleted", async () => {
    const { rig, address, posts, shows } = await start(form);
    const run = rig.run(address);
    run.push("First");
    await shows("First");
    await rig.adapter.remove(address, posts()[0].id);
    run.push(" second");
    await shows("second");
    await rig.adapter.remove(address, posts()[0].id);
    await run.finish("First second third.");
    expect(posts()).toMatchObject([{ text: "First second third." }]);
  });

  it("cannot be overwritten by a node that has lost the run", async () => {
    const { rig, address, posts, shows } = await start(form);
    const frozen = await rig.join("frozen");
    const { requester } = rig;
    const stale = frozen.delivery.preview({ run: "r1", conversation: "c1", address, requester });
    stale.push("First");
    await shows("First");
    await rig.pass(3000);
    await rig.run(address, { id: "r1" }).finish("The answer.");
    stale.push(" second");
    await rig.pass(5000);
    expect(posts()).toMatchObject([{ text: "The answer." }]);
  });
});

describe.each(FORMS.slice(1, 3))("$name", (form) => {
  it("find a preview that was being posted at a crash", async () => {
    const { rig, address, posts, shows } = await start(form);
    rig.wire.fail("send", { how: "hang-after" });
    const { id, push } = rig.run(address);
    push("First");
    await shows("First");
    await rig.crash();
    await rig.run(address, { id }).finish("First and last.");
    expect(posts()).toMatchObject([{ text: "First and last." }]);
  });
});

describe("a Slack stream", () => {
  it("shows tools at work, then the text, and clears the status", async () => {
    const { rig, place, address, posts, shows } = await start(FORMS[0]);
    const run = rig.run(address);
    const statuses = () => posts().flatMap((post) => rig.emulator.tasks(post).map((t) => t.status));
    run.task({ id: "1", title: "Looking it up", status: "running" });
    await rig.until(() => statuses().includes("in_progress"));
    expect(rig.emulator.status(place)).toBe("processing");
    run.task({ id: "1", title: "Looking it up", status: "done" });
    run.restart();
    run.push("Found");
    await shows("Found");
    expect(posts()).toMatchObject([{ streaming: true }]);
    expect(statuses()).toEqual(["complete"]);
    await run.finish("Found it.");
    expect(posts()).toMatchObject([{ text: "Found it.", streaming: false }]);
    await rig.until(() => rig.emulator.status(place) !== "processing");
  });

  it.each([
    ["is closed half way", (rig) => rig.emulator.closeStreams()],
    [
      "is over the allowance",
      (rig) => rig.wire.fail("chat.appendStream", { how: "rate-limit", seconds: 3600 }),
    ],
    ["loses an append", (rig) => rig.wire.fail("chat.appendStream", { how: "drop" })],
    [
      "loses an append's answer",
      (rig) => rig.wire.fail("chat.appendStream", { how: "drop-after" }),
    ],
  ])("goes on by editing when it %s", async (_, mishap) => {
    const { rig, address, posts, shows } = await start(FORMS[0]);
    const run = rig.run(address);
    run.push("one");
    await shows("one");
    mishap(rig);
    run.push(" two");
    await shows("two");
    run.push(" three");
    await shows("three");
    expect(wordsIn(posts())).toEqual(["one", "two", "three"]);
    await run.finish("one two three four");
    expect(posts()).toMatchObject([{ text: "one two three four", streaming: false }]);
  });
});

describe("on Telegram", () => {
  it("no draft starts when a lagging hub reads the answer's end just after it is due", async () => {
    const { rig, address } = await start(FORMS[4]);
    const run = rig.run(address);
    await rig.until(() => rig.calls("typing").length > 0);
    run.push("Hello");
    setTimeout(() => setImmediate(run.complete));
    rig.skip(1000);
    await rig.pass(2000);
    await run.finish("Hello");
    expect(rig.calls("send", "stream")).toMatchObject([{ kind: "send" }]);
  });

  it("the replies that follow a crowd's drafts go out at once", async () => {
    const rig = await startRig("telegram");
    const runs = [];
    while (runs.length < 70) runs.push(rig.run((await rig.chat(true)).address));
    for (const run of runs) run.push("Hello");
    await rig.until(() => rig.calls("stream").length === runs.length);
    await Promise.all(runs.map((run) => run.end("Hello there.")));
    // The clock stands still, so a reply that waited for room would never go.
    await rig.until(() => rig.settled.length === runs.length, 0);
    expect(rig.emulator.posts()).toHaveLength(runs.length);
  });

  it("a draft is refreshed before it fades", async () => {
    const { rig, address, shows } = await start(FORMS[4]);
    rig.run(address).push("Thinking");
    await shows("Thinking");
    await rig.pass(100_000, 1000);
    const times = [...rig.calls("stream").map(({ at }) => at), Date.now()];
    const gaps = times.slice(1).map((at, n) => at - times[n]);
    expect(Math.max(...gaps)).toBeLessThan(30_000);
    expect(times.length).toBeLessThan(10);
  });

  it("a refused draft becomes a message that is edited", async () => {
    const { rig, address, posts, shows } = await start(FORMS[4]);
    rig.wire.fail("stream", { how: "forbidden" });
    const run = rig.run(address);
    run.push("First");
    await shows("First");
    await run.finish("First and last.");
    expect(posts()).toMatchObject([{ versions: ["First", "First and last."] }]);
  });

  it("the typing sign is kept showing while the run works", async () => {
    const { rig, address } = await start(FORMS[3]);
    rig.run(address);
    await rig.pass(20_000, 250);
    expect(rig.calls("typing")).toHaveLength(5);
  });

  it("a preview in a group that moves is finished in the new one", async () => {
    const rig = await startRig("telegram");
    const group = rig.emulator.group("team");
    const run = rig.run(await rig.addressOf(group));
    run.push("First");
    await rig.until(() => rig.emulator.posts().length > 0);
    const place = rig.emulator.upgrade(group);
    run.push(" second");
    await rig.pass(5000);
    await run.finish("First second.");
    expect(rig.emulator.posts(place)).toMatchObject([{ text: "First second." }]);
  });
});
