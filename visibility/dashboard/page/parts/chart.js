// Queue depth over time. Lines are stretched SVG and labels are HTML, so nothing is measured.

import { depthsOf } from "../depths.js";
import { h } from "../dom.js";
import { redraw } from "../live.js";
import { clock, number } from "../words.js";

const MOST_LINES = 6;
const SPARKLINE_POINTS = 40;
const SHORTEST_SPAN = 10_000;

// Three labels, at the start, the middle and the end.
export const axis = (selector, label) =>
  h(selector, { "aria-hidden": "true" }, [0, 0.5, 1].map(label));

export class DepthChart {
  /** Where the pointer is, from 0 to 1. */
  #pointer;
  /** The queue that has each colour, which it keeps for as long as it is among the deepest. */
  #colored = [];

  draw(summaries) {
    const lines = this.#linesOf(summaries);
    const frame = frameOf(lines.flatMap((line) => line.points));
    const time = this.#pointer === undefined ? undefined : frame.start + this.#pointer * frame.span;
    const point = (event) => {
      const { left, width } = event.currentTarget.getBoundingClientRect();
      this.#pointer = event.type === "pointerleave" ? undefined : (event.clientX - left) / width;
      redraw();
    };
    const key = ({ color, name, points }) =>
      h(
        "span",
        h("i.swatch", { style: { background: color } }),
        name,
        h("b", countAt(points, time)),
      );
    return h(
      "figure.chart",
      axis("div.scale", (part) => h("span", number(frame.top * (1 - part)))),
      h(
        "div.plot",
        { onpointermove: point, onpointerleave: point },
        plot(lines, frame, `Waiting since ${clock(frame.start)}. ${lines.map(describe).join(" ")}`),
        time && h("div.cursor", { style: { left: `${frame.x(time)}%` } }),
      ),
      axis("div.times", (part) => h("span", clock(frame.start + frame.span * part))),
      h(
        "figcaption.legend",
        lines.map(key),
        summaries.length > MOST_LINES &&
          h("span", `the deepest ${MOST_LINES} of ${number(summaries.length)}`),
        time && h("span", `at ${clock(time)}`),
      ),
    );
  }

  #linesOf(summaries) {
    const deepest = summaries
      .toSorted((a, b) => b.pending.count - a.pending.count)
      .slice(0, MOST_LINES);
    const names = deepest.map(({ metadata }) => metadata.name);
    const kept = Array.from({ length: MOST_LINES }, (_, slot) => this.#colored[slot]);
    const newcomers = names.filter((name) => !kept.includes(name));
    this.#colored = kept.map((name) => (names.includes(name) ? name : newcomers.shift()));
    return summaries
      .filter((summary) => deepest.includes(summary))
      .map(({ metadata }) => ({
        name: metadata.name,
        points: depthsOf(metadata),
        color: `var(--series-${this.#colored.indexOf(metadata.name)})`,
      }));
  }
}

export function sparkline(queue) {
  const all = depthsOf(queue);
  return h("div.sparkline", { inputs: [all.at(-1)] }, () => {
    const stride = Math.ceil(all.length / SPARKLINE_POINTS);
    const points = all.filter(
      (point, index) => index % stride === 0 || point[1] === null || point === all.at(-1),
    );
    return plot(
      [{ points, color: "var(--series-0)" }],
      frameOf(points),
      describe({ name: queue.name, points: all }),
    );
  });
}

function frameOf(points) {
  // It ends with the newest point, or lines would fall short of the edge between two answers.
  const times = points.map(([time]) => time);
  const end = times.length ? Math.max(...times) : Date.now();
  const span = Math.max(SHORTEST_SPAN, end - Math.min(end, ...times));
  const start = end - span;
  const peak = Math.max(2, ...points.map(([, count]) => count ?? 0));
  // The middle of the scale is a whole, round number too.
  const magnitude = 10 ** Math.floor(Math.log10(peak / 2));
  const half = [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10]
    .map((n) => n * magnitude)
    .find((n) => Number.isInteger(n) && 2 * n >= peak);
  return {
    start,
    span,
    top: 2 * half,
    x: (time) => (100 * (time - start)) / span,
    y: (count) => 100 - (50 * count) / half,
  };
}

function plot(lines, { x, y }, label) {
  const shapes = lines.map(({ points, color }) => {
    const runs = unbroken(points).map((run) =>
      run.map(([time, count]) => [x(time).toFixed(2), y(count).toFixed(2)]),
    );
    const stroke = (run) => `M${run[0]}L${run.join(" ")}`;
    const area = (run) => `${stroke(run)}V100H${run[0][0]}z`;
    return h(
      "g",
      { style: { color } },
      h("path.area", { d: runs.map(area).join("") }),
      h("path.line", { d: runs.map(stroke).join("") }),
    );
  });
  return h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
    shapes,
  );
}

/** No line is drawn through a time of which nothing is known. */
function unbroken(points) {
  const runs = [[]];
  for (const point of points) {
    if (point[1] === null) runs.push([]);
    else runs.at(-1).push(point);
  }
  return runs.filter((run) => run.length);
}

function countAt(points, time = Infinity) {
  const count = points.findLast(([at]) => at <= time)?.[1] ?? null;
  return count === null ? "–" : number(count);
}

function describe({ name, points }) {
  const counts = points.map(([, count]) => count).filter((count) => count !== null);
  return counts.length
    ? `${name}: from ${counts[0]} to ${counts.at(-1)}, at most ${Math.max(...counts)}.`
    : "";
}
