// The way back up from a view.

import { cluster } from "../cluster.js";
import { link, namespaceLink } from "../links.js";

export const overviewStep = () => (cluster.clusterQueues.value ? [["All queues", link([])]] : []);
export const trailTo = (namespace) => [
  ...overviewStep(),
  ...(namespace ? [[namespace, namespaceLink(namespace)]] : []),
];
