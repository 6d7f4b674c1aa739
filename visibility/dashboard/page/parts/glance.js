// Several queues at a glance.

import { h } from "../dom.js";
import { card } from "./layout.js";
import { quotaLegend } from "./quota.js";
import { reasonBars } from "./totals.js";
import { queueTree } from "./tree.js";

export function trends(summaries, chart) {
  return h(
    "div.split.even",
    card("Queue depth", h("span.quiet", "since this page was opened"), chart.draw(summaries)),
    card("Why they wait", null, reasonBars(summaries)),
  );
}

export function queues(title, summaries) {
  return card(title, quotaLegend(Boolean(summaries[0].metadata.namespace)), queueTree(summaries));
}
