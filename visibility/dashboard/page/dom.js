// Describes elements, and brings the document in line with a description.
// Strings only ever become text nodes or attribute values, so users' text stays text.
// Elements are kept between renders, and with them focus, selection and scrolling.

const SVG = "http://www.w3.org/2000/svg";
const rendered = new WeakMap();

class Description {
  constructor(selector, properties, children) {
    Object.assign(this, { selector, properties, children });
  }
}

/**
 * h("a.quiet", { href, onclick, style: { "--x": 1 }, key }, ...children)
 * With `inputs`, the one child is a function, which is called again only when they have changed.
 */
export function h(selector, ...children) {
  const hasProperties = children[0]?.constructor === Object;
  return new Description(selector, hasProperties ? children.shift() : {}, children);
}

/** A child is a description, text, an element that draws itself, an array of them, or nothing. */
export function render(parent, ...children) {
  const before = rendered.get(parent) ?? new Map();
  const after = new Map();
  for (const [place, child] of flatten(children, "")) {
    let key = keyOf(child, place);
    if (after.has(key)) key = place;
    after.set(
      key,
      child instanceof Node ? { node: child } : update(before.get(key), child, parent),
    );
  }
  const focused = document.activeElement;
  const hadFocus = parent.contains(focused)
    ? [...before.values()].findIndex(({ node }) => node.contains(focused))
    : -1;
  for (const [key, { node }] of before) if (!after.has(key)) node.remove();
  let next = parent.firstChild;
  for (const { node } of after.values()) {
    if (node === next) next = next.nextSibling;
    else move(node, parent, next);
  }
  rendered.set(parent, after);
  if (hadFocus >= 0 && document.activeElement === document.body) focusNear(parent, hadFocus);
}

/** What had the focus is gone. It passes to whatever took its place, or else to the nearest. */
function focusNear(parent, index) {
  const nodes = [...parent.childNodes];
  const stops = [...nodes.slice(index), ...nodes.slice(0, index).reverse()]
    .filter((node) => node instanceof Element)
    .map((node) => (node.matches(".step") ? node : node.querySelector(".step")));
  (stops.find(Boolean) ?? parent.closest("main"))?.focus({ preventScroll: true });
}

function* flatten(children, path) {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* flatten(child, `${path}${index}.`);
    else if (child || child === 0) yield [`${path}${index}`, child];
  }
}

function keyOf(child, place) {
  if (child instanceof Node) return child;
  if (!(child instanceof Description)) return `text ${place}`;
  return `${child.selector} ${child.properties.key ?? `at ${place}`}`;
}

function move(node, parent, next) {
  const focused = document.activeElement;
  parent.insertBefore(node, next);
  if (node.contains(focused)) focused.focus({ preventScroll: true });
}

function update(old, child, parent) {
  if (!(child instanceof Description)) {
    const node = old?.node ?? new Text();
    if (node.data !== String(child)) node.data = child;
    return { node };
  }
  const [tag, ...classes] = child.selector.split(".");
  const isSvg = tag === "svg" || parent.namespaceURI === SVG;
  const node =
    old?.node ?? (isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag));
  const { key, inputs, class: more, ...properties } = child.properties;
  properties.class = [...classes, more].filter(Boolean).join(" ") || null;
  const were = old?.properties ?? {};
  for (const name of Object.keys({ ...were, ...properties })) {
    if (were[name] !== properties[name]) set(node, name, properties[name], were[name]);
  }
  if (!inputs) render(node, ...child.children);
  else if (inputs.some((input, index) => input !== old?.inputs?.[index]))
    render(node, child.children[0]());
  return { node, properties, inputs };
}

function set(node, name, value, was) {
  if (name.startsWith("on")) {
    node[name] = value ?? null;
  } else if (name === "style") {
    for (const each of Object.keys({ ...was, ...value }))
      node.style.setProperty(each, value?.[each] ?? "");
  } else if (value === undefined || value === null || value === false) {
    node.removeAttribute(name);
  } else {
    node.setAttribute(name, value);
  }
}
