// One namespace: its Jobs and its LocalQueues.

import { within } from "../api.js";
import { cluster, followSummaries } from "../cluster.js";
import { h } from "../dom.js";
import { link } from "../links.js";
import { DepthChart } from "../parts/chart.js";
import { JobList, readJobs } from "../parts/job-list.js";
import { absence, card, heading, notice } from "../parts/layout.js";
import { QueueList } from "../parts/queue-list.js";
import { forShell } from "../parts/share.js";
import { totalTiles, trends } from "../parts/totals.js";
import { overviewStep } from "./trail.js";

export class NamespaceView {
  #chart = new DepthChart();
  #list;
  #queues;
  #jobs;
  #isShared;

  constructor(namespace) {
    this.title = namespace;
    this.arguments = forShell("-n", namespace);
    this.#isShared = namespace === cluster.namespace && cluster.ownQueues;
    this.#queues = this.#isShared || followSummaries("localqueuesummaries", { namespace });
    this.#list = new QueueList(namespace);
    this.#jobs = new JobList((paging) => readJobs({ namespace }, paging));
    this.shows = [this.#queues, this.#jobs.live];
    cluster.lastNamespace = namespace;
  }

  close() {
    this.#jobs.close();
    if (!this.#isShared) this.#queues.stop();
  }

  draw() {
    const [summaries, namespace] = [this.#queues.value, this.title];
    const usage = h("a.badge", { href: link([...within(namespace), "usage"]) }, "usage");
    const top = heading([...overviewStep(), ["Namespace"]], namespace, summaries && usage);
    if (!summaries && !this.#jobs.live.value) {
      const advice = "If you work in another namespace, type its name at the top.";
      return [top, h("div.card", absence(this.#queues, advice))];
    }
    const noQueues = notice(
      "empty",
      "No LocalQueues",
      "This namespace has no queue to submit Jobs to.",
    );
    const noJobs = notice(
      "empty",
      "Nothing waits or runs here",
      "A Job appears as soon as it is submitted to a queue.",
    );
    const hasQueues = summaries?.length > 0;
    return [
      top,
      (hasQueues || summaries?.withoutQueue) && [
        totalTiles(summaries, { namespace }),
        this.#list.trouble(summaries),
      ],
      hasQueues
        ? this.#list.draw(summaries)
        : card("LocalQueues", null, summaries ? noQueues : absence(this.#queues)),
      this.#jobs.card("Jobs", noJobs),
      hasQueues && trends(summaries, this.#chart),
    ];
  }
}
