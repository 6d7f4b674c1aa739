// Jobs by a part of their name, or by their labels.

import { equals, get, within } from "../api.js";
import { cluster } from "../cluster.js";
import { h } from "../dom.js";
import { subject } from "../links.js";
import { Live } from "../live.js";
import { absence, card, heading, notice, prose } from "../parts/layout.js";
import { inOrder, results } from "../parts/results.js";
import { counted } from "../words.js";
import { overviewStep } from "./trail.js";

const MOST = 50;
const TYPING_PAUSE = 200;
const HELP = prose("Type a part of its name, `NAMESPACE/NAME`, or labels such as `sweep=lr`.");

export class SearchView {
  title = "Search";
  #text = "";
  #live;

  get shows() {
    return [this.#live];
  }

  navigate(query) {
    this.close();
    const text = (this.#text = (query.get("q") ?? "").trim());
    // A search scans, so it is repeated less often than other reads.
    this.#live = text
      ? new Live(() => search(text), { every: 10_000, delay: TYPING_PAUSE })
      : undefined;
  }

  close() {
    this.#live?.stop();
  }

  draw() {
    return [
      heading(overviewStep(), this.#text ? `Jobs like “${this.#text}”` : this.title),
      this.#content(),
    ];
  }

  #content() {
    if (!this.#live) return h("div.card", notice("search", "Find a Job", HELP));
    if (!this.#live.value) return h("div.card", absence(this.#live));
    const { items, namespace, hasMore } = this.#live.value;
    const where = namespace ? `in namespace ${namespace}` : "in any namespace";
    if (!items.length)
      return h("div.card", notice("search", `No such Job waits or runs ${where}`, HELP));
    return card(
      `${counted(items.length, "Job")} ${where}`,
      hasMore && h("span.quiet", "There are more: type more of the name"),
      results(items),
    );
  }
}

async function search(text) {
  const question = parse(text);
  try {
    return await ask(question.namespace, question);
  } catch (failure) {
    const own = cluster.lastNamespace ?? cluster.namespace;
    if (failure.reason !== "Forbidden" || question.namespace || !own) throw failure;
    return ask(own, question);
  }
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

async function ask(namespace, { name, labels }) {
  const list = (query) => get([...within(namespace), "queuepositions"], { ...query, limit: MOST });
  // The very name comes first, however many others contain it.
  const exact = name
    ? ["owner.name", "metadata.name"].map((field) => list({ fieldSelector: equals(field, name) }))
    : [];
  const pages = await Promise.all([...exact, list({ nameContains: name, labelSelector: labels })]);
  const found = new Map(
    pages.flatMap((page) => inOrder(page.items)).map((item) => [subject(item).href, item]),
  );
  return {
    items: [...found.values()],
    namespace,
    hasMore: pages.some((page) => page.metadata.continue),
  };
}
