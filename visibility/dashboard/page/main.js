// Chooses the view for the address, and draws it whenever something has changed.

import { cluster } from "./cluster.js";
import { render } from "./dom.js";
import "./keyboard.js";
import { here } from "./links.js";
import { changes, staleness } from "./live.js";
import { focusView, shell } from "./shell.js";
import { HomeView } from "./views/home.js";
import { JobView } from "./views/job.js";
import { JobsView } from "./views/jobs.js";
import { LostView } from "./views/lost.js";
import { NamespaceView } from "./views/namespace.js";
import { QueueView } from "./views/queue.js";
import { SearchView } from "./views/search.js";
import { UsageView } from "./views/usage.js";
import { freezeAt } from "./words.js";

// A view has a `title`, the Live answers that it `shows`, `draw()` and `close()`.
// `navigate(query)` is for one that reads the part after "?".
let view, path;

function open(segments) {
  const [namespace, rest] =
    segments[0] === "namespaces" ? [segments[1], segments.slice(2)] : ["", segments];
  const [kind, name] = rest;
  if (!segments.length) return new HomeView();
  if (segments.join() === "search") return new SearchView();
  if (namespace && !rest.length) return new NamespaceView(namespace);
  if (rest.join() === "jobs") return new JobsView(namespace);
  if (rest.join() === "usage") return new UsageView(namespace);
  if (rest.length === 2) {
    const lines = namespace
      ? ["localqueues", "concurrencylimits"]
      : ["clusterqueues", "clusterconcurrencylimits"];
    if (lines.includes(kind)) return new QueueView(namespace, kind, name);
    if (namespace && ["jobs", "workloads"].includes(kind))
      return new JobView(namespace, kind, name);
  }
  return new LostView();
}

function navigate() {
  const { segments, query } = here();
  const [left, isOther] = [view, JSON.stringify(segments) !== path];
  if (isOther) {
    left?.close();
    [view, path] = [open(segments), JSON.stringify(segments)];
  }
  view.navigate?.(query);
  draw();
  if (isOther && left) focusView();
}

function draw() {
  const stale = staleness([...view.shows, cluster.session]);
  freezeAt(stale?.since);
  render(document.getElementById("app"), shell(path, view, stale));
  document.title = `${stale ? "Not live · " : ""}${view.title} · Queue Visibility`;
}

addEventListener("hashchange", navigate);
changes.addEventListener("change", draw);
// Waits and estimates move by themselves.
setInterval(() => document.hidden || draw(), 1000);
navigate();
