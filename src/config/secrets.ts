import { unescape as percentDecode } from "node:querystring";
import type { Config } from "./schema.ts";

const MASK = "[redacted]";

const SECRET_NAME =
  /(token|secret|password|passwd|passphrase|apikey|credentials?|authorization|cookie|(^|[^a-z])(key|pass|pat|auth|dsn))($|[^a-z])/i;
/** `TOKEN_FILE` and `SSH_AUTH_SOCK` say where a secret is. */
const ABOUT_A_SECRET = /[_-](file|path|dir|sock|url|uri|host|id|name|user|type|mode)$/i;

/** Every value that must stay out of logs, events, prompts and replies. */
export function secretsOf(config: Config): string[] {
  const { slack, discord, telegram } = config;
  const models = Object.values(config.models);
  const urls = [config.databaseUrl, slack?.apiUrl, discord?.apiUrl, telegram?.apiRoot];
  const values = [
    config.token,
    slack?.botToken,
    slack?.appToken,
    slack?.signingSecret,
    discord?.botToken,
    telegram?.botToken,
    telegram?.webhookSecret,
    ...models.map((model) => model.apiKey),
    ...[...urls, ...models.map((model) => model.baseUrl)].flatMap(secretsInUrl),
    ...Object.values(config.mcp).flatMap((server) =>
      "url" in server
        ? [...secretsInUrl(server.url), ...secretsAmong(server.headers)]
        : [...secretsAmong(server.env), ...server.args.flatMap(secretsInUrl)],
    ),
    ...Object.values(config.destinations).flatMap((destination) =>
      destination.kind === "hub" ? [destination.token, ...secretsInUrl(destination.url)] : [],
    ),
    ...config.secrets,
  ];
  return [...new Set(values.filter(isDistinctive))];
}

/** The values whose names look secret, and the passwords in any that are URLs. */
export function secretsAmong(named: Record<string, string | undefined>): string[] {
  return Object.entries(named)
    .flatMap(([name, value = ""]) =>
      SECRET_NAME.test(name) && !ABOUT_A_SECRET.test(name)
        ? [value.trim().replace(/^(bearer|basic|token|bot) +/i, "")]
        : secretsInUrl(value),
    )
    .filter(isDistinctive);
}

function secretsInUrl(text: string | undefined): string[] {
  if (!text?.includes("://")) return [];
  // Not `URL`, which refuses some connection strings and rewrites the password in others.
  const password = /:\/\/[^/:@]*:([^/]+)@/.exec(text)?.[1] ?? "";
  const query = new URLSearchParams(text.split("?")[1]);
  return [password, percentDecode(password), ...secretsAmong(Object.fromEntries(query))];
}

/** Masking a password such as "postgres" would garble ordinary text, and give it away. */
function isDistinctive(value: string | undefined): value is string {
  return value !== undefined && value.length >= (/^[a-z]*$/i.test(value) ? 12 : 8);
}

export interface Redactor {
  redact(text: string): string;
  /** For text that comes in pieces. `push` holds back only a tail that could begin a secret. */
  stream(): { push(text: string): string; end(): string };
}

/** Replaces each secret with `[redacted]`, also where it is JSON-escaped or URL-encoded. */
export function redactor(secrets: string[]): Redactor {
  const forms = [...new Set(secrets.filter(Boolean).flatMap(formsOf))];
  forms.sort((a, b) => b.length - a.length);
  const longest = forms[0]?.length ?? 0;
  const escaped = forms.map((form) => form.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(escaped.join("|") || "(?!)", "g");
  const starts = new Set(forms.map((form) => form.charCodeAt(0)));
  const redact = (text: string) => text.replace(pattern, MASK);

  /** Where the longest tail starts that more text could turn into a secret. */
  function openTail(text: string, from: number): number {
    for (let at = Math.max(from, text.length - longest + 1); at < text.length; at++) {
      if (!starts.has(text.charCodeAt(at))) continue;
      const tail = text.slice(at);
      if (forms.some((form) => form.length > tail.length && form.startsWith(tail))) return at;
    }
    return text.length;
  }

  function stream() {
    let held = "";
    return {
      push(piece: string) {
        const text = held + piece;
        let tail = openTail(text, 0);
        let shown = "";
        let done = 0;
        pattern.lastIndex = 0;
        for (let hit = pattern.exec(text); hit && hit.index < tail; hit = pattern.exec(text)) {
          shown += text.slice(done, hit.index) + MASK;
          done = pattern.lastIndex;
          if (done > tail) tail = openTail(text, done);
        }
        held = text.slice(tail);
        return shown + text.slice(done, tail);
      },
      end() {
        const rest = redact(held);
        held = "";
        return rest;
      },
    };
  }

  return { redact, stream };
}

function formsOf(secret: string): string[] {
  const json = JSON.stringify(secret).slice(1, -1);
  const url = encodeURIComponent(secret);
  return [
    secret,
    json,
    json.replaceAll("/", "\\/"),
    JSON.stringify(json).slice(1, -1),
    url,
    url.replace(/%../g, (code) => code.toLowerCase()),
    encodeURI(secret),
    new URLSearchParams({ "": secret }).toString().slice(1),
  ];
}
