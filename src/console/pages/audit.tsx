import type { AnswerOf } from "../../api/client.ts";
import { toJson } from "../../protocol/readable.ts";
import { useGet } from "../hub.ts";
import { Action, download } from "../parts/controls.tsx";
import { Badge, Time } from "../parts/labels.tsx";
import { Empty, Page } from "../parts/layout.tsx";
import { PagedTable } from "../parts/table.tsx";
import { here, href, type Route } from "../route.ts";

type Entry = AnswerOf<"GET", "/v1/audit">["entries"][number];

function Narrow({ by, to }: { by: "action" | "identity"; to: string }) {
  return (
    <a class="quiet id" title="Show only these" href={here({ [by]: to, before: undefined })}>
      {to}
    </a>
  );
}

function Why({ why, detail }: Entry) {
  if (Object.keys(detail).length === 0) return <span dir="auto">{why}</span>;
  return (
    <details>
      <summary dir="auto">{why || "Details"}</summary>
      <pre>{toJson(detail)}</pre>
    </details>
  );
}

export function AuditPage({ query: { action, identity, before } }: Route) {
  const query = { action, identity };
  const page = useGet("/v1/audit", { query: { ...query, before, limit: 50 } });
  const filters = [action, identity].filter(Boolean).join(" · ");
  return (
    <Page
      title="Audit trail"
      about="Who did what, for whom and why. Click an action or a name to see only those."
      actions={
        <Action
          run={async (client) =>
            download("audit.jsonl", await client.open("GET", "/v1/audit.jsonl", { query }))
          }
        >
          Export
        </Action>
      }
    >
      {filters && (
        <div class="row toolbar">
          <Badge>{filters}</Badge>
          <a href={href("audit")}>Clear filters</a>
        </div>
      )}
      <PagedTable
        of={page}
        rows={({ entries }) => entries}
        id={(it) => it.id}
        columns={{
          Action: (it) => <Narrow by="action" to={it.action} />,
          By: (it) => <Narrow by="identity" to={it.actor} />,
          For: (it) => <Narrow by="identity" to={it.subject} />,
          Why: (it) => <Why {...it} />,
          When: (it) => <Time at={it.at} />,
          _Run: ({ run }) => run && <a href={href(`runs/${run}`)}>Run</a>,
        }}
        empty={
          <Empty icon="list" title="Nothing is recorded">
            Writes, approvals, handoffs and changes of access appear here.
          </Empty>
        }
      />
    </Page>
  );
}
