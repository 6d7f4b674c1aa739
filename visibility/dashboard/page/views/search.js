// Jobs by a part of their name, or by their labels.

import { whereAllowed } from "../cluster.js";
import { h } from "../dom.js";
import { link, subject } from "../links.js";
import { JobList, readJobs } from "../parts/job-list.js";
import { heading, notice, prose } from "../parts/layout.js";
import { overviewStep } from "./trail.js";

const TYPING_PAUSE = 200;
const HELP = prose("Type a part of its name, `NAMESPACE/NAME`, or labels such as `sweep=lr`.");

export class SearchView {
  title = "Search";
  #text = "";
  #list;
  #opensFirst = false;

  get shows() {
    return [this.#list?.live];
  }

  navigate(query) {
    this.close();
    const text = (query.get("q") ?? "").trim();
    [this.#text, this.#opensFirst] = [text, query.has("open")];
    // A search scans, so it is repeated less often than other reads.
    const options = { every: 10_000, delay: this.#opensFirst ? 0 : TYPING_PAUSE };
    this.#list = text ? new JobList((paging) => search(text, paging), options) : undefined;
  }

  close() {
    this.#list?.close();
  }

  draw() {
    const page = this.#list?.live.value;
    if (page && this.#opensFirst) this.#open(page.items[0]);
    const where = page?.namespace ? `in namespace ${page.namespace}` : "in any namespace";
    const none = notice("search", `No such Job waits or runs ${where}`, HELP);
    return [
      heading(overviewStep(), this.#text ? `Jobs like “${this.#text}”` : this.title),
      this.#list?.card(page ? `Jobs ${where}` : "Jobs", none) ??
        h("div.card", notice("search", "Find a Job", HELP)),
    ];
  }

  #open(item) {
    this.#opensFirst = false;
    // The address may have moved on, and going back must lead to the results.
    if (!location.hash.endsWith("&open=1")) return;
    history.replaceState(null, "", link(["search"], { q: this.#text }));
    if (item) location.assign(subject(item).href);
  }
}

function search(text, paging) {
  const { namespace, name, labels } = parse(text);
  const ask = async (namespace) => {
    const page = await readJobs({ namespace, nameContains: name, labelSelector: labels }, paging);
    // A Job's Workload is found only by its whole name.
    return page.total || !name ? page : readJobs({ namespace, workload: name }, paging);
  };
  return namespace ? ask(namespace) : whereAllowed(ask);
}

// A namespace has no dot, so a word with one is a kind, as `kubectl get -o name` prints it.
const KIND =
  /^((pytorch|tf|mpi|ray|jax|cron)?job|workload|pod|deployment|(stateful|leaderworker|job)set|raycluster|appwrapper)s?$|\.|^$/;

function parse(text) {
  if (/[=!(]/.test(text)) return { labels: text };
  const parts = text.toLowerCase().split("/");
  const name = parts.pop().trim();
  return { name, namespace: parts.find((part) => !KIND.test(part)) };
}
