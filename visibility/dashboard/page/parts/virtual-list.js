// A list of any length. Only the rows in sight are drawn, and only those near them are read.

import { get } from "../api.js";
import { h, render } from "../dom.js";
import { subject } from "../links.js";
import { Live } from "../live.js";
import { cells, headings } from "./cells.js";

// Browsers cut elements off at 17 to 33 million device pixels. A longer list scrolls faster instead.
const MOST_DEVICE_PIXELS = 16_000_000;
const DRAWN_BEYOND = 12;
const READ_BEYOND = 100;

export class VirtualList {
  element = document.createElement("div");
  /** One request's rows, so that none is shown twice however the queue moves. */
  live;
  #columns;
  #onMove;
  #rowHeight = 48;
  #scrolled = 0;
  #active = 0;
  /** A row to go to once the length is known. */
  #goal;
  /** The row that was gone to: its index until it has been read, and then its Job's address. */
  #sought;
  #resizes = new ResizeObserver(() => this.#measure());

  /** `onMove` is given the index of the first row in sight. */
  constructor({ label, path, query, columns, start, onMove }) {
    [this.#columns, this.#onMove, this.#goal, this.#sought] = [columns, onMove, start, start];
    Object.assign(this.element, {
      className: "roll rows",
      tabIndex: 0,
      role: "grid",
      ariaLabel: label,
    });
    this.element.addEventListener("scroll", () => this.#moved());
    this.element.addEventListener("keydown", (event) => this.#press(event));
    this.#resizes.observe(this.element);
    this.live = new Live(async () => {
      const offset = Math.max(0, (this.#goal ?? this.#first) - READ_BEYOND);
      const page = await get(path, { ...query, offset, limit: this.#inSight + 2 * READ_BEYOND });
      return { ...page, offset };
    });
  }

  get total() {
    return this.live.value?.total ?? 0;
  }

  close() {
    this.live.stop();
    this.#resizes.disconnect();
  }

  /** Puts a row at the top, or as near as it goes. */
  goTo(index) {
    this.#goal = index ?? 0;
    this.#sought = index;
    this.draw();
  }

  draw() {
    this.#paint();
    if (this.#goal !== undefined && this.total && this.element.clientHeight) {
      this.#active = this.#clamp(this.#goal);
      this.#goal = undefined;
      this.#scrollTo(this.#active * this.#rowHeight);
    }
    return this.element;
  }

  get #viewport() {
    return Math.max(0, this.element.clientHeight - (this.element.firstChild?.offsetHeight ?? 0));
  }

  get #height() {
    return Math.min(
      this.total * this.#rowHeight,
      MOST_DEVICE_PIXELS / Math.max(1, devicePixelRatio),
    );
  }

  /** How many pixels of the whole list pass for each that is scrolled. */
  get #speed() {
    const [whole, real] = [this.total * this.#rowHeight, this.#height];
    return whole > real ? (whole - this.#viewport) / (real - this.#viewport) : 1;
  }

  get #first() {
    return Math.round((this.#scrolled * this.#speed) / this.#rowHeight);
  }

  get #inSight() {
    return Math.ceil((this.#viewport || innerHeight) / this.#rowHeight);
  }

  #clamp(index) {
    return Math.max(0, Math.min(this.total - 1, index));
  }

  #item(index) {
    return this.live.value?.items[index - this.live.value.offset];
  }

  #measure() {
    if (!this.element.isConnected) return;
    const style = getComputedStyle(this.element);
    const height = Math.round(style.getPropertyValue("--row-ems") * parseFloat(style.fontSize));
    if (height !== this.#rowHeight) this.#goal ??= this.#first || undefined;
    this.#rowHeight = height;
    this.draw();
  }

  #scrollTo(pixels) {
    this.element.scrollTop = pixels / this.#speed;
    this.#moved();
  }

  #moved() {
    this.#paint();
    this.#onMove(this.#first);
  }

  #paint() {
    this.#scrolled = this.element.scrollTop;
    const from = this.#clamp(this.#first - DRAWN_BEYOND);
    const to = Math.min(this.total, this.#first + this.#inSight + DRAWN_BEYOND);
    const shift = this.#scrolled * (1 - this.#speed);
    const rows = Array.from({ length: Math.max(0, to - from) }, (_, n) =>
      this.#row(from + n, shift),
    );
    this.element.ariaRowCount = this.total + 1;
    this.element.setAttribute(
      "aria-activedescendant",
      from <= this.#active && this.#active < to ? `row-${this.#active}` : "",
    );
    const style = { height: `${this.#height}px`, "--row": `${this.#rowHeight}px` };
    render(this.element, headings(this.#columns), h("div.reel", { role: "rowgroup", style }, rows));
    this.#readAhead(from, to);
  }

  #readAhead(from, to) {
    const { value, failure } = this.live;
    if (!value || failure || !this.total || this.#goal !== undefined) return;
    const near = [from - READ_BEYOND / 2, to + READ_BEYOND / 2].map((index) => this.#clamp(index));
    if (
      !near.every((index) => this.#item(index)) &&
      value.offset !== Math.max(0, this.#first - READ_BEYOND)
    ) {
      this.live.refresh();
    }
  }

  #row(index, shift) {
    const item = this.#item(index);
    const href = item && subject(item).href;
    if (href && index === this.#sought) this.#sought = href;
    const properties = {
      key: index,
      id: `row-${index}`,
      role: "row",
      class: href && href === this.#sought && "sought",
      "aria-rowindex": index + 2,
      "aria-selected": String(index === this.#active),
      style: { top: `${index * this.#rowHeight + shift}px` },
    };
    if (!item) {
      const place = cells(this.#columns.slice(0, 1), item, index, "gridcell");
      return h("div.row.pending", properties, place, h("div.name"));
    }
    const inputs = [item, Math.floor(Date.now() / 1000)];
    return h("a.row", { ...properties, href, tabindex: -1, inputs }, () =>
      cells(this.#columns, item, index, "gridcell"),
    );
  }

  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Enter") return document.getElementById(`row-${this.#active}`)?.click();
    const page = Math.max(1, this.#inSight - 1);
    const steps = {
      ArrowDown: 1,
      j: 1,
      ArrowUp: -1,
      k: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
    };
    if (!Object.hasOwn(steps, event.key)) return;
    event.preventDefault();
    // After scrolling by other means, the keys go on from what is in sight.
    const isInSight =
      this.#active >= this.#first - 1 && this.#active <= this.#first + this.#inSight;
    this.#active = this.#clamp((isInSight ? this.#active : this.#first) + steps[event.key]);
    const top = this.#active * this.#rowHeight;
    this.#scrollTo(
      Math.min(
        top,
        Math.max(this.element.scrollTop * this.#speed, top + this.#rowHeight - this.#viewport),
      ),
    );
    this.element.scrollIntoView({ block: "nearest" });
  }
}
