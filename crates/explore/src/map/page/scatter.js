// The map itself: drawing it, moving about it by pointer, button or key, and the lasso.

const map = byId("map");
const WHOLE_VIEW = { ...state.view };
const [MIN_ZOOM, MAX_ZOOM] = [0.5, 500];
const ZOOM_STEP = 1.6;
// These are in pixels. A press that moves less than CLICK_LENGTH is a click.
const [PAN_STEP, PICK_DISTANCE, CLICK_LENGTH, EDGE_MARGIN] = [80, 12, 4, 14];

// While the pointer is down: its `last` pixel, the `length` of its way, and the lasso's `corners` if it draws one.
let drag = null;

const pixelsPerUnit = () => 0.92 * state.view.zoom * Math.min(map.clientWidth, map.clientHeight);

// Gives a function from an object to its pixel.
function projection() {
  const [scale, middleX, middleY] = [pixelsPerUnit(), map.clientWidth / 2, map.clientHeight / 2];
  return (object) => {
    const [x, y] = data.places[object];
    return [middleX + (x / 65535 - state.view.x) * scale, middleY - (y / 65535 - state.view.y) * scale];
  };
}

function drawMap() {
  const { pen, width, height } = prepare(map);
  const pixel = projection();
  const radius = Math.min(5, Math.max(0.8, (0.2 * pixelsPerUnit()) / Math.sqrt(mapped.length)));
  const drawObjects = (objects, colour, alpha) => {
    pen.globalAlpha = alpha;
    for (const object of objects) {
      const [x, y] = pixel(object);
      if (x < -radius || y < -radius || x > width + radius || y > height + radius) continue;
      pen.fillStyle = colour(object);
      // Squares are quicker, and look the same when small.
      if (radius < 2) {
        pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
      } else {
        circle(pen, x, y, radius);
        pen.fill();
      }
    }
  };
  drawObjects(mapped.filter((object) => !isHighlighted(object)), () => NO_VALUE_COLOUR, 0.2);
  drawObjects(mapped.filter(isHighlighted), colourOf, 0.85);

  Object.assign(pen, { globalAlpha: 1, strokeStyle: "#111" });
  const ring = (object, gap, lineWidth) => {
    circle(pen, ...pixel(object), radius + gap);
    // A white edge keeps the ring visible on dark colours.
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: lineWidth + 1.5 }).stroke();
    Object.assign(pen, { strokeStyle: "#111", lineWidth }).stroke();
  };
  if (isMapped(state.chosen)) {
    for (const [neighbour] of data.neighbours[state.chosen]) ring(neighbour, 1.5, 1);
    ring(state.chosen, 5, 2.5);
  }
  if (drag?.corners) {
    pen.lineWidth = 1;
    pen.setLineDash([4, 3]);
    polygon(pen, drag.corners);
    pen.stroke();
  }
}

let pendingFrame = null;
function drawMapSoon() {
  cancelAnimationFrame(pendingFrame);
  pendingFrame = requestAnimationFrame(drawMap);
}

// The nearest highlighted object within `reach` of a pixel, or null.
function objectNear(x, y, reach) {
  const pixel = projection();
  let nearest = null;
  for (const object of mapped) {
    const [objectX, objectY] = pixel(object);
    const distance = Math.hypot(objectX - x, objectY - y);
    if (distance < reach && isHighlighted(object)) [nearest, reach] = [object, distance];
  }
  return nearest;
}

function chooseNear(x, y, reach) {
  const chosen = objectNear(x, y, reach);
  if (chosen !== null) update({ chosen });
}

// Moving

function setView(view) {
  Object.assign(state.view, view);
  drawMapSoon();
  amendAddressSoon();
}

// Moves the objects by so many pixels.
function pan(right, down) {
  setView({ x: state.view.x - right / pixelsPerUnit(), y: state.view.y + down / pixelsPerUnit() });
}

// Keeps still the point that lies `right` and `down` of the middle.
function zoom(factor, right = 0, down = 0) {
  pan(-right, -down);
  setView({ zoom: Math.min(MAX_ZOOM, Math.max(MIN_ZOOM, state.view.zoom * factor)) });
  pan(right, down);
}

