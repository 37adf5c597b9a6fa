import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import { z } from "zod";
import type { Health } from "../hub/connections.ts";
import type { Hub } from "../hub/hub.ts";
import { type Author, HubError } from "../protocol/index.ts";
import type { Token } from "../store/tokens.ts";
import type { Feeds } from "./feeds.ts";

/** How the process is doing. */
export interface Vitals {
  health(): Health[];
  load(): { running: number; queued: number } | undefined;
}

export interface Call<Body = unknown, Query = unknown> {
  hub: Hub;
  vitals: Vitals;
  feeds: Feeds;
  token: Token;
  body: Body;
  query: Query;
  /** A part of the path, by the name that it has in braces. */
  param(name: string): string;
  http: Context<{ Bindings: HttpBindings }>;
}

/** One operation. The router, its input checks and the OpenAPI description are all made from it. */
export interface Route<Body = unknown, Query = unknown, Answer = unknown> {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** Such as `/v1/runs/{id}`. */
  path: string;
  summary: string;
  /** Whose token it takes. By default, an admin's. */
  access?: "any token";
  body?: z.ZodType<Body>;
  query?: z.ZodType<Query>;
  /** The schema of the JSON answer, or the media type of a `Response` that `handle` makes itself. */
  answer: z.ZodType<Answer> | string;
  status?: 201 | 202;
  handle(call: Call<Body, Query>): Promise<NoInfer<Answer> | Response>;
}

/** What a client needs to know of a route. The typed client takes its types from this. */
export interface Signature<Method, Path, Body, Query, Answer> {
  method: Method;
  path: Path;
  body?: z.ZodType<unknown, Body>;
  query?: z.ZodType<unknown, Query>;
  answer: z.ZodType<Answer> | string;
}

export function route<const Method, const Path, Body, Query, Answer, BodyIn, QueryIn>(
  definition: Route<Body, Query, Answer> & Signature<Method, Path, BodyIn, QueryIn, Answer>,
): Route & Signature<Method, Path, BodyIn, QueryIn, Answer> {
  return definition;
}

export const done = z.object({ ok: z.literal(true) });
export const DONE = { ok: true } as const;

/** For listings that go from the newest back. */
export const pageSchema = z.object({
  before: z.coerce.number().int().positive().optional().describe("The `next` of the last page"),
  limit: z.coerce.number().int().min(1).max(1000).default(100),
});

/** A token speaks as an identity of its own. */
export function authorOf(token: Token): Author {
  return { platform: "api", id: token.id, name: token.name };
}

export function notFound(what: string): HubError {
  return new HubError("not_found", `There is no such ${what}.`);
}
