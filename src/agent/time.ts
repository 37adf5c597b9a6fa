const WEEKDAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const latest = new Map<string, { minute: number; text: string }>();

/** Such as `2027-03-14 09:05 Sunday`. */
export function localTime(at: number, timeZone: string): string {
  const minute = Math.floor(at / 60_000);
  const known = latest.get(timeZone);
  if (known?.minute === minute) return known.text;
  // Swedish writes times as ISO does. UTC needs no time zone tables, which take 7 MB.
  const wall = new Date(
    timeZone === "UTC" ? at : `${new Date(at).toLocaleString("sv", { timeZone })}Z`,
  );
  const text = `${wall.toISOString().slice(0, 16).replace("T", " ")} ${WEEKDAYS[wall.getUTCDay()]}`;
  latest.set(timeZone, { minute, text });
  return text;
}

/** Such as `2027-03-14`. */
export function localDay(at: number, timeZone: string): string {
  return localTime(at, timeZone).slice(0, 10);
}
