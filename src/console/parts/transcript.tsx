import { type ComponentChildren, Fragment } from "preact";
import type { ConversationRef } from "../../api/client.ts";
import type { Ignored, ListedDelivery } from "../../api/routes/unanswered.ts";
import type { Event, EventOf } from "../../protocol/index.ts";
import { duration, tokens } from "../format.ts";
import { href } from "../route.ts";
import { Delivery } from "./delivery.tsx";
import { Call, callStates, FileButton, noteOf, Words } from "./events.tsx";
import { Icon, type IconName } from "./icon.tsx";
import { EndingBadge, Time } from "./labels.tsx";

interface BubbleProps {
  speaker: string;
  agent?: boolean;
  aside?: ComponentChildren;
  children: ComponentChildren;
}

export function Bubble({ speaker, agent, aside, children }: BubbleProps) {
  return (
    <article class={agent ? "message agent" : "message"}>
      <span class="avatar" aria-hidden="true">
        {agent ? <Icon name="spark" /> : [...speaker][0]?.toUpperCase()}
      </span>
      <div>
        <header>
          <bdi>{speaker}</bdi> <small>{aside}</small>
        </header>
        {children}
      </div>
    </article>
  );
}

function Note({ icon, text }: { icon: IconName; text: string }) {
  return (
    <p class="note">
      <Icon name={icon} /> <span>{text}</span>
    </p>
  );
}

function Outcome({ event, began }: { event: EventOf<"agent.run.finished">; began?: number }) {
  const { reason, usage, error, run, at } = event;
  return (
    <p class="note outcome">
      {reason !== "answered" && <EndingBadge ending={reason} />}
      {error && <span>{error.message}</span>}
      {began !== undefined && <span>{duration(at - began)}</span>}
      <span>{tokens(usage)}</span>
      <a href={href(`runs/${run}`)}>
        {reason === "answered" ? "Why this answer?" : "What happened?"}
      </a>
    </p>
  );
}

interface TranscriptProps {
  of: ConversationRef;
  events: Event[];
  ignored: Ignored[];
  deliveries: ListedDelivery[];
}

/** The log as people read it, with what was ignored or not delivered in its place in time. */
export function Transcript({ of, events, ignored, deliveries }: TranscriptProps) {
  const stateOf = callStates(events);
  const began = new Map<string | undefined, number>();

  function show(event: Event): ComponentChildren {
    switch (event.type) {
      case "agent.run.started":
        began.set(event.run, event.at);
        return undefined;
      case "agent.run.finished":
        return <Outcome event={event} began={began.get(event.run)} />;
      case "agent.file.sent":
        return (
          <p class="note">
            <FileButton of={of} blob={event.blob} name={event.name} />
          </p>
        );
      case "agent.message.created": {
        const { role, author, agent, calls } = event.message;
        return (
          <Bubble
            speaker={author?.name ?? agent ?? "Partyline"}
            agent={role === "assistant"}
            aside={<Time at={event.at} />}
          >
            <Words of={of} event={event} />
            {calls?.map((call) => (
              <Call key={call.id} of={of} call={call} state={stateOf(event.run, call)} />
            ))}
          </Bubble>
        );
      }
      default: {
        const note = noteOf(event);
        return note && <Note {...note} />;
      }
    }
  }

  const [first] = events;
  const since = first && first.seq > 1 ? first.at : 0;
  const entries = [
    ...events.map((event) => ({ key: `event ${event.seq}`, at: event.at, node: show(event) })),
    ...ignored.map(({ position, at, name, reason }) => ({
      key: `ignored ${position}`,
      at,
      node: <Note icon="mute" text={`Ignored a message from ${name ?? "someone"}. ${reason}`} />,
    })),
    ...deliveries
      .filter(({ state }) => state === "failed")
      .map((letter) => ({ key: letter.id, at: letter.at, node: <Delivery {...letter} /> })),
  ];
  // The nodes' clocks may differ, and the log's own order must hold all the same.
  const log = entries.slice(0, events.length);
  for (const extra of entries.slice(events.length)) {
    if (extra.at >= since) log.splice(log.findLastIndex(({ at }) => at <= extra.at) + 1, 0, extra);
  }
  return <>{log.map(({ key, node }) => node && <Fragment key={key}>{node}</Fragment>)}</>;
}
