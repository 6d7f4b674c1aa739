// A Job's life as a bar: what has happened to it, and when it is expected or promised to start.

import { h } from "../dom.js";
import { subject } from "../links.js";
import { total } from "../states.js";
import { clock, duration, now, reasonLabel, sentence } from "../words.js";

/** The stage that each event begins, as a class and a label. */
const WAITING = ["waiting", "waiting"];
const STAGES = new Map([
  ["Submitted", WAITING],
  ["QuotaReserved", ["others", "awaiting checks"]],
  ["Admitted", ["good", "running"]],
  ["Evicted", ["bad", "stopping"]],
  ["QuotaReleased", WAITING],
  ["Held", ["borrowed", "held"]],
  ["Released", WAITING],
]);
// A start that is days away must leave room for the minutes that have passed.
const LEAST_FOR_THE_PAST = 0.35;

/** For a QueuePosition or a record. */
export function timeline({ timeline: events, estimate = {}, endTime, timeSpent }) {
  const timeOf = (text) => new Date(text).getTime();
  const [start, end] = [timeOf(events[0].time), endTime ? timeOf(endTime) : now()];
  const ahead = [
    ["p50", "as likely as not by", estimate.p50StartTime],
    ["p90", "nine in ten by", estimate.p90StartTime],
    ["promise", "promised by", estimate.latestStartTime],
  ].filter(([, , time]) => timeOf(time) > end);
  const last = Math.max(end, ...ahead.map(([, , time]) => timeOf(time)));
  const past = last > end ? Math.max(LEAST_FOR_THE_PAST, (end - start) / (last - start)) : 1;
  const changes = events.filter(({ type }) => STAGES.has(type));
  const stages = changes.map((event, index) => {
    const until = changes[index + 1] ? timeOf(changes[index + 1].time) : end;
    return [...STAGES.get(event.type), Math.max(0, until - timeOf(event.time))];
  });
  const segment = ([kind, label, length]) =>
    length > 0 &&
    h("span", {
      class: kind,
      title: `${label} for ${duration(length / 1000)}`,
      style: { width: `${(100 * past * length) / (end - start)}%` },
    });
  const mark = ([kind, label, time]) => {
    const left = `${100 * (past + ((1 - past) * (timeOf(time) - end)) / (last - end))}%`;
    return h("i.mark", { class: kind, title: `${label} ${clock(time)}`, style: { left } });
  };
  const keys = [
    ...Map.groupBy(
      stages.filter(([, , length]) => length),
      ([, label]) => label,
    ),
  ].map(([label, parts]) => {
    const spent = duration(total(parts, ([, , length]) => length) / 1000);
    return h("span", h("i.swatch", { class: parts[0][0] }), label, h("b", spent));
  });
  const markKey = ([kind, label, time]) =>
    h("span", h("i.mark", { class: kind }), label, h("b", clock(time)));
  return [
    h("div.life", { "aria-hidden": "true" }, h("div.bar", stages.map(segment)), ahead.map(mark)),
    h("div.legend", keys, ahead.map(markKey)),
    h("ol.events", events.map(eventRow)),
    (timeSpent?.incomplete || timeSpent?.omittedEvents) && h("p.quiet", "Some events are missing."),
  ];
}

function eventRow({ type, time, reason, message, ranSeconds, preemptor }) {
  const rival = preemptor?.name && subject(preemptor);
  return h(
    "li",
    h("time.quiet", { datetime: time }, clock(time)),
    h(
      "span",
      h("b", reasonLabel(type === "Evicted" && reason ? reason : type)),
      ranSeconds > 0 && ` after running ${duration(ranSeconds)}`,
      rival && [" for ", h("a", { href: rival.href }, rival.name)],
      message && h("span.quiet", ` ${sentence(message)}`),
    ),
  );
}
