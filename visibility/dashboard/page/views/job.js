// One Job or Workload: where it stands, and its full "why".

import { equals, Failure, get, within } from "../api.js";
import { cluster } from "../cluster.js";
import { h } from "../dom.js";
import { link, queueLink, subject } from "../links.js";
import { Live } from "../live.js";
import { absence, badge, card, heading, isRunning, notice } from "../parts/layout.js";
import { placementBadge, placementFacts } from "../parts/placement.js";
import { limits, obstacles, positionTiles, remedies } from "../parts/why.js";
import { exactSize, size } from "../quantities.js";
import { counted } from "../words.js";
import { clusterQueueAnchor, trailTo } from "./trail.js";

export class JobView {
  #namespace;
  #live;
  #wasSeen = false;

  constructor(namespace, resource, name) {
    this.title = name;
    this.#namespace = cluster.lastNamespace = namespace;
    const path = [...within(namespace), "queuepositions"];
    this.#live = new Live(() => (resource === "jobs" ? ownedBy(path, name) : get([...path, name])));
    this.shows = [this.#live];
  }

  close() {
    this.#live.stop();
  }

  draw() {
    const position = this.#live.value;
    if (!position)
      return [heading(trailTo(this.#namespace), this.title), h("div.card", this.#absence())];
    this.#wasSeen = true;
    const { kind, name, target } = subject(position);
    const resize = `kubectl queue resize ${target} -n ${this.#namespace} --to-fit`;
    const mayResize = ["Job", "Workload"].includes(kind) && /^[\w./ -]+$/.test(resize);
    return [
      heading([...trailTo(this.#namespace), [kind]], name, phaseBadge(position)),
      positionTiles(position),
      h(
        "div.split",
        h(
          "div.stack",
          !isRunning(position) && card("Why it waits", null, obstacles(position)),
          position.backfill && card("Backfill", null, h("p", position.backfill.message)),
          position.suggestions &&
            card(
              "What would start it now",
              null,
              remedies(position.suggestions, mayResize && resize),
            ),
          position.placement &&
            card(
              "Nodes",
              placementBadge(position.placement),
              placementFacts(position.placement, position.message),
            ),
          position.assignments &&
            card("Its quota", null, h("ul.facts", position.assignments.map(assignment))),
          position.limits &&
            card("Concurrency limits", null, limits(position.limits, this.#namespace)),
        ),
        card("Details", null, details(position)),
      ),
    ];
  }

  #absence() {
    if (this.#live.failure?.reason !== "NotFound") return absence(this.#live);
    if (this.#wasSeen)
      return notice("check", "It has left the queue", "It has finished, or was deleted.");
    const href = link(["search"], { q: this.title });
    return notice(
      "empty",
      "It is in no queue",
      "It has finished, is not queued, or has yet to be made; `kubectl queue why` tells which. This page follows it once it appears.",
      h("a", { href }, "Search for similar names"),
    );
  }
}

/** A Job that was made again may briefly have its old QueuePosition too. */
async function ownedBy(path, name) {
  const { items } = await get(path, { fieldSelector: equals("owner.name", name) });
  const rank = (item) => `${Number(item.owner.kind === "Job")} ${item.metadata.creationTimestamp}`;
  if (!items.length) throw new Failure("NotFound", "it is in no queue");
  return items.reduce((best, item) => (rank(item) > rank(best) ? item : best));
}

function phaseBadge(position) {
  if (position.needsChange) return badge("Stuck", "bad");
  return isRunning(position) ? badge("Running", "good") : badge(position.phase, "waiting");
}

function assignment({ podSet, count, flavors = {}, usage }) {
  const on = [...new Set(Object.values(flavors))].join(", ");
  return h(
    "li",
    h("span", `${counted(count, "pod")} of pod set ${podSet}${on && `, on ${on}`}`),
    h("b", size(usage)),
  );
}

function details(position) {
  const { namespace, name, labels = {} } = position.metadata;
  const { localQueueName: local, clusterQueueName: whole } = position;
  const at = (index) => (position.phase === "Waiting" ? { at: index + 1 } : { tab: "running" });
  const href = queueLink({ namespace, name: local }, at(position.positionInLocalQueue));
  const badges = Object.entries(labels)
    .filter(([key]) => !key.endsWith("/job-uid"))
    .map(([key, value]) => `${key}=${value}`)
    .map((q) => h("a.badge", { href: link(["search"], { q }), title: q }, q));
  const rows = [
    ["LocalQueue", local && h("a", { href }, local)],
    ["ClusterQueue", whole && clusterQueueAnchor(whole, at(position.positionInClusterQueue))],
    ["Workload", name],
    ["Requests", exactSize(position.requests)],
    ["Labels", Object.keys(labels).length > 0 && h("div.title", badges)],
  ];
  return h(
    "dl.details",
    rows.map(([label, value]) => value && [h("dt", label), h("dd", value)]),
  );
}
