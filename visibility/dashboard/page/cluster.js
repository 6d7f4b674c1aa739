// What is followed whichever view is open: who is looking, and the queues that they may see.

import { describeSession, get, within } from "./api.js";
import { noting } from "./depths.js";
import { changes, Live } from "./live.js";
import { noteResources } from "./quantities.js";

/**
 * A Live list of summaries: of ClusterQueues, of LocalQueues, or with a name, of one queue.
 * The list's `withoutQueue` has the totals of the Jobs that none of them counts.
 */
export function followSummaries(resource, { namespace, name, ...options } = {}) {
  const path = [...within(namespace), resource];
  const read = async () => {
    const page = name ? { items: [await get([...path, name], { detail: true })] } : await get(path);
    noteResources(page.items.flatMap(({ quotas = [] }) => quotas.map((each) => each.resource)));
    return Object.assign(page.items, { withoutQueue: page.withoutQueue });
  };
  const live = new Live(() => noting(read(), live.value), options);
  return live;
}

const everywhere = { background: true, whenForbidden: 60_000 };

export const cluster = {
  session: new Live(describeSession, { every: 5000 }),
  clusterQueues: followSummaries("clusterqueuesummaries", everywhere),
  /** Of all namespaces. There can be thousands, so it is read less often. */
  localQueues: followSummaries("localqueuesummaries", { ...everywhere, every: 10_000 }),
  /** Those of the kubeconfig's namespace, for a user who may not list them all. */
  ownQueues: undefined,
  /** The one last looked at, which is where such a user searches first. */
  lastNamespace: undefined,

  get namespace() {
    return this.session.value?.namespace;
  },
};

changes.addEventListener("change", () => {
  const { namespace } = cluster;
  if (namespace && cluster.localQueues.isForbidden) {
    cluster.ownQueues ??= followSummaries("localqueuesummaries", { namespace, background: true });
  }
});

/** Asks across the cluster, or else in the first of the user's namespaces that allows it. */
export async function whereAllowed(ask) {
  const own = cluster.namespace ?? (await describeSession()).namespace;
  for (const namespace of new Set(["", cluster.lastNamespace ?? ""])) {
    try {
      return await ask(namespace);
    } catch (failure) {
      if (!["Forbidden", "NotFound"].includes(failure.reason)) throw failure;
    }
  }
  return ask(own);
}
