// Asks what would happen to a Job of some size, were it submitted to a LocalQueue now.

import { post, within } from "../api.js";
import { h } from "../dom.js";
import { Live, redraw } from "../live.js";
import { byInterest, resourceLabel } from "../quantities.js";
import { capital, sentence } from "../words.js";
import { absence, doubtsCard, tile, tiles } from "./layout.js";
import { placementFacts } from "./placement.js";
import { obstacles, placeTile, remedies, startTile } from "./why.js";

const KUEUE = "kueue.x-k8s.io";
const QUANTITY = String.raw`\s*[0-9]*\.?[0-9]+([KMGTPE]i|[mkMGTPE])?\s*`;

export class PreviewForm {
  live;
  #queue;

  constructor(queue) {
    this.#queue = queue;
  }

  close() {
    this.live?.stop();
  }

  draw(summary) {
    const resources = [...new Set(summary.quotas?.map((quota) => quota.resource))]
      .filter((name) => name !== "pods")
      .sort(byInterest);
    const field = (label, properties) =>
      h(
        "label",
        { key: properties.name },
        label,
        h("input", { autocomplete: "off", ...properties }),
      );
    const amount = (name) =>
      field(`${capital(resourceLabel(name))} per pod`, {
        name: `resource:${name}`,
        pattern: QUANTITY,
        placeholder: name === "memory" ? "such as 4Gi" : "0",
        title: "A quantity, such as 2, 500m or 4Gi",
      });
    return h(
      "div.trial",
      h(
        "p.quiet",
        "See what would happen to a Job if you submitted it here now. Nothing is created.",
      ),
      h(
        "form",
        { onsubmit: (event) => this.#ask(event, resources) },
        field("Pods", {
          name: "pods",
          type: "number",
          min: 1,
          max: 100_000,
          value: 1,
          required: "",
        }),
        resources.map(amount),
        field("Priority class", { name: "priority", placeholder: "none" }),
        h("button", "Preview"),
      ),
      h(
        "div.answer",
        this.live && (this.live.value ? answer(this.live.value.status) : absence(this.live)),
      ),
    );
  }

  #ask(event, resources) {
    event.preventDefault();
    const form = new FormData(event.target);
    const requests = Object.fromEntries(
      resources
        .map((name) => [name, form.get(`resource:${name}`).trim()])
        .filter(([, amount]) => amount),
    );
    const labels = {
      [`${KUEUE}/queue-name`]: this.#queue.name,
      [`${KUEUE}/priority-class`]: form.get("priority").trim() || undefined,
    };
    const template = {
      spec: { containers: [{ name: "main", resources: { requests, limits: requests } }] },
    };
    const job = { metadata: { labels }, spec: { parallelism: Number(form.get("pods")), template } };
    const preview = { apiVersion: "queue-visibility.dev/v1", kind: "QueuePreview", spec: { job } };
    this.close();
    this.live = new Live(() => post([...within(this.#queue.namespace), "queuepreviews"], preview), {
      every: 5000,
    });
    redraw();
  }
}

function answer(status) {
  const when = status.victims ? "once others have stopped" : "there is quota for it";
  return [
    status.wouldStart
      ? tiles(tile("Starts", "Now", when, "good"))
      : tiles(placeTile(status), startTile(status)),
    obstacles(status),
    status.placement && placementFacts(status.placement, status.message),
    status.suggestions && remedies(status.suggestions),
    doubtsCard(status),
    status.warnings?.map((warning) => h("p.quiet", sentence(warning))),
  ];
}
