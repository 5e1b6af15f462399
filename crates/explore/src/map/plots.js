// Light curves: their decoding, and their plots. curves.rs describes the bytes.

const PALETTE = [
  "#3b74b5", "#f08a24", "#3f9b4f", "#d6403f", "#8d63b8", "#8a5a44", "#e377c2", "#b0b02a", "#22b4c6", "#1d2f6f",
  "#f2c230", "#86d17a", "#ff9d96", "#9ec5ec", "#7a1f5c", "#0b6e62", "#c9b0dd", "#c49c94", "#556b1f", "#444444",
];
const USUAL_BAND_COLOURS = new Map([
  ["u", "#3b74b5"], ["g", "#3f9b4f"], ["r", "#d6403f"], ["i", "#f08a24"], ["z", "#8a5a44"], ["y", "#444444"],
]);
const GREY = "#b6bdc8";

function bandColours(bands) {
  const usual = bands.map((band) => USUAL_BAND_COLOURS.get(band));
  const free = PALETTE.filter((colour) => !usual.includes(colour));
  return usual.map((colour, index) => colour ?? free[index % free.length]);
}

function decodeCurves(text) {
  if (!text) return null;
  const bytes = new DataView(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
  let at = 0;
  const next = (type, size) => bytes["get" + type]((at += size) - size, true);
  const curves = { first: next("Float64", 8), span: next("Float32", 4), total: next("Uint32", 4), bands: [] };
  while (at < bytes.byteLength) {
    const band = { index: next("Uint16", 2), isMagnitude: next("Uint8", 1) === 1, points: [] };
    const [low, high, count] = [next("Float32", 4), next("Float32", 4), next("Uint16", 2)];
    while (band.points.length < count) {
      const [time, phase, value] = [next("Uint16", 2) / 65535, next("Uint8", 1) / 256, next("Uint8", 1) / 255];
      band.points.push({ time: curves.first + time * curves.span, phase, value: low + value * (high - low) });
    }
    curves.bands.push({ ...band, low, high });
  }
  return curves;
}

// Sizes a canvas to its box on the screen, and clears it.
function prepare(canvas) {
  const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, window.devicePixelRatio];
  [canvas.width, canvas.height] = [width * ratio, height * ratio];
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  pen.font = "11px system-ui, sans-serif";
  return { pen, width, height };
}

function shortNumber(value, digits = 3) {
  return Number.isInteger(value) ? String(value) : String(Number(value.toPrecision(digits)));
}

// About `count` round numbers from `low` to `high`.
function ticks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8);
  const candidates = Array.from({ length: 2 * count }, (_, index) => (Math.ceil(low / step) + index) * step);
  return candidates.filter((value) => value <= high);
}

function padded(low, high) {
  const margin = (high - low) * 0.05 || 0.5;
  return [low - margin, high + margin];
}

// Draws an object against time, or against two cycles of phase. Brighter is always up.
function plot(canvas, curves, colours, { folded, axes }) {
  const { pen, width, height } = prepare(canvas);
  const box = { left: axes ? 56 : 1, right: width - 1, top: 1, bottom: height - (axes ? 18 : 1) };
  pen.strokeStyle = "#d9dee6";
  pen.strokeRect(box.left - 0.5, box.top - 0.5, box.right - box.left + 1, box.bottom - box.top + 1);
  if (!curves) return;

  const isMagnitude = curves.bands[0].isMagnitude;
  const [start, end] = folded ? [0, 2] : padded(curves.first, curves.first + curves.span);
  const lows = curves.bands.map((band) => band.low);
  const highs = curves.bands.map((band) => band.high);
  const [low, high] = padded(Math.min(...lows), Math.max(...highs));
  const [atTop, atBottom] = isMagnitude ? [low, high] : [high, low];
  const x = (value) => box.left + ((value - start) / (end - start)) * (box.right - box.left);
  const y = (value) => box.top + ((value - atTop) / (atBottom - atTop)) * (box.bottom - box.top);

  const radius = axes ? 1.6 : 1.1;
  pen.globalAlpha = 0.8;
  for (const band of curves.bands) {
    pen.fillStyle = colours[band.index];
    for (const point of band.points) {
      for (const along of folded ? [point.phase, point.phase + 1] : [point.time]) {
        dot(pen, x(along), y(point.value), radius);
      }
    }
  }
  if (!axes) return;

  Object.assign(pen, { globalAlpha: 1, fillStyle: "#5b6676", textAlign: "right", textBaseline: "middle" });
  for (const value of ticks(low, high, 4)) pen.fillText(shortNumber(value, 6), box.left - 4, y(value), 40);
  pen.fillText(folded ? "phase" : "days", box.right, height - 8);
  pen.textAlign = "center";
  for (const value of ticks(start, end, 4).filter((value) => x(value) < box.right - 55)) {
    pen.fillText(shortNumber(value, 10), x(value), height - 8);
  }
  pen.rotate(-Math.PI / 2);
  pen.fillText(isMagnitude ? "mag" : "flux", -(box.top + box.bottom) / 2, 6);
}

function dot(pen, x, y, radius) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}
