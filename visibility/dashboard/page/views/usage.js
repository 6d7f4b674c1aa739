// Who has used how much, and how long they waited.

import { get, within } from "../api.js";
import { h } from "../dom.js";
import { link } from "../links.js";
import { Live } from "../live.js";
import { absence, card, heading, notice } from "../parts/layout.js";
import { byInterest, noteResources, resourceLabel } from "../quantities.js";
import { total } from "../states.js";
import { capital, clock, duration, number } from "../words.js";
import { trailTo } from "./trail.js";

const MINUTE = 60_000;
/** Each period's number of columns, and the length of one. */
const PERIODS = new Map([
  ["week", [7, 1440 * MINUTE]],
  ["day", [12, 120 * MINUTE]],
  ["hour", [12, 5 * MINUTE]],
]);
const GROUPS = new Map([
  ["clusterQueue", (item) => item.clusterQueueName],
  ["localQueue", (item) => `${item.metadata.namespace}/${item.localQueueName}`],
  ["namespace", (item) => item.namespace],
  ["submitter", (item) => item.submitter],
]);
const COLOURED = 5;
const MOST_ROWS = 100;
const figures = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export class UsageView {
  title = "Usage";
  #path;
  #choice;
  #live;

  constructor(namespace) {
    this.namespace = namespace;
    this.#path = [...within(namespace), "usagesummaries"];
  }

  get shows() {
    return [this.#live];
  }

  navigate(query) {
    this.#live?.stop();
    const among = (choices, name, usual) =>
      choices.has(query.get(name)) ? query.get(name) : usual;
    const by = among(GROUPS, "by", this.namespace ? "localQueue" : "clusterQueue");
    const period = among(PERIODS, "period", "week");
    this.#choice = { by, period, resource: query.get("resource") };
    this.#live = new Live(() => read(this.#path, by, period), { every: 30_000 });
  }

  close() {
    this.#live.stop();
  }

  draw() {
    const top = heading(trailTo(this.namespace), this.title);
    if (this.#live.failure?.reason === "NotFound") {
      const why = "Usage comes from the server's records, which --local does not have.";
      return [top, h("div.card", notice("empty", "There are no records", why))];
    }
    if (!this.#live.value) return [top, h("div.card", absence(this.#live))];
    const { whole, columns } = this.#live.value;
    const used = whole.items.flatMap((item) => Object.keys(item.resourceHours ?? {}));
    const resources = [...new Set(used)].sort(byInterest);
    noteResources(resources);
    const resource = resources.find((each) => each === this.#choice.resource) ?? resources[0];
    const choices = h(
      "div.choices",
      this.#switch("period", [...PERIODS.keys()], this.#choice.period, (each) => `last ${each}`),
      this.#switch(
        "by",
        [...GROUPS.keys()],
        this.#choice.by,
        (each) => `by ${each.replace(/^\w+Q/, capital)}`,
      ),
      this.#switch("resource", resources, resource, resourceLabel),
    );
    const isShort = whole.completeSince > whole.since;
    return [
      top,
      choices,
      isShort && h("p.quiet", `Records are complete only since ${clock(whole.completeSince)}.`),
      resource
        ? report(whole, columns, resource, GROUPS.get(this.#choice.by))
        : h("div.card", notice("empty", "Nothing has run in this time")),
    ];
  }

  #switch(name, values, chosen, label) {
    const to = (value) =>
      link([...within(this.namespace), "usage"], { ...this.#choice, [name]: value });
    const option = (value) =>
      h("a", { href: to(value), "aria-current": value === chosen && "true" }, label(value));
    return values.length > 0 && h("nav.switch", { "aria-label": name }, values.map(option));
  }
}

/** One request at a time, since each is a query of the database. */
async function read(path, by, period) {
  const [count, length] = PERIODS.get(period);
  const start = Date.now() - count * length;
  const at = (index) => new Date(start + index * length).toISOString();
  const whole = await get(path, { by, since: at(0) });
  const columns = [];
  for (let index = 0; index < count; index++)
    columns.push({
      ...(await get(path, { by, since: at(index), until: at(index + 1) })),
      since: at(index),
    });
  return { whole, columns };
}

function report(whole, columns, resource, nameOf) {
  const isBytes = /memory$|storage$/.test(resource);
  const hours = (item) => (item.resourceHours?.[resource] ?? 0) / (isBytes ? 2 ** 30 : 1);
  const unit = `${isBytes ? `${resourceLabel(resource)} Gi` : resourceLabel(resource)}-hours`;
  const ranked = whole.items.toSorted((a, b) => hours(b) - hours(a));
  const ranks = new Map(ranked.map((item, rank) => [item.metadata.name, rank]));
  const color = (item) =>
    `var(--series-${Math.min(COLOURED, ranks.get(item.metadata.name) ?? COLOURED)})`;
  const shares = ({ items }) =>
    [...Map.groupBy(items, color)].sort().map(([fill, alike]) => [fill, total(alike, hours)]);
  const meanWait = ({ items }) => {
    const waited = total(items, (item) => (item.meanWaitSeconds ?? 0) * item.started);
    return [["var(--waiting)", waited / (total(items, (item) => item.started) || 1)]];
  };
  const seconds = (value) => (value === undefined ? "–" : duration(value));
  const row = (item) =>
    h(
      "tr",
      { key: item.metadata.name },
      h(
        "th",
        { scope: "row" },
        h("i.swatch", { style: { background: color(item) } }),
        nameOf(item) || "unknown",
      ),
      [figures.format(hours(item)), number(item.ended), number(item.failed)].map((text) =>
        h("td", text),
      ),
      [item.meanWaitSeconds, item.longestWaitSeconds].map((value) => h("td", seconds(value))),
    );
  const headers = ["", unit, "Ended", "Failed", "Mean wait", "Longest wait"];
  return [
    h(
      "div.pair",
      card(unit, null, columnChart(columns, shares, figures.format)),
      card(
        "Mean wait",
        h("span.quiet", "of the Jobs that ended"),
        columnChart(columns, meanWait, duration),
      ),
    ),
    card(
      "In all",
      ranked.length > MOST_ROWS &&
        h("span.quiet", `the top ${MOST_ROWS} of ${number(ranked.length)}`),
      h(
        "table.usage",
        h(
          "thead",
          h(
            "tr",
            headers.map((text) => h("th", { scope: "col" }, text)),
          ),
        ),
        h("tbody", ranked.slice(0, MOST_ROWS).map(row)),
      ),
    ),
  ];
}

/** `partsOf` gives a column's parts, as pairs of a colour and an amount. */
function columnChart(columns, partsOf, format) {
  const parts = columns.map(partsOf);
  const sums = parts.map((each) => total(each, ([, amount]) => amount));
  const top = Math.max(...sums) || 1;
  const part = ([background, amount]) =>
    h("span", { style: { background, height: `${(100 * amount) / top}%` } });
  const labels = columns.map(({ since }, index) => `From ${clock(since)}: ${format(sums[index])}`);
  return h(
    "figure.chart",
    h(
      "div.scale",
      { "aria-hidden": "true" },
      [1, 0.5, 0].map((share) => h("span", format(top * share))),
    ),
    h(
      "div.plot.stacks",
      { role: "img", "aria-label": labels.join(". ") },
      parts.map((each, index) => h("div", { title: labels[index] }, each.map(part))),
    ),
    h("div.times", { "aria-hidden": "true" }, h("span", clock(columns[0].since)), h("span", "now")),
  );
}
