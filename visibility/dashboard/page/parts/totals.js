// What the summaries of some queues add up to.

import { h } from "../dom.js";
import { queueLink } from "../links.js";
import { amountOf, size } from "../quantities.js";
import { age, counted, number, reasonLabel, reasonTone } from "../words.js";
import { tile, tiles } from "./layout.js";

export const total = (items, amount) => items.reduce((sum, item) => sum + amount(item), 0);

export const stuckIn = ({ reasons, permanentReasons = [] }) =>
  total(permanentReasons, (reason) => reasons[reason]);

export function totalTiles(summaries) {
  const [oldest] = summaries
    .filter((each) => each.oldestPendingSince)
    .sort((a, b) => a.oldestPendingSince.localeCompare(b.oldestPendingSince));
  const wanted = sums(summaries.flatMap((each) => Object.entries(each.pending.requests ?? {})));
  const held = sums(
    summaries
      .flatMap((each) => each.quotas ?? [])
      .map((quota) => [quota.resource, quota.usedByLocalQueue ?? quota.used]),
  );
  const waiting = total(summaries, (each) => each.pending.count);
  const stuck = total(summaries, stuckIn);
  const inactive = summaries.filter((each) => !each.active).length;
  const where =
    oldest &&
    (summaries.length > 1
      ? ["in ", h("a", { href: queueLink(oldest.metadata) }, oldest.metadata.name)]
      : "of those in line");
  return tiles(
    tile("Waiting", number(waiting), waiting ? wanted && `for ${wanted}` : "nobody is in line"),
    tile(
      "Running",
      number(total(summaries, (each) => each.admitted)),
      held ? `on ${held}` : "no quota is in use",
    ),
    tile("Longest wait", age(oldest?.oldestPendingSince) || "–", where),
    tile(
      "Stuck",
      number(stuck),
      [
        stuck ? "cannot start without a change" : "none needs a change",
        inactive > 0 && `; ${counted(inactive, "queue")} not admitting`,
      ],
      stuck > 0 && "bad",
    ),
  );
}

export function reasonBars(summaries) {
  const counts = new Map();
  for (const [reason, count] of summaries.flatMap((each) => Object.entries(each.reasons ?? {}))) {
    counts.set(reason, (counts.get(reason) ?? 0) + count);
  }
  if (!counts.size) return h("p.quiet", "Nothing is waiting.");
  const all = total([...counts.values()], (count) => count);
  const permanent = new Set(summaries.flatMap((each) => each.permanentReasons ?? []));
  const row = ([reason, count]) =>
    h(
      "li",
      { key: reason, title: reason },
      h("span", reasonLabel(reason)),
      h("b", number(count)),
      h(
        "div.bar",
        h("span", {
          class: reasonTone(reason, permanent.has(reason)),
          style: { width: `${Math.max(1.5, (100 * count) / all)}%` },
        }),
      ),
    );
  return h("ul.reasons", [...counts].sort((a, b) => b[1] - a[1]).map(row));
}

function sums(pairs) {
  const amounts = new Map();
  for (const [resource, quantity] of pairs)
    amounts.set(resource, (amounts.get(resource) ?? 0) + amountOf(quantity));
  return size(
    Object.fromEntries(
      [...amounts].filter(([, amount]) => amount).map(([name, amount]) => [name, String(amount)]),
    ),
  );
}
