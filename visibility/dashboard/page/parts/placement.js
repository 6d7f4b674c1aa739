// How a Workload's pods stand with the nodes.

import { h } from "../dom.js";
import { counted, number, reasonLabel, sentence } from "../words.js";
import { badge } from "./layout.js";

const RESULTS = new Map([
  ["Fits", "good"],
  ["NeedsScaleUp", "waiting"],
  ["DoesNotFit", "bad"],
]);

export const placementBadge = ({ result }) => badge(reasonLabel(result), RESULTS.get(result));

/** `said` is what the page has said already. */
export function placementFacts({ message, podSets = [], notModelled, malformed }, said = "") {
  return [
    !said.toLowerCase().includes(message.toLowerCase()) && h("p", sentence(message)),
    podSets.length > 0 && h("ul.blockers", podSets.map(podSet)),
    notModelled && h("p.quiet", `Not taken into account: ${notModelled.join(", ")}.`),
    malformed && h("p.quiet", `Unreadable, and left out: ${malformed.join("; ")}.`),
  ];
}

function podSet(set) {
  const { name, flavors, pods, scheduled = 0, fitting, onNewNodes = 0 } = set;
  const { spread = [], obstacles = [], remedy } = set;
  const parts = [
    ["used", scheduled, "on nodes"],
    ["good", fitting - onNewNodes, "with room"],
    ["waiting", onNewNodes, "on new nodes"],
    ["bad", pods - scheduled - fitting, "without room"],
  ].filter(([, count]) => count > 0);
  const which = [name !== "main" && `of ${name}`, flavors && `on ${flavors.join(", ")}`];
  const segment = ([part, count]) =>
    h("span", { class: part, style: { width: `${(100 * count) / pods}%` } });
  const key = ([part, count, label]) =>
    h("span", h("i.swatch", { class: part }), h("b", number(count)), label);
  return h(
    "li",
    h("h3", [counted(pods, "pod"), ...which.filter(Boolean)].join(" ")),
    h("div.blocker", h("div.bar", parts.map(segment)), h("div.legend", parts.map(key))),
    obstacles.length > 0 && h("ul.facts", obstacles.map(obstacle)),
    spread.map(domains),
    remedy && h("p", "All would fit with ", h("code", remedy), "."),
  );
}

function obstacle({ reason, subject, nodes = 0, nodePool }) {
  const what = [reasonLabel(reason), subject].filter(Boolean).join(": ");
  const whom = nodePool ? `NodePool ${nodePool}` : counted(nodes, "node");
  return h("li", h("span", what), h("span.quiet", `rules out ${whom}`));
}

function domains({ topologyKey, maxSkew, totalDomains, domains = [] }) {
  const rest = totalDomains - domains.length;
  return h(
    "div.blocker",
    h("p.quiet", `Pods by ${topologyKey}, with maxSkew ${maxSkew}`),
    h(
      "div.legend",
      domains.map(({ name, pods }) => h("span", name, h("b", number(pods)))),
      rest > 0 && h("span", `and ${number(rest)} more`),
    ),
  );
}
