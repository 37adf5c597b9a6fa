const RING = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";

const PATHS = {
  alert: `${RING}M12 8v5M12 16v.1`,
  arrow: "M4 12h15M14 7l5 5-5 5",
  bookmark: "M7 4h10v16l-5-4-5 4z",
  bubble: "M4 5h16v11h-9l-4 4v-4H4z",
  bubbles: "M3 4h13v9H9l-3 3v-3H3zM19 9h2v9h-2v3l-3-3h-5v-2",
  chart: "M4 20h16M7 16v-5M12 16V5M17 16V9",
  check: "M5 13l4 4 10-10",
  clock: `${RING}M12 7v5l3 2`,
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  list: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
  menu: "M4 7h16M4 12h16M4 17h16",
  moon: "M20 14a8 8 0 1 1-10-10a7 7 0 0 0 10 10z",
  mute: "M4 5h16v11h-9l-4 4v-4H4zM10 8.5l4 4M14 8.5l-4 4",
  person: "M12 4a4 4 0 1 0 0 8a4 4 0 0 0 0-8M5 20c1-6 13-6 14 0",
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  search: "M11 4a7 7 0 1 0 0 14a7 7 0 0 0 0-14M16 16l4 4",
  shield: "M12 3l7 3v6c0 4-3 7-7 9-4-2-7-5-7-9V6zM9 12l2 2 4-4",
  spark: "M12 3l2.5 6.5L21 12l-6.5 2.5L12 21l-2.5-6.5L3 12l6.5-2.5z",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
