import type { Overview } from "../../api/routes/overview.ts";
import { compact, cost, count, duration, platformName, plural } from "../format.ts";
import { useGet } from "../hub.ts";
import { Chart } from "../parts/chart.tsx";
import { Filter } from "../parts/controls.tsx";
import { Icon } from "../parts/icon.tsx";
import { Badge, Time } from "../parts/labels.tsx";
import { Loaded, Page, Section } from "../parts/layout.tsx";
import { Markdown } from "../parts/markdown.tsx";
import { href, type Route } from "../route.ts";

/** Charts cost the hub more than the rest, so they are read less often. */
const CHARTS_MS = 15_000;

const STEPS = {
  model: "Choose a model",
  platform: "Connect a chat platform",
  admin: "Become the admin",
  answer: "Get a first answer",
};

const STATES = {
  up: ["Receiving", "good"],
  connecting: ["Connecting", "busy"],
  down: ["Reconnecting", "warn"],
  failed: ["Needs you", "bad"],
} as const;

export function OverviewPage({ query }: Route) {
  const overview = useGet("/v1/overview");
  const range = query.range === "week" ? "week" : "day";
  const tick = Math.floor(Date.now() / CHARTS_MS);
  const series = useGet("/v1/overview", { query: { range }, tick });
  return (
    <Page title="Overview" about="How the hub is doing, and what waits for you.">
      <Loaded of={overview}>
        {(data) => (
          <>
            {data.setup.some(({ done }) => !done) && <Setup steps={data.setup} />}
            <Tiles {...data} />
            {data.adapters.length > 0 && <Adapters adapters={data.adapters} />}
            <Section
              title="Activity"
              actions={
                <Filter
                  name="range"
                  label="Period"
                  options={[
                    ["", "Last 24 hours"],
                    ["week", "Last 7 days"],
                  ]}
                />
              }
            >
              <Loaded of={series}>
                {(data) => <Charts {...data} weekly={range === "week"} />}
              </Loaded>
            </Section>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Setup({ steps }: { steps: Overview["setup"] }) {
  const finished = steps.filter(({ done }) => done).length;
  return (
    <Section title="Finish setting up" about={`${finished} of ${steps.length} steps are done.`}>
      <ol class="card setup">
        {steps.map(({ step, done, how }, index) => (
          <li key={step} class={done ? "done" : undefined}>
            <span class="avatar">{done ? <Icon name="check" /> : index + 1}</span>
            <div>
              <strong>{STEPS[step]}</strong>
              {how ? <Markdown text={how} /> : <span class="unseen">: done</span>}
            </div>
          </li>
        ))}
      </ol>
    </Section>
  );
}

function Tiles({ load, waiting }: Overview) {
  const tiles = [
    ["Running now", load.running, href("conversations", { running: "true" }), "busy"],
    ["Approvals waiting", waiting.approvals, href("approvals"), "warn"],
    ["Pairing requests", waiting.pairings, href("people"), "warn"],
    ["Failed deliveries", waiting.undelivered, href("unanswered"), "bad"],
  ] as const;
  return (
    <div class="tiles">
      {tiles.map(([label, value, link, tone]) => (
        <a key={label} class="card padded" href={link}>
          <small>{label}</small>
          <strong class={value > 0 ? tone : undefined}>{count(value)}</strong>
        </a>
      ))}
    </div>
  );
}

function Adapters({ adapters }: Pick<Overview, "adapters">) {
  return (
    <Section title="Platforms">
      <div class="thirds">
        {adapters.map(({ platform, state, since, problem }) => (
          <article key={platform} class="card padded adapter" aria-label={platformName(platform)}>
            <header>
              <h3 class="platform" data-platform={platform}>
                {platformName(platform)}
              </h3>
              <Badge tone={STATES[state][1]}>{STATES[state][0]}</Badge>
            </header>
            <small>
              Last change: <Time at={since} />
            </small>
            {problem && <p class={`notice ${STATES[state][1]}`}>{problem}</p>}
          </article>
        ))}
      </div>
    </Section>
  );
}

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);
const labeller = (options: Intl.DateTimeFormatOptions) =>
  new Intl.DateTimeFormat(undefined, options).format;

function Charts({ traffic = [], spend = [], weekly }: Overview & { weekly: boolean }) {
  const period = labeller({ hour: "numeric", weekday: weekly ? "short" : undefined });
  const day = labeller({ month: "short", day: "numeric", timeZone: "UTC" });
  const latest = traffic.findLast(({ medianMs }) => medianMs !== null)?.medianMs ?? undefined;
  const priced = spend.some((it) => it.cost > 0);
  const used = sum(spend.map((it) => it.tokens));
  return (
    <div class="thirds">
      <Chart
        title="Traffic"
        look="traffic"
        headline={plural(sum(traffic.map(({ runs }) => runs)), "run")}
        legend={["Runs", "Failed"]}
        format={compact}
        bars={traffic.map(({ at, runs, failed }) => ({
          label: period(at),
          whole: runs,
          part: failed,
          reading: `${plural(runs, "run")}, ${count(failed)} failed`,
        }))}
      />
      <Chart
        title="Latency, latest median"
        look="latency"
        headline={latest === undefined ? "–" : duration(latest)}
        legend={["95th percentile", "Median"]}
        format={duration}
        bars={traffic.map(({ at, medianMs, p95Ms }) => ({
          label: period(at),
          whole: p95Ms ?? 0,
          part: medianMs ?? 0,
          reading: `median ${duration(medianMs ?? 0)}, 95th ${duration(p95Ms ?? 0)}`,
        }))}
      />
      <Chart
        title="Spend, 30 days"
        look="spend"
        headline={priced ? cost(sum(spend.map((it) => it.cost))) : `${compact(used)} tokens`}
        legend={[priced ? `At your prices, for ${compact(used)} tokens` : "Tokens a day"]}
        format={priced ? cost : compact}
        bars={spend.map((it) => ({
          label: day(Date.parse(it.day)),
          whole: priced ? it.cost : it.tokens,
          reading: `${priced ? `${cost(it.cost)} for ` : ""}${compact(it.tokens)} tokens`,
        }))}
      />
    </div>
  );
}
