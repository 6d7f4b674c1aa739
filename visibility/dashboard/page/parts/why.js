// Everything that a QueuePosition or a preview says: where, when, why, and what would help.

import { h } from "../dom.js";
import { limitLink } from "../links.js";
import { amountOf, resourceLabel, size, spell } from "../quantities.js";
import { age, clock, counted, forecast, number, ordinal, sentence } from "../words.js";
import { icon } from "./icons.js";
import { badge, reasonBadge, tile, tiles } from "./layout.js";

export function standing(position) {
  const { phase, since, requests } = position;
  const waited = { Waiting: "Waiting for", Reserved: "Reserved for", Admitted: "Running for" }[phase];
  return tiles(
    phase === "Waiting" ? [placeTile(position), startTile(position)] : quotaTile(position),
    since && tile(waited, age(since), `since ${clock(since)}`),
    tile("Size", h("span.modest", size(requests) || "–"), `priority ${number(position.priority)}`),
  );
}

export function placeTile(position) {
  const { positionInClusterQueue: place, positionInLocalQueue: local } = position;
  const of = (index, count) => [position.approximate && "~", ordinal(index), h("small", ` of ${number(count)}`)];
  if (place !== undefined) {
    const within = `${ordinal(local)} of ${number(position.pendingInLocalQueue)} in ${position.localQueueName}`;
    return tile("Place", of(place, position.pendingInClusterQueue), `in ${position.clusterQueueName}; ${within}`);
  }
  const limit = position.limits?.find((each) => each.position !== undefined);
  return limit ? tile("Place", of(limit.position, limit.waiting), `under limit ${limit.name}`) : tile("Place", "–", "it is in no queue's order");
}

export function startTile({ estimate, needsChange }) {
  if (needsChange) return tile("Starts", "Never", "unless it or the queues are changed", "bad");
  const { likely, latest, missing } = forecast(estimate);
  return tile("Starts", likely ?? h("span.quiet", "No estimate"), likely ? latest : missing);
}

function quotaTile({ clusterQueueName, assignments = [] }) {
  const flavors = new Set(assignments.flatMap((each) => Object.values(each.flavors ?? {})));
  return tile("Quota from", clusterQueueName ?? "–", flavors.size > 0 && `on ${[...flavors].join(", ")}`);
}

export function obstacles(position) {
  const { message, blockers = [], victims, ahead } = position;
  return [
    message && h("p.verdict", sentence(message)),
    blockers.length > 0 && h("ul.blockers", blockers.map((each) => blocker(each, message))),
    victims > 0 && h("p", `${counted(victims, "running Workload")} must stop to make room for it.`),
    ahead?.count > 0 && h("p.quiet", `Ahead of it: ${counted(ahead.count, "Workload")}${ahead.requests ? `, asking for ${size(ahead.requests)}` : ""}.`),
  ];
}

function blocker(each, verdict) {
  const { head } = each;
  const about = [each.flavor && `flavor ${each.flavor}`, each.podSet && each.podSet !== "main" && `pod set ${each.podSet}`];
  return h(
    "li",
    h("div.title", reasonBadge(each.reason), about.map((text) => text && badge(text))),
    sentence(each.message) !== sentence(verdict ?? "") && h("p", sentence(each.message)),
    each.requested && each.limit && shortage(each),
    head && h("p.quiet", `What goes first has priority ${number(head.priority)} and asks for ${size(head.requests)}.`),
    each.until && h("p.quiet", `This ends at ${clock(each.until)}.`),
  );
}

function shortage({ resource, requested, free, limit }) {
  const whole = Math.max(amountOf(requested), amountOf(limit)) || 1;
  const row = (label, part, quantity) => [
    h("dt", label),
    h("dd.bar", h("span", { class: part, style: { width: `${(100 * amountOf(quantity)) / whole}%` } })),
    h("dd", { title: `${quantity} ${resource}` }, h("b", spell(resource, amountOf(quantity))), ` ${resourceLabel(resource)}`),
  ];
  return h("dl.shortage", row("Needs", "waiting", requested), row("Free now", "good", free ?? "0"), row("At most", "others", limit));
}

/** `resize` is the command that makes the Job smaller, if there is a Job. */
export function remedies(suggestions, resize) {
  const shrinking = suggestions.find(({ type }) => ["FewerPods", "SmallerRequests"].includes(type));
  const remedy = (each) => h("li", icon("check"), h("div", h("p", sentence(each.message)), each === shrinking && resize && h("code.command", resize)));
  return h("ul.remedies", suggestions.map(remedy));
}

export function limits(standings, namespace) {
  const row = (limit) =>
    h(
      "li",
      h("a", { href: limitLink(limit, namespace) }, limit.name),
      limit.value && ` for ${limit.value}`,
      h("div.bar", h("span.used", { style: { width: `${Math.min(100, (100 * limit.running) / (limit.maxRunning || 1))}%` } })),
      h(
        "p.quiet",
        `${number(limit.running)} of ${number(limit.maxRunning)} running, ${number(limit.waiting)} waiting`,
        limit.position !== undefined && `; this is ${ordinal(limit.position)}`,
      ),
    );
  return h("ul.limits", standings.map(row));
}
