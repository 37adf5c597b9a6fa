import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { z } from "zod";
import { routes } from "../src/api/routes/index.ts";
import { world } from "./support/world.ts";

const operationsOf = ({ paths }) =>
  Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, it]) => ({ ...it, path, method: method.toUpperCase() })),
  );

describe("/openapi.json", () => {
  it("describes every route once, with its parameters and no dangling reference", async () => {
    const { api } = await world();
    const document = await api.get("/openapi.json");
    const operations = operationsOf(document);
    const names = (list) => list.map(({ method, path }) => `${method} ${path}`);

    expect(document.openapi).toBe("3.1.0");
    expect(names(operations)).toEqual(
      expect.arrayContaining([
        ...names(routes),
        "GET /healthz",
        "GET /metrics",
        "POST /v1/sessions",
      ]),
    );
    expect(new Set(operations.map((it) => it.operationId)).size).toBe(operations.length);
    for (const { path, parameters } of operations) {
      const declared = parameters.filter((it) => it.in === "path").map((it) => `{${it.name}}`);
      expect(declared).toEqual(path.match(/\{\w+\}/g) ?? []);
    }
    for (const [, pointer] of JSON.stringify(document).matchAll(/"\$ref":"#\/?([^"]*)"/g)) {
      expect(
        pointer.split("/").reduce((at, key) => at?.[key], document),
        pointer,
      ).toBeDefined();
    }
    const send = operations.find(({ path }) => path.endsWith("/messages"));
    expect(send.parameters).toContainEqual(expect.objectContaining({ name: "Idempotency-Key" }));
    expect(send.requestBody.content["application/json"].schema.required).toEqual(["content"]);
  });

  it("has the same routes as docs/api.md", async () => {
    const { api } = await world();
    const served = operationsOf(await api.get("/openapi.json")).map(
      ({ method, path }) =>
        `${method} ${path.replace("/v1/agents/{agent}/conversations/{id}", "…")}`,
    );
    const documented = readFileSync("docs/api.md", "utf8").match(/(?<=^\| `)[A-Z]+ [^`]+/gm);
    expect(documented.toSorted()).toEqual(served.toSorted());
  });

  it("is true of what the hub answers, and of who may ask", async () => {
    const { api } = await world();
    const chat = await api.open();
    const { run } = await chat.ask("Hello");
    const { secret } = (await api.call("POST", "/v1/tokens", { name: "app", role: "member" })).body;
    const checked = [];
    for (const it of operationsOf(await api.get("/openapi.json"))) {
      const path = it.path
        .replace("{agent}", "assistant")
        .replace("runs/{id}", `runs/${run}`)
        .replace("conversations/{id}", `conversations/${chat.id}`);
      const statusFor = async (token) => (await api.as(token).call(it.method, path)).status;
      expect((await statusFor("none")) === 401, path).toBe(it.security === undefined);
      if (it.description.includes("admin")) expect(await statusFor(secret), path).toBe(403);

      const schema = it.responses[200]?.content["application/json"]?.schema;
      const needsMore =
        path.includes("{") || it.parameters.some((p) => p.in === "query" && p.required);
      if (it.method !== "GET" || !schema || needsMore) continue;
      expect(z.fromJSONSchema(schema).safeParse(await api.get(path)).error, path).toBeUndefined();
      checked.push(it.path);
    }
    expect(checked).toEqual(expect.arrayContaining(["/healthz", "/v1/runs/{id}/prompts"]));
  });
});

describe("/config.schema.json", () => {
  it("needs no token, takes the examples' files and refuses a misspelt key", async () => {
    const { api } = await world();
    const schema = z.fromJSONSchema(await api.as("none").get("/config.schema.json"));
    for (const example of ["testing", "refund-desk"]) {
      const file = new URL(`../examples/${example}/partyline.yaml`, import.meta.url);
      expect(schema.safeParse(parse(readFileSync(file, "utf8"))).error).toBeUndefined();
    }
    expect(schema.safeParse({}).success).toBe(true);
    expect(schema.safeParse({ agents: { desk: { instruction: "Hi" } } }).success).toBe(false);
    expect(schema.safeParse({ limits: { steps: "many" } }).success).toBe(false);
  });
});
