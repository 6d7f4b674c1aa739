// Queues one a row, under their cohorts.

import { h } from "../dom.js";
import { queueLink, subjectAnchor } from "../links.js";
import { resourceLabel } from "../quantities.js";
import { countIn, STATES, stateLabel, statesOf, total } from "../states.js";
import { age, counted, number, sentence } from "../words.js";
import { sparkline } from "./chart.js";
import { icon } from "./icons.js";
import { badge } from "./layout.js";
import { cohortQuotaBars, quotaBars } from "./quota.js";

/** Draws `shown`, in their order. A cohort's totals are of its members among `all`. */
export function queueTree(shown, all) {
  const columns = ["Queue", "Waiting", "Running", "Longest wait", "Depth", "Quota by flavor"];
  const names = columns.map((name) => h("span", name));
  const headings = h("div.queue.columns", { "aria-hidden": "true" }, names);
  return h("div.tree", headings, branches(shown, all, 0));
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

/** The counts that have no column. */
export function stateBadges(summary, except = ["Waiting", "Admitted"]) {
  const counts = Object.entries(statesOf(summary));
  return counts
    .filter(([state, count]) => count && !except.includes(state))
    .map(([state, count]) => {
      const [, tone, meaning] = STATES.get(state) ?? [];
      return badge(`${number(count)} ${stateLabel(state).toLowerCase()}`, tone, meaning);
    });
}

/** One namespace's LocalQueues do not add up to a cohort. */
export const cohortAt = (summary, depth) =>
  (!summary.metadata.namespace && summary.cohortPath?.[depth]) || "";

function branches(shown, all, depth) {
  const [cohorts, members] = [shown, all].map((list) =>
    Map.groupBy(list, (each) => cohortAt(each, depth)),
  );
  const leaves = cohorts.get("") ?? [];
  cohorts.delete("");
  const shares = all.flatMap((each) => [each, ...(each.cohorts ?? [])]);
  const most = Math.max(1, ...new Set(shares.map((each) => each.fairSharing?.weightedShare ?? 0)));
  const inner = [...cohorts].map(([name, some]) =>
    cohort(name, some, members.get(name), depth, most),
  );
  const rows = leaves.map((summary) => leaf(summary, most));
  return h("ul", depth ? [rows, inner] : [inner, rows]);
}

function cohort(name, shown, members, depth, mostShare) {
  const count = (state) => number(total(members, (summary) => countIn(summary, state)));
  const some = shown.length < members.length ? `${number(shown.length)} of ` : "";
  const queues = some + counted(members.length, "queue");
  const facts = `cohort · ${queues} · ${count("Waiting")} waiting · ${count("Admitted")} running`;
  const { quotas, fairSharing } = members[0].cohorts?.find((each) => each.name === name) ?? {};
  return h(
    "li.cohort",
    { key: name, "aria-label": `Cohort ${name}` },
    h(
      "div.cohort-head",
      h(
        "div",
        h("div.cohort-name", icon("cohort"), h("b", name), h("span.quiet", facts)),
        depth > 0 && share(fairSharing, mostShare),
      ),
      quotas && h("div.own", { title: "The cohort's own quota" }, cohortQuotaBars(quotas)),
    ),
    branches(shown, members, depth + 1),
  );
}

/** A bar against the greatest share nearby. The shorter it is, the sooner it may borrow. */
function share(fairSharing, most) {
  if (!fairSharing) return undefined;
  const { weightedShare, weight, borrowed, dominantResource, message } = fairSharing;
  // With a weight of 0, any borrowing gives the greatest number there is.
  const figure = weightedShare > 1e15 ? "∞" : number(weightedShare);
  const borrows = dominantResource
    ? `, borrows ${borrowed} ${resourceLabel(dominantResource)}`
    : "";
  const text = `share ${figure} at weight ${weight}${borrows}`;
  const width = `${(100 * weightedShare) / most}%`;
  return h(
    "div.fair-share",
    { role: "img", "aria-label": `Fair ${text}`, title: message },
    h("div.bar", h("span.borrowed", { style: { width } })),
    h("span.quiet", text),
  );
}

function leaf(summary, mostShare) {
  const { metadata, pending, head } = summary;
  const figure = (label, value, isZero) =>
    h("div.figure", { class: isZero && "zero" }, h("span.label", label), h("b", value));
  const count = (label, state) =>
    figure(label, number(countIn(summary, state)), !countIn(summary, state));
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
          h("a.step", { href: queueLink(metadata) }, metadata.name),
          queueBadges(summary),
          stateBadges(summary),
        ),
        summary.clusterQueueName &&
          h("p", `Feeds ${path}, where ${number(summary.pendingInClusterQueue)} wait`),
        summary.message ? h("p.whole", sentence(summary.message)) : first,
        cohortAt(summary, 0) && share(summary.fairSharing, mostShare),
      ),
      count("Waiting", "Waiting"),
      count("Running", "Admitted"),
      figure("Longest wait", age(summary.oldestPendingSince) || "–", !pending.count),
      sparkline(metadata),
      quotaBars(summary.quotas),
    ),
  );
}
