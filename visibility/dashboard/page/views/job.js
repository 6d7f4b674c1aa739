// One Job or Workload: where it stands, and its full "why".

import { equals, Failure, get, within } from "../api.js";
import { cluster } from "../cluster.js";
import { h } from "../dom.js";
import { link, queueLink, subject } from "../links.js";
import { Live } from "../live.js";
import {
  absence,
  badge,
  card,
  doubtsCard,
  heading,
  isRunning,
  notice,
  prose,
} from "../parts/layout.js";
import { placementBadge, placementFacts } from "../parts/placement.js";
import { forShell } from "../parts/share.js";
import { timeline } from "../parts/timeline.js";
import { limits, obstacles, positionTiles, remedies } from "../parts/why.js";
import { exactSize, size } from "../quantities.js";
import { STATES } from "../states.js";
import { counted } from "../words.js";
import { ended } from "./ended.js";
import { clusterQueueAnchor, trailTo } from "./trail.js";

export class JobView {
  #namespace;
  #live;
  /** The name of the Workload that was last shown waiting or running. */
  #seen;

  constructor(namespace, resource, name) {
    this.title = name;
    this.arguments = forShell(`${resource.slice(0, -1)}/${name}`, "-n", namespace);
    this.#namespace = cluster.lastNamespace = namespace;
    this.#live = new Live(() => this.#read(resource === "jobs" ? "owner.name" : "metadata.name"));
    this.shows = [this.#live];
  }

  /** Its QueuePosition, or once it has ended, its record. */
  async #read(field) {
    const list = (resource, term) =>
      get([...within(this.#namespace), resource], { fieldSelector: term, limit: 20 });
    const { items } = await list("queuepositions", equals(field, this.title));
    if (items.length) {
      const position = newest(items);
      this.#seen = position.metadata.name;
      return position;
    }
    // An earlier Job may have had the same name.
    const term = this.#seen ? equals("metadata.name", this.#seen) : equals(field, this.title);
    const records = await list("workloadrecords", term).catch(() => undefined);
    if (!records?.items.length) throw new Failure("NotFound", "it is in no queue");
    return records.items[0];
  }

  close() {
    this.#live.stop();
  }

  draw() {
    const position = this.#live.value;
    if (!position)
      return [heading(trailTo(this.#namespace), this.title), h("div.card", this.#absence())];
    const { kind, name, target } = subject(position);
    if (position.outcome) return ended([...trailTo(this.#namespace), [kind]], name, position);
    const resize = forShell(
      "kubectl",
      "queue",
      "resize",
      target,
      "-n",
      this.#namespace,
      "--to-fit",
    );
    return [
      heading([...trailTo(this.#namespace), [kind]], name, phaseBadge(position)),
      positionTiles(position),
      h(
        "div.split",
        h(
          "div.stack",
          !isRunning(position) && card("Why it waits", null, obstacles(position)),
          doubtsCard(position),
          position.timeline && card("Timeline", null, timeline(position)),
          position.backfill && card("Backfill", null, h("p", position.backfill.message)),
          position.suggestions &&
            card("What would start it now", null, remedies(position.suggestions, resize)),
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
    if (this.#seen) {
      const advice = prose(
        "There is no record of how, so far. `kubectl queue why` asks the Job itself.",
      );
      return notice("empty", "It has left the queue", advice);
    }
    const href = link(["search"], { q: this.title });
    return notice(
      "empty",
      "It is in no queue",
      prose(
        "It has finished, is not queued, or has yet to be made; `kubectl queue why` tells which.",
      ),
      "This page follows it once it appears.",
      h("a", { href }, "Search for similar names"),
    );
  }
}

/** A Job that was made again may briefly have its old QueuePosition too. */
function newest(items) {
  const rank = (item) => `${Number(item.owner?.kind === "Job")} ${item.metadata.creationTimestamp}`;
  return items.reduce((best, item) => (rank(item) > rank(best) ? item : best));
}

function phaseBadge(position) {
  if (isRunning(position)) return badge("Running", "good");
  const [label, tone] = (position.state !== "Admitted" && STATES.get(position.state)) || [];
  return badge(label ?? position.phase, tone ?? "waiting");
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
    ["Submitter", position.submitter],
    ["Workload", name],
    ["Requests", exactSize(position.requests)],
    ["Labels", Object.keys(labels).length > 0 && h("div.title", badges)],
  ];
  return h(
    "dl.details",
    rows.map(([label, value]) => value && [h("dt", label), h("dd", value)]),
  );
}
