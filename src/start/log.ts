import { pino } from "pino";
import type { Config } from "../config/schema.ts";
import { HubError, type Logger, PlatformError } from "../protocol/index.ts";

/** JSON lines on standard error, or readable ones on a terminal. Secrets are taken out last. */
export async function openLog(
  level: Config["logLevel"],
  redact: (text: string) => string,
): Promise<Logger> {
  const destination = process.stderr.isTTY
    ? (await import("pino-pretty")).build({ destination: 2, sync: true, singleLine: true })
    : process.stderr;
  const options = {
    level,
    base: undefined,
    formatters: { level: (label: string) => ({ level: label }) },
    serializers: { error: describe },
    hooks: { streamWrite: redact },
  };
  return pino<never>(options, destination);
}

/** An error's other fields may hold a request, and with it someone's text. */
function describe(error: unknown): string | undefined {
  if (error instanceof HubError || error instanceof PlatformError) return error.message;
  return error instanceof Error ? error.stack : String(error);
}
