import { useState } from "preact/hooks";
import type { Client } from "../../api/client.ts";
import type { ListedChannel } from "../../api/routes/directory.ts";
import { useGet } from "../hub.ts";
import { Action, download, Search } from "../parts/controls.tsx";
import { Badge, Time } from "../parts/labels.tsx";
import { Empty, Page } from "../parts/layout.tsx";
import { PagedTable } from "../parts/table.tsx";
import { href, type Route } from "../route.ts";

const ORIGINS = { told: "Was told", tool: "After a tool call", summary: "From a summary" };

export function MemoryPage({ query: { q, identity, before } }: Route) {
  const page = useGet("/v1/facts", { query: { q, identity, before, limit: 50 } });
  const channels = useGet("/v1/channels", { query: { dm: false, limit: 200 }, tick: 0 }).data
    ?.channels;
  return (
    <Page
      title="Memory"
      about="The facts that agents keep. Each stays in the DMs or channel that taught it."
    >
      {identity && <Person key={identity} identity={identity} />}
      <div class="row toolbar">
        <Search name="q" label="Search facts" />
        {identity && <a href={href("memory")}>Show everyone's</a>}
      </div>
      <PagedTable
        of={page}
        rows={({ facts }) => facts}
        id={(fact) => fact.id}
        columns={{
          Fact: ({ key, value }) => (
            <span class="stack">
              <small class="id">{key}</small>
              <span dir="auto">{value}</span>
            </span>
          ),
          "Kept for": ({ scope }) => <Scope scope={scope} channels={channels} />,
          Source: ({ conversation, origin }) => (
            <a href={href(`conversations/${conversation}`)}>{ORIGINS[origin]}</a>
          ),
          Learned: (fact) => <Time at={fact.at} />,
          _Actions: ({ id, key }) => (
            <Action
              look="danger"
              confirm={`Forget "${key}"?`}
              run={(client) =>
                client.request("DELETE", "/v1/facts/{id}", { params: { id: String(id) } })
              }
            >
              Forget
            </Action>
          ),
        }}
        empty={
          <Empty
            icon="bookmark"
            title={q || identity ? "No fact matches" : "Nothing is remembered yet"}
          >
            An agent keeps a fact when someone asks it to, or when it seems worth keeping.
          </Empty>
        }
      />
    </Page>
  );
}

/** A scope is an identity, a channel's id, or that and a thread. */
function Scope({ scope, channels }: { scope: string; channels?: ListedChannel[] }) {
  const [channel, thread] = scope.split("/");
  if (!scope.startsWith("ch_")) {
    return (
      <a class="id" href={href("memory", { identity: scope })}>
        {scope}
      </a>
    );
  }
  const name = channels?.find(({ id }) => id === channel)?.name ?? "a channel";
  return (
    <a href={href("conversations", { channel })}>{thread ? `A private thread in ${name}` : name}</a>
  );
}

function Person({ identity }: { identity: string }) {
  const [erased, setErased] = useState<string[]>();
  const options = { params: { identity }, timeoutMs: 300_000 };
  async function save(client: Client) {
    const response = await client.open("GET", "/v1/people/{identity}/export", options);
    await download(`${identity.replace(/\W/g, "-")}.json`, response);
  }
  async function erase(client: Client) {
    setErased((await client.request("DELETE", "/v1/people/{identity}", options)).identities);
  }
  return (
    <div class="card padded heading">
      <div>
        <h2>
          The data of <code>{identity}</code>
        </h2>
        <p class="about">Their messages, files and facts, on all their linked identities.</p>
        <p role="status">{erased && <Badge tone="good">Erased: {erased.join(", ")}</Badge>}</p>
      </div>
      <div class="row">
        <Action run={save}>Export</Action>
        <Action
          look="danger"
          confirm={`Erase all data of ${identity}? This cannot be undone.`}
          run={erase}
        >
          Erase
        </Action>
      </div>
    </div>
  );
}
