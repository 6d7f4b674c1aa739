// Kubernetes quantities, as numbers to draw and as text to read.

const DECIMAL = { n: -9, u: -6, m: -3, "": 0, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const MOST_DIGITS = 15;
const formats = Array.from(
  { length: MOST_DIGITS + 1 },
  (_, digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }),
);
/** By a resource's name without its vendor, the whole names that have been seen. */
const namesakes = new Map();

export function amountOf(quantity = "0") {
  const [, figure, suffix] = quantity.match(/^(.*?)([KMGTPE]i|[numkMGTPE]|)$/);
  return figure * (suffix in DECIMAL ? 10 ** DECIMAL[suffix] : 1024 ** BINARY.indexOf(suffix));
}

const isBytes = (resource) => /memory$|storage$|^hugepages-/.test(resource);

export function spell(resource, amount, digits = isBytes(resource) ? 1 : 3) {
  if (!isBytes(resource)) return formats[digits].format(amount);
  const power = Math.max(
    0,
    BINARY.findLastIndex((_, index) => amount >= 1024 ** index),
  );
  return formats[digits].format(amount / 1024 ** power) + BINARY[power];
}

/** A way to spell amounts that stand together, with digits enough that no two read as one. */
export function speller(resource, amounts) {
  const distinct = [...new Set(amounts)];
  let digits = isBytes(resource) ? 1 : 3;
  // 1,024Gi and 1Ti would read as one too.
  const read = (amount) => amountOf(spell(resource, amount, digits).replaceAll(",", ""));
  while (digits < MOST_DIGITS && new Set(distinct.map(read)).size < distinct.length) digits++;
  return (amount) => spell(resource, amount, digits);
}

const withoutVendor = (resource) => resource.split("/").pop();

export function noteResources(resources) {
  for (const resource of resources) {
    const short = withoutVendor(resource);
    namesakes.set(short, (namesakes.get(short) ?? new Set()).add(resource));
  }
}

/** It names the vendor where there are several. */
export function resourceLabel(resource) {
  const short = withoutVendor(resource);
  const label = ["cpu", "gpu", "tpu"].includes(short) ? short.toUpperCase() : short;
  const isAmbiguous = resource !== short && namesakes.get(short)?.size > 1;
  return isAmbiguous ? `${resource.split("/")[0].replace(/\.com$/, "")} ${label}` : label;
}

/** Accelerators first: they are what people wait for. */
export function byInterest(a, b) {
  const rank = (resource) =>
    resource.includes("/") ? 0 : ["cpu", "memory"].indexOf(resource) + 1 || 3;
  return rank(a) - rank(b);
}

/** 8 GPU · 32 CPU · 128Gi */
export function size(requests = {}) {
  noteResources(Object.keys(requests));
  const part = (resource) => {
    const amount = spell(resource, amountOf(requests[resource]));
    return resource === "memory" ? amount : `${amount} ${resourceLabel(resource)}`;
  };
  return Object.keys(requests).sort(byInterest).map(part).join(" · ");
}

export function exactSize(requests = {}) {
  return Object.entries(requests)
    .map(([resource, amount]) => `${resource}=${amount}`)
    .join(", ");
}
