import type { Client } from "../../api/client.ts";
import type { ListedChannel, ListedIdentity } from "../../api/routes/directory.ts";
import { capital } from "../format.ts";
import { useAction, useGet } from "../hub.ts";
import { Action, Refusal, Search } from "../parts/controls.tsx";
import { Badge, Platform, Time, Who } from "../parts/labels.tsx";
import { Empty, Page, Section } from "../parts/layout.tsx";
import { PagedTable, Table } from "../parts/table.tsx";
import { href, type Route } from "../route.ts";

const GRANTS = ["admin", "member", "guest", "blocked"] as const;

export function PeoplePage({ query }: Route) {
  return (
    <Page title="People" about="Who may speak to the bot, and with which role.">
      <Pairings />
      <Identities q={query.q} before={query.before} />
      <Channels before={query.channels} />
    </Page>
  );
}

function Pairings() {
  const { data } = useGet("/v1/pairings");
  if (!data?.pairings.length) return null;
  const decide = (code: string, role: (typeof GRANTS)[number]) => (client: Client) =>
    client.request("POST", "/v1/pairings/{code}", { params: { code }, body: { role } });
  return (
    <Section title="Pairing requests" about="Strangers who wrote to the bot and were given a code.">
      <Table
        rows={data.pairings}
        id={(it) => it.code}
        columns={{
          Who: (it) => <Who name={it.name} id={it.identity} />,
          Code: (it) => <code>{it.code}</code>,
          Expires: (it) => <Time at={it.expiresAt} />,
          _Actions: ({ code }) => (
            <span class="row">
              <Action look="primary" run={decide(code, "member")}>
                Let in
              </Action>
              <Action run={decide(code, "guest")}>As guest</Action>
              <Action look="danger" run={decide(code, "blocked")}>
                Block
              </Action>
            </span>
          ),
        }}
        empty={null}
      />
    </Section>
  );
}

function Role({ id, name, role, source }: ListedIdentity) {
  const action = useAction();
  if (source === "config" || source === "token") {
    return (
      <span>
        {capital(role)} <small>by {source === "config" ? "PARTYLINE_ADMINS" : "its token"}</small>
      </span>
    );
  }
  const params = { identity: id };
  const current = source === "admin" ? role : "";
  function change({ currentTarget: select }: { currentTarget: HTMLSelectElement }) {
    const body = { role: GRANTS.find((grant) => grant === select.value) ?? null };
    // An arrow key changes a closed select at once, and must not make an admin on its way.
    if (body.role === "admin" && !confirm(`Make ${name} an admin?`)) select.value = current;
    else
      void action.run((client) =>
        client.request("PUT", "/v1/identities/{identity}/role", { params, body }),
      );
  }
  return (
    <>
      <select aria-label={`Role of ${name}`} value={current} onChange={change}>
        <option value="">
          {source === "default" ? `${capital(role)}, by default` : "Default"}
        </option>
        {GRANTS.map((grant) => (
          <option key={grant} value={grant}>
            {capital(grant)}
          </option>
        ))}
      </select>
      <Refusal error={action.error} />
    </>
  );
}

function Identities({ q, before }: Route["query"]) {
  const page = useGet("/v1/identities", { query: { q, before, limit: 25 } });
  return (
    <Section title="Roles" actions={<Search name="q" label="Search people" />}>
      <PagedTable
        of={page}
        rows={({ identities }) => identities}
        id={(it) => it.id}
        columns={{
          Who: (it) => <Who {...it} />,
          Platform: ({ id }) => <Platform name={id.slice(0, id.indexOf(":"))} />,
          Role: (it) => <Role {...it} />,
          "Last wrote": ({ seenAt }) => (seenAt ? <Time at={seenAt} /> : "Never"),
          _Actions: ({ id }) => <a href={href("memory", { identity: id })}>Their data</a>,
        }}
        empty={
          <Empty icon="person" title={q ? "Nobody matches" : "Nobody has written yet"}>
            People appear here once they have addressed the bot.
          </Empty>
        }
      />
    </Section>
  );
}

function Admission({ id, admitted, allowed }: ListedChannel) {
  if (allowed) return <small>by PARTYLINE_ALLOW</small>;
  const options = { params: { id }, body: { admitted: !admitted } };
  return (
    <Action run={(client) => client.request("PUT", "/v1/channels/{id}/admitted", options)}>
      {admitted ? "Close to strangers" : "Open to everyone"}
    </Action>
  );
}

function Channels({ before }: Route["query"]) {
  const page = useGet("/v1/channels", { query: { dm: false, before, limit: 25 } });
  return (
    <Section title="Channels" about="Anyone in an open channel may speak there.">
      <PagedTable
        of={page}
        rows={({ channels }) => channels}
        pager="channels"
        id={(it) => it.id}
        columns={{
          Channel: (it) => (
            <a class="quiet" href={href("conversations", { channel: it.id })}>
              <Who name={it.name} id={`${it.platform}:${it.platformId}`} />
            </a>
          ),
          Platform: (it) => <Platform name={it.platform} />,
          Agent: (it) => it.agent,
          "Who may speak": (it) =>
            it.admitted || it.allowed ? (
              <Badge tone="good">Everyone</Badge>
            ) : (
              <Badge>Known people</Badge>
            ),
          _Actions: (it) => <Admission {...it} />,
        }}
        empty={<Empty icon="bubbles" title="The bot has not been addressed in a channel yet" />}
      />
    </Section>
  );
}
