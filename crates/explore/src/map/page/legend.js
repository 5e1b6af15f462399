// The map's colours, and the legend that explains them. Each entry is a label, or a range of numbers.

const LABEL_COLOURS = [
  "#3b74b5", "#f08a24", "#3f9b4f", "#d6403f", "#8d63b8", "#8a5a44", "#e377c2", "#b0b02a", "#22b4c6", "#1d2f6f",
  "#f2c230", "#86d17a", "#ff9d96", "#9ec5ec", "#7a1f5c", "#0b6e62", "#c9b0dd", "#c49c94", "#556b1f", "#000000",
];
const RANGE_COLOURS = ["#0d0887", "#5c01a6", "#9c179e", "#cc4778", "#ed7953", "#fdb42f", "#e3df1b"];
const OTHERS_COLOUR = "#6d7582";
const NO_VALUE_COLOUR = "#b6bdc8";

// `entries` have a `name` and a `colour`. `entryOf` holds each object's index into them.
const legend = { entries: [], entryOf: [] };

const colourOf = (object) => (isMapped(object) ? legend.entries[legend.entryOf[object]].colour : "transparent");

function groupByLabel({ labels }) {
  const entries = labels.slice(0, LABEL_COLOURS.length).map((name, index) => ({ name, colour: LABEL_COLOURS[index] }));
  const others = labels.length - entries.length;
  if (others) entries.push({ name: `${countText(others)} more`, colour: OTHERS_COLOUR });
  return { entries, indexOf: (value) => Math.min(value, LABEL_COLOURS.length) };
}

// The ranges hold about as many objects each, so that a few extremes cannot flatten the rest.
// A range includes its start.
function groupByRange({ values }) {
  const sorted = Float64Array.from(values.filter((value) => value !== null)).sort();
  if (!sorted.length) return { entries: [] };
  const quantiles = RANGE_COLOURS.map((_, step) => sorted[Math.floor((step * sorted.length) / RANGE_COLOURS.length)]);
  const exact = [...new Set([...quantiles, sorted.at(-1)])];
  const smallestGap = Math.min(...exact.slice(1).map((edge, index) => edge - exact[index]));
  // As few digits as keep each edge near its quantile.
  const round = (edge) => {
    const digits = [3, 4, 5, 6, 7, 8].find((digits) => Math.abs(rounded(edge, digits) - edge) < smallestGap / 4);
    return digits && !Number.isInteger(edge) ? rounded(edge, digits) : edge;
  };
  const edges = exact.map(round);
  const starts = [...new Set(quantiles)].map(round);
  const entry = (start, index) => {
    const end = edges[index + 1] ?? start;
    const colour = RANGE_COLOURS[Math.round((index * (RANGE_COLOURS.length - 1)) / Math.max(1, starts.length - 1))];
    return { name: start === end ? String(start) : `${start} to ${end}`, colour };
  };
  const indexOf = (value) => Math.max(0, starts.findLastIndex((start) => start <= value));
  return { entries: starts.map(entry), indexOf };
}

function buildLegend() {
  const { column } = state;
  const { entries, indexOf } = column.labels ? groupByLabel(column) : groupByRange(column);
  legend.entries = [...entries, { name: "no value", colour: NO_VALUE_COLOUR }];
  legend.entryOf = column.values.map((value) => (value === null ? entries.length : indexOf(value)));
  const counts = legend.entries.map(() => 0);
  for (const index of legend.entryOf) counts[index] += 1;

  byId("legend").replaceChildren();
  legend.entries.forEach((entry, index) => {
    entry.button = row("button", entry.colour, entry.name, `(${countText(counts[index])})`);
    entry.button.onclick = () => update({ isolated: state.isolated === index ? null : index });
    if (counts[index]) byId("legend").append(entry.button);
  });
  const unit = unitOf(column);
  byId("legend-note").textContent = `${unit ? `In ${unit}. ` : ""}Click a colour to see it alone.`;
  byId("colour").selectedIndex = columns.indexOf(column);
}

function showLegend() {
  legend.entries.forEach(({ button }, index) => button.setAttribute("aria-pressed", index === state.isolated));
}

// Whether an object on the map passes the legend's choice and the lasso.
function isHighlighted(object) {
  return (state.isolated === null || legend.entryOf[object] === state.isolated) && (state.lassoed?.has(object) ?? true);
}

byId("colour").append(...columns.map((column) => new Option(column.name)));
byId("colour").onchange = ({ target }) => update({ column: columns[target.selectedIndex], isolated: null });
