import type { Ignored } from "../../api/routes/unanswered.ts";
import { useGet } from "../hub.ts";
import { Retry } from "../parts/delivery.tsx";
import { Platform, Time, Who } from "../parts/labels.tsx";
import { Empty, Page, Section } from "../parts/layout.tsx";
import { PagedTable } from "../parts/table.tsx";
import { href, type Route } from "../route.ts";

function Where({ platform, conversation }: Pick<Ignored, "platform" | "conversation">) {
  return (
    <span class="row whole">
      <Platform name={platform} />
      {conversation && <a href={href(`conversations/${conversation}`)}>Conversation</a>}
    </span>
  );
}

/** Why it said nothing. */
export function UnansweredPage({ query }: Route) {
  const failed = useGet("/v1/deliveries", { query: { before: query.failed, limit: 10 } });
  const ignored = useGet("/v1/ignored", { query: { before: query.ignored, limit: 25 } });
  return (
    <Page title="Unanswered" about="Why the bot said nothing.">
      <Section
        title="Failed deliveries"
        about="The answer was written, but the platform did not take it."
      >
        <PagedTable
          of={failed}
          rows={({ deliveries }) => deliveries}
          pager="failed"
          id={(it) => it.id}
          columns={{
            Cause: (it) => it.error,
            Where: (it) => <Where {...it} />,
            When: (it) => <Time at={it.settledAt ?? it.at} />,
            _Actions: (it) => <Retry id={it.id} />,
          }}
          empty={<Empty icon="check" title="No delivery has failed" />}
        />
      </Section>
      <Section title="Ignored messages" about="The reason is kept, and the text is not.">
        <PagedTable
          of={ignored}
          rows={({ ignored }) => ignored}
          pager="ignored"
          id={(it) => it.position}
          columns={{
            Reason: (it) => it.reason,
            From: ({ name, identity }) =>
              identity && (
                <a class="quiet" href={href("people", { q: identity })}>
                  <Who name={name} id={identity} />
                </a>
              ),
            Where: (it) => <Where {...it} />,
            When: (it) => <Time at={it.at} />,
          }}
          empty={<Empty icon="check" title="No message has been ignored" />}
        />
      </Section>
      <Section title="Not listed here?">
        <ul class="card padded hints">
          <li>
            In a channel, a message that does not mention the bot or reply to it leaves no trace.
          </li>
          <li>
            The platform may not be reaching the hub. See its health on the{" "}
            <a href={href("")}>overview</a>, then run <code>partyline doctor</code>.
          </li>
          <li>
            The run may <a href={href("conversations", { running: "true" })}>still be going</a>, be{" "}
            <a href={href("approvals")}>waiting for approval</a>, or{" "}
            <a href={href("runs", { ending: "failed" })}>have failed</a>.
          </li>
        </ul>
      </Section>
    </Page>
  );
}
