// A ClusterQueue's quota: a bar for each resource of each flavor.

import { h } from "../dom.js";
import { amountOf, resourceLabel, speller } from "../quantities.js";
import { capital } from "../words.js";

export function quotaBars(quotas = []) {
  if (!quotas.length) return h("p.quiet", "No quota");
  const flavors = [...new Set(quotas.map((quota) => quota.flavor))];
  const barsOf = (flavor) =>
    quotas
      .filter((quota) => quota.flavor === flavor)
      .sort((a, b) => column(a) - column(b))
      .map(bar);
  return h(
    "div.quotas",
    {
      inputs: [JSON.stringify(quotas), quotas.map((quota) => resourceLabel(quota.resource)).join()],
    },
    () =>
      flavors.map((flavor) =>
        h(
          "div.flavor",
          { key: flavor },
          h("span.flavor-name", { title: `Flavor ${flavor}` }, flavor),
          h("div.bars", barsOf(flavor)),
        ),
      ),
  );
}

/** What a Cohort has of its own is used only by being borrowed. */
export const cohortQuotaBars = (quotas) =>
  quotaBars(quotas.map(({ lent, ...quota }) => ({ ...quota, used: lent })));

export function quotaLegend(isLocal) {
  const labels = isLocal ? { used: "this queue", others: "others" } : { used: "used" };
  const parts = Object.entries({ ...labels, borrowed: "borrowed", lent: "lent" });
  const keys = parts.map(([part, label]) => h("span", h("i.swatch", { class: part }), label));
  return h("div.legend", { "aria-hidden": "true" }, keys);
}

/** What nearly every flavor has comes first, so that bars line up from one to the next. */
const column = ({ resource }) => ["cpu", "memory"].indexOf(resource) + 1 || 3;

function bar(quota) {
  const [nominal, used, borrowed, lent, free] = ["nominal", "used", "borrowed", "lent", "free"].map(
    (name) => amountOf(quota[name]),
  );
  const own = used - borrowed;
  const here = quota.usedByLocalQueue === undefined ? used : amountOf(quota.usedByLocalQueue);
  const whole = Math.max(nominal, used) || 1;
  const text = speller(quota.resource, [nominal, used, here, borrowed, lent, free]);
  const part = (name, amount) =>
    h("span", { class: name, style: { width: `${(100 * amount) / whole}%` } });
  const remarks = [
    borrowed && ["borrowed", `${text(borrowed)} borrowed`],
    lent && ["lent", `${text(lent)} lent`],
  ].filter(Boolean);
  const label = [
    `${quota.resource} of ${quota.flavor}: ${text(used)} of ${text(nominal)} used`,
    quota.usedByLocalQueue && `${text(here)} by this queue`,
    ...remarks.map(([, remark]) => remark),
    quota.free && `${text(free)} more to be had`,
  ]
    .filter(Boolean)
    .join(", ");
  return h(
    "div.quota",
    {
      role: "img",
      "aria-label": label,
      title: `${label}. Exactly ${quota.used} of ${quota.nominal}.`,
    },
    h(
      "div.quota-text",
      h("span.quiet", capital(resourceLabel(quota.resource))),
      h("span", h("b", text(used)), h("span.quiet", ` / ${text(nominal)}`)),
    ),
    h(
      "div.bar",
      part("used", Math.min(here, own)),
      part("others", Math.max(0, own - here)),
      part("borrowed", borrowed),
      part("lent", lent),
    ),
    remarks.map(([name, remark]) => h("div.remark", { "data-part": name }, remark)),
  );
}
