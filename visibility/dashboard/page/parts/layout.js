// The pieces that views are laid out with.

import { h } from "../dom.js";
import { STATES } from "../states.js";
import { reasonLabel, reasonTone, sentence } from "../words.js";
import { icon } from "./icons.js";

/** `trail` is pairs of a label and its address. */
export function heading(trail, title, ...badges) {
  const steps = trail.map(([label, href]) => h("li", href ? h("a", { href }, label) : label));
  return h(
    "div.heading",
    trail.length > 0 && h("nav", { "aria-label": "Breadcrumb" }, h("ol", steps)),
    h("div.title", h("h1", title), badges),
  );
}

export function card(title, aside, ...content) {
  return h(
    "section.card",
    { "aria-label": title },
    h("div.card-head", h("h2", title), aside),
    content,
  );
}

export function tile(label, value, note, tone) {
  return h("div.tile", { class: tone }, h("dt", label), h("dd.value", value), h("dd.note", note));
}

export const tiles = (...each) => h("dl.tiles", each);
export const badge = (text, tone, title) => h("span.badge", { class: tone, title }, text);
export const reasonBadge = (reason, isPermanent) =>
  badge(reasonLabel(reason), reasonTone(reason, isPermanent), reason);
export const isStuck = ({ state, needsChange }) => (state ? state === "Stuck" : needsChange);

/** One that is admitted has a reason while some of its pods have no node. */
export const isRunning = ({ phase, reason }) => phase === "Admitted" && !reason;

export function stateBadge(position) {
  if (isRunning(position)) return badge("Running", "good");
  if (!position.reason) return badge(position.phase, "waiting");
  if (["Held", "Stopped", "Stopping"].includes(position.state))
    return badge(position.state, STATES.get(position.state)[1], position.message);
  return reasonBadge(position.reason, isStuck(position));
}

export function doubtsCard({ approximateReasons: reasons }) {
  const doubt = (reason) => h("li", icon("warning"), h("p", sentence(reason)));
  return reasons && card("Why this is approximate", null, h("ul.doubts", reasons.map(doubt)));
}

/** Text in which backquotes mark commands. */
export const prose = (text) =>
  text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export function notice(symbol, title, ...paragraphs) {
  const text = paragraphs.filter(Boolean).map((paragraph) => h("p", paragraph));
  return h("div.notice", icon(symbol), h("p.notice-title", title), text);
}

/** What to show in place of a Live answer that has no value. */
export function absence({ failure }, advice) {
  if (!failure) return h("div.notice.loading", { "aria-busy": "true" }, h("p", "Loading…"));
  const message = prose(sentence(failure.message));
  if (failure.reason === "Forbidden")
    return notice("lock", "You may not see this", message, advice);
  if (failure.reason === "NotFound") return notice("empty", "Not found", message);
  return notice("warning", failure.isAnswer ? "That cannot be asked" : "No answer yet", message);
}
