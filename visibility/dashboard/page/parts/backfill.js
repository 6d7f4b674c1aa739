// A backfill queue's plan: quota in use until time limits end it, and what is kept for later.

import { h } from "../dom.js";
import { amountOf, resourceLabel, speller } from "../quantities.js";
import { clock, duration, now } from "../words.js";
import { axis } from "./chart.js";
import { card } from "./layout.js";

export function backfillCard({ backfill, quotas = [] }) {
  if (!backfill || !quotas.length) return undefined;
  const { releases = [], reservations: [kept] = [] } = backfill;
  const quota = scarcest(quotas, kept);
  const [nominal, used] = [amountOf(quota.nominal), amountOf(quota.used)];
  const [start, reserved] = [now(), kept ? amountIn(kept, quota) : 0];
  const after = (time) => Math.max(0, new Date(time) - start);
  // It goes on a little past the reservation, or without one, past the last time limit.
  const last = kept ? (kept.until ?? kept.time) : releases.at(-1)?.time;
  const span = 1.25 * Math.max(60_000, last ? after(last) : 0);
  const top = Math.max(nominal, used, reserved) || 1;
  const x = (time) => Math.min(100, (100 * after(time)) / span);
  const y = (amount) => 100 - (100 * amount) / top;
  let left = used;
  const steps = releases.map((each) => {
    left -= amountIn(each, quota);
    return `H${x(each.time)}V${y(left)}`;
  });
  const text = speller(quota.resource, [nominal, used, reserved, top]);
  const unit = resourceLabel(quota.resource);
  const sentence = kept
    ? `${text(reserved)} ${unit} are kept from ${clock(kept.time)}, ${kept.promised ? "as promised" : "which is no promise"}. What ends by then may use the gap.`
    : "Nothing is kept for later now.";
  const box =
    kept &&
    `M${x(kept.time)} 0H${kept.until ? Math.max(x(kept.until), x(kept.time) + 1) : 100}V${100 - y(reserved)}H${x(kept.time)}z`;
  const key = (kind, label) => h("span", h("i.swatch", { class: kind }), label);
  return card(
    "Backfill plan",
    h("span.quiet", `${unit} of flavor ${quota.flavor}`),
    h(
      "figure.chart",
      axis("div.scale", (part) => h("span", text(top * (1 - part)))),
      h(
        "div.plot",
        h(
          "svg.plan",
          {
            viewBox: "0 0 100 100",
            preserveAspectRatio: "none",
            role: "img",
            "aria-label": sentence,
          },
          h("path.used", { d: `M0 100V${y(used)}${steps.join("")}H100V100z` }),
          kept && h("path.good", { d: box }),
        ),
      ),
      axis("div.times", (part) => h("span", part ? `in ${duration((span * part) / 1000)}` : "now")),
      h(
        "figcaption.legend",
        key("used", "running, up to its time limits"),
        kept && key("good", "kept"),
      ),
    ),
    h("p.quiet", sentence),
  );
}

function amountIn({ usage }, { flavor, resource }) {
  return amountOf(
    usage.find((each) => each.flavor === flavor && each.resource === resource)?.amount,
  );
}

/** The quota of which the largest part is kept, or else used. Of equals, an accelerator. */
function scarcest(quotas, kept) {
  const part = (quota) =>
    (kept ? amountIn(kept, quota) : amountOf(quota.used)) / (amountOf(quota.nominal) || 1);
  const isExtended = (quota) => quota.resource.includes("/");
  return quotas.toSorted((a, b) => part(b) - part(a) || isExtended(b) - isExtended(a))[0];
}
