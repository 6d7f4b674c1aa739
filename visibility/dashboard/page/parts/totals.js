// What the summaries of some queues add up to.

import { h } from "../dom.js";
import { jobsLink, queueLink } from "../links.js";
import { amountOf, size } from "../quantities.js";
import { STATES, stateLabel, total, totalsByState, withTheRest } from "../states.js";
import { age, counted, holderName, number, reasonLabel, reasonTone } from "../words.js";
import { card, tile, tiles } from "./layout.js";

const ALWAYS_SHOWN = ["Waiting", "Admitted", "Stuck"];
const MOST_HOLDERS = 3;

/** A tile for each state, which leads to the Jobs of `scope` that are in it. */
export function totalTiles(summaries, scope) {
  const counts = totalsByState(withTheRest(summaries));
  const notes = {
    Waiting: () => waitingNote(summaries, counts),
    Admitted: () => runningNote(summaries),
    Stuck: () => stuckNote(summaries, counts),
    Held: () => heldNote(summaries, counts),
  };
  const stateTile = (state) => {
    const count = counts.get(state) ?? 0;
    const [, tone, meaning] = STATES.get(state) ?? [];
    const href = jobsLink({ ...scope, state });
    const value = count ? h("a", { href }, number(count)) : "0";
    return tile(
      stateLabel(state),
      value,
      notes[state]?.() || meaning,
      count && tone === "bad" && tone,
    );
  };
  const shown = [...new Set([...STATES.keys(), ...counts.keys()])].filter(
    (state) => counts.get(state) || ALWAYS_SHOWN.includes(state),
  );
  return tiles(shown.map(stateTile), longestWait(summaries));
}

function waitingNote(summaries, counts) {
  if (!counts.get("Waiting")) return "none is waiting its turn";
  // The requests are those of all in line, so they are told only if no others are among them.
  const isExact = counts.get("Waiting") === total(summaries, (each) => each.pending.count);
  const wanted = sums(summaries.flatMap((each) => Object.entries(each.pending.requests ?? {})));
  return isExact && !counts.get("Stuck") && !counts.get("Held") && wanted && `for ${wanted}`;
}

function runningNote(summaries) {
  const quotas = summaries.flatMap((each) => each.quotas ?? []);
  const held = sums(quotas.map((quota) => [quota.resource, quota.usedByLocalQueue ?? quota.used]));
  return held ? `on ${held}` : "no quota is in use";
}

function stuckNote(summaries, counts) {
  const inactive = summaries.filter((each) => !each.active).length;
  return [
    counts.get("Stuck") ? STATES.get("Stuck")[2] : "none needs a change",
    inactive > 0 && `; ${counted(inactive, "queue")} not admitting`,
  ];
}

function heldNote(summaries, counts) {
  const holds = summaries.flatMap((each) => each.heldBy ?? []);
  const queues = [...new Set(holds.map(holderName))];
  const singly = counts.get("Held") - total(holds, (each) => each.count);
  const parts = [
    ...queues.slice(0, MOST_HOLDERS),
    queues.length > MOST_HOLDERS && counted(queues.length - MOST_HOLDERS, "other queue"),
  ];
  const rest = singly > 0 ? `; ${number(singly)} one by one` : "";
  return queues.length > 0 && `by ${parts.filter(Boolean).join(", ")}${rest}`;
}

function longestWait(summaries) {
  const [oldest] = summaries
    .filter((each) => each.oldestPendingSince)
    .sort((a, b) => a.oldestPendingSince.localeCompare(b.oldestPendingSince));
  const where =
    oldest &&
    (summaries.length > 1
      ? ["in ", h("a", { href: queueLink(oldest.metadata) }, oldest.metadata.name)]
      : "of those in line");
  return tile("Longest wait", age(oldest?.oldestPendingSince) || "–", where);
}

export function trends(summaries, chart) {
  return h(
    "div.split.even",
    card("Queue depth", h("span.quiet", "since this page was opened"), chart.draw(summaries)),
    card("Why they wait", null, reasonBars(withTheRest(summaries))),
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
