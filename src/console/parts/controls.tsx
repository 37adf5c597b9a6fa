import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Client } from "../../api/client.ts";
import { useAction } from "../hub.ts";
import { currentRoute, here } from "../route.ts";
import { Icon } from "./icon.tsx";

const TYPING_MS = 250;

interface ActionProps {
  run(client: Client): Promise<unknown>;
  look?: "primary" | "danger";
  /** Asked first, for what cannot be undone. */
  confirm?: string;
  children: ComponentChildren;
}

/** A button that calls the hub, and says so beside itself if that fails. */
export function Action({ run, look, confirm, children }: ActionProps) {
  const action = useAction();
  return (
    <>
      <button
        type="button"
        class={look}
        aria-busy={action.busy}
        onClick={() => (!confirm || window.confirm(confirm)) && action.run(run)}
      >
        {children}
      </button>
      <Refusal error={action.error} />
    </>
  );
}

export function Refusal({ error }: { error: string | undefined }) {
  if (!error) return null;
  return (
    <small class="refusal" role="alert">
      {error}
    </small>
  );
}

/** A changed filter starts again from the first page. */
function filterBy(name: string, value: string) {
  location.replace(here({ [name]: value, before: undefined }));
}

/** A text filter that lives in the address, under `name`. */
export function Search({ name, label }: { name: string; label: string }) {
  const applied = currentRoute().query[name] ?? "";
  const [typed, setTyped] = useState<string>();
  const timer = useRef<ReturnType<typeof setTimeout>>(undefined);
  useEffect(() => () => clearTimeout(timer.current), []);
  useEffect(() => setTyped((text) => (text === applied ? undefined : text)), [applied, typed]);
  return (
    <label class="search">
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        maxLength={200}
        value={typed ?? applied}
        onInput={({ currentTarget: { value } }) => {
          setTyped(value);
          clearTimeout(timer.current);
          timer.current = setTimeout(() => filterBy(name, value), TYPING_MS);
        }}
      />
    </label>
  );
}

interface FilterProps {
  name: string;
  label: string;
  options: (readonly [value: string, label: string])[];
}

export function Filter({ name, label, options }: FilterProps) {
  return (
    <select
      aria-label={label}
      value={currentRoute().query[name] ?? ""}
      onChange={(event) => filterBy(name, event.currentTarget.value)}
    >
      {options.map(([value, text]) => (
        <option key={value} value={value}>
          {text}
        </option>
      ))}
    </select>
  );
}

/** Hands the reader a file. A link cannot, since it would carry no token. */
export async function download(name: string, response: Response) {
  // As plain bytes, so that a chat's HTML or SVG file can never open as one of our own pages.
  const file = new Blob([await response.blob()], { type: "application/octet-stream" });
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(file),
    download: name,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
