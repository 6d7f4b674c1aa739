// Everything that a QueuePosition or a preview says: where, when, why, and what would help.

import { h } from "../dom.js";
import { limitLink, queueLink } from "../links.js";
import { amountOf, resourceLabel, size, speller } from "../quantities.js";
import { age, clock, counted, forecast, number, ordinal, sentence } from "../words.js";
import { icon } from "./icons.js";
import { reasonBadge, tile, tiles } from "./layout.js";

export function positionTiles(position) {
  const { phase, since, requests } = position;
  const waited = { Waiting: "Waiting for", Reserved: "Reserved for", Admitted: "Admitted for" }[
    phase
  ];
  return tiles(
    phase === "Waiting" ? [placeTile(position), startTile(position)] : quotaTiles(position),
    since && tile(waited, age(since), `since ${clock(since)}`),
    tile("Size", h("span.modest", size(requests) || "–"), `priority ${number(position.priority)}`),
  );
}

export function placeTile(position) {
  const { positionInClusterQueue: place, positionInLocalQueue: local } = position;
  const of = (index, count) => [
    position.approximate && "~",
    ordinal(index),
    h("small", ` of ${number(count)}`),
  ];
  if (place !== undefined) {
    const within = `${ordinal(local)} of ${number(position.pendingInLocalQueue)} in LocalQueue `;
    const queue = { namespace: position.metadata?.namespace, name: position.localQueueName };
    const name = queue.namespace
      ? h("a", { href: queueLink(queue, { at: local + 1 }) }, queue.name)
      : queue.name;
    return tile(
      `Place in ${position.clusterQueueName}`,
      of(place, position.pendingInClusterQueue),
      [within, name],
    );
  }
  const limit = position.limits?.find((each) => each.position !== undefined);
  return limit
    ? tile("Place", of(limit.position, limit.waiting), `under limit ${limit.name}`)
    : tile("Place", "–", "it is in no queue's order");
}

export function startTile({ estimate, needsChange, state, message }) {
  if (state === "Held") return tile("Starts", "Held", message, "waiting");
  if (state === "Stuck" && !needsChange)
    return tile("Starts", "Stuck", "until what is in its way is changed", "bad");
  if (needsChange) return tile("Starts", "Never", "unless it or the queues are changed", "bad");
  const { likely, latest, because } = forecast(estimate);
  return tile("Starts", likely ?? h("span.quiet", "No estimate"), latest ?? because);
}

function quotaTiles({ clusterQueueName, localQueueName, assignments = [] }) {
  const flavors = new Set(assignments.flatMap((each) => Object.values(each.flavors ?? {})));
  return [
    tile(
      "Quota from",
      clusterQueueName ?? "–",
      localQueueName && `through LocalQueue ${localQueueName}`,
    ),
    tile(flavors.size > 1 ? "Flavors" : "Flavor", h("span.modest", [...flavors].join(", ") || "–")),
  ];
}

export function obstacles(position) {
  const { message, blockers = [], victims, ahead, fairSharing } = position;
  return [
    message && h("p.verdict", sentence(message)),
    boxes(blockers, message),
    victims > 0 && h("p", `${counted(victims, "running Workload")} must stop to make room for it.`),
    ahead?.count > 0 &&
      !position.needsChange &&
      h(
        "p.quiet",
        `Ahead of it: ${counted(ahead.count, "Workload")}${ahead.requests ? `, asking for ${size(ahead.requests)}` : ""}.`,
      ),
    fairSharing?.message && !position.needsChange && h("p.quiet", fairSharing.message),
    position.preemption && h("p.quiet", position.preemption.message),
  ];
}

/** Any one flavor would do, so each has a box with all that rules it out. */
function boxes(blockers, verdict) {
  const subjectOf = ({ flavor, podSet }) =>
    [flavor && `Flavor ${flavor}`, podSet && podSet !== "main" && `pod set ${podSet}`]
      .filter(Boolean)
      .join(", ");
  const shown = blockers
    .map((each) => ({ subject: subjectOf(each), lines: blocker(each, verdict) }))
    .filter(({ lines }) => lines);
  const box = (subject) =>
    h(
      "li",
      subject && h("h3", subject),
      shown.filter((each) => each.subject === subject).map(({ lines }) => lines),
    );
  return (
    shown.length > 0 && h("ul.blockers", [...new Set(shown.map(({ subject }) => subject))].map(box))
  );
}

function blocker(each, verdict) {
  const { head, until, message } = each;
  const isShortage = each.requested && each.limit;
  const lines = [
    isShortage
      ? shortage(each)
      : sentence(message) !== sentence(verdict ?? "") && h("p", sentence(message)),
    head &&
      h(
        "p.quiet",
        `What goes first has priority ${number(head.priority)} and asks for ${size(head.requests)}.`,
      ),
    until && h("p.quiet", `This ends at ${clock(until)}.`),
  ].filter(Boolean);
  const label =
    isShortage &&
    h(
      "span",
      "Needs ",
      h("b", `${spellerOf(each)(amountOf(each.requested))} ${resourceLabel(each.resource)}`),
    );
  const title = h("div.title", label, reasonBadge(each.reason, each.permanent));
  return lines.length > 0 && h("div.blocker", { title: message }, title, lines);
}

function spellerOf({ resource, requested, free, limit }) {
  return speller(resource, [requested, free, limit].map(amountOf));
}

function shortage(figures) {
  const [requested, free, limit, lent, borrowed] = [
    "requested",
    "free",
    "limit",
    "lent",
    "borrowed",
  ].map((name) => amountOf(figures[name]));
  const text = spellerOf(figures);
  const share = (amount) => `${(100 * amount) / (Math.max(requested, limit) || 1)}%`;
  const facts = [
    `${text(free)} free now`,
    `${text(limit)} at most`,
    lent && `${text(lent)} lent out`,
    borrowed && `${text(borrowed)} borrowed already`,
  ];
  return [
    h(
      "div.shortage",
      h(
        "div.bar",
        h("span.good", { style: { width: share(free) } }),
        h("span.others", { style: { width: share(Math.max(0, limit - free)) } }),
      ),
      h("i", { style: { left: share(requested) } }),
    ),
    h("p.quiet", facts.filter(Boolean).join(" · ")),
  ];
}

/** `resize` is the command that makes the Job smaller, if there is a Job. */
export function remedies(suggestions, resize) {
  const shrinking = suggestions.find(({ type }) => ["FewerPods", "SmallerRequests"].includes(type));
  const remedy = (each) =>
    h(
      "li",
      icon("check"),
      h(
        "div",
        h("p", sentence(each.message)),
        each === shrinking && each.resizable && resize && h("code.command", resize),
      ),
    );
  return h("ul.remedies", suggestions.map(remedy));
}

export function limits(standings, namespace) {
  const row = (limit) =>
    h(
      "li",
      h("a", { href: limitLink(limit, namespace) }, limit.name),
      limit.value && ` for ${limit.value}`,
      h("span.quiet", " covers ", limit.selector ? h("code", limit.selector) : "every Job"),
      h(
        "div.bar",
        h("span.used", {
          style: { width: `${Math.min(100, (100 * limit.running) / (limit.maxRunning || 1))}%` },
        }),
      ),
      h(
        "p.quiet",
        `${number(limit.running)} of ${number(limit.maxRunning)} running, ${number(limit.waiting)} waiting`,
        limit.position !== undefined && `; this is ${ordinal(limit.position)}`,
      ),
      limit.remedy && h("p", limit.remedy),
    );
  return h("ul.limits", standings.map(row));
}
