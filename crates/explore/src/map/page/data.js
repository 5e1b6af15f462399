// The page's data, and the state that all its parts show. page.rs describes the data.
//
// An object is its index into `ids`. The objects on the map come first, and then those that were left out.

const data = JSON.parse(document.getElementById("data").textContent);
const leftOutGroups = Object.entries(data.leftOut.idsByReason);
const ids = data.ids.concat(leftOutGroups.flatMap(([, group]) => group));
const mapped = data.ids.map((_, object) => object);
// The objects that were left out, and whose ids did not fit in the page.
const unlistedCount = data.leftOut.count - (ids.length - mapped.length);

const isMapped = (object) => object < mapped.length;
const periodOf = (object) => data.periods[object] ?? null;

function whyLeftOut(object) {
  let end = mapped.length;
  return leftOutGroups.find(([, group]) => object < (end += group.length))[0];
}

// Objects that have no strangeness come last, and have no rank.
const strangestFirst = [...mapped].sort((a, b) => (data.strangeness[b] ?? -1) - (data.strangeness[a] ?? -1));
const ranks = mapped.map(() => null);
strangestFirst.forEach((object, index) => (ranks[object] = data.strangeness[object] === null ? null : index + 1));

// Reads the bytes that encoding.rs describes. Gives null for an object without curves.
function curvesOf(object) {
  if (!data.curves[object]) return null;
  const bytes = new DataView(Uint8Array.from(atob(data.curves[object]), (letter) => letter.charCodeAt(0)).buffer);
  let at = 0;
  const next = (type, size) => bytes["get" + type]((at += size) - size, true);
  const [first, span, total] = [next("Float64", 8), next("Float32", 4), next("Uint32", 4)];
  const period = periodOf(object);

  const nextPoint = (low, high) => {
    const code = next("Uint32", 4);
    const time = period === null ? (code >>> 10) / (2 ** 22 - 1) : (code >>> 20) / (2 ** 12 - 1);
    const value = (code & 1023) === 1023 ? next("Float32", 4) : (code & 1023) / 1022;
    return { time: first + time * span, phase: ((code >>> 10) & 1023) / 1024, value: low + value * (high - low) };
  };
  const bands = [];
  while (at < bytes.byteLength) {
    const [index, isMagnitude] = [next("Uint16", 2), next("Uint8", 1) === 1];
    const [low, high] = [next("Float64", 8), next("Float64", 8)];
    const nextPoints = () => Array.from({ length: next("Uint16", 2) }, () => nextPoint(low, high));
    bands.push({ index, isMagnitude, low, high, points: nextPoints(), fit: nextPoints() });
  }
  bands.sort((a, b) => data.bandOrder.indexOf(a.index) - data.bandOrder.indexOf(b.index));
  const hasFit = bands.some((band) => band.fit.length);
  return { first, span, total, period, bands, hasFit, isMagnitude: bands[0].isMagnitude };
}

const columns = [
  ...data.columns,
  ...(data.hasOwnPeriods ? [{ name: "period", values: data.periods }] : []),
  { name: "strangeness", values: data.strangeness },
];
const UNITS = new Map([
  ["period", "days"],
  ["f_peak_period", "days"],
  ["f_amplitude", curvesOf(data.curves.findIndex(Boolean))?.isMagnitude ? "mag" : ""],
]);
const DIGITS = new Map([["period", 7], ["f_amplitude", 3], ["strangeness", 3]]);
const unitOf = (column) => (column.labels ? "" : (UNITS.get(column.name) ?? ""));

// A label or a number, or null if the object has none.
function cell(column, object) {
  const value = column?.values[object] ?? null;
  return value !== null && column.labels ? column.labels[value] : value;
}

// The same as text, with its unit. Columns of the user's own keep all their digits.
function cellText(column, object) {
  const value = cell(column, object);
  if (typeof value !== "number") return value;
  return `${DIGITS.has(column.name) ? shortNumber(value, DIGITS.get(column.name)) : value} ${unitOf(column)}`.trim();
}

const state = {
  chosen: strangestFirst[0],
  column: columns[0],
  // The index of the legend's entry whose objects are shown alone, or null.
  isolated: null,
  // The set of objects in the lasso, or null.
  lassoed: null,
  // `x` and `y` are the middle of the view, on a map that runs from 0 to 1.
  view: { x: 0.5, y: 0.5, zoom: 1 },
};
