// Requests to the command that serves this page.

import { stored } from "./stored.js";

const API = "/apis/queue-visibility.dev/v1";
const TIMEOUT = 30_000;
const kept = stored("localStorage", "token");

// The token leaves the address, which may then be shown on a wall or pasted in a chat.
let token = new URLSearchParams(location.search).get("token");
if (token) {
  kept.set(token);
  history.replaceState(null, "", `/${location.hash}`);
}
token ??= kept.get();
// After a restart on the same port, opening the new address revives the old tabs.
addEventListener("storage", () => kept.get() && kept.get() !== token && location.reload());

/** Tells one run of the command from the next, which may be for another cluster. */
export const run = token?.slice(0, 6);

export class Failure extends Error {
  constructor(reason, message) {
    super(message);
    this.reason = reason;
  }

  /** The cluster has answered, and that is its answer. Anything else leaves us not knowing. */
  get isAnswer() {
    return ["Forbidden", "NotFound", "BadRequest", "NotPassedOn"].includes(this.reason);
  }
}

export const within = (namespace) => (namespace ? ["namespaces", namespace] : []);
export const describeSession = () => request("/session");
export const describeUser = () => request("/user");

export function get(segments, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return request(`${pathOf(segments)}?${given}`);
}

export function post(segments, document) {
  return request(pathOf(segments), { method: "POST", body: JSON.stringify(document) });
}

/** A field selector's term. */
export const equals = (field, value) => `${field}=${value.replace(/[\\,=]/g, "\\$&")}`;

function pathOf(segments) {
  const odd = segments.find((segment) => !/^[a-z0-9][a-z0-9.-]{0,252}$/.test(segment));
  if (odd !== undefined) throw new Failure("NotFound", `“${odd}” is not a Kubernetes name`);
  return [API, ...segments].join("/");
}

async function request(url, options = {}) {
  let response, document;
  try {
    const headers = { Authorization: `Bearer ${token}` };
    response = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(TIMEOUT) });
    document = await response.json();
  } catch (error) {
    if (error.name === "TimeoutError")
      throw new Failure("Unavailable", "the cluster does not answer");
    throw new Failure("Stopped", "`kubectl queue dashboard` has stopped, or cannot be reached");
  }
  if (!response.ok) throw new Failure(document.reason, document.message);
  return document;
}
