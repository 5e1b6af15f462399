// The list: the highlighted objects with the strangest first, or else all objects that match the search.

const ROW_HEIGHT = 22;
// Longer ids do not widen the list.
const MAX_ID_LETTERS = 24;

// The list is made again when its `filters` change. Its `key` names them.
const list = { objects: [], filters: [], key: null };
// For each key, the object that was last chosen from that list. Stepping goes on from there after any detour.
const listPlaces = new Map();

const listPlace = () => listPlaces.get(list.key);

// An id that equals the text comes first.
function objectsMatching(text) {
  const [exact, partial, part] = [[], [], text.trim().toLowerCase()];
  ids.forEach((id, object) => {
    if (id === text || id === text.trim()) exact.push(object);
    else if (id.toLowerCase().includes(part)) partial.push(object);
  });
  return exact.concat(partial);
}

function describeSearch() {
  const unlisted = `The page has no room for the ids of ${countText(unlistedCount)} objects that are not on the map.`;
  if (list.objects.length) return [`${countText(list.objects.length)} found`, unlistedCount ? unlisted : ""];
  if (!unlistedCount) return ["No such id", "It is not in the table."];
  const reason = data.isSample ? "is outside the sample" : "has nothing to compare";
  return ["Not on the map", `If it is in the table, it ${reason}. ${unlisted}`];
}

function describeStrangest() {
  const label = state.isolated === null ? "" : `, ${legend.entries[state.isolated].name}`;
  const kind = state.lassoed ? "in the lasso" : list.objects.length === 1 ? "object" : "objects";
  const title = `${countText(list.objects.length)} ${kind}${label}`;
  return [title, `By strangeness: the distance to the ${ordinal(data.strangenessRank)} nearest neighbour.`];
}

function showList() {
  const text = byId("search").value;
  const isolated = state.isolated === null ? null : `${columns.indexOf(state.column)} ${state.isolated}`;
  const filters = text ? [text, "search", null] : [null, isolated, state.lassoed];
  if (filters.some((filter, index) => filter !== list.filters[index])) {
    const objects = text ? objectsMatching(text) : strangestFirst.filter(isHighlighted);
    Object.assign(list, { objects, filters, key: JSON.stringify(filters) });
    const [title, note] = text ? describeSearch() : describeStrangest();
    byId("list-title").textContent = title;
    byId("list-note").textContent = note;
    byId("exported").textContent = "";
    for (const button of ["previous", "next", "copy", "save"]) byId(button).disabled = !objects.length;
    byId("rows").style.height = objects.length * ROW_HEIGHT + "px";
    byId("list").scrollTop = objects.indexOf(listPlace()) * ROW_HEIGHT - byId("list").clientHeight / 2;
  }
  drawRows();
}

function listRow(object, index) {
  const detail = isMapped(object) ? (data.strangeness[object]?.toPrecision(3) ?? "") : "left out";
  const made = row("div", colourOf(object), ids[object], detail);
  const rank = element("span", "rank", ranks[object] ?? "");
  rank.style.width = String(mapped.length).length + "ch";
  made.prepend(rank);
  made.id = `row-${index}`;
  made.setAttribute("role", "option");
  made.setAttribute("aria-selected", object === state.chosen);
  made.classList.toggle("place", object === listPlace());
  Object.assign(made.style, { top: index * ROW_HEIGHT + "px", height: ROW_HEIGHT + "px" });
  made.onclick = () => chooseListed(index);
  return made;
}

// Only the rows in view exist, so the list can be of any length.
function drawRows() {
  const { scrollTop, clientHeight } = byId("list");
  const [first, end] = [Math.floor(scrollTop / ROW_HEIGHT), Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT)];
  const start = Math.max(0, first);
  const rows = list.objects.slice(start, end).map((object, offset) => listRow(object, start + offset));
  byId("rows").replaceChildren(...rows);
  byId("list").setAttribute("aria-activedescendant", rows.find((made) => made.matches(".place"))?.id ?? "");
}

// Makes `object` the list's place, if it is listed, and scrolls to it.
function setListPlace(object) {
  const [index, box] = [list.objects.indexOf(object), byId("list")];
  if (index < 0) return;
  listPlaces.set(list.key, object);
  box.scrollTop = Math.max((index + 1) * ROW_HEIGHT - box.clientHeight, Math.min(box.scrollTop, index * ROW_HEIGHT));
  drawRows();
}

function chooseListed(index, options) {
  if (!list.objects.length) return;
  const chosen = list.objects[Math.max(0, Math.min(list.objects.length - 1, index))];
  setListPlace(chosen);
  update({ chosen }, options);
}

function stepList(rows, options) {
  chooseListed(list.objects.indexOf(listPlace()) + rows, options);
}

const longestId = data.ids.reduce((longest, id) => Math.max(longest, id.length), 0);
document.body.style.setProperty("--id-letters", Math.min(longestId, MAX_ID_LETTERS));
byId("list").onscroll = drawRows;
byId("search").oninput = showList;
byId("previous").onclick = () => stepList(-1);
byId("next").onclick = () => stepList(1);
