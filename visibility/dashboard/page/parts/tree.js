// Queues at a glance, one a row, under their cohorts.

import { h } from "../dom.js";
import { queueLink, subjectAnchor } from "../links.js";
import { age, counted, number, sentence } from "../words.js";
import { sparkline } from "./chart.js";
import { icon } from "./icons.js";
import { badge } from "./layout.js";
import { quotaBars } from "./quota.js";
import { stuckIn, total } from "./totals.js";

export function queueTree(summaries) {
  const columns = ["Queue", "Waiting", "Running", "Longest wait", "Depth", "Quota by flavor"];
  const names = columns.map((name) => h("span", name));
  const headings = h("div.queue.columns", { "aria-hidden": "true" }, names);
  return h("div.tree", headings, branches(summaries, 0));
}

export function queueBadges(summary) {
  return [
    !summary.active &&
      badge(summary.reason === "Stopped" ? "Held" : "Inactive", "bad", summary.message),
    summary.queueingStrategy === "StrictFIFO" &&
      badge("Strict FIFO", "", "Nothing passes the first in line"),
    summary.approximate && badge("Approximate", "", summary.approximateReasons?.join(" ")),
  ];
}

function branches(summaries, depth) {
  // One namespace's LocalQueues do not add up to a cohort.
  const cohortOf = (summary) => !summary.metadata.namespace && summary.cohortPath?.[depth];
  const cohorts = [...new Set(summaries.map(cohortOf))].filter(Boolean).sort();
  const leaves = summaries.filter((summary) => !cohortOf(summary)).map(leaf);
  const membersOf = (name) => summaries.filter((summary) => cohortOf(summary) === name);
  const inner = cohorts.map((name) => cohort(name, membersOf(name), depth));
  return h("ul", depth ? [leaves, inner] : [inner, leaves]);
}

function cohort(name, members, depth) {
  const waiting = total(members, (summary) => summary.pending.count);
  const running = total(members, (summary) => summary.admitted);
  const queues = counted(members.length, "queue");
  const facts = `cohort · ${queues} · ${number(waiting)} waiting · ${number(running)} running`;
  return h(
    "li.cohort",
    { key: name, "aria-label": `Cohort ${name}` },
    h("div.cohort-name", icon("cohort"), h("b", name), h("span.quiet", facts)),
    branches(members, depth + 1),
  );
}

function leaf(summary) {
  const { metadata, pending, head } = summary;
  const figure = (label, value, isZero) =>
    h("div.figure", { class: isZero && "zero" }, h("span.label", label), h("b", value));
  const stuck = stuckIn(summary);
  const path = [...(summary.cohortPath ?? []), summary.clusterQueueName].join(" › ");
  const first =
    head && h("p", { title: head.message }, "First: ", subjectAnchor(head), ` · ${head.message}`);
  return h(
    "li.leaf",
    { key: metadata.name },
    h(
      "div.queue",
      h(
        "div.queue-name",
        h(
          "div.title",
          h("a", { href: queueLink(metadata) }, metadata.name),
          queueBadges(summary),
          stuck > 0 && badge(`${number(stuck)} stuck`, "bad", "Waiting will never start them"),
        ),
        summary.clusterQueueName &&
          h("p", `Feeds ${path}, where ${number(summary.pendingInClusterQueue)} wait`),
        summary.message ? h("p", { title: summary.message }, sentence(summary.message)) : first,
      ),
      figure("Waiting", number(pending.count), !pending.count),
      figure("Running", number(summary.admitted), !summary.admitted),
      figure("Longest wait", age(summary.oldestPendingSince) || "–", !pending.count),
      sparkline(metadata),
      quotaBars(summary.quotas),
    ),
  );
}
