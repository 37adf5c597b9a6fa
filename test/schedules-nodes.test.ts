import { expect, onTestFinished, test } from "vitest";
import { createHub, loadConfig } from "../src/index.ts";
import { until } from "../src/testing/index.ts";
import { DAILY, HOUR, jobRuns, listed, MORNING, scheduling } from "./schedules.support.ts";
import { onPostgres } from "./support/postgres.ts";
import { world } from "./support/world.ts";

onPostgres("schedules on several nodes", () => {
  test("each occurrence is taken by one node", async () => {
    const w = await world({ script: scheduling(), now: MORNING });
    const config = await loadConfig({ env: { ...w.env }, cwd: w.folder });
    for (let node = 0; node < 2; node++) {
      onTestFinished((await createHub({ config, clock: w.clock })).stop);
    }
    const prompts = Array.from({ length: 90 }, (_, index) => `Job ${index}`);
    for (const prompt of prompts) await w.api.call("POST", "/v1/schedules", { ...DAILY, prompt });
    w.clock.advance(HOUR);
    await until(async () => (await listed(w)).every(({ status }) => status === "succeeded"));
    const asked = jobRuns(w).map(({ said }) => said.split("\n")[0]);
    expect(asked.toSorted()).toEqual(prompts.toSorted());
  });
});
