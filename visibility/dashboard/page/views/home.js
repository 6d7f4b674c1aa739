// Every ClusterQueue, or for someone who may not list them, their own namespace.

import { cluster } from "../cluster.js";
import { h } from "../dom.js";
import { DepthChart } from "../parts/chart.js";
import { queues, trends } from "../parts/glance.js";
import { absence, heading, notice } from "../parts/layout.js";
import { totalTiles } from "../parts/totals.js";
import { NamespaceView } from "./namespace.js";

export class HomeView {
  #chart = new DepthChart();
  #own;

  get title() {
    return this.#fallback?.title ?? "All queues";
  }

  get shows() {
    return this.#fallback?.shows ?? [cluster.clusterQueues];
  }

  get #fallback() {
    if (cluster.clusterQueues.value) this.close();
    else if (cluster.clusterQueues.isForbidden && cluster.namespace)
      this.#own ??= new NamespaceView(cluster.namespace);
    return this.#own;
  }

  close() {
    this.#own?.close();
    this.#own = undefined;
  }

  draw() {
    return (
      this.#fallback?.draw() ?? [heading([], this.title), this.#content(cluster.clusterQueues)]
    );
  }

  #content(live) {
    if (!live.value) return h("div.card", absence(live.isForbidden ? cluster.session : live));
    if (!live.value.length) {
      const advice = "They appear here as soon as one is created.";
      return h("div.card", notice("empty", "There are no ClusterQueues", advice));
    }
    return [
      totalTiles(live.value),
      trends(live.value, this.#chart),
      queues("ClusterQueues", live.value),
    ];
  }
}
