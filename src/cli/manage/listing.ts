import { type Command, InvalidArgumentError } from "commander";
import stringWidth from "string-width";
import type { AnswerOf, Client, PathOf, RequestOptions } from "../../api/client.ts";
import { toJson } from "../../protocol/readable.ts";
import { oneLine, paint } from "../terminal.ts";
import { hubCommand, JSON_FLAG } from "./command.ts";

const ROWS = 50;
/** The most that every listing route gives at once. */
const PAGE = 200;
const CELL = 60;

type Columns<Row> = Record<string, (row: Row) => string | number | null | undefined>;

export interface Listing<Path extends PathOf<"GET">, Row> {
  /** The command's name. By default `list`. */
  name?: string;
  what: string;
  route: Path;
  rows(answer: AnswerOf<"GET", Path>): Row[];
  columns: Columns<Row>;
}

type Flags = { json?: boolean; limit: number; search?: string };

/** Adds a command that lists a route's rows. Any option added to it goes into the query. */
export function listCommand<Path extends PathOf<"GET">, Row>(
  parent: Command,
  listing: Listing<Path, Row>,
): Command {
  return hubCommand<Flags>(parent, listing.name ?? "list", listing.what, async (hub, flags) => {
    const { json, limit, search: q, ...query } = flags;
    const { rows, more } = await fetchRows(hub, listing, { ...query, q }, limit);
    if (json) console.log(toJson(rows));
    else console.log(rows.length > 0 ? table(rows, listing.columns) : "There are none.");
    if (more) console.error(`These are the first ${limit}. Raise --limit for more.`);
  })
    .option("-n, --limit <rows>", "the most rows to show", count, ROWS)
    .option(...JSON_FLAG);
}

async function fetchRows<Path extends PathOf<"GET">, Row>(
  hub: Client,
  listing: Listing<Path, Row>,
  filter: RequestOptions["query"],
  most: number,
) {
  type Page = AnswerOf<"GET", Path> & { next?: string | number };
  const rows: Row[] = [];
  let before: string | number | undefined;
  do {
    const query = { ...filter, before, limit: Math.min(PAGE, most + 1 - rows.length) };
    const page = await hub.request<Page>("GET", listing.route, { query });
    rows.push(...listing.rows(page));
    before = page.next;
  } while (before !== undefined && rows.length <= most);
  return { rows: rows.slice(0, most), more: rows.length > most };
}

export function count(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Give a whole number over 0.");
  return Number(text);
}

function table<Row>(rows: Row[], columns: Columns<Row>): string {
  const cells = Object.entries(columns).map(([heading, cell], index) => {
    // The first column names the row, and is never cut.
    const texts = rows.map((row) => oneLine(String(cell(row) ?? "-"), index ? CELL : 1000));
    const column = [heading.toUpperCase(), ...texts];
    const width = column.reduce((most, text) => Math.max(most, stringWidth(text)), 0);
    return column.map((text) => text + " ".repeat(width - stringWidth(text)));
  });
  const line = (at: number) =>
    cells
      .map((column) => column[at])
      .join("  ")
      .trimEnd();
  return [paint("bold", line(0)), ...rows.map((_, at) => line(at + 1))].join("\n");
}

/** A time on this machine's clock, as 2027-03-14 02:30. */
export function when(at: number | null | undefined): string | undefined {
  return at
    ? new Date(at).toLocaleString("sv", { dateStyle: "short", timeStyle: "short" })
    : undefined;
}
