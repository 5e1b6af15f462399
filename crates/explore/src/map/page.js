// The map, its lists and the chosen object. Ids and labels reach the page through `textContent` alone.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const objects = data.ids.map((_, object) => object);
const curveColours = bandColours(data.bands);
const LISTED = 50;
const RAMP = ["#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#f0dc1c"];

const strangest = objects.filter((object) => data.strangeness[object] !== null);
strangest.sort((a, b) => data.strangeness[b] - data.strangeness[a]);
const columns = [...data.columns, { name: "strangeness", values: data.strangeness }];

// `x` and `y` are the middle of the view, on a map that runs from 0 to 1.
const view = { x: 0.5, y: 0.5, zoom: 1 };
const state = { chosen: strangest[0] ?? 0, column: columns[0], colours: [], onlyLabel: null };

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

function row(colour, name, detail, onClick) {
  const made = element("button", "row", swatch(colour), element("span", "name", name), element("span", "", detail));
  made.title = name;
  made.onclick = onClick;
  return made;
}

function objectRow(object, detail) {
  const made = row(state.colours[object], data.ids[object], detail, () => choose(object));
  made.classList.toggle("chosen", object === state.chosen);
  return made;
}

function cell(column, object) {
  const value = column.values[object];
  if (value === null) return null;
  return column.labels ? column.labels[value] : shortNumber(value, column.name === "period" ? 6 : 3);
}

// Colours

function colourByLabel({ labels, values }) {
  const counts = labels.map(() => 0);
  for (const value of values) if (value !== null) counts[value] += 1;
  const entry = (label, index) => {
    const made = row(PALETTE[index], label, counts[index].toLocaleString("en"), () => {
      state.onlyLabel = state.onlyLabel === index ? null : index;
      showColours();
    });
    made.classList.toggle("chosen", state.onlyLabel === index);
    return made;
  };
  const entries = labels.slice(0, PALETTE.length).map(entry);
  const others = values.filter((value) => !PALETTE[value]).length;
  if (others) entries.push(row(GREY, labels.length > PALETTE.length ? "others" : "no value", others.toLocaleString("en")));
  byId("legend").replaceChildren(...entries);
  return values.map((value) => PALETTE[value] ?? GREY);
}

// Each step of the ramp gets as many objects, so that a few extremes cannot flatten the rest.
function colourByNumber({ name, values }) {
  const sorted = Float64Array.from(values.filter((value) => value !== null)).sort();
  const quantile = (share) => sorted[Math.floor(share * (sorted.length - 1))];
  const edges = RAMP.slice(1).map((_, step) => quantile((step + 1) / RAMP.length));
  const ramp = element("div", "ramp");
  ramp.style.background = `linear-gradient(to right, ${RAMP})`;
  const ends = sorted.length ? [0, 0.5, 1].map((share) => shortNumber(quantile(share))) : ["no values"];
  byId("legend").replaceChildren(name, ramp, element("div", "ends", ...ends.map((end) => element("span", "", end))));
  return values.map((value) => (value === null ? GREY : RAMP[edges.filter((edge) => edge < value).length]));
}

function showColours() {
  state.colours = state.column.labels ? colourByLabel(state.column) : colourByNumber(state.column);
  showAll();
}

// The map

const map = byId("map");
const isShown = (object) => state.onlyLabel === null || state.column.values[object] === state.onlyLabel;
const pixelsPerUnit = () => 0.92 * view.zoom * Math.min(map.clientWidth, map.clientHeight);

// Gives a function from an object to its pixel.
function projection() {
  const [scale, middleX, middleY] = [pixelsPerUnit(), map.clientWidth / 2, map.clientHeight / 2];
  return (object) => {
    const [x, y] = data.places[object];
    return [middleX + (x / 65535 - view.x) * scale, middleY - (y / 65535 - view.y) * scale];
  };
}

function drawMap() {
  const { pen, width, height } = prepare(map);
  const pixel = projection();
  const radius = Math.min(5, Math.max(0.8, (0.17 * pixelsPerUnit()) / Math.sqrt(objects.length)));
  for (const object of objects) {
    const [x, y] = pixel(object);
    if (x < -radius || y < -radius || x > width + radius || y > height + radius) continue;
    pen.globalAlpha = isShown(object) ? 0.85 : 0.06;
    pen.fillStyle = state.colours[object];
    // Squares are quicker, and look the same when small.
    if (radius < 2) pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
    else dot(pen, x, y, radius);
  }
  const ring = (object, size, lineWidth) => {
    Object.assign(pen, { globalAlpha: 1, strokeStyle: "#111", lineWidth });
    pen.beginPath();
    pen.arc(...pixel(object), radius + size, 0, 2 * Math.PI);
    pen.stroke();
  };
  for (const [neighbour] of data.neighbours[state.chosen]) ring(neighbour, 1.5, 1);
  ring(state.chosen, 5, 2.5);
}

let pendingFrame = null;
function drawMapSoon() {
  cancelAnimationFrame(pendingFrame);
  pendingFrame = requestAnimationFrame(drawMap);
}

function objectAt({ offsetX, offsetY }) {
  const pixel = projection();
  let [nearest, least] = [null, 12];
  for (const object of objects) {
    const [x, y] = pixel(object);
    const distance = Math.hypot(x - offsetX, y - offsetY);
    if (distance < least && isShown(object)) [nearest, least] = [object, distance];
  }
  return nearest;
}

function pan(right, down) {
  view.x -= right / pixelsPerUnit();
  view.y += down / pixelsPerUnit();
  drawMapSoon();
}

// Keeps still the point that lies `right` and `down` of the middle.
function zoom(factor, right = 0, down = 0) {
  pan(-right, -down);
  view.zoom = Math.min(500, Math.max(0.5, view.zoom * factor));
  pan(right, down);
}

