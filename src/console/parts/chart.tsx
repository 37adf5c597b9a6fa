import { useState } from "preact/hooks";

interface Bar {
  label: string;
  whole: number;
  /** Drawn over the foot of the bar. */
  part?: number;
  /** The bar in words. */
  reading: string;
}

interface ChartProps {
  title: string;
  headline: string;
  /** What `whole` and `part` stand for. */
  legend: [whole: string, part?: string];
  look: "traffic" | "latency" | "spend";
  bars: Bar[];
  format(value: number): string;
}

/** The next round number, whose half is round too. */
function ceiling(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(value));
  return ([2, 4, 6, 8].find((step) => step * unit >= value) ?? 10) * unit;
}

export function Chart({ title, headline, legend, look, bars, format }: ChartProps) {
  const [pointed, setPointed] = useState<number>();
  const most = Math.max(...bars.map((bar) => bar.whole));
  const top = ceiling(most || 1);
  const height = (value = 0) => ({ height: value > 0 ? `max(2px, ${(value / top) * 100}%)` : "0" });
  const shown = bars[pointed ?? -1];
  return (
    <figure class={`card padded chart ${look}`}>
      <figcaption>
        <h3>{title}</h3>
        <strong>{headline}</strong>
        <small>
          {shown
            ? `${shown.label}: ${shown.reading}`
            : legend.map((name) => (
                <span key={name} class="key">
                  {name}
                </span>
              ))}
        </small>
      </figcaption>
      <div class="plot" aria-hidden="true">
        <div class="scale">
          {[top, top / 2, 0].map((value) => (
            <span key={value}>{most > 0 && format(value)}</span>
          ))}
        </div>
        <div class="bars" onPointerLeave={() => setPointed(undefined)}>
          {most === 0 && <p>Nothing yet</p>}
          {bars.map((bar, index) => (
            <div key={index} onPointerEnter={() => setPointed(index)}>
              <i style={height(bar.whole)} />
              <b style={height(bar.part)} />
            </div>
          ))}
        </div>
        <div class="axis">
          {[bars[0], bars[bars.length >> 1], bars.at(-1)].map((bar, index) => (
            <span key={index}>{bar?.label}</span>
          ))}
        </div>
      </div>
      <ul class="unseen">
        {bars.map(
          (bar, index) => bar.whole > 0 && <li key={index}>{`${bar.label}: ${bar.reading}`}</li>,
        )}
      </ul>
    </figure>
  );
}
