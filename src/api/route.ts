import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import { z } from "zod";
import type { Health } from "../hub/connections.ts";
import type { Hub } from "../hub/hub.ts";
import { type Author, HubError } from "../protocol/index.ts";
import type { Token } from "../store/tokens.ts";
import type { Changes } from "./streams/changes.ts";
import type { Feeds } from "./streams/feeds.ts";
import type { Streams } from "./streams/streams.ts";

/** How the process is doing. */
export interface Vitals {
  health(): Health[];
  load(): { running: number; queued: number };
}

/** A request, before anyone knows whose it is. */
export interface OpenCall {
  hub: Hub;
  vitals: Vitals;
  streams: Streams;
  feeds: Feeds;
  changes: Changes;
  http: Context<{ Bindings: HttpBindings }>;
}

/** A request whose token, body and query have been checked. */
export interface Call<Body = unknown, Query = unknown> extends OpenCall {
  token: Token;
  /** The token's identity, as the audit trail names it. */
  actor: string;
  body: Body;
  query: Query;
  /** A part of the path, by the name that it has in braces. */
  param(name: string): string;
}

interface Operation<Body, Query, Answer> {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** Such as `/v1/runs/{id}`. */
  path: string;
  summary: string;
  /** The request headers that it reads. */
  headers?: string[];
  body?: z.ZodType<Body>;
  /** Its body may be larger than others', by one attachment. */
  takesFiles?: true;
  query?: z.ZodType<Query>;
  /** The schema of the JSON answer, or the media type of a `Response` that `handle` makes itself. */
  answer: z.ZodType<Answer> | string;
  status?: 201 | 202;
}

/** One operation. The router, its input checks and the OpenAPI description are all made from it. */
export interface Route<Body = unknown, Query = unknown, Answer = unknown>
  extends Operation<Body, Query, Answer> {
  /** Whose token it takes. By default, an admin's. */
  access?: "any token";
  handle(call: Call<Body, Query>): Promise<NoInfer<Answer> | Response>;
}

/** An operation that is served without an API token. */
export interface OpenRoute<Answer = unknown> extends Operation<never, never, Answer> {
  access: "no token" | "a sign-in link's code";
  handleOpenly(call: OpenCall): Promise<NoInfer<Answer> | Response>;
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

export function openRoute<const Method, const Path, Answer>(
  definition: OpenRoute<Answer> & Signature<Method, Path, never, never, Answer>,
): OpenRoute & Signature<Method, Path, never, never, Answer> {
  return definition;
}

export const done = z.object({ ok: z.literal(true) });
export const DONE = { ok: true } as const;

/** A token speaks as an identity of its own. */
export function authorOf(token: Token): Author {
  return { platform: "api", id: token.id, name: token.name };
}

export function notFound(what: string): HubError {
  return new HubError("not_found", `There is no such ${what}.`);
}
