import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { type Loading, useHub } from "../hub.ts";
import { Icon, type IconName } from "./icon.tsx";

interface Titled {
  title: string;
  about?: ComponentChildren;
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

function Heading({ about, actions, children }: Omit<Titled, "title">) {
  return (
    <header class="heading">
      <div>
        {children}
        {about && <div class="about">{about}</div>}
      </div>
      {actions && <div class="row">{actions}</div>}
    </header>
  );
}

/** With `fills`, the page takes the window's height and scrolls inside. */
export function Page({ title, fills, children, ...heading }: Titled & { fills?: boolean }) {
  useEffect(() => {
    document.title = `${title} · Partyline`;
  }, [title]);
  return (
    <div class={fills ? "page fills" : "page"}>
      <Heading {...heading}>
        <h1 dir="auto">{title}</h1>
      </Heading>
      {children}
    </div>
  );
}

export function Section({ title, children, ...heading }: Titled) {
  return (
    <section aria-label={title}>
      <Heading {...heading}>
        <h2>{title}</h2>
      </Heading>
      {children}
    </section>
  );
}

export function Empty({ icon, title, children }: Titled & { icon: IconName }) {
  return (
    <div class="card empty">
      <Icon name={icon} />
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Problem({ error }: { error: string | undefined }) {
  if (!error) return null;
  return (
    <p class="notice bad" role="alert">
      {error}
    </p>
  );
}

interface LoadedProps<Data> {
  of: Loading<Data>;
  children(data: Data): ComponentChildren;
}

/** Shows what was read, or that it is on its way, or why it is not. */
export function Loaded<Data>({ of: { data, error }, children }: LoadedProps<Data>) {
  const { refresh, connected } = useHub();
  if (data) {
    return (
      <>
        <Problem error={connected ? error : undefined} />
        {children(data)}
      </>
    );
  }
  if (!error) return <div class="card loading" role="status" aria-label="Loading" />;
  return (
    <div class="card empty" role="alert">
      <Icon name="alert" />
      <strong>{error}</strong>
      <button type="button" onClick={() => refresh()}>
        Try again
      </button>
    </div>
  );
}
