import { type Finding, HubError } from "../../protocol/index.ts";
import { toJson } from "../../protocol/readable.ts";
import { checkStore } from "../../start/store.ts";
import { localConfig } from "../connect.ts";
import { EXIT } from "../exit.ts";
import { meanwhile, paint, tame } from "../terminal.ts";
import {
  checkHub,
  checkModels,
  checkPlatform,
  checkSetUp,
  checkTools,
  findingsOf,
  PLATFORM_NAMES,
  PLATFORMS,
} from "./checks.ts";
import { withSurroundings } from "./rehearsal.ts";

type Report = (area: string, findings: Finding[]) => void;

const COLOURS = { ok: "green", warning: "yellow", fault: "red" } as const;

/** Checks all that a hub needs, whether or not one is running, and gives the exit code. */
export async function doctor({ json }: { json?: boolean }): Promise<number> {
  const all: (Finding & { area: string })[] = [];
  await examine((area, findings) => {
    all.push(...findings.map((finding) => ({ area, ...finding })));
    if (json) return;
    console.log(paint("bold", area));
    for (const { level, message } of findings) {
      const text = tame(message).replaceAll("\n", `\n${" ".repeat(11)}`);
      console.log(`  ${paint(COLOURS[level], level.padEnd(7))}  ${text}`);
    }
  });
  const count = (level: Finding["level"]) => all.filter((it) => it.level === level).length;
  const tally = (level: Finding["level"]) =>
    `${count(level) || "no"} ${level}${count(level) === 1 ? "" : "s"}`;
  const ok = count("fault") === 0;
  console.log(
    json ? toJson({ ok, findings: all }) : `\nFound ${tally("fault")} and ${tally("warning")}.`,
  );
  return ok ? EXIT.ok : EXIT.failed;
}

/** The checks run at the same time, and are reported in order. */
async function examine(report: Report): Promise<void> {
  const config = await localConfig().catch((error) => {
    if (!(error instanceof HubError)) throw error;
    const message = `${error.message}\nNothing else is checked until that is put right.`;
    report("Config", [{ level: "fault", message }]);
  });
  if (!config) return;
  await withSurroundings(async (surroundings) => {
    const checks = new Map([
      ["Config", checkSetUp(config)],
      ["Hub", checkHub(config)],
      ["Store", checkStore(config)],
      ["Model", checkModels(config, surroundings)],
      ["Tools", checkTools(config, surroundings)],
    ]);
    for (const platform of PLATFORMS) {
      if (config[platform])
        checks.set(PLATFORM_NAMES[platform], checkPlatform(platform, config, surroundings));
    }
    const areas = [...checks].map(([area, check]) => ({ area, found: findingsOf(config, check) }));
    for (const { area, found } of areas) report(area, await meanwhile(`${area}: checking`, found));
  });
}
