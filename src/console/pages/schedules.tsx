import type { AnswerOf } from "../../api/client.ts";
import { capital, type Tone } from "../format.ts";
import { useGet } from "../hub.ts";
import { Action } from "../parts/controls.tsx";
import { Badge, Platform, Time } from "../parts/labels.tsx";
import { Empty, Page } from "../parts/layout.tsx";
import { PagedTable } from "../parts/table.tsx";
import { href, type Route } from "../route.ts";

type Schedule = AnswerOf<"GET", "/v1/schedules">["schedules"][number];

const TONES: Record<string, Tone> = {
  running: "busy",
  posting: "busy",
  succeeded: "good",
  waiting: "warn",
  missed: "warn",
  failed: "bad",
};

export function SchedulesPage({ query: { before } }: Route) {
  const page = useGet("/v1/schedules", { query: { before, limit: 50 } });
  return (
    <Page title="Schedules" about="Jobs from the config, from the API and from chat.">
      <PagedTable
        of={page}
        rows={({ schedules }) => schedules}
        id={(it) => it.id}
        columns={{
          Job: ({ prompt, owner, agent }) => (
            <span class="stack">
              <span dir="auto">{prompt}</span>
              <small>{agent ? `${agent}, for ${owner}` : `For ${owner}`}</small>
            </span>
          ),
          When: ({ when, timezone }) => (
            <span class="stack whole">
              <span class="id">{when}</span>
              <small>{timezone}</small>
            </span>
          ),
          To: ({ to }) => to && <Platform name={to.platform} />,
          Next: ({ paused, nextAt }) => {
            if (paused) return <Badge tone="warn">Paused</Badge>;
            return nextAt === null ? "Never" : <Time at={nextAt} />;
          },
          Last: (it) => <Last {...it} />,
          _Actions: (it) => <Controls {...it} />,
        }}
        empty={
          <Empty icon="clock" title="Nothing is scheduled">
            Ask an agent for a reminder, or add <code>schedules</code> to the config.
          </Empty>
        }
      />
    </Page>
  );
}

function Last({ status, last }: Schedule) {
  if (!status) return <small class="whole">Not yet</small>;
  const badge = <Badge tone={TONES[status]}>{capital(status)}</Badge>;
  return (
    <span class="stack">
      {last?.run ? <a href={href(`runs/${last.run}`)}>{badge}</a> : <span>{badge}</span>}
      {last?.error && <small>{last.error.message}</small>}
    </span>
  );
}

function Controls({ id, paused, source }: Schedule) {
  const params = { id };
  const body = { paused: !paused };
  return (
    <span class="row">
      <Action run={(client) => client.request("PATCH", "/v1/schedules/{id}", { params, body })}>
        {paused ? "Resume" : "Pause"}
      </Action>
      {source !== "config" && (
        <Action
          look="danger"
          confirm="Delete this job?"
          run={(client) => client.request("DELETE", "/v1/schedules/{id}", { params })}
        >
          Delete
        </Action>
      )}
    </span>
  );
}
