import type { ComponentChildren } from "preact";
import type { Ending } from "../../protocol/index.ts";
import { ENDINGS, moment, platformName, relative, type Tone } from "../format.ts";
import { useHub } from "../hub.ts";

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** A run without an ending is still going. */
export function EndingBadge({ ending }: { ending: Ending | null }) {
  const [label, tone] = ending ? ENDINGS[ending] : (["Running", "busy"] as const);
  return <Badge tone={tone}>{label}</Badge>;
}

export function Platform({ name }: { name: string }) {
  return (
    <span class="platform" data-platform={name}>
      {platformName(name)}
    </span>
  );
}

export function Time({ at }: { at: number }) {
  // Each pulse renders it again, which keeps "2 min ago" true.
  useHub();
  return (
    <time dateTime={new Date(at).toISOString()} title={moment(at)}>
      {relative(at)}
    </time>
  );
}

/** A name can be anything that its owner likes, so the id stands with it. */
export function Who({ name, id }: { name: string | null; id: string | null }) {
  return (
    <span class="stack">
      <bdi>{name ?? id ?? "Unknown"}</bdi>
      {name && name !== id && <small class="id">{id}</small>}
    </span>
  );
}
