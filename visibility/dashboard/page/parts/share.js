// How to show a colleague this view. The address alone opens nothing on their machine.

import { h } from "../dom.js";
import { icon } from "./icons.js";

/** A view may have `arguments`, with which the command opens it. */
export function shareControl(view) {
  const command = ["kubectl queue dashboard", view.arguments].filter(Boolean).join(" ");
  const opens = view.arguments !== undefined;
  return [
    h(
      "button.plain",
      { type: "button", popovertarget: "share", "aria-label": "Share", title: "Share" },
      icon("share"),
    ),
    h(
      "div.card.share",
      { id: "share", popover: "", role: "dialog", "aria-label": "Share this view" },
      h("p", "A colleague sees this view, with their own rights, by running"),
      copyable(command),
      !opens && [h("p", "and pasting this into its search box:"), copyable(location.hash)],
    ),
  ];
}

function copyable(text) {
  const onclick = () => navigator.clipboard.writeText(text);
  return h("div.copy", h("code.command", text), h("button", { type: "button", onclick }, "Copy"));
}

/** Arguments for a shell, or nothing if any would need quoting. */
export const forShell = (...words) =>
  words.every((word) => /^[\w./-]+$/.test(word)) ? words.join(" ") : undefined;
