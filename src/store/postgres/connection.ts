import pg from "pg";
import { reasonOf } from "../../protocol/index.ts";
import { type Param, type Queries, StoreUnavailable } from "../db.ts";

const CONNECT_MS = 10_000;
const STATEMENT_MS = 30_000;
/** Frees the locks of a frozen node even where no other node is left to end its sessions. */
const IDLE_TRANSACTION_MS = 8000;
const MOST_PREPARED = 1000;

/** A lost connection, a lack of resources, a timeout, a shutdown, an I/O error or a standby. */
const OUTAGE = /^(08|28|3D|53|57|58|25006|25P03|55P03)/;
/** A deadlock, or a failure to serialize. */
const CONFLICT = /^40(P01|001)/;

/** The transaction lost to another, and can be run again at once. */
export class Conflict extends StoreUnavailable {}

const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);
types.setTypeParser(pg.types.builtins.NUMERIC, Number);

/** Tells an outage from a faulty query. The driver's own errors are all about the connection. */
export function classify(error: unknown): unknown {
  if (error instanceof AggregateError) return classify(error.errors[0]);
  if (!(error instanceof pg.DatabaseError)) return new StoreUnavailable(reasonOf(error));
  if (CONFLICT.test(error.code ?? "")) return new Conflict(error.message);
  if (OUTAGE.test(error.code ?? "")) return new StoreUnavailable(error.message);
  // The detail quotes rows, and so people's words, which belong in no log.
  return Object.assign(error, { detail: undefined, where: undefined });
}

export function rethrow(error: unknown): never {
  throw classify(error);
}

function settingsFor(url: string): pg.ClientConfig {
  return {
    connectionString: url,
    fallback_application_name: "partyline",
    connectionTimeoutMillis: CONNECT_MS,
    keepAlive: true,
    types,
  };
}

/** Without a listener a broken connection ends the process. Its next query fails, which will do. */
function ignoreErrors(emitter: NodeJS.EventEmitter) {
  emitter.on("error", () => {});
}

/** One connection of its own. Without `deadlineMs`, its statements may take any time. */
export async function connect(url: string, deadlineMs?: number): Promise<pg.Client> {
  const client = new pg.Client({ ...settingsFor(url), query_timeout: deadlineMs });
  ignoreErrors(client);
  await client.connect().catch(rethrow);
  return client;
}

export function openPool(url: string, max: number): pg.Pool {
  const pool = new pg.Pool({
    ...settingsFor(url),
    max,
    idleTimeoutMillis: 60_000,
    query_timeout: STATEMENT_MS + 2000,
    // Set here, since PgBouncer refuses these as start-up parameters.
    async onConnect(client) {
      ignoreErrors(client);
      await client.query(`SET statement_timeout = ${STATEMENT_MS}; SET jit = off;
        SET idle_in_transaction_session_timeout = ${IDLE_TRANSACTION_MS}`);
    },
  });
  ignoreErrors(pool);
  return pool;
}

/** PostgreSQL's text cannot hold a NUL. Inside JSON it is an escape, and so is kept. */
export function storable<T>(value: T): T | string {
  return typeof value === "string" ? value.replaceAll("\0", "\uFFFD") : value;
}

/** Turns the shared SQL into PostgreSQL's, under a name, so that a connection prepares it once. */
export function createStatements() {
  const known = new Map<string, { name?: string; text: string }>();
  return (sql: string, params: Param[]): pg.QueryConfig => {
    let statement = known.get(sql);
    if (!statement) {
      let count = 0;
      const text = sql.replace(/'[^']*'|--.*|\?/g, (it) => (it === "?" ? `$${++count}` : it));
      statement = { text, name: known.size < MOST_PREPARED ? `s${known.size}` : undefined };
      if (statement.name) known.set(sql, statement);
    }
    return { name: statement.name, text: statement.text, values: params.map(storable) };
  };
}

export type Statements = ReturnType<typeof createStatements>;

export function queriesOn(
  target: Pick<pg.ClientBase, "query"> | pg.Pool,
  statements: Statements = createStatements(),
  fail: (error: unknown) => never = rethrow,
): Queries {
  const send = (sql: string, params: Param[]) => target.query(statements(sql, params));
  return {
    dialect: "postgres",
    all: (sql, ...params) => send(sql, params).then(({ rows }) => rows, fail),
    get: (sql, ...params) => send(sql, params).then(({ rows }) => rows[0], fail),
    run: (sql, ...params) => send(sql, params).then(({ rowCount }) => rowCount ?? 0, fail),
  };
}
