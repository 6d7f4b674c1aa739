// The addresses of the views. They mirror the API's paths, after a "#".

import { within } from "./api.js";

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

export function queuePath({ namespace, name }) {
  return [...within(namespace), namespace ? "localqueues" : "clusterqueues", name];
}

export const namespaceLink = (namespace) => link(within(namespace));
export const queueLink = (queue, query) => link(queuePath(queue), query);

export function limitLink(limit, namespace) {
  const isLocal = limit.kind === "ConcurrencyLimit";
  return link([...within(isLocal && namespace), `${limit.kind.toLowerCase()}s`, limit.name]);
}

/** What people call a QueuePosition or a member of a queue, and where its page is. */
export function subject(item) {
  const { namespace, name, ownerReferences } = item.metadata ?? item;
  const owner = item.owner ?? ownerReferences?.[0];
  const isJob = owner?.kind === "Job";
  return {
    namespace,
    kind: owner?.kind ?? "Workload",
    name: owner?.name ?? name,
    target: isJob ? `job/${owner.name}` : `workload/${name}`,
    href: link([...within(namespace), ...(isJob ? ["jobs", owner.name] : ["workloads", name])]),
  };
}

function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
