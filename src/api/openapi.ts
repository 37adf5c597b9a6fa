import { z } from "zod";
import { deltaSchema, errorSchema, eventSchema } from "../protocol/index.ts";
import { type OpenRoute, type Route, route } from "./route.ts";

type Operation = Route | OpenRoute;

const WHO = {
  admin: "Takes an admin's token.",
  "any token": "Takes any token.",
  "no token": "Takes no token.",
  "a sign-in link's code": "Takes the code of a sign-in link as its bearer token.",
};

const FAILURE = { $ref: "#/components/responses/Failure" };

/** These routes, and one more that describes them all. */
export function withOpenApi(routes: Operation[]): Operation[] {
  let description: Record<string, unknown> | undefined;
  const all: Operation[] = [
    ...routes,
    route({
      method: "GET",
      path: "/openapi.json",
      summary: "This description",
      access: "any token",
      answer: z.looseObject({}),
      handle: async () => (description ??= openApiOf(all)),
    }),
  ];
  return all;
}

/** An OpenAPI 3.1 document, made from the same schemas that check the requests. */
function openApiOf(operations: Operation[]): Record<string, unknown> {
  const paths: Record<string, Record<string, unknown>> = {};
  for (const operation of operations) {
    const { path, method } = operation;
    paths[path] = { ...paths[path], [method.toLowerCase()]: describe(operation) };
  }
  const failure = jsonOf(z.object({ error: errorSchema }), "output");
  return {
    openapi: "3.1.0",
    info: { title: "Partyline", version: "1", description: "Times are milliseconds since 1970." },
    servers: [{ url: "/" }],
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      responses: { Failure: { description: "What went wrong, and what to do", content: failure } },
      schemas: { Event: schemaOf(eventSchema, "output"), Delta: schemaOf(deltaSchema, "output") },
    },
  };
}

function describe(operation: Operation) {
  const { method, path, summary, access = "admin", body, answer, status = 200 } = operation;
  const words =
    path
      .replace(/^\/v1/, "")
      .replace(/\{/g, "by-")
      .match(/[a-z]+/gi) ?? [];
  const name = words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join("");
  const content = typeof answer === "string" ? { [answer]: {} } : jsonOf(answer, "output");
  const stream = answer === "text/event-stream";
  return {
    operationId: method.toLowerCase() + name,
    summary,
    description: WHO[access],
    security: access === "no token" ? [] : undefined,
    parameters: parametersOf(operation),
    // An empty body is read as `{}`.
    requestBody: body && { required: !body.safeParse({}).success, content: jsonOf(body, "input") },
    responses: {
      [status]: { description: stream ? "Server-sent events" : "Done", content },
      default: FAILURE,
    },
  };
}

function parametersOf({ path, query, headers = [] }: Operation) {
  const text = { type: "string" };
  const { properties = {}, required = [] } = query ? schemaOf(query, "input") : {};
  return [
    ...[...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
      name,
      in: "path",
      required: true,
      schema: text,
    })),
    ...Object.entries(properties).map(([name, schema]) => ({
      name,
      in: "query",
      required: required.includes(name),
      schema,
    })),
    ...headers.map((name) => ({ name, in: "header", schema: text })),
  ];
}

function jsonOf(schema: z.ZodType, io: "input" | "output") {
  return { "application/json": { schema: schemaOf(schema, io) } };
}

function schemaOf(schema: z.ZodType, io: "input" | "output") {
  const { $schema: _, ...json } = z.toJSONSchema(schema, {
    io,
    unrepresentable: "any",
    override({ jsonSchema }) {
      // Answers may gain fields, and a client made from this must not refuse them.
      if (io === "output" && jsonSchema.additionalProperties === false) {
        jsonSchema.additionalProperties = undefined;
      }
    },
  });
  return json;
}
