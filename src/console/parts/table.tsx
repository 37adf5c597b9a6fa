import type { ComponentChildren } from "preact";
import type { Loading } from "../hub.ts";
import { currentRoute, here } from "../route.ts";
import { Loaded } from "./layout.tsx";

interface TableProps<Row> {
  rows: Row[];
  id(row: Row): string | number;
  /** By heading. A heading that starts with `_` is for screen readers only. */
  columns: Record<string, (row: Row) => ComponentChildren>;
  empty: ComponentChildren;
}

/** On a phone, each row becomes a card. */
export function Table<Row>({ rows, id, columns, empty }: TableProps<Row>) {
  if (rows.length === 0) return <>{empty}</>;
  const cells = Object.entries(columns);
  return (
    <div class="card">
      <table class="listing">
        <thead>
          <tr>
            {cells.map(([heading]) => (
              <th key={heading} scope="col">
                {heading.startsWith("_") ? <span class="unseen">{heading.slice(1)}</span> : heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={id(row)}>
              {cells.map(([heading, cell]) => (
                <td key={heading} data-heading={heading.startsWith("_") ? undefined : heading}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

interface PagedProps<Data, Row> extends Omit<TableProps<Row>, "rows"> {
  of: Loading<Data & { next?: string | number }>;
  rows(data: Data): Row[];
  /** The name under which the address keeps the page. By default `before`. */
  pager?: string;
}

/** A listing's current page as a table, once it has been read. */
export function PagedTable<Data, Row>({ of, rows, pager, ...table }: PagedProps<Data, Row>) {
  return (
    <Loaded of={of}>
      {(data) => (
        <>
          <Table rows={rows(data)} {...table} />
          <Pager name={pager} next={data.next} />
        </>
      )}
    </Loaded>
  );
}

/** One page is shown at a time, so a listing stays light however long it is. */
export function Pager({ next, name = "before" }: { next?: string | number; name?: string }) {
  const paged = currentRoute().query[name];
  if (!paged && !next) return null;
  const toTop = () => name === "before" && document.querySelector("main")?.scrollTo(0, 0);
  return (
    <div class="pager">
      {paged && (
        <a class="button" href={here({ [name]: undefined })} onClick={toTop}>
          First page
        </a>
      )}
      {next && (
        <a class="button" href={here({ [name]: next })} onClick={toTop}>
          Next page
        </a>
      )}
    </div>
  );
}
