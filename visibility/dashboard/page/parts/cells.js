// The columns of each kind of list. A column is its class, its heading, and what it shows of an item.

import { h } from "../dom.js";
import { subject } from "../links.js";
import { exactSize, size } from "../quantities.js";
import { age, forecast, number } from "../words.js";
import { badge, stateBadge } from "./layout.js";

function name(item) {
  const { kind, name, namespace } = subject(item);
  const where = [namespace, item.localQueueName].filter(Boolean).join("/");
  return [
    h("b", { title: name }, name),
    h(
      "small",
      [kind !== "Job" && kind, where, item.value, item.submitter].filter(Boolean).join(" · "),
    ),
  ];
}

function start(item) {
  const { likely, latest, missing, because } = forecast(item.estimate);
  if (item.state === "Stuck" && item.estimate?.basis !== "NeverFits")
    return h("span.quiet", "needs a change");
  if (likely) return [h("span", likely), h("small", latest)];
  return missing && h("span.quiet", { title: because && `No estimate: ${because}` }, missing);
}

function holding(item) {
  if (item.evicted)
    return badge("Stopping", "waiting", "It has been evicted, and will give its quota back");
  if (item.reason) return stateBadge(item);
  return item.phase === "Admitted"
    ? badge("Admitted", "good")
    : badge("Reserved", "waiting", "It awaits admission checks");
}

const sized = (requests) => h("span", { title: exactSize(requests) }, size(requests));
const JOB = ["name", "Job", name];
const PRIORITY = ["priority", "Priority", (item) => number(item.priority)];
const SIZE = ["size", "Size", (item) => sized(item.requests)];
const START = ["start", "Starts", start];

export const WAITING = [
  ["place", "#", (_, index) => number(index + 1)],
  JOB,
  SIZE,
  PRIORITY,
  ["age", "Waited", (item) => age(item.since ?? item.metadata.creationTimestamp)],
  ["state", "Reason", (item) => item.reason && stateBadge(item)],
  START,
];

export const RUNNING = [
  ["place", "#", (_, index) => number(index + 1)],
  JOB,
  ["size", "Holds", (item) => sized(item.usage)],
  PRIORITY,
  ["age", "For", (item) => age(item.since)],
  ["state", "State", holding],
  ["start", "Flavors", (item) => h("span", item.flavors?.join(", "))],
];

export const POSITIONS = [
  ["place", "Place", ({ positionInClusterQueue: n }) => (n === undefined ? "–" : number(n + 1))],
  JOB,
  SIZE,
  PRIORITY,
  ["age", "For", (item) => age(item.since)],
  ["state", "State", stateBadge],
  START,
];

export function headings(columns) {
  return h(
    "div.row.columns",
    { role: "row", "aria-rowindex": 1 },
    columns.map(([kind, label]) => h("div", { class: kind, role: "columnheader" }, label)),
  );
}

export function cells(columns, item, index, role) {
  return columns.map(([kind, , show]) => h("div", { class: kind, role }, show(item, index)));
}
