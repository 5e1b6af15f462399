// Joins the parts: a change of state, the keys, and the start.

function showAll() {
  byId("clear").disabled = state.isolated === null && !state.lassoed;
  showLegend();
  showList();
  showDetails();
  drawMap();
}

// Changes the state, shows it, and makes it an entry in the browser's history. A held key's repeats share one entry.
function update(changes, { isRepeat = false } = {}) {
  if (!isRepeat) amendAddressNow();
  Object.assign(state, changes);
  if ("column" in changes) buildLegend();
  if ("chosen" in changes) {
    byId("neighbours").scrollTop = 0;
    if (isMapped(state.chosen)) bringIntoView(state.chosen);
  }
  showAll();
  if (isRepeat) amendAddressSoon();
  else addToHistory();
}

// What a key does where the focus is, or undefined if it is left to the browser.
function actionOf({ key, target, repeat }) {
  const step = (rows) => () => stepList(rows, { isRepeat: repeat });
  const arrows = { ArrowDown: step(1), ArrowUp: step(-1) };
  const letters = { n: step(1), N: step(1), p: step(-1), P: step(-1) };
  if (target === byId("colour")) return undefined;
  if (target === byId("search")) return { ...arrows, Enter: () => chooseListed(0) }[key];
  if (byId("enlarged").open) return { ...arrows, ...letters }[key];

  const actions = { ...arrows, ...letters, Escape: clearFilters };
  if (target === byId("list")) {
    const page = Math.floor(target.clientHeight / ROW_HEIGHT);
    Object.assign(actions, { PageDown: step(page), PageUp: step(-page), Home: step(-Infinity), End: step(Infinity) });
    actions.Enter = step(0);
  }
  if (target === map) actions.Enter = () => chooseNear(map.clientWidth / 2, map.clientHeight / 2, Infinity);
  const isForMap = target === map || !(key in arrows);
  return (isForMap && MOVES.find(({ keys }) => keys.includes(key))?.move) || actions[key];
}

document.onkeydown = (event) => {
  const action = event.ctrlKey || event.metaKey || event.altKey ? undefined : actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
};

document.title = byId("title").textContent = data.title;
byId("about").textContent = data.about;
window.onresize = showAll;
buildBandKey();
followAddress();
