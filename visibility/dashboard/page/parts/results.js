// A short list of QueuePositions, each a link to its page.

import { h } from "../dom.js";
import { subject } from "../links.js";
import { cells, headings, POSITIONS } from "./cells.js";

export function results(items) {
  const row = (item) =>
    h(
      "a.row",
      { key: `${item.metadata.namespace}/${item.metadata.name}`, href: subject(item).href },
      cells(POSITIONS, item),
    );
  return h(
    "div.results.rows",
    { onkeydown },
    h("div", { "aria-hidden": "true" }, headings(POSITIONS)),
    items.map(row),
  );
}

/** Those in line first, then those that wait outside it, then those that run. */
export function inOrder(items) {
  const rank = (item) =>
    item.positionInClusterQueue ?? Number.MAX_SAFE_INTEGER - (item.phase === "Admitted" ? 0 : 1);
  return items.toSorted((a, b) => rank(a) - rank(b));
}

function onkeydown(event) {
  const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  const rows = [...event.currentTarget.querySelectorAll("a.row")];
  rows[rows.indexOf(event.target) + step]?.focus();
}
