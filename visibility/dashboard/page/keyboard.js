// The arrow keys move among the elements of class "step", whichever view is open.

const STEPS = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!Object.hasOwn(STEPS, key) || event.defaultPrevented) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input") && (key !== "ArrowDown" || target.type !== "search")) return;
  const stops = [...document.querySelectorAll("main .step")];
  const side = STEPS[key] > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const beyond = stops.filter((stop) => target.compareDocumentPosition(stop) & side);
  const next = beyond.at(STEPS[key] > 0 ? 0 : -1);
  if (!next) return;
  event.preventDefault();
  next.focus();
});
