// An address that is no view's.

import { h } from "../dom.js";
import { link } from "../links.js";
import { heading, notice } from "../parts/layout.js";

export class LostView {
  title = "No such page";
  shows = [];

  close() {}

  draw() {
    const way = h("a", { href: link([]) }, "Go to the overview");
    return [
      heading([], this.title),
      h("div.card", notice("empty", "There is nothing at this address", way)),
    ];
  }
}
