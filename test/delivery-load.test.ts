import { expect, it } from "vitest";
import { essay, PLATFORMS, startRig, wordsIn, wordsOf } from "./support/delivery.ts";

const SECONDS = 30;

const CROWDS = [
  ...PLATFORMS.map((platform) => ({ platform, where: "50 chats" })),
  { platform: "slack", where: "one channel" },
];

it.each(CROWDS)("streams 50 long answers into $where on $platform", async ({ platform, where }) => {
  const rig = await startRig(platform, { rateLimits: true });
  const { emulator } = rig;
  const shared = where === "one channel" && emulator.channel("busy");
  const answers = [];
  for (let n = 0; n < 50; n++) {
    const text = essay(platform === "slack" ? 1800 : 600, `w${n}x`);
    const place = shared && emulator.thread(shared);
    const chat = place
      ? { place, address: await rig.addressOf(place) }
      : await rig.chat(n % 2 === 0);
    answers.push({ text, ...chat });
  }

  for (const answer of answers) answer.run = rig.run(answer.address);
  for (let second = 0; second < SECONDS; second++) {
    for (const { run, text } of answers) {
      const size = Math.ceil(text.length / SECONDS);
      run.push(text.slice(second * size, (second + 1) * size));
    }
    await rig.pass(1000, 250);
  }
  const previewed = answers.filter(
    ({ place }) => emulator.posts(place).length + emulator.drafts(place).length > 0,
  );
  const endedAt = Date.now();
  await Promise.all(answers.map(({ run, text }) => run.end(text)));
  await rig.until(() => rig.settled.length === answers.length, 250);

  const refused = rig.wire.calls.filter(({ status }) => status === 429);
  for (const { place, text } of answers) {
    expect(emulator.posts(place).length).toBeGreaterThan(1);
    expect(wordsIn(emulator.posts(place))).toEqual(wordsOf(text));
  }
  expect(emulator.posts().filter((post) => post.streaming)).toEqual([]);
  expect(previewed.length).toBeGreaterThanOrEqual(40);
  expect(refused.length / rig.wire.calls.length).toBeLessThan(0.02);
  // Room was kept, so no answer had to wait for the next minute's allowance.
  if (!shared) expect(Date.now() - endedAt).toBeLessThan(10_000);
  expect(rig.errors).toEqual([]);
});
