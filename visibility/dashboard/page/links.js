// The addresses of the views. They mirror the API's paths, after a "#".

import { within } from "./api.js";
import { h } from "./dom.js";

export function link(segments, query = {}) {
  const given = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${segments.map(encodeURIComponent).join("/")}${given && `?${given}`}`;
}

export function here() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return {
    segments: path.split("/").filter(Boolean).map(decode),
    query: new URLSearchParams(query),
  };
}

export const namespaceLink = (namespace) => link(within(namespace));
export const queueLink = ({ namespace, name }, query) =>
  link([...within(namespace), namespace ? "localqueues" : "clusterqueues", name], query);

/** The list of Jobs in a scope: a namespace, `localQueue`, `clusterQueue`, `state`, and so on. */
export const jobsLink = ({ namespace, ...query }) => link([...within(namespace), "jobs"], query);

export const scopeOf = ({ namespace, name }) =>
  namespace ? { namespace, localQueue: name } : { clusterQueue: name };

export function limitLink(limit, namespace) {
  const isLocal = limit.kind === "ConcurrencyLimit";
  return link([...within(isLocal && namespace), `${limit.kind.toLowerCase()}s`, limit.name]);
}

/** What people call a QueuePosition or a member of a queue, and where its page is. */
export function subject(item) {
  const { namespace, name, ownerReferences } = item.metadata ?? item;
  // The Workload of a group has all its Pods for owners, and goes by the group's name.
  const owner = item.owner ?? (ownerReferences?.length === 1 ? ownerReferences[0] : undefined);
  const isJob = owner?.kind === "Job";
  return {
    namespace,
    kind: owner?.kind ?? "Workload",
    name: owner?.name ?? name,
    target: isJob ? `job/${owner.name}` : `workload/${name}`,
    href: link([...within(namespace), ...(isJob ? ["jobs", owner.name] : ["workloads", name])]),
  };
}

export const subjectAnchor = (item) => h("a", { href: subject(item).href }, subject(item).name);

function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
