// Light, dark, or as the system has it.

import { h } from "./dom.js";
import { redraw } from "./live.js";
import { icon } from "./parts/icons.js";
import { stored } from "./stored.js";

const THEMES = ["system", "light", "dark"];
const kept = stored("localStorage", "theme");
const root = document.documentElement.dataset;
root.theme = THEMES.includes(kept.get()) ? kept.get() : "system";

export function themeButton() {
  const next = THEMES[(THEMES.indexOf(root.theme) + 1) % THEMES.length];
  const label = `Theme: ${root.theme}. Change to ${next}`;
  const onclick = () => {
    root.theme = next;
    kept.set(next);
    redraw();
  };
  return h(
    "button.plain",
    { type: "button", title: label, "aria-label": label, onclick },
    icon(root.theme),
  );
}
