import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Client } from "../../api/client.ts";
import { useAction } from "../hub.ts";
import { Problem } from "./layout.tsx";

interface ComposerProps {
  /** Names the place, under which unsent text is kept across a reload. */
  place: string;
  to: string;
  send(client: Client, text: string, idempotencyKey: string): Promise<void>;
  children?: ComponentChildren;
}

// `randomUUID` exists only on HTTPS and loopback.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function Composer({ place, to, send, children }: ComposerProps) {
  const storage = `partyline.unsent.${place}`;
  const [text, setText] = useState(sessionStorage.getItem(storage) ?? "");
  // Text that is sent again after a failure keeps its key, and so cannot arrive twice.
  const key = useRef(newKey());
  const field = useRef<HTMLTextAreaElement>(null);
  const action = useAction();
  useEffect(() => field.current?.focus(), []);

  function write(value: string) {
    key.current = newKey();
    setText(value);
    if (value) sessionStorage.setItem(storage, value);
    else sessionStorage.removeItem(storage);
  }

  function submit(event: Event) {
    event.preventDefault();
    if (!text.trim()) return;
    void action.run(async (client) => {
      await send(client, text, key.current);
      // What was typed meanwhile stays.
      const now = field.current?.value ?? text;
      write(now.startsWith(text) ? now.slice(text.length) : now);
    });
  }

  return (
    <form class="composer" onSubmit={submit}>
      <Problem error={action.error} />
      <div class="card">
        <textarea
          ref={field}
          rows={1}
          dir="auto"
          aria-label="Message"
          placeholder={`Message ${to}`}
          value={text}
          onInput={(event) => write(event.currentTarget.value)}
          onKeyDown={(event) => {
            if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
          }}
        />
        {children}
        <button type="submit" class="primary" aria-busy={action.busy} disabled={!text.trim()}>
          Send
        </button>
      </div>
    </form>
  );
}
