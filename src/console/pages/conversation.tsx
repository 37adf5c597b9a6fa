import type { ComponentChildren } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import type { Client } from "../../api/client.ts";
import type { ListedConversation } from "../../api/routes/listings.ts";
import { plural } from "../format.ts";
import { useGet } from "../hub.ts";
import { useLog } from "../log.ts";
import { ApprovalCard } from "../parts/approval.tsx";
import { Composer } from "../parts/composer.tsx";
import { Action } from "../parts/controls.tsx";
import { Badge, Platform } from "../parts/labels.tsx";
import { Loaded, Page } from "../parts/layout.tsx";
import { Markdown } from "../parts/markdown.tsx";
import { Bubble, Transcript } from "../parts/transcript.tsx";
import { href } from "../route.ts";

/** A message of ours that is not in the log: it is queued, or it was a command. */
export interface Sent {
  id: string;
  text: string;
  reply?: string;
}

interface Props {
  id: string;
  actions?: ComponentChildren;
}

/** One conversation, live. In one that the reader began, they can write too. */
export function ConversationPage({ id, actions }: Props) {
  const listed = useGet("/v1/conversations/{id}", { params: { id } });
  if (listed.data) return <Conversation listed={listed.data} actions={actions} />;
  return (
    <Page title="Conversation" actions={actions}>
      <Loaded of={listed}>{() => null}</Loaded>
    </Page>
  );
}

function Conversation({ listed, actions }: { listed: ListedConversation } & Omit<Props, "id">) {
  const { id, firstAgent: agent, mine } = listed;
  const of = { agent, id };
  const log = useLog(of);
  const { events, draft } = log.data ?? {};
  const [sent, setSent] = useState<Sent[]>([]);
  const scroller = useRef<HTMLDivElement>(null);
  const tick = `${events?.at(-1)?.seq} ${sent.at(-1)?.id}`;
  const state = useGet("/v1/agents/{agent}/conversations/{id}/state", { params: of, tick }).data;
  const ignored = useGet("/v1/ignored", { query: { conversation: id } }).data;
  const letters = useGet("/v1/deliveries", { query: { conversation: id } }).data;
  const active = state?.agent ?? listed.agent;

  // A delta leaves all this as it is.
  const transcript = useMemo(
    () => (
      <Transcript
        of={of}
        events={events ?? []}
        ignored={ignored?.ignored ?? []}
        deliveries={letters?.deliveries ?? []}
      />
    ),
    [events, JSON.stringify([ignored, letters])],
  );
  const unlogged = sent.filter(
    ({ id }) => !events?.some((it) => it.type === "agent.message.created" && it.message.id === id),
  );
  const others = (state?.waiting ?? 0) - unlogged.filter((it) => it.reply === undefined).length;

  async function send(client: Client, text: string, idempotencyKey: string) {
    const receipt = await client.send(of, text, { idempotencyKey });
    setSent([...unlogged.filter((it) => it.reply === undefined), { ...receipt, text }]);
    scroller.current?.scrollTo(0, 0);
  }

  const stop = state?.run && (
    <Action look="danger" run={(client) => client.stop(of)}>
      Stop
    </Action>
  );
  return (
    <Page
      fills
      title={listed.title || "Conversation"}
      about={
        <span class="row">
          <Platform name={listed.platform} />
          <a href={href("conversations", { channel: listed.channel })}>
            <bdi>{listed.dmWith ? `DM with ${listed.channelName}` : listed.channelName}</bdi>
          </a>
          <Badge>{active}</Badge>
        </span>
      }
      actions={
        <>
          {!mine && stop}
          <a class="button" href={href("runs", { conversation: id })}>
            Runs
          </a>
          {actions}
        </>
      }
    >
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so a keyboard must reach it */}
      <div class="scroller" ref={scroller} tabIndex={0} role="log" aria-label="Messages">
        <div class="transcript">
          <Loaded of={log}>
            {({ next }) => (
              <>
                {next !== undefined && (
                  <div class="earlier">
                    <Action run={log.showEarlier}>Show earlier</Action>
                  </div>
                )}
                {state?.summary && (
                  <details class="call">
                    <summary>The summary that the agent has of earlier messages</summary>
                    <pre>{state.summary}</pre>
                  </details>
                )}
                {transcript}
                {draft && (
                  <div aria-busy="true">
                    <Bubble agent speaker={active} aside="writing">
                      <Markdown text={(draft.from > 0 ? "…" : "") + draft.text} />
                    </Bubble>
                  </div>
                )}
                {state?.run && !draft && <p class="note working">{active} is working</p>}
                {state?.approvals.map((it) => (
                  <ApprovalCard key={it.id} approval={it} />
                ))}
                {unlogged.map((it) => (
                  <Unlogged key={it.id} {...it} />
                ))}
                {others > 0 && <p class="note">{plural(others, "message")} in the queue</p>}
              </>
            )}
          </Loaded>
        </div>
      </div>
      {mine && (
        <Composer place={id} to={active} send={send}>
          {stop}
        </Composer>
      )}
    </Page>
  );
}

export function Unlogged({ text, reply }: Sent) {
  return (
    <>
      <Bubble speaker="You" aside={reply === undefined && "queued"}>
        <p class="text">{text}</p>
      </Bubble>
      {reply && (
        <Bubble agent speaker="Partyline">
          <Markdown text={reply} />
        </Bubble>
      )}
    </>
  );
}
