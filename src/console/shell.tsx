import type { FunctionComponent } from "preact";
import { useEffect, useErrorBoundary, useRef, useState } from "preact/hooks";
import type { Overview } from "../api/routes/overview.ts";
import { reasonOf } from "./format.ts";
import { useGet, useHub } from "./hub.ts";
import { ApprovalsPage } from "./pages/approvals.tsx";
import { AuditPage } from "./pages/audit.tsx";
import { ChatPage } from "./pages/chat.tsx";
import { ConversationsPage } from "./pages/conversations.tsx";
import { MemoryPage } from "./pages/memory.tsx";
import { OverviewPage } from "./pages/overview.tsx";
import { PeoplePage } from "./pages/people.tsx";
import { RunsPage } from "./pages/runs.tsx";
import { SchedulesPage } from "./pages/schedules.tsx";
import { UnansweredPage } from "./pages/unanswered.tsx";
import { Action } from "./parts/controls.tsx";
import { Icon, type IconName } from "./parts/icon.tsx";
import { Empty, Page } from "./parts/layout.tsx";
import { href, type Route, useRoute } from "./route.ts";

interface Place {
  page: string;
  label: string;
  icon: IconName;
  Show: FunctionComponent<Route>;
  /** What waits for an admin there. */
  waiting?: keyof Overview["waiting"];
}

const PLACES: Place[] = [
  { page: "", label: "Overview", icon: "chart", Show: OverviewPage },
  { page: "chat", label: "Chat", icon: "bubble", Show: ChatPage },
  { page: "conversations", label: "Conversations", icon: "bubbles", Show: ConversationsPage },
  { page: "runs", label: "Runs", icon: "pulse", Show: RunsPage },
  {
    page: "unanswered",
    label: "Unanswered",
    icon: "mute",
    Show: UnansweredPage,
    waiting: "undelivered",
  },
  {
    page: "approvals",
    label: "Approvals",
    icon: "shield",
    Show: ApprovalsPage,
    waiting: "approvals",
  },
  { page: "people", label: "People", icon: "person", Show: PeoplePage, waiting: "pairings" },
  { page: "memory", label: "Memory", icon: "bookmark", Show: MemoryPage },
  { page: "schedules", label: "Schedules", icon: "clock", Show: SchedulesPage },
  { page: "audit", label: "Audit trail", icon: "list", Show: AuditPage },
];

/** The frame around every page. */
export function Shell({ onSignedOut }: { onSignedOut(): void }) {
  const route = useRoute();
  const { connected } = useHub();
  const waiting = useGet("/v1/overview").data?.waiting;
  const [menu, setMenu] = useState(false);
  const main = useRef<HTMLElement>(null);
  const path = `${route.page}/${route.id}`;
  const firstPath = useRef<string | undefined>(path);

  useEffect(() => {
    if (firstPath.current === path) return;
    firstPath.current = undefined;
    // A keyboard or a screen reader goes on from the new page, unless that has taken the focus.
    if (!main.current?.contains(document.activeElement)) main.current?.focus();
    main.current?.scrollTo(0, 0);
  }, [path]);

  return (
    <div class="shell">
      <button type="button" class="skip" onClick={() => main.current?.focus()}>
        Skip to the page
      </button>
      <header class={menu ? "side open" : "side"}>
        <div class="brand">
          <img src="icon.svg" alt="" width="26" height="26" />
          Partyline
          <button type="button" aria-expanded={menu} onClick={() => setMenu(!menu)}>
            <Icon name="menu" /> Menu
          </button>
        </div>
        <nav aria-label="Pages">
          {PLACES.map((place) => {
            const count = place.waiting && waiting?.[place.waiting];
            return (
              <a
                key={place.page}
                href={href(place.page)}
                aria-current={place.page === route.page ? "page" : undefined}
                onClick={() => setMenu(false)}
              >
                <Icon name={place.icon} />
                {place.label}
                {count ? <span class="count">{count}</span> : null}
              </a>
            );
          })}
        </nav>
        <footer>
          <ThemeSwitch />
          <Action
            run={(client) =>
              client.request("DELETE", "/v1/sessions/current").then(() => onSignedOut())
            }
          >
            <Icon name="leave" /> Sign out
          </Action>
        </footer>
      </header>
      <main ref={main} tabIndex={-1}>
        {!connected && (
          <p class="offline" role="status">
            The hub cannot be reached. Trying again…
          </p>
        )}
        <Shown key={path} route={route} />
      </main>
    </div>
  );
}

function Shown({ route }: { route: Route }) {
  const [error] = useErrorBoundary();
  const Show = PLACES.find(({ page }) => page === route.page)?.Show;
  if (Show && !error) return <Show {...route} />;
  return (
    <Page title={error ? "This page could not be shown" : "No such page"}>
      <Empty icon="alert" title={error ? reasonOf(error) : "The address names no page."}>
        <a href={href("")}>Go to the overview</a>
      </Empty>
    </Page>
  );
}

const THEME = "partyline.theme";
const THEMES = ["system", "light", "dark"];

function ThemeSwitch() {
  const [theme, setTheme] = useState(localStorage.getItem(THEME) ?? "system");
  document.documentElement.dataset.theme = theme;
  function next() {
    const chosen = THEMES[THEMES.indexOf(theme) + 1] ?? "system";
    localStorage.setItem(THEME, chosen);
    setTheme(chosen);
  }
  return (
    <button type="button" onClick={next}>
      <Icon name="moon" /> Theme: {theme}
    </button>
  );
}
