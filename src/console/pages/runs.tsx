import { count, duration, ENDINGS } from "../format.ts";
import { useGet } from "../hub.ts";
import { Filter } from "../parts/controls.tsx";
import { EndingBadge, Platform, Time } from "../parts/labels.tsx";
import { Empty, Page } from "../parts/layout.tsx";
import { PagedTable } from "../parts/table.tsx";
import { href, type Route } from "../route.ts";
import { RunPage } from "./run.tsx";

export function RunsPage(route: Route) {
  return route.id ? <RunPage {...route} /> : <Listing query={route.query} />;
}

function Listing({ query }: Pick<Route, "query">) {
  const page = useGet("/v1/runs", { query });
  const endings = Object.entries(ENDINGS).map(([ending, [label]]) => [ending, label] as const);
  const about = query.conversation ? (
    <>
      Those of <a href={href(`conversations/${query.conversation}`)}>one conversation</a>.
    </>
  ) : (
    "Each pass of the agent's loop, the latest first."
  );
  return (
    <Page
      title="Runs"
      about={about}
      actions={<Filter name="ending" label="Ending" options={[["", "Any ending"], ...endings]} />}
    >
      <PagedTable
        of={page}
        rows={({ runs }) => runs}
        id={(run) => run.id}
        columns={{
          "Asked by": (run) => (
            <a href={href(`runs/${run.id}`)}>
              <bdi>{run.requester.name}</bdi>
            </a>
          ),
          Platform: (run) => <Platform name={run.requester.platform} />,
          Agent: (run) => run.agent,
          Ending: (run) => <EndingBadge ending={run.ending} />,
          Took: (run) => run.finishedAt !== null && duration(run.finishedAt - run.startedAt),
          Tokens: ({ usage }) => usage && count(usage.input + usage.output),
          Started: (run) => <Time at={run.startedAt} />,
        }}
        empty={
          <Empty icon="pulse" title={query.ending ? "No run ended that way" : "No runs yet"}>
            A run starts when someone writes to the bot.
          </Empty>
        }
      />
    </Page>
  );
}
