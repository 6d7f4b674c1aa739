// Every ClusterQueue, or for someone who may not list them, their own namespace.

import { cluster } from "../cluster.js";
import { h } from "../dom.js";
import { DepthChart } from "../parts/chart.js";
import { absence, heading, notice } from "../parts/layout.js";
import { QueueList } from "../parts/queue-list.js";
import { totalTiles, trends } from "../parts/totals.js";
import { NamespaceView } from "./namespace.js";

export class HomeView {
  #chart = new DepthChart();
  #queues = new QueueList();
  #own;

  get title() {
    return this.#fallback?.title ?? "All queues";
  }

  get arguments() {
    return this.#fallback ? this.#fallback.arguments : "";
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
    if (!live.value.length && !live.value.withoutQueue) {
      const advice = "They appear here as soon as one is created.";
      return h("div.card", notice("empty", "There are no ClusterQueues", advice));
    }
    return [
      totalTiles(live.value, {}),
      this.#queues.trouble(live.value),
      trends(live.value, this.#chart),
      live.value.length > 0 && this.#queues.draw(live.value),
    ];
  }
}