function showTip(event) {
  const [tip, object] = [byId("tip"), event.buttons ? null : objectAt(event)];
  tip.hidden = object === null;
  map.style.cursor = tip.hidden ? "" : "pointer";
  if (tip.hidden) return;
  tip.textContent = [data.ids[object], cell(state.column, object)].filter((text) => text !== null).join("\n");
  tip.style.left = Math.min(event.offsetX + 12, map.clientWidth - tip.offsetWidth) + "px";
  tip.style.top = Math.min(event.offsetY + 12, map.clientHeight - tip.offsetHeight) + "px";
}

let drag = null;
map.onpointerdown = (event) => {
  map.setPointerCapture(event.pointerId);
  drag = { x: event.offsetX, y: event.offsetY, length: 0 };
};
map.onpointermove = (event) => {
  showTip(event);
  if (!drag) return;
  const [right, down] = [event.offsetX - drag.x, event.offsetY - drag.y];
  drag = { x: event.offsetX, y: event.offsetY, length: drag.length + Math.hypot(right, down) };
  pan(right, down);
};
map.onpointerup = (event) => {
  const clicked = drag?.length < 4 ? objectAt(event) : null;
  drag = null;
  if (clicked !== null) choose(clicked);
};
map.onpointerleave = map.onpointercancel = () => {
  drag = null;
  byId("tip").hidden = true;
};
map.onwheel = (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), event.offsetX - map.clientWidth / 2, event.offsetY - map.clientHeight / 2);
};
byId("zoom-in").onclick = () => zoom(1.6);
byId("zoom-out").onclick = () => zoom(1 / 1.6);
byId("zoom-all").onclick = () => {
  Object.assign(view, { x: 0.5, y: 0.5, zoom: 1 });
  drawMapSoon();
};

// The list: the strangest objects, or those that match the search

function matches(text) {
  const exact = objects.filter((object) => data.ids[object] === text || data.ids[object] === text.trim());
  const part = text.trim().toLowerCase();
  return [...new Set([...exact, ...objects.filter((object) => data.ids[object].toLowerCase().includes(part))])];
}

function showList() {
  const text = byId("search").value;
  const listed = text ? matches(text) : strangest;
  const none = data.isSample ? "Not in this sample" : "No such id";
  byId("list-title").textContent = !text ? "Strangest" : listed.length ? `${listed.length} found` : none;
  const entry = (object) => objectRow(object, data.strangeness[object]?.toPrecision(3) ?? "");
  byId("list").replaceChildren(...listed.slice(0, LISTED).map(entry));
}

byId("search").oninput = showList;
byId("search").onkeydown = (event) => {
  if (event.key === "Enter") byId("list").firstChild?.click();
};

// The chosen object

const isFolded = (object) => Boolean(data.curves[object]) && data.periods[object] !== null;

function curveNote(curves) {
  if (!curves) return data.hasCurves ? "The curves given do not hold this object." : "The map was made without curves.";
  const drawn = curves.bands.reduce((sum, band) => sum + band.points.length, 0);
  const thinned = drawn < curves.total ? `${drawn} of ${curves.total} points are drawn. ` : "";
  return thinned + (isFolded(state.chosen) ? "" : "It has no period to fold with.");
}

function showChosen() {
  const object = state.chosen;
  const curves = decodeCurves(data.curves[object]);
  const facts = columns.filter((column) => cell(column, object) !== null);
  byId("id").textContent = data.ids[object];
  byId("facts").textContent = facts.map((column) => `${column.name} ${cell(column, object)}`).join(" · ");
  byId("note").textContent = curveNote(curves);
  const named = (curves?.bands ?? []).filter((band) => data.bands[band.index]);
  const key = (band) => element("span", "", swatch(curveColours[band.index]), " ", data.bands[band.index]);
  byId("bands").replaceChildren(...named.map(key));
  byId("curve").hidden = !curves;
  byId("fold").hidden = !isFolded(object);
  if (curves) plot(byId("curve"), curves, curveColours, { folded: false, axes: true });
  if (isFolded(object)) plot(byId("fold"), curves, curveColours, { folded: true, axes: true });

  byId("neighbours").replaceChildren();
  for (const [neighbour, distance] of data.neighbours[object]) showNeighbour(neighbour, distance);
}

function showNeighbour(object, distance) {
  const label = state.column.labels ? cell(state.column, object) : null;
  const period = data.periods[object] === null ? null : `${shortNumber(data.periods[object], 4)} d`;
  const details = [label?.slice(0, 30), period, `distance ${shortNumber(distance)}`];
  const curves = decodeCurves(data.curves[object]);
  const views = !curves ? [] : isFolded(object) ? [false, true] : [false];
  const pair = element("div", "pair", ...views.map(() => element("canvas", "")));
  pair.onclick = () => choose(object);
  byId("neighbours").append(objectRow(object, details.filter(Boolean).join(" · ")), pair);
  views.forEach((folded, index) => plot(pair.children[index], curves, curveColours, { folded, axes: false }));
}

function choose(object) {
  state.chosen = object;
  const [x, y] = projection()(object);
  if (x < 0 || y < 0 || x > map.clientWidth || y > map.clientHeight) {
    pan(map.clientWidth / 2 - x, map.clientHeight / 2 - y);
  }
  document.querySelector("aside").scrollTop = 0;
  showAll();
}

function showAll() {
  showList();
  showChosen();
  drawMap();
}

document.title = byId("title").textContent = data.title;
byId("about").textContent = data.about;
byId("colour").append(...columns.map((column) => new Option(column.name)));
byId("colour").onchange = (event) => {
  Object.assign(state, { column: columns[event.target.selectedIndex], onlyLabel: null });
  showColours();
};
window.onresize = showAll;
showColours();
