// What surrounds every view: the search box, the way to a namespace, and whether the page is live.

import { within } from "./api.js";
import { cluster } from "./cluster.js";
import { h } from "./dom.js";
import { here, jobsLink, link, namespaceLink } from "./links.js";
import { icon } from "./parts/icons.js";
import { prose } from "./parts/layout.js";
import { shareControl } from "./parts/share.js";
import { themeButton } from "./theme.js";
import { clock, duration, sentence } from "./words.js";

const SHORTCUTS = [
  [["/"], "search"],
  [["↑", "↓"], "move in a list"],
  [["Enter"], "open"],
  [["g"], "go to the overview"],
];
const AS_TYPED = { autocomplete: "off", spellcheck: "false" };

const searchBox = () => document.getElementById("search");
const main = () => document.querySelector("main");
const isSearching = () => here().segments.join() === "search";

export function shell(key, view, stale) {
  const kbd = (name) => h("kbd", name);
  const shortcuts = SHORTCUTS.map(([keys, does]) => h("span", keys.map(kbd), does));
  return [
    h("button.skip", { type: "button", onclick: () => main().focus() }, "Skip to the content"),
    h("div.top", header(view, stale), h("div", { role: "alert" }, stale && banner(stale))),
    h("main", { key, tabindex: -1, class: stale?.since && "stale" }, view.draw()),
    h("footer", shortcuts),
  ];
}

/** As after loading a page, unless the view changed because of what is being typed. */
export function focusView() {
  scrollTo(0, 0);
  if (!isSearching()) main().focus({ preventScroll: true });
}

function header(view, stale) {
  const state = stale ? "Not live" : cluster.session.value ? "Live" : "Connecting";
  const logo = h("img", { src: "/icon.svg", alt: "" });
  return h(
    "header",
    h("a.brand", { href: link([]) }, logo, h("span", "Queue Visibility")),
    h("span.context", { title: "The kubeconfig's context" }, cluster.session.value?.cluster),
    sections(),
    searchForm(),
    namespaceForm(),
    h("span.pulse", { role: "status", "data-state": state }, state),
    shareControl(view),
    themeButton(),
  );
}

function sections() {
  const namespace = cluster.clusterQueues.isForbidden ? cluster.namespace : "";
  return h(
    "nav.sections",
    { "aria-label": "Sections" },
    h("a", { href: jobsLink({ mine: 1 }) }, "My Jobs"),
    h("a", { href: link([...within(namespace), "usage"]) }, "Usage"),
  );
}

function banner({ failure, since }) {
  const when = since && `${clock(since)}, ${duration((Date.now() - since) / 1000)} ago`;
  // Only the lasting part is announced, not each second of the age.
  const age = when && h("span", { "aria-hidden": "true" }, ` This is how things stood at ${when}.`);
  const state = h("strong", since ? "Out of date." : "No data.");
  const cause = prose(sentence(failure.message));
  const next = failure.reason === "WrongToken" ? "" : " Still trying.";
  return h("p.banner", icon("warning"), h("span", state, age, " ", cause, next));
}

function searchForm() {
  const search = (query) => {
    if (isSearching()) location.replace(link(["search"], query));
    else location.assign(link(["search"], query));
  };
  const oninput = ({ target }) => {
    // Only the part from "#" on is used, so a token in a pasted link goes nowhere.
    const pasted = target.value.trim().match(/^(?:https?:\/\/\S*?)?(#\/\S+)$/);
    if (!pasted) return search({ q: target.value });
    target.value = "";
    location.assign(pasted[1]);
  };
  const onkeydown = (event) => {
    if (event.key === "Escape") main().focus();
  };
  // What is on the page may be the answer to what was typed before.
  const onsubmit = (event) => {
    event.preventDefault();
    if (searchBox().value.trim()) search({ q: searchBox().value, open: 1 });
  };
  const label = { placeholder: "Find a Job, or paste a link", "aria-label": "Find a Job" };
  const field = { id: "search", type: "search", maxlength: 600, ...label, ...AS_TYPED };
  const input = h("input", { ...field, oninput, onkeydown });
  return h("form.search", { role: "search", onsubmit }, icon("search"), input);
}

function namespaceForm() {
  const queues = cluster.localQueues.value;
  const known = () => new Set(queues?.map((queue) => queue.metadata.namespace));
  const go = (input) => {
    if (input.value.trim()) location.assign(namespaceLink(input.value.trim()));
    input.value = "";
  };
  const onsubmit = (event) => {
    event.preventDefault();
    go(event.target.elements[0]);
  };
  const field = { list: "namespaces", placeholder: "Namespace", "aria-label": "Go to a namespace" };
  const onchange = ({ target }) => known().has(target.value) && go(target);
  const options = () => [...known()].map((value) => h("option", { value }));
  const input = h("input", { ...field, ...AS_TYPED, onchange });
  const list = h("datalist", { id: "namespaces", inputs: [queues ?? null] }, options);
  return h("form.namespace", { onsubmit }, input, list);
}

function showSearchText() {
  const text = isSearching() ? (here().query.get("q") ?? "") : "";
  // While someone types, the address trails the box.
  if (!isSearching() || document.activeElement !== searchBox()) searchBox().value = text;
}

addEventListener("hashchange", showSearchText);
addEventListener("DOMContentLoaded", showSearchText);
addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "g") location.assign(link([]));
  if (event.key === "/") {
    event.preventDefault();
    searchBox().focus();
    searchBox().select();
  }
});
