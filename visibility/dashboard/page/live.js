// Answers that keep themselves current, and know when they are not.

import { Failure } from "./api.js";

const OVERDUE = 8000;
// A slow answer is a dear one: it is asked for at most a fifth of the time.
const REST = 4;
const LONGEST_REST = 20_000;
const running = new Set();

/** Its "change" event asks for the page to be drawn again. */
export const changes = new EventTarget();
export const redraw = () => changes.dispatchEvent(new Event("change"));

export class Live {
  value;
  failure;
  /** When `value` was true. */
  at;
  #read;
  #options;
  #timer;
  #askedAt;
  #again = false;

  /** In a hidden tab only a `background` one goes on. */
  constructor(read, options = {}) {
    this.#read = read;
    this.#options = { every: 2000, whenForbidden: 10_000, delay: 0, background: false, ...options };
    running.add(this);
    this.#timer = setTimeout(() => this.refresh(), this.#options.delay);
  }

  get isForbidden() {
    return this.failure?.reason === "Forbidden";
  }

  /** Why `value` may no longer be true. */
  get trouble() {
    if (this.failure && !this.failure.isAnswer) return this.failure;
    const isOverdue = this.#askedAt && Date.now() - this.#askedAt > OVERDUE;
    return isOverdue ? new Failure("Unavailable", "the cluster is slow to answer") : undefined;
  }

  /** One request at a time: a call during one is made up for after it. */
  async refresh() {
    if (!running.has(this)) return;
    if (this.#askedAt) {
      this.#again = true;
      return;
    }
    clearTimeout(this.#timer);
    const askedAt = Date.now();
    this.#askedAt = askedAt;
    await this.#ask();
    this.#askedAt = undefined;
    if (!running.has(this)) return;

    const { every, whenForbidden, background } = this.#options;
    const rest = Math.min(REST * (Date.now() - askedAt), LONGEST_REST);
    const pause = Math.max(this.isForbidden ? whenForbidden : every, this.trouble ? 0 : rest);
    const isUrgent = this.#again && !this.failure;
    this.#again = false;
    const next = () => (background || !document.hidden) && this.refresh();
    this.#timer = setTimeout(next, isUrgent ? 0 : pause);
    redraw();
  }

  stop() {
    running.delete(this);
    clearTimeout(this.#timer);
  }

  async #ask() {
    try {
      this.value = await this.#read();
      this.at = Date.now();
      this.failure = undefined;
    } catch (error) {
      if (!(error instanceof Failure)) reportError(error);
      this.failure = error;
      if (error.isAnswer) this.value = this.at = undefined;
    }
  }
}

/** Nothing while all is current; otherwise why not, and the time of the oldest data still shown. */
export function staleness(shown) {
  const troubled = shown.filter((live) => live?.trouble);
  if (!troubled.length) return undefined;
  const times = troubled.map((live) => live.at).filter(Boolean);
  return { failure: troubled[0].trouble, since: times.length ? Math.min(...times) : undefined };
}

document.addEventListener("visibilitychange", () => {
  if (!document.hidden) for (const live of running) live.refresh();
});
