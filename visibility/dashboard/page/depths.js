// How many have waited in each queue since this tab was opened.

import { run } from "./api.js";
import { stored } from "./stored.js";

const MOST_POINTS = 360;
const FIRST_STEP = 1500;
// A hidden tab's timers fire once a minute. Any longer, and the machine was asleep.
const LONGEST_SILENCE = 150_000;
const kept = stored("sessionStorage", "depths");

/** By queue: `points` of [time, count], where a count of null is a time without an answer. */
const series = new Map(kept.get()?.run === run ? kept.get()?.series : []);
addEventListener("pagehide", () => kept.set({ run, series: [...series] }));

const keyOf = ({ namespace = "", name }) => `${namespace}/${name}`;
export const depthsOf = (queue) => series.get(keyOf(queue))?.points ?? [];

/** Passes on the summaries that `reading` gives, and notes their depths, or else the gap. */
export async function noting(reading, earlier = []) {
  try {
    const summaries = await reading;
    for (const summary of summaries) note(summary.metadata, summary.pending.count, Date.now());
    return summaries;
  } catch (error) {
    for (const summary of earlier) note(summary.metadata, null, Date.now());
    throw error;
  }
}

export function note(queue, count, now) {
  if (!series.has(keyOf(queue))) series.set(keyOf(queue), { step: FIRST_STEP, points: [] });
  const line = series.get(keyOf(queue));
  const { points } = line;
  if (points.length && now - points.at(-1)[0] > LONGEST_SILENCE) points.push([now - 1, null]);
  // The newest point is always the present. It stays once it is a step from the one before,
  // which until then takes over its peaks.
  const [before, last] = points.slice(-2);
  const isAlike = (point) => (point[1] === null) === (count === null);
  if (last && isAlike(before) && isAlike(last) && last[0] - before[0] < line.step) {
    points.pop();
    if (last[1] > before[1]) before[1] = last[1];
  }
  points.push([now, count]);
  if (points.length > MOST_POINTS) thin(line);
}

/** Of each pair the deeper stays, or the gap, so a month on a wall takes the room of ten minutes. */
function thin(line) {
  const [first, ...rest] = line.points;
  const last = rest.pop();
  const weight = (point) => point[1] ?? Infinity;
  const thinned = [];
  for (let index = 0; index < rest.length; index += 2) {
    const [a, b = a] = rest.slice(index, index + 2);
    thinned.push(weight(a) > weight(b) ? a : b);
  }
  line.points = [first, ...thinned, last];
  line.step *= 2;
}
