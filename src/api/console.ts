import type { HttpBindings } from "@hono/node-server";
import type { Hono } from "hono";
import type { Hub } from "../hub/hub.ts";

export function serveConsole(_app: Hono<{ Bindings: HttpBindings }>, _hub: Hub): void {}

export async function signInPath(_hub: Hub): Promise<string> {
  return "/";
}
