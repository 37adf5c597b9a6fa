import type { ComponentChildren } from "preact";
import type { Client, ConversationRef, RunDetail } from "../../api/client.ts";
import type { Event, Step } from "../../protocol/index.ts";
import { cost, count, duration, ENDINGS, moment } from "../format.ts";
import { useGet } from "../hub.ts";
import { Action } from "../parts/controls.tsx";
import { Delivery } from "../parts/delivery.tsx";
import { Call, callStates, FileButton, noteOf, Words } from "../parts/events.tsx";
import { Icon, type IconName } from "../parts/icon.tsx";
import { EndingBadge, Platform } from "../parts/labels.tsx";
import { Loaded, Page, Problem, Section } from "../parts/layout.tsx";
import { Prompt } from "../parts/prompt.tsx";
import { Replay } from "../parts/replay.tsx";
import { here, href, type Route } from "../route.ts";

/** Why it said that: each step of a run, beside what the model was sent. */
export function RunPage({ id, query }: Route) {
  const run = useGet("/v1/runs/{id}", { params: { id } });
  const { conversation, parent, ending } = run.data ?? {};
  async function fork(client: Client) {
    const made = await client.request("POST", "/v1/runs/{id}/fork", { params: { id } });
    location.assign(href(`chat/${made.id}`));
  }
  return (
    <Page
      title="Run"
      about={<span class="id">{id}</span>}
      actions={
        conversation && (
          <>
            {parent && (
              <a class="button" href={href(`runs/${parent}`)}>
                Parent run
              </a>
            )}
            <a class="button" href={href(`conversations/${conversation}`)}>
              Conversation
            </a>
            {ending && <Action run={fork}>Fork into a chat</Action>}
          </>
        )
      }
    >
      <Loaded of={run}>{(data) => <Run run={data} step={query.step} />}</Loaded>
    </Page>
  );
}

function Run({ run, step }: { run: RunDetail; step: string | undefined }) {
  const { id, requester, usage, startedAt, finishedAt, events } = run;
  const listed = useGet("/v1/conversations/{id}", { params: { id: run.conversation }, tick: 0 });
  const steps = events.filter((it) => it.type === "agent.message.created" && it.step);
  const shown = (steps.find(({ seq }) => String(seq) === step) ?? steps.at(-1))?.seq;
  const facts: Record<string, ComponentChildren> = {
    Ending: <EndingBadge ending={run.ending} />,
    "Asked by": <bdi title={`${requester.platform}:${requester.id}`}>{requester.name}</bdi>,
    On: <Platform name={run.address.platform} />,
    Started: moment(startedAt),
    Took: finishedAt === null ? "…" : duration(finishedAt - startedAt),
    Tokens: `${count(usage.input)} in, ${count(usage.output)} out`,
    ...(usage.cost > 0 && { Cost: cost(usage.cost) }),
  };
  return (
    <>
      <dl class="card padded facts">
        {Object.entries(facts).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <div class="halves">
        <Section title="Timeline">
          <Loaded of={listed}>
            {({ id, firstAgent }) => (
              <Timeline run={run} of={{ id, agent: firstAgent }} shown={shown} />
            )}
          </Loaded>
        </Section>
        <Prompt run={id} seq={shown} steps={steps.length} />
      </div>
      {run.ending && <Replay run={id} />}
    </>
  );
}

interface MomentProps {
  icon: IconName;
  title: ComponentChildren;
  /** Milliseconds since the run began. */
  after?: number;
  children?: ComponentChildren;
}

function Moment({ icon, title, after, children }: MomentProps) {
  return (
    <li>
      <span class="avatar">
        <Icon name={icon} />
      </span>
      <div>
        <header>
          <div>{title}</div>
          {after !== undefined && <small>+{duration(after)}</small>}
        </header>
        {children}
      </div>
    </li>
  );
}

function StepFacts({ step, seq, shown }: { step: Step; seq: number; shown: boolean }) {
  const { input, cached, output } = step.usage;
  const used = `${count(input)} in${cached ? ` (${count(cached)} cached)` : ""}, ${count(output)} out`;
  const reveal = () => document.querySelector(".prompt")?.scrollIntoView({ block: "nearest" });
  return (
    <small class="row">
      {[step.model, duration(step.ms), used].join(" · ")}
      <a href={here({ step: seq })} aria-current={shown} onClick={reveal}>
        {shown ? "Prompt shown" : "Show prompt"}
      </a>
    </small>
  );
}

function Timeline({ run, of, shown }: { run: RunDetail; of: ConversationRef; shown?: number }) {
  const letters = useGet("/v1/deliveries", { query: { run: run.id } });
  const stateOf = callStates(run.events);

  function show(event: Event) {
    const at = { key: event.seq, after: event.at - run.startedAt };
    switch (event.type) {
      case "agent.message.created": {
        const { message, step, seq } = event;
        const speaker = message.author?.name ?? message.agent ?? "Partyline";
        const icon = message.role === "user" ? "person" : "spark";
        return (
          <Moment {...at} icon={icon} title={<bdi class="speaker">{speaker}</bdi>}>
            {step && <StepFacts step={step} seq={seq} shown={seq === shown} />}
            <Words of={of} event={event} />
            {message.calls?.map((call) => (
              <Call key={call.id} open of={of} call={call} state={stateOf(run.id, call)} />
            ))}
          </Moment>
        );
      }
      case "agent.file.sent":
        return (
          <Moment {...at} icon="file" title="Sent a file">
            <FileButton of={of} blob={event.blob} name={event.name} />
          </Moment>
        );
      case "agent.run.finished":
        return (
          <Moment {...at} icon={event.error ? "alert" : "check"} title={ENDINGS[event.reason][0]}>
            <Problem error={event.error?.message} />
          </Moment>
        );
      default: {
        const note = noteOf(event);
        return note && <Moment {...at} icon={note.icon} title={note.text} />;
      }
    }
  }

  return (
    <ol class="card padded timeline">
      {run.events.map(show)}
      {letters.data?.deliveries.toReversed().map((letter) => (
        <Moment key={letter.id} icon="arrow" title={<Delivery {...letter} />} />
      ))}
    </ol>
  );
}
