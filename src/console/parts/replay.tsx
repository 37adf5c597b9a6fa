import { useState } from "preact/hooks";
import type { AnswerOf } from "../../api/client.ts";
import { tokens } from "../format.ts";
import { useAction } from "../hub.ts";
import { EndingBadge } from "./labels.tsx";
import { Problem, Section } from "./layout.tsx";

/** As long as a run may take by default. */
const REPLAY_MS = 600_000;

type Comparison = AnswerOf<"POST", "/v1/runs/{id}/replay">;
export function Replay({ run }: { run: string }) {
  const [model, setModel] = useState("");
  const [comparison, setComparison] = useState<Comparison>();
  const action = useAction();
  function submit(event: Event) {
    event.preventDefault();
    const options = {
      params: { id: run },
      body: { model: model.trim() || undefined },
      timeoutMs: REPLAY_MS,
    };
    void action.run(async (client) => {
      setComparison(undefined);
      setComparison(await client.request("POST", "/v1/runs/{id}/replay", options));
    });
  }
  return (
    <Section
      title="Replay"
      about="Asks the model again, with today's instructions and the recorded tool results. Nothing is sent, and no tool runs."
    >
      <form class="row" onSubmit={submit}>
        <input
          aria-label="Model"
          placeholder="Another model (optional)"
          maxLength={200}
          value={model}
          onInput={(event) => setModel(event.currentTarget.value)}
        />
        <button type="submit" class="primary" aria-busy={action.busy}>
          {action.busy ? "Replaying…" : "Replay"}
        </button>
      </form>
      <Problem error={action.error} />
      {comparison && <Difference {...comparison} />}
    </Section>
  );
}

function Difference(comparison: Comparison) {
  const sides = [
    ["Then", comparison.original, "added"],
    ["Now", comparison.replay, "removed"],
  ] as const;
  const { reply, calls, instructions } = comparison.diff;
  const changed = Object.entries({ "Tool calls": calls, Instructions: instructions }).filter(
    ([, changes]) => changes.some(({ kind }) => kind !== "same"),
  );
  return (
    <>
      <p class="notice" role="status">
        {comparison.same ? "The replay came out the same." : "The replay came out differently."}
      </p>
      <div class="halves">
        {sides.map(([title, version, foreign]) => (
          <article key={title} class="card padded difference" aria-label={title}>
            <header class="row">
              <h3>{title}</h3>
              <EndingBadge ending={version.ending} />
              <small>
                {[version.agent, version.model, tokens(version.usage)].filter(Boolean).join(" · ")}
              </small>
            </header>
            <Problem error={version.error?.message} />
            {[["Reply", reply] as const, ...changed].map(([name, changes]) => (
              <div key={name}>
                <small>{name}</small>
                <pre>
                  {changes.map(({ kind, text }, index) => {
                    if (kind === "same") return text;
                    const Mark = kind === "added" ? "ins" : "del";
                    return kind !== foreign && <Mark key={index}>{text}</Mark>;
                  })}
                </pre>
              </div>
            ))}
          </article>
        ))}
      </div>
    </>
  );
}
