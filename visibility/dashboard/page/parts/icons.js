// Line icons on a grid of 20.

import { h } from "../dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const PATHS = {
  check: "M4 10.5l4 4 8-9",
  cohort: "M7.5 3h5v4h-5zM2.5 13h5v4h-5zM12.5 13h5v4h-5zM10 7v3M5 13v-3h10v3",
  cross: "M5 5l10 10M15 5l-10 10",
  dark: "M16.5 11.5a7 7 0 1 1-8-8a5.5 5.5 0 0 0 8 8z",
  empty: "M3 11l2.5-7h9l2.5 7v5h-14zM3 11h4l1 2h4l1-2h4",
  light: `${circle(10, 10, 3)}M10 2v2M10 16v2M2 10h2M16 10h2M4.3 4.3l1.4 1.4M14.3 14.3l1.4 1.4M4.3 15.7l1.4-1.4M14.3 5.7l1.4-1.4`,
  lock: "M4.5 9h11v8h-11zM7 9v-3a3 3 0 0 1 6 0v3",
  search: `${circle(9, 9, 5.5)}M13 13l4 4`,
  share: "M10 12.5v-9.5M6.5 6l3.5-3.5l3.5 3.5M4 10v6.5h12v-6.5",
  system: "M3 4h14v9.5h-14zM7 17h6M10 13.5v3.5",
  warning: "M10 3l8 14h-16zM10 8.5v3.5M10 14.5v.1",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
