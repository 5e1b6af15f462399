// Keeps the chosen object, the colouring and the view in the address, for links, reloading, Back and Forward.

// A notebook's frame has no address of its own, and must leave the notebook's history alone.
const hasAddress = location.protocol !== "about:";
// In milliseconds. Browsers limit how often the address may change, so a drag changes it once it pauses.
const ADDRESS_DELAY = 120;
let pendingAmendment = null;

function currentAddress() {
  const { x, y, zoom } = state.view;
  const fields = new URLSearchParams({ id: ids[state.chosen], colour: state.column.name });
  if (state.isolated !== null) fields.set("only", legend.entries[state.isolated].name);
  fields.set("view", [x.toFixed(6), y.toFixed(6), zoom.toPrecision(5)].map(Number).join("_"));
  return `#${fields}`;
}

// `method` is "pushState" for a new entry in the history, or "replaceState".
function writeAddress(method) {
  clearTimeout(pendingAmendment);
  pendingAmendment = null;
  if (hasAddress) history[method]({ listPlace: ids[listPlace()] }, "", currentAddress());
}

function amendAddressSoon() {
  clearTimeout(pendingAmendment);
  pendingAmendment = setTimeout(() => writeAddress("replaceState"), ADDRESS_DELAY);
}

function amendAddressNow() {
  if (pendingAmendment !== null) writeAddress("replaceState");
}

function addToHistory() {
  writeAddress(location.hash === currentAddress() ? "replaceState" : "pushState");
}

// Shows what the address says. What it leaves out, or gets wrong, is as when the page opens.
function followAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const object = ids.indexOf(fields.get("id"));
  state.chosen = object < 0 ? strangestFirst[0] : object;
  state.column = columns.find((column) => column.name === fields.get("colour")) ?? columns[0];
  buildLegend();
  const isolated = legend.entries.findIndex((entry) => entry.name === fields.get("only"));
  state.isolated = isolated < 0 ? null : isolated;
  const [x, y, zoom] = (fields.get("view") ?? "").split("_").map(Number);
  const isView = [x, y].every(Number.isFinite) && zoom >= MIN_ZOOM && zoom <= MAX_ZOOM;
  state.view = isView ? { x, y, zoom } : { ...WHOLE_VIEW };
  // The search then says why the object is not shown.
  if (object < 0 && fields.has("id")) byId("search").value = fields.get("id");
  showAll();
  setListPlace(history.state ? ids.indexOf(history.state.listPlace) : state.chosen);
  clearTimeout(pendingAmendment);
  pendingAmendment = null;
}

window.onpopstate = followAddress;