function bringIntoView(object) {
  const [x, y] = projection()(object);
  const nearestEdge = Math.min(x, y, map.clientWidth - x, map.clientHeight - y);
  if (nearestEdge < EDGE_MARGIN) pan(map.clientWidth / 2 - x, map.clientHeight / 2 - y);
}

// Each move has a button and keys. The up and down arrows move the map only while it has the focus.
const MOVES = [
  { button: "pan-left", keys: ["ArrowLeft"], move: () => pan(PAN_STEP, 0) },
  { button: "pan-right", keys: ["ArrowRight"], move: () => pan(-PAN_STEP, 0) },
  { button: "pan-up", keys: ["ArrowUp"], move: () => pan(0, PAN_STEP) },
  { button: "pan-down", keys: ["ArrowDown"], move: () => pan(0, -PAN_STEP) },
  { button: "zoom-in", keys: ["+", "="], move: () => zoom(ZOOM_STEP) },
  { button: "zoom-out", keys: ["-"], move: () => zoom(1 / ZOOM_STEP) },
  { button: "zoom-all", keys: ["0"], move: () => setView(WHOLE_VIEW) },
];
for (const { button, move } of MOVES) byId(button).onclick = move;

// The lasso

const isLassoOn = () => byId("lasso").getAttribute("aria-pressed") === "true";

function switchLasso(isOn) {
  byId("lasso").setAttribute("aria-pressed", isOn);
  map.style.cursor = isOn ? "crosshair" : "";
}

// A lasso round nothing clears the one before.
function closeLasso(corners) {
  const [outline, pixel] = [new Path2D(), projection()];
  for (const corner of corners) outline.lineTo(...corner);
  const pen = document.createElement("canvas").getContext("2d");
  const inside = mapped.filter((object) => pen.isPointInPath(outline, ...pixel(object)));
  switchLasso(false);
  byId("search").value = "";
  update({ lassoed: inside.length ? new Set(inside) : null });
}

function clearFilters() {
  switchLasso(false);
  update({ lassoed: null, isolated: null });
}

byId("lasso").onclick = () => switchLasso(!isLassoOn());
byId("clear").onclick = clearFilters;

// The pointer

function showTip({ offsetX, offsetY, buttons }) {
  const [tip, object] = [byId("tip"), buttons ? null : objectNear(offsetX, offsetY, PICK_DISTANCE)];
  tip.hidden = object === null;
  if (!isLassoOn()) map.style.cursor = tip.hidden ? "" : "pointer";
  if (tip.hidden) return;
  tip.textContent = `${ids[object]}\n${cellText(state.column, object) ?? "no value"}`;
  tip.style.left = "0";
  tip.style.left = Math.min(offsetX + 12, map.clientWidth - tip.offsetWidth - 1) + "px";
  tip.style.top = Math.min(offsetY + 12, map.clientHeight - tip.offsetHeight) + "px";
}

map.onpointerdown = (event) => {
  if (event.button !== 0) return;
  map.setPointerCapture(event.pointerId);
  const last = [event.offsetX, event.offsetY];
  drag = { last, length: 0, corners: isLassoOn() || event.shiftKey ? [last] : null };
};
map.onpointermove = (event) => {
  showTip(event);
  if (!drag) return;
  const [right, down] = [event.offsetX - drag.last[0], event.offsetY - drag.last[1]];
  drag.last = [event.offsetX, event.offsetY];
  drag.length += Math.hypot(right, down);
  if (drag.corners) drag.corners.push(drag.last);
  else pan(right, down);
  drawMapSoon();
};
map.onpointerup = () => {
  const ended = drag;
  drag = null;
  if (ended?.length < CLICK_LENGTH) chooseNear(...ended.last, PICK_DISTANCE);
  else if (ended?.corners) closeLasso(ended.corners);
};
map.onpointerleave = map.onpointercancel = () => {
  drag = null;
  byId("tip").hidden = true;
};
map.onwheel = (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), event.offsetX - map.clientWidth / 2, event.offsetY - map.clientHeight / 2);
};
