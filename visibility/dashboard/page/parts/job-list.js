// Jobs from any queues, a page at a time, in the order in which the server puts them.

import { equals, get, within } from "../api.js";
import { h } from "../dom.js";
import { subject } from "../links.js";
import { Live } from "../live.js";
import { counted, number } from "../words.js";
import { cells, headings, POSITIONS } from "./cells.js";
import { absence, card } from "./layout.js";

const PAGE = 50;
const FIELDS = {
  localQueue: "localQueueName",
  clusterQueue: "clusterQueueName",
  phase: "phase",
  submitter: "submitter",
  workload: "metadata.name",
};

/** Reads the page of a scope that `paging` names. */
export async function readJobs(scope, paging) {
  const { namespace, state, withoutQueue, nameContains, labelSelector } = scope;
  const fieldSelector = Object.entries(FIELDS)
    .filter(([name]) => scope[name])
    .map(([name, field]) => equals(field, scope[name]))
    .join();
  const query = { orderBy: "queue", state, withoutQueue, nameContains, labelSelector };
  const path = [...within(namespace), "queuepositions"];
  const page = await get(path, { ...query, fieldSelector, ...paging });
  return { total: page.items.length, ...page, ...paging, namespace };
}

export class JobList {
  live;
  #offset = 0;

  /** `read` is given the paging, and gives what `readJobs` does. */
  constructor(read, options) {
    this.live = new Live(async () => {
      const page = await read({ offset: this.#offset, limit: PAGE });
      if (page.items.length || !page.offset) return page;
      // The list has shrunk from under the reader.
      this.#offset = Math.max(0, Math.ceil(page.total / PAGE) - 1) * PAGE;
      return read({ offset: this.#offset, limit: PAGE });
    }, options);
  }

  close() {
    this.live.stop();
  }

  /** `none` is shown in place of an empty list. */
  card(title, none) {
    const page = this.live.value;
    if (!page) return card(title, null, absence(this.live));
    return page.total ? card(title, this.#pager(page), rows(page.items)) : card(title, null, none);
  }

  #pager({ offset, items, total }) {
    if (total <= PAGE) return h("span.quiet.pager", counted(total, "Job"));
    const turn = (label, to) => {
      const isPossible = to >= 0 && to < total;
      const onclick = () => {
        if (isPossible) this.#offset = to;
        this.live.refresh();
      };
      return h(
        "button.minor",
        { type: "button", "aria-disabled": String(!isPossible), onclick },
        label,
      );
    };
    const range = `${number(offset + 1)}–${number(offset + items.length)} of ${number(total)}`;
    return h(
      "div.pager",
      h("span.quiet", range),
      turn("Previous", offset - PAGE),
      turn("Next", offset + PAGE),
    );
  }
}

function rows(items) {
  const row = (item) =>
    h(
      "a.row.step",
      { key: `${item.metadata.namespace}/${item.metadata.name}`, href: subject(item).href },
      cells(POSITIONS, item),
    );
  return h(
    "div.results.rows",
    h("div", { "aria-hidden": "true" }, headings(POSITIONS)),
    items.map(row),
  );
}
