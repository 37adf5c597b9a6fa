import { useState } from "preact/hooks";
import type { Approval } from "../../api/client.ts";
import { toJson } from "../../protocol/readable.ts";
import { href } from "../route.ts";
import { Action } from "./controls.tsx";
import { Icon } from "./icon.tsx";
import { Time } from "./labels.tsx";

/** The exact call that waits, and the buttons that decide it. */
export function ApprovalCard({ approval, linked }: { approval: Approval; linked?: boolean }) {
  const { id, tool, input, why, requester, expiresAt, conversation } = approval;
  const [reason, setReason] = useState("");
  const given = reason.trim() || undefined;
  return (
    <article class="card padded approval" aria-label={`Approval of ${tool}`}>
      <h2>
        <Icon name="shield" /> <code>{tool}</code> needs approval
      </h2>
      <p class="about">
        Asked by <bdi>{requester.name}</bdi> ({requester.platform}:{requester.id}). Expires{" "}
        <Time at={expiresAt} />.{" "}
        {linked && <a href={href(`conversations/${conversation}`)}>Open the conversation</a>}
      </p>
      <p class="text" dir="auto">
        {why}
      </p>
      <pre>{toJson(input)}</pre>
      <div class="row">
        <input
          aria-label="Reason"
          placeholder="Reason (optional)"
          maxLength={500}
          value={reason}
          onInput={(event) => setReason(event.currentTarget.value)}
        />
        <Action look="primary" run={(client) => client.decide(id, "approve", given)}>
          Approve
        </Action>
        <Action look="danger" run={(client) => client.decide(id, "deny", given)}>
          Deny
        </Action>
      </div>
    </article>
  );
}
