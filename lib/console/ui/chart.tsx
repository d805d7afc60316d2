import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import Plot from "uplot";
import { clock } from "../browser/clock.ts";
import { themeChanged } from "../browser/theme.ts";
import { formatTime } from "../model/format.ts";

const HEIGHT_PX = 170;
const MAX_SAMPLES = 300;
/** A chart that has just begun would otherwise stretch two points across the page. */
const LEAST_SPAN_MS = 60_000;
const BINARY_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
const WHOLE_STEPS = Array.from({ length: 16 }, (_, power) =>
  [1, 2, 5].map((digit) => digit * 10 ** power),
).flat();

export interface Series {
  readonly label: string;
  readonly values: readonly (number | null)[];
}

interface ChartProps {
  readonly title: string;
  readonly timesMs: readonly number[];
  /** The style sheet has six colours. */
  readonly series: readonly Series[];
  readonly format: (value: number) => string;
  readonly isBytes?: boolean;
}

/** The legend gives the latest values as text, or those under the pointer. */
export function Chart(props: ChartProps) {
  const { title, timesMs, series, format } = props;
  const figure = useRef<HTMLElement>(null);
  const plot = useRef<Plot>(null);
  const [pointedAt, setPointedAt] = useState<number>();
  const labels = series.map(({ label }) => label).join();
  useEffect(() => {
    const box = figure.current?.querySelector<HTMLElement>(".plot");
    if (!box || !figure.current) return;
    const swatches = [...figure.current.querySelectorAll(".swatch")];
    const made = (plot.current = new Plot(
      optionsFor(props, box, swatches, setPointedAt),
      [[]],
      box,
    ));
    const resizing = new ResizeObserver(() =>
      made.setSize({ width: box.clientWidth, height: HEIGHT_PX }),
    );
    resizing.observe(box);
    const stopFollowing = themeChanged.on(() => made.redraw());
    return () => {
      stopFollowing();
      resizing.disconnect();
      made.destroy();
    };
  }, [labels]);
  useEffect(() => {
    plot.current?.setData([[...timesMs], ...series.map(({ values }) => [...values])]);
  }, [labels, timesMs.at(-1)]);

  const pointedMs = timesMs[pointedAt ?? -1];
  return (
    <figure class="card chart" ref={figure}>
      <figcaption>
        <strong>{title}</strong>
        {pointedMs !== undefined && <span class="muted">{clockTime(pointedMs)}</span>}
      </figcaption>
      <div class="plot" aria-hidden="true" />
      <ul class="legend">
        {series.map(({ label, values }) => {
          const value = values.at(pointedAt ?? -1) ?? null;
          return (
            <li>
              <span class="swatch" />
              {label}: <strong>{value === null ? "–" : format(value)}</strong>
            </li>
          );
        })}
      </ul>
    </figure>
  );
}

/** Notes something each time that `source` is refreshed, for charts that begin when the page opens. */
export function useSamples<Source, Sample>(source: Source, sampleOf: (source: Source) => Sample) {
  const samples = useRef<readonly { atMs: number; sample: Sample }[]>([]);
  return useMemo(() => {
    // The cluster's time can step back, and a chart's cannot.
    const atMs = Math.max(clock.nowMs(), (samples.current.at(-1)?.atMs ?? 0) + 1);
    return (samples.current = [...samples.current, { atMs, sample: sampleOf(source) }].slice(
      -MAX_SAMPLES,
    ));
  }, [source]);
}

function optionsFor(
  { format, isBytes }: ChartProps,
  box: HTMLElement,
  swatches: readonly Element[],
  onPoint: (index: number | undefined) => void,
): Plot.Options {
  const axis = {
    font: `12px ${getComputedStyle(box).fontFamily}`,
    stroke: () => getComputedStyle(box).color,
    grid: { width: 1, stroke: () => getComputedStyle(box).borderTopColor },
    ticks: { show: false },
  };
  const timeLabels: Plot.Axis.Values = (_, times, _axis, _space, stepMs) =>
    times.map((atMs) => clockTime(atMs).slice(0, stepMs < 60_000 ? 8 : 5));
  return {
    ...{ width: box.clientWidth, height: HEIGHT_PX, ms: 1, padding: [10, 24, 0, 0] },
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
    scales: {
      x: { range: ({ data }) => spanOf(data[0]) },
      y: { range: (_, _least, most) => [0, Math.max(4, most * 1.1 || 0)] },
    },
    axes: [
      { ...axis, grid: { show: false }, size: 26, space: 80, values: timeLabels },
      {
        ...axis,
        size: 62,
        incrs: isBytes ? BINARY_STEPS : WHOLE_STEPS,
        values: (_, steps) => steps.map(format),
      },
    ],
    series: [
      {},
      ...swatches.map((swatch) => {
        const colour = () => getComputedStyle(swatch).color;
        return {
          width: 2,
          stroke: colour,
          points: { show: (plot: Plot) => plot.data[0].length < 3, fill: colour },
        };
      }),
    ],
  };
}

/** The library would stretch a single point's span into the future. */
function spanOf(timesMs: ArrayLike<number>): [number, number] {
  const lastMs = timesMs[timesMs.length - 1] ?? clock.nowMs();
  return [Math.min(timesMs[0] ?? lastMs, lastMs - LEAST_SPAN_MS), lastMs];
}

function clockTime(atMs: number): string {
  return formatTime(atMs).slice(11, 19);
}
