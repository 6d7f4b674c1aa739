// The way back up from a view.

import { cluster } from "../cluster.js";
import { h } from "../dom.js";
import { link, namespaceLink, queueLink } from "../links.js";

/** A link for whoever may see ClusterQueues, and otherwise just the name. */
export const clusterQueueAnchor = (name, query) =>
  cluster.clusterQueues.value ? h("a", { href: queueLink({ name }, query) }, name) : name;

export const overviewStep = () => (cluster.clusterQueues.value ? [["All queues", link([])]] : []);
export const trailTo = (namespace) => [
  ...overviewStep(),
  ...(namespace ? [[namespace, namespaceLink(namespace)]] : []),
];
