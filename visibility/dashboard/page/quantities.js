// Kubernetes quantities, as numbers to draw and as text to read.

const DECIMAL = { n: -9, u: -6, m: -3, "": 0, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const digits = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const fewDigits = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export function amountOf(quantity = "0") {
  const [, figure, suffix] = quantity.match(/^(.*?)([KMGTPE]i|[numkMGTPE]|)$/);
  return figure * (suffix in DECIMAL ? 10 ** DECIMAL[suffix] : 1024 ** BINARY.indexOf(suffix));
}

export function spell(resource, amount) {
  if (!/memory$|storage$|^hugepages-/.test(resource)) return digits.format(amount);
  const power = Math.max(
    0,
    BINARY.findLastIndex((_, index) => amount >= 1024 ** index),
  );
  return fewDigits.format(amount / 1024 ** power) + BINARY[power];
}

export function resourceLabel(resource) {
  const short = resource.split("/").pop();
  return ["cpu", "gpu", "tpu"].includes(short) ? short.toUpperCase() : short;
}

/** Accelerators first: they are what people wait for. */
export function byInterest(a, b) {
  const rank = (resource) =>
    resource.includes("/") ? 0 : ["cpu", "memory"].indexOf(resource) + 1 || 3;
  return rank(a) - rank(b);
}

/** 8 GPU · 32 CPU · 128Gi */
export function size(requests = {}) {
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
