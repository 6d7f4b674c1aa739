// One queue or concurrency limit: who waits, in order, and who runs.

import { within } from "../api.js";
import { cluster, followSummaries } from "../cluster.js";
import { h } from "../dom.js";
import { link, queueLink, scopeOf, subjectAnchor } from "../links.js";
import { backfillCard } from "../parts/backfill.js";
import { RUNNING, WAITING } from "../parts/cells.js";
import { DepthChart } from "../parts/chart.js";
import { icon } from "../parts/icons.js";
import { JobList, readJobs } from "../parts/job-list.js";
import { absence, badge, card, doubtsCard, heading, notice } from "../parts/layout.js";
import { PreviewForm } from "../parts/preview-form.js";
import { quotaBars, quotaLegend } from "../parts/quota.js";
import { roomCards } from "../parts/racks.js";
import { reasonBars, totalTiles } from "../parts/totals.js";
import { queueBadges, stateBadges } from "../parts/tree.js";
import { VirtualList } from "../parts/virtual-list.js";
import { countIn, total } from "../states.js";
import { number, sentence } from "../words.js";
import { clusterQueueAnchor, trailTo } from "./trail.js";

const KINDS = {
  clusterqueues: "ClusterQueue",
  localqueues: "LocalQueue",
  concurrencylimits: "ConcurrencyLimit",
  clusterconcurrencylimits: "ClusterConcurrencyLimit",
};
const LISTS = {
  waiting: {
    label: "In line",
    subresource: "pendingworkloads",
    query: { detail: "true" },
    columns: WAITING,
  },
  running: { label: "Running", subresource: "admittedworkloads", columns: RUNNING },
};
const MOST_LOCAL_QUEUES = 12;

const withoutQuota = ({ reasons = {} }) => total(Object.values(reasons), Number);

export class QueueView {
  #chart = new DepthChart();
  #namespace;
  #kind;
  #path;
  #summary;
  #tab;
  /** The tab's VirtualList or PreviewForm. */
  #pane;
  /** The Jobs that wait for this queue, while it has no order to show them in. */
  #unordered;
  #addressTimer;

  constructor(namespace, resource, name) {
    this.title = name;
    this.#namespace = namespace;
    this.#kind = KINDS[resource];
    this.#path = [...within(namespace), resource, name];
    if (resource.endsWith("queues"))
      this.#summary = followSummaries(`${this.#kind.toLowerCase()}summaries`, { namespace, name });
    if (namespace) cluster.lastNamespace = namespace;
  }

