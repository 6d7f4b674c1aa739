// The free room in each rack, or whatever else a flavor's Topology calls its domains.

import { h } from "../dom.js";
import { amountOf, byInterest, exactSize, resourceLabel, speller } from "../quantities.js";
import { counted, number } from "../words.js";
import { card } from "./layout.js";

export function roomCards({ topology = [] }) {
  return topology.map(({ flavor, level, domains, totalDomains }) => {
    const [resource] = Object.keys(domains[0]?.allocatable ?? {}).sort(byInterest);
    const some =
      totalDomains > domains.length ? `, ${domains.length} of ${number(totalDomains)}` : "";
    return card(
      `Free room by ${level.split("/").pop()}`,
      h("span.quiet", `flavor ${flavor}${some}`),
      resource
        ? h(
            "ul.racks",
            domains.map((domain) => rack(domain, resource)),
          )
        : h("p.quiet", "No node has this flavor's labels and resources."),
    );
  });
}

function rack({ name, nodes, allocatable, free }, resource) {
  const [all, left] = [amountOf(allocatable[resource]), amountOf(free[resource])];
  const text = speller(resource, [all, left]);
  return h(
    "li",
    { key: name, title: `${counted(nodes, "node")}. Free: ${exactSize(free)}` },
    h("span", name),
    h("span", h("b", text(left)), h("span.quiet", ` of ${text(all)} ${resourceLabel(resource)}`)),
    h("div.bar", h("span.good", { style: { width: `${(100 * left) / (all || 1)}%` } })),
  );
}
