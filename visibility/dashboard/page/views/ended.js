// A Job that has ended, from its record.

import { h } from "../dom.js";
import { icon } from "../parts/icons.js";
import { badge, card, heading, tile, tiles } from "../parts/layout.js";
import { timeline } from "../parts/timeline.js";
import { exactSize, size } from "../quantities.js";
import { age, clock, counted, duration, sentence } from "../words.js";

const OUTCOMES = new Map([
  ["Succeeded", ["Succeeded", "good", "check"]],
  ["Failed", ["Failed", "bad", "cross"]],
  ["TimedOut", ["Timed out", "bad", "cross"]],
  ["Deleted", ["Deleted", "", "empty"]],
]);

export function ended(trail, name, record) {
  const { outcome, endTime, message, requests, evictions } = record;
  const [label, tone, symbol] = OUTCOMES.get(outcome) ?? ["Ended unseen", "", "empty"];
  return [
    heading(trail, name, badge(label, tone)),
    tiles(
      tile(
        "Outcome",
        [icon(symbol), " ", label],
        `${age(endTime)} ago, at ${clock(endTime)}`,
        tone,
      ),
      tile(
        "Waited",
        duration(record.waitedSeconds),
        `in LocalQueue ${record.localQueueName ?? "–"}`,
      ),
      tile("Ran", duration(record.ranSeconds), counted(evictions, "eviction")),
      tile("Size", h("span.modest", { title: exactSize(requests) }, size(requests) || "–")),
    ),
    card("Timeline", null, message && h("p.verdict", sentence(message)), timeline(record)),
  ];
}
