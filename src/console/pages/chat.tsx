import { useRef, useState } from "preact/hooks";
import type { Client, ConversationRef } from "../../api/client.ts";
import { useGet } from "../hub.ts";
import { Composer } from "../parts/composer.tsx";
import { Loaded, Page, Section } from "../parts/layout.tsx";
import { href, type Route } from "../route.ts";
import { ConversationPage, type Sent, Unlogged } from "./conversation.tsx";
import { ConversationList } from "./conversations.tsx";

export function ChatPage({ id }: Route) {
  if (!id) return <NewChat />;
  const actions = (
    <a class="button" href={href("chat")}>
      New chat
    </a>
  );
  return <ConversationPage id={id} actions={actions} />;
}

function NewChat() {
  const agents = useGet("/v1/agents", { tick: 0 });
  const query = { mine: true, limit: 8 };
  const recent = useGet("/v1/conversations", { query }).data;
  const [chosen, choose] = useState<string>();
  const [command, setCommand] = useState<Sent>();
  const agent = chosen ?? agents.data?.agents[0]?.name ?? "";
  const started = useRef<ConversationRef>(undefined);

  async function send(client: Client, text: string, idempotencyKey: string) {
    if (started.current?.agent !== agent) started.current = await client.start(agent);
    const receipt = await client.send(started.current, text, { idempotencyKey });
    if (receipt.reply === undefined) location.assign(href(`chat/${started.current.id}`));
    else setCommand({ ...receipt, text });
  }

  return (
    <Page title="Chat" about="Talk to an agent as an admin, through the same API as any client.">
      <Loaded of={agents}>
        {({ agents }) => (
          <section class="new-chat">
            <div class="agents" role="radiogroup" aria-label="Agent">
              {agents.map(({ name, description }) => (
                <label key={name} class="card">
                  <input
                    type="radio"
                    name="agent"
                    checked={name === agent}
                    onChange={() => choose(name)}
                  />
                  <span class="stack">
                    <strong>{name}</strong>
                    {description && <small>{description}</small>}
                  </span>
                </label>
              ))}
            </div>
            {command && <Unlogged {...command} />}
            <Composer place="new" to={agent} send={send} />
          </section>
        )}
      </Loaded>
      {recent && recent.conversations.length > 0 && (
        <Section
          title="Your chats"
          actions={<a href={href("conversations", { mine: "true" })}>See all</a>}
        >
          <ConversationList conversations={recent.conversations} page="chat" />
        </Section>
      )}
    </Page>
  );
}
