import type { ListedConversation } from "../../api/routes/listings.ts";
import { platformName } from "../format.ts";
import { useGet } from "../hub.ts";
import { Filter, Search } from "../parts/controls.tsx";
import { EndingBadge, Platform, Time } from "../parts/labels.tsx";
import { Empty, Loaded, Page } from "../parts/layout.tsx";
import { Pager } from "../parts/table.tsx";
import { href, type Route } from "../route.ts";
import { ConversationPage } from "./conversation.tsx";

export function ConversationsPage({ id, query }: Route) {
  return id ? <ConversationPage id={id} /> : <Listing query={query} />;
}

function Listing({ query }: Pick<Route, "query">) {
  // A search costs the hub more than a listing, so its results stand still.
  const page = useGet("/v1/conversations", { query, tick: query.q ? 0 : undefined });
  const adapters = useGet("/v1/overview", { tick: 0 }).data?.adapters ?? [];
  const platforms = [...adapters.map(({ platform }) => platform), "api"];
  const filtered = Object.keys(query).some((name) => name !== "before");
  return (
    <Page title="Conversations" about="From every platform, the latest activity first.">
      <div class="row toolbar">
        <Search name="q" label="Search messages and names" />
        <Filter
          name="platform"
          label="Platform"
          options={[
            ["", "All platforms"],
            ...platforms.map((it) => [it, platformName(it)] as const),
          ]}
        />
        <Filter
          name="running"
          label="State"
          options={[
            ["", "Any state"],
            ["true", "Running now"],
          ]}
        />
        {filtered && <a href={href("conversations")}>Clear filters</a>}
      </div>
      <Loaded of={page}>
        {({ conversations, next }) => {
          if (conversations.length > 0) {
            return (
              <>
                <ConversationList conversations={conversations} page="conversations" />
                <Pager next={next} />
              </>
            );
          }
          return filtered ? (
            <Empty icon="search" title="No conversation matches">
              Messages that were ignored are under <a href={href("unanswered")}>Unanswered</a>.
            </Empty>
          ) : (
            <Empty icon="bubbles" title="No conversations yet">
              Mention the bot, send it a DM, or <a href={href("chat")}>chat with it here</a>.
            </Empty>
          );
        }}
      </Loaded>
    </Page>
  );
}

export function ConversationList(props: { conversations: ListedConversation[]; page: string }) {
  return (
    <ul class="card conversations">
      {props.conversations.map((it) => (
        <li key={it.id}>
          <a href={href(`${props.page}/${it.id}`)}>
            <strong dir="auto">
              {it.title || (it.version > 0 ? "Untitled" : "No messages yet")}
            </strong>
            <span class="when">
              {(it.run || (it.ending && it.ending !== "answered")) && (
                <EndingBadge ending={it.run ? null : (it.ending ?? null)} />
              )}
              <Time at={it.updatedAt} />
            </span>
            <span class="last">{it.last?.text && `${it.last.speaker}: ${it.last.text}`}</span>
            <span class="where">
              <bdi>{it.dmWith ? `DM with ${it.channelName}` : it.channelName}</bdi>
              <Platform name={it.platform} />
            </span>
          </a>
        </li>
      ))}
    </ul>
  );
}
