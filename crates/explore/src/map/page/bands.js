// How each band is drawn: its colour and marker, whether it is hidden, and how far it is shifted.

// From blue to red. They differ in lightness too, and each has its own marker, for readers who are colour-blind.
const BAND_COLOURS = ["#332288", "#2b8fd6", "#009e73", "#e69f00", "#d55e00", "#701030"];
// A page with fewer bands takes the first of these indices into BAND_COLOURS, which are the most unlike.
const PREFERRED_COLOURS = [1, 3, 5, 0, 2, 4];
const MARKERS = [
  (pen, x, y, size) => circle(pen, x, y, size),
  (pen, x, y, size) => polygon(pen, [[-1, -1], [1, -1], [1, 1], [-1, 1]].map(scaledAround(x, y, 0.9 * size))),
  (pen, x, y, size) => polygon(pen, [[0, -1], [1, 0], [0, 1], [-1, 0]].map(scaledAround(x, y, 1.3 * size))),
  (pen, x, y, size) => polygon(pen, [[-1, -1], [1, 1], [-1, 1], [1, -1]].map(scaledAround(x, y, 1.2 * size))),
  (pen, x, y, size) => polygon(pen, [[-1, -1], [1, 1], [1, -1], [-1, 1]].map(scaledAround(x, y, 1.2 * size))),
];

function scaledAround(x, y, size) {
  return ([right, down]) => [x + right * size, y + down * size];
}

// By the band's index: its `colour`, its `marker`, and the elements of its entry in the key.
const bandStyles = [];

function buildBandKey() {
  const colours = PREFERRED_COLOURS.slice(0, data.bands.length).sort();
  data.bandOrder.forEach((index, rank) => {
    const colour = BAND_COLOURS[colours[Math.floor((rank * colours.length) / data.bands.length)]];
    const [marker, box, sample] = [MARKERS[rank % MARKERS.length], element("input", ""), element("canvas", "")];
    Object.assign(box, { type: "checkbox", checked: true, autocomplete: "off" });
    const { pen } = prepare(sample, 11, 11);
    pen.fillStyle = colour;
    marker(pen, 5.5, 5.5, 4);
    pen.fill();
    const shift = element("span", "note");
    const entry = element("label", "", box, sample, element("span", "band", data.bands[index]), shift);
    bandStyles[index] = { colour, marker, box, shift, entry };
    byId("bands").append(entry);
  });
  byId("offset").checked = data.bands.length > 2;
  byId("offset-option").hidden = data.bands.length < 2;
}

// The bands of an object that are not hidden, each with the `low` and `high` to plot and the `shift` to add to it.
// Shifted bands lie one below the other, the bluest at the top.
function shownBands(curves) {
  const isShown = (band) => bandStyles[band.index].box.checked;
  const bands = curves.bands.filter(isShown).map((band) => ({ ...band, shift: 0 }));
  for (const band of byId("strays").checked ? bands : []) {
    const values = band.points.map((point) => point.value);
    [band.low, band.high] = [Math.min(...values), Math.max(...values)];
  }
  if (!byId("offset").checked) return bands;
  const step = roundStep(Math.max(...bands.map((band) => band.high - band.low)) / 20 || 1);
  bands.slice(1).forEach((band, previous) => {
    const above = bands[previous];
    const steps = curves.isMagnitude
      ? Math.ceil((above.high + above.shift - band.low) / step)
      : Math.floor((above.low + above.shift - band.high) / step);
    band.shift = rounded(steps * step, 12);
  });
  return bands;
}

// Shows the key's entries for the bands of these objects, with the shifts of the first.
function showBandKey(allCurves) {
  const present = new Set(allCurves.flatMap((curves) => curves?.bands ?? []).map((band) => band.index));
  const shifts = new Map((allCurves[0] ? shownBands(allCurves[0]) : []).map((band) => [band.index, band.shift]));
  bandStyles.forEach(({ entry, shift }, index) => {
    const amount = shifts.get(index);
    entry.hidden = !present.has(index) || (data.bands.length === 1 && !data.bands[0]);
    shift.textContent = amount ? ` ${amount > 0 ? "+" : "−"}${Math.abs(amount)}` : "";
  });
}