  get shows() {
    return [this.#summary, this.#pane.live, this.#unordered?.live];
  }

  get #tabs() {
    return ["waiting", "running", ...(this.#kind === "LocalQueue" ? ["preview"] : [])];
  }

  navigate(query) {
    clearTimeout(this.#addressTimer);
    const tab = this.#tabs.find((each) => each === query.get("tab")) ?? "waiting";
    const start = /^[1-9][0-9]{0,8}$/.test(query.get("at")) ? query.get("at") - 1 : undefined;
    if (tab === this.#tab) return this.#pane.goTo?.(start);
    this.#pane?.close();
    this.#tab = tab;
    this.#pane =
      tab === "preview"
        ? new PreviewForm({ namespace: this.#namespace, name: this.title })
        : new VirtualList({
            ...LISTS[tab],
            path: [...this.#path, LISTS[tab].subresource],
            start,
            onMove: (first) => this.#remember(first),
          });
  }

  close() {
    clearTimeout(this.#addressTimer);
    this.#summary?.stop();
    this.#pane.close();
    this.#unordered?.close();
  }

  draw() {
    const [summary] = this.#summary?.value ?? [];
    const cohorts = summary?.cohortPath && badge(`cohort ${summary.cohortPath.join(" › ")}`);
    const top = heading(
      [...trailTo(this.#namespace), [this.#kind]],
      this.title,
      summary && queueBadges(summary),
      cohorts,
    );
    const isGone = this.#summary?.failure?.reason === "NotFound";
    const isOutside = summary && !summary.pending.count && withoutQuota(summary) > 0;
    const unordered = this.#unorderedJobs(isGone || (isOutside && this.#tab === "waiting"));
    if (isGone) {
      const gone = `There is no ${this.#kind} ${this.title}`;
      const why = "It has been deleted, or has yet to be made.";
      return [top, h("div.card", notice("empty", gone, why)), unordered];
    }
    if (this.#summary?.failure?.isAnswer && !this.#pane.live?.value)
      return [top, h("div.card", absence(this.#summary))];
    const members = h(
      "section.card.members",
      { class: unordered && "bare" },
      this.#tabBar(summary),
      !unordered && this.#content(summary),
    );
    return [
      top,
      summary?.message && h("p.banner", icon("warning"), sentence(summary.message)),
      summary && totalTiles([summary], this.#scope),
      summary && doubtsCard(summary),
      h(
        "div.split",
        h("div.stack", members, unordered, summary && backfillCard(summary)),
        summary && this.#side(summary),
      ),
    ];
  }

  get #scope() {
    return scopeOf({ namespace: this.#namespace, name: this.title });
  }

  #unorderedJobs(isWanted) {
    if (!isWanted) {
      this.#unordered?.close();
      this.#unordered = undefined;
      return undefined;
    }
    this.#unordered ??= new JobList((paging) =>
      readJobs({ ...this.#scope, phase: "Waiting" }, paging),
    );
    return this.#unordered.card(
      "Jobs with no place in line",
      notice("empty", "No Job waits for it"),
    );
  }

  #address(tab, at) {
    return link(this.#path, { tab: tab !== "waiting" && tab, at });
  }

  /** Browsers limit how often the address may change. */
  #remember(first) {
    clearTimeout(this.#addressTimer);
    const [from, to] = [location.hash, this.#address(this.#tab, first && first + 1)];
    const replace = () => location.hash === from && history.replaceState(null, "", to);
    this.#addressTimer = setTimeout(replace, 150);
  }

  #tabBar(summary) {
    const counts = { waiting: summary?.pending.count, running: summary?.reserving };
    if (this.#pane.live?.value) counts[this.#tab] = this.#pane.total;
    const tab = (name) =>
      h(
        "a",
        { href: this.#address(name), "aria-current": name === this.#tab && "page" },
        LISTS[name]?.label ?? "Try a Job",
        counts[name] !== undefined && h("span.count", number(counts[name])),
      );
    const onsubmit = (event) => {
      event.preventDefault();
      this.#pane.goTo(event.target.elements[0].valueAsNumber - 1);
      this.#pane.element.focus();
      event.target.reset();
    };
    const jump = h("input", {
      type: "number",
      min: 1,
      required: "",
      placeholder: "Go to #",
      "aria-label": "Go to a place in the list",
    });
    return h(
      "div.tabs",
      h("nav", { "aria-label": "Lists" }, this.#tabs.map(tab)),
      this.#pane.total > 20 && h("form", { onsubmit }, jump),
    );
  }

  #content(summary) {
    const pane = this.#pane;
    if (this.#tab === "preview") return summary ? pane.draw(summary) : absence(this.#summary);
    // Whether it is held or gone is for its summary to say.
    if (summary && pane.live.failure?.reason === "NotFound")
      return notice("empty", "Nothing is in line");
    if (!pane.live.value) return absence(pane.live);
    return pane.total ? pane.draw() : notice("empty", `Nothing is ${this.#tab}`);
  }

  #side(summary) {
    const { head, clusterQueueName: parent } = summary;
    const source = parent && h("span.quiet", "of ", clusterQueueAnchor(parent));
    const first =
      head && h("p.head", "First in line is ", subjectAnchor(head), ". ", sentence(head.message));
    return h(
      "div.stack",
      card("Quota", source, quotaBars(summary.quotas), quotaLegend(Boolean(parent))),
      roomCards(summary),
      card("Queue depth", null, this.#chart.draw([summary])),
      card("Why they wait", null, reasonBars([summary]), first),
      !parent && this.#localQueues(),
    );
  }

  #localQueues() {
    const all =
      cluster.localQueues.value?.filter((each) => each.clusterQueueName === this.title) ?? [];
    const shown = all
      .toSorted((a, b) => b.pending.count - a.pending.count)
      .slice(0, MOST_LOCAL_QUEUES);
    const row = (summary) => {
      const { metadata } = summary;
      const count = (state) => number(countIn(summary, state));
      const name = `${metadata.namespace}/${metadata.name}`;
      return h(
        "li",
        { key: name },
        h("a", { href: queueLink(metadata) }, name),
        h(
          "span.quiet",
          `${count("Waiting")} waiting · ${count("Admitted")} running `,
          stateBadges(summary),
        ),
      );
    };
    const more =
      all.length > shown.length &&
      h("span.quiet", `the deepest ${shown.length} of ${number(all.length)}`);
    return all.length > 0 && card("LocalQueues", more, h("ul.facts", shown.map(row)));
  }
}
