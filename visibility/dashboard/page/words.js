// Numbers, times and reasons for people, as `kubectl queue` words them.

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];
const numbers = new Intl.NumberFormat("en");
const times = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const days = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

const REASONS = new Map([
  ["WaitingForConcurrencyLimit", "Concurrency limit"],
  ["WaitingForPreemptedWorkloads", "Preempting"],
  ["BehindStrictFIFOHead", "Behind the head"],
  ["ReservedForAnother", "Kept for another"],
  ["PendingEvaluation", "About to start"],
  ["ExceedsMaxQuota", "Exceeds quota"],
  ["NeedsScaleUp", "Needs new nodes"],
  ["UnsatisfiedAdmissionChecks", "Admission checks"],
]);
const NO_ESTIMATE = new Map([
  ["NotEnoughHistory", ["too little history", "too few Jobs have finished to tell"]],
  ["Held", ["held", "it is held back"]],
  ["NeverFits", ["never", "it cannot start as it is"]],
  ["Blocked", ["blocked", "what is in its way has no known end"]],
  ["Computing", ["computing…", "still being worked out"]],
]);
// Up to which wait each step is used. More digits would claim more than is known.
const STEPS = [
  [15, 1],
  [90, 5],
  [1200, 60],
  [3600, 300],
  [3 * 3600, 600],
  [2 * 86400, 3600],
  [Infinity, 86400],
];

let frozenAt;
export const now = () => frozenAt ?? Date.now();
/** Waits and estimates stand still while the data that they rest on does. */
export const freezeAt = (time) => (frozenAt = time);

export const number = (count) => numbers.format(count);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text) + (/[.?!]$/.test(text) ? "" : ".");
export const holderName = ({ kind, namespace, name }) =>
  `${kind} ${namespace ? `${namespace}/` : ""}${name}`;

/** The API counts from 0 and people from 1. */
export function ordinal(position) {
  const n = position + 1;
  return number(n) + ((![11, 12, 13].includes(n % 100) && ["", "st", "nd", "rd"][n % 10]) || "th");
}

/** 45s, 3m20s, 14m, 2h5m, 12d: the second unit only while it matters. */
export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const index = UNITS.findIndex(([, size]) => whole >= size);
  if (index < 0 || index === UNITS.length - 1) return `${whole}s`;
  const [[unit, size], [smaller, smallerSize]] = UNITS.slice(index);
  const count = Math.floor(whole / size);
  const part = count < 10 && Math.floor((whole % size) / smallerSize);
  return `${count}${unit}${part ? part + smaller : ""}`;
}

export const age = (time) => (time ? duration((now() - new Date(time)) / 1000) : "");

export function clock(time) {
  const moment = new Date(time);
  const isToday = moment.toDateString() === new Date().toDateString();
  return (isToday ? "" : `${days.format(moment)}, `) + times.format(moment);
}

export function reasonLabel(reason) {
  const spaced = reason.replace(
    /(?<=[a-z])[A-Z](?=[a-z])/g,
    (letter) => ` ${letter.toLowerCase()}`,
  );
  return REASONS.get(reason) ?? spaced;
}

export function reasonTone(reason, isPermanent) {
  if (isPermanent) return "bad";
  return reason === "PendingEvaluation" ? "good" : "waiting";
}

/** `likely` and `latest`, or else `missing` and `because`, which say why there is no time. */
export function forecast(estimate) {
  const promised = (new Date(estimate?.latestStartTime) - now()) / 1000;
  const promise = promised >= 1 && `within ${roughly(promised, Math.ceil)} at the latest`;
  if (promise && !estimate.p50StartTime) return { likely: promise };
  if (!estimate?.p50StartTime) {
    const [missing, because] = NO_ESTIMATE.get(estimate?.basis) ?? [estimate?.basis];
    return { missing, because };
  }
  const [p50, p90] = [estimate.p50StartTime, estimate.p90StartTime].map(
    (time) => (new Date(time) - now()) / 1000,
  );
  if (p90 < 1 && !promise) return { likely: p90 > -60 ? "any moment now" : "later than expected" };
  return {
    likely: p50 < 1 ? "any moment now" : `in about ${roughly(p50, Math.round)}`,
    latest: promise || `likely within ${roughly(p90, Math.ceil)}`,
  };
}

function roughly(seconds, round) {
  const [, step] = STEPS.find(([most]) => seconds < most);
  let left = round(seconds / step) * step;
  const parts = UNITS.map(([unit, size]) => {
    const count = Math.floor(left / size);
    left %= size;
    return count ? count + unit : "";
  });
  return parts.join("");
}
