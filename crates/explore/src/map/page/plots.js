// Plots of a light curve, against time, against two cycles of phase, or round a transient's peak. Brighter is always up.

// The sizes in pixels of a plot's text and points. Only plots with `hasTitles` name their axes.
const SMALL_PLOT = { font: 10, radius: 1.2, hasTitles: false };
const MEDIUM_PLOT = { font: 11, radius: 1.5, hasTitles: true };
const LARGE_PLOT = { font: 13, radius: 2.8, hasTitles: true };
// A plot with fewer points draws them larger.
const SPARSE_POINTS = 60;

function padded(low, high) {
  const margin = (high - low) * 0.06 || Math.max(0.5, Math.abs(low) * 0.01);
  return [low - margin, high + margin];
}

// Dates are read as MJD. Times outside the years 1900 to 2100 have an origin of their own.
function timeTitle(time) {
  return time >= 15020 && time <= 88069 ? "MJD" : "time (days)";
}

// Each of these gives a horizontal axis: its `title`, its `range`, and the `positions` of a point along it.

function timeAxis({ first, span }) {
  return { title: timeTitle(first), range: padded(first, first + span), positions: (point) => [point.time] };
}

function phaseAxis({ period }) {
  const title = `phase, P = ${shortNumber(period, 7)} d`;
  return { title, range: [0, 2], positions: (point) => [point.phase, point.phase + 1] };
}

function fitAxis({ first, bands }) {
  const times = bands.flatMap((band) => band.fit.map((point) => point.time));
  const range = padded(Math.min(...times), Math.max(...times));
  return { title: `${timeTitle(first)}, with the fit`, range, positions: (point) => [point.time], showsFit: true };
}

// The axes of an object's plots, from left to right.
function axesOf(curves) {
  if (!curves) return [];
  if (curves.hasFit) return [timeAxis(curves), fitAxis(curves)];
  return curves.period === null ? [timeAxis(curves)] : [timeAxis(curves), phaseAxis(curves)];
}

// The range of the vertical axis, or null if all bands are hidden.
function valueRange(bands) {
  const ends = bands.flatMap((band) => [band.low + band.shift, band.high + band.shift]);
  return ends.length ? padded(Math.min(...ends), Math.max(...ends)) : null;
}

// Draws the frame, the ticks and the titles. Gives the `box` inside them, and the functions `x` and `y` to its pixels.
function drawAxes({ pen, width, height }, across, upward, { font, hasTitles }) {
  Object.assign(pen, { font: `${font}px system-ui, sans-serif`, fillStyle: TEXT_COLOUR, strokeStyle: "#b9c1cd" });
  const textWidth = (tick) => pen.measureText(tick.text).width;
  const titleRoom = hasTitles ? font + 3 : 0;
  const box = { top: 1, right: width - 1, bottom: height - font - 6 - titleRoom };
  const [low, high] = upward.range;
  const valueTicks = ticks(low, high, Math.max(2, (box.bottom - box.top) / (2.6 * font)));
  box.left = Math.ceil(Math.max(2.4 * font, ...valueTicks.map(textWidth))) + 7 + titleRoom;

  const [start, end] = across.range;
  const [atTop, atBottom] = upward.isInverted ? [low, high] : [high, low];
  const x = (value) => box.left + ((value - start) / (end - start)) * (box.right - box.left);
  const y = (value) => box.top + ((value - atTop) / (atBottom - atTop)) * (box.bottom - box.top);
  const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
  pen.strokeRect(box.left - 0.5, box.top - 0.5, box.right - box.left + 1, box.bottom - box.top + 1);

  Object.assign(pen, { textAlign: "right", textBaseline: "middle" });
  for (const { value, text } of valueTicks) {
    pen.fillRect(box.left - 4, Math.round(y(value)), 3, 1);
    pen.fillText(text, box.left - 6, Math.max(y(value) + 1, font / 2 + 1));
  }
  pen.textAlign = "center";
  const widest = Math.max(...ticks(start, end, 5).map(textWidth));
  let freeFrom = 0;
  for (const tick of ticks(start, end, Math.max(2, (box.right - box.left) / (widest + 1.5 * font)))) {
    const half = textWidth(tick) / 2;
    const middle = clamp(x(tick.value), half, width - half);
    pen.fillRect(Math.round(x(tick.value)), box.bottom + 1, 1, 3);
    if (middle - half < freeFrom) continue;
    pen.fillText(tick.text, middle, box.bottom + 6 + font / 2);
    freeFrom = middle + half + 4;
  }
  if (hasTitles) {
    const half = pen.measureText(across.title).width / 2;
    pen.fillText(across.title, Math.min((box.left + box.right) / 2, width - half), height - font / 2 - 1, width);
    pen.save();
    pen.rotate(-Math.PI / 2);
    pen.fillText(upward.title, -(box.top + box.bottom) / 2, font / 2 + 1);
    pen.restore();
  }
  return { box, x, y };
}

// A point outside the range is drawn as a triangle at the edge, which points to where it lies.
function drawPoints(pen, band, across, { box, x, y }, radius) {
  const { colour, marker } = bandStyles[band.index];
  const triangle = (inward) => [[0, 0], [-1, 1.8 * inward], [1, 1.8 * inward]];
  pen.fillStyle = colour;
  for (const point of band.points) {
    const height = y(point.value + band.shift);
    const [edge, inward] = height < box.top ? [box.top, 1] : height > box.bottom ? [box.bottom, -1] : [];
    pen.globalAlpha = inward ? 1 : 0.8;
    for (const position of across.positions(point)) {
      if (inward) polygon(pen, triangle(inward).map(scaledAround(x(position), edge, radius + 2)));
      else marker(pen, x(position), height, radius);
      pen.fill();
    }
  }
}

function drawFit(pen, band, { x, y }, lineWidth) {
  Object.assign(pen, { strokeStyle: bandStyles[band.index].colour, globalAlpha: 0.9, lineWidth });
  pen.beginPath();
  for (const point of band.fit) pen.lineTo(x(point.time), y(point.value + band.shift));
  pen.stroke();
}

function plot(canvas, curves, across, sizes) {
  const [surface, bands] = [prepare(canvas), shownBands(curves)];
  const title = (curves.isMagnitude ? "mag" : "flux") + (bands.some((band) => band.shift) ? " + offset" : "");
  const upward = { title, range: valueRange(bands) ?? [0, 1], isInverted: curves.isMagnitude };
  const frame = drawAxes(surface, across, upward, sizes);
  const { box } = frame;
  surface.pen.beginPath();
  surface.pen.rect(box.left, box.top, box.right - box.left, box.bottom - box.top);
  surface.pen.clip();
  if (across.showsFit) for (const band of bands) drawFit(surface.pen, band, frame, 0.9 * sizes.radius);
  const isSparse = bands.reduce((sum, band) => sum + band.points.length, 0) < SPARSE_POINTS;
  for (const band of bands) drawPoints(surface.pen, band, across, frame, (isSparse ? 1.5 : 1) * sizes.radius);
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", `${title} against ${across.title}`);
}

// The number of an object's points that its plots mark at their edges.
function countOutside(curves) {
  const bands = shownBands(curves);
  const [low, high] = valueRange(bands) ?? [];
  const values = bands.flatMap((band) => band.points.map((point) => point.value + band.shift));
  return values.filter((value) => value < low || value > high).length;
}
