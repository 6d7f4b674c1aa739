// One namespace: its Jobs and its LocalQueues.

import { get, within } from "../api.js";
import { cluster, followSummaries } from "../cluster.js";
import { h } from "../dom.js";
import { Live } from "../live.js";
import { DepthChart } from "../parts/chart.js";
import { queues, trends } from "../parts/glance.js";
import { absence, card, heading, notice } from "../parts/layout.js";
import { inOrder, results } from "../parts/results.js";
import { totalTiles } from "../parts/totals.js";
import { number } from "../words.js";
import { overviewStep } from "./trail.js";

const MOST_JOBS = 100;

export class NamespaceView {
  #chart = new DepthChart();
  #queues;
  #jobs;
  #isShared;

  constructor(namespace) {
    this.title = namespace;
    this.#isShared = namespace === cluster.namespace && cluster.ownQueues;
    this.#queues = this.#isShared || followSummaries("localqueuesummaries", { namespace });
    this.#jobs = new Live(() =>
      get([...within(namespace), "queuepositions"], { limit: MOST_JOBS }),
    );
    this.shows = [this.#queues, this.#jobs];
    cluster.lastNamespace = namespace;
  }

  close() {
    this.#jobs.stop();
    if (!this.#isShared) this.#queues.stop();
  }

  draw() {
    const summaries = this.#queues.value;
    const top = heading([...overviewStep(), ["Namespace"]], this.title);
    if (!summaries && !this.#jobs.value) {
      const advice = "If you work in another namespace, type its name at the top.";
      return [top, h("div.card", absence(this.#queues, advice))];
    }
    const none = notice(
      "empty",
      "No LocalQueues",
      "This namespace has no queue to submit Jobs to.",
    );
    return [
      top,
      summaries?.length > 0
        ? [totalTiles(summaries), queues("LocalQueues", summaries)]
        : card("LocalQueues", null, summaries ? none : absence(this.#queues)),
      this.#jobsCard(),
      summaries?.length > 0 && trends(summaries, this.#chart),
    ];
  }

  #jobsCard() {
    const page = this.#jobs.value;
    if (!page) return card("Jobs", null, absence(this.#jobs));
    const more =
      page.metadata.continue &&
      h("span.quiet", `Only ${number(MOST_JOBS)} are shown: search for yours, or open a queue`);
    const none = notice(
      "empty",
      "Nothing waits or runs here",
      "A Job appears as soon as it is submitted to a queue.",
    );
    return card("Jobs", more, page.items.length ? results(inOrder(page.items)) : none);
  }
}
