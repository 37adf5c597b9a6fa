const latest = new Map<string, { format: Intl.DateTimeFormat; minute: number; text: string }>();

/** Such as `2027-03-14 09:05 Sunday`. The first ten characters are the day. */
export function localTime(at: number, timeZone: string): string {
  const minute = Math.floor(at / 60_000);
  const known = latest.get(timeZone);
  if (known?.minute === minute) return known.text;
  const format =
    known?.format ??
    new Intl.DateTimeFormat("en", {
      timeZone,
      year: "numeric",
      month: "2-digit",
      day: "2-digit",
      hour: "2-digit",
      minute: "2-digit",
      hourCycle: "h23",
      weekday: "long",
    });
  const part = Object.fromEntries(format.formatToParts(at).map((it) => [it.type, it.value]));
  const text = `${part.year}-${part.month}-${part.day} ${part.hour}:${part.minute} ${part.weekday}`;
  latest.set(timeZone, { format, minute, text });
  return text;
}
