// The chosen object: its facts and plots, an enlarged plot, and its neighbours.

const amplitudeColumn = columns.find((column) => column.name === "f_amplitude" && !column.labels);
const plotButtons = [...byId("plots").children];
// The index of the plot that the dialog shows.
let enlargedPlot = 0;

// The table's amplitude, or else the mean over the bands of the range that is plotted.
function amplitudeText(object, curves) {
  const amplitude = cellText(amplitudeColumn, object);
  if (amplitude !== null) return `amplitude ${amplitude}`;
  if (!curves) return null;
  const range = curves.bands.reduce((sum, band) => sum + band.high - band.low, 0) / curves.bands.length;
  return `range ${shortNumber(range, 2)}${curves.isMagnitude ? " mag" : ""}`;
}

function showFacts(object, curves) {
  const known = columns.filter((column) => cell(column, object) !== null);
  const facts = known.map((column) => [`${column.name} `, element("b", "", cellText(column, object))]);
  if (ranks[object]) facts.at(-1).push(` (rank ${countText(ranks[object])})`);
  if (curves && cell(amplitudeColumn, object) === null) facts.push([amplitudeText(object, curves)]);
  byId("facts").replaceChildren(...facts.flatMap((fact) => [" · ", element("span", "", ...fact)]).slice(1));
}

function noteOn(object, curves) {
  if (!isMapped(object)) return `Not on the map. ${whyLeftOut(object)}`;
  if (!curves) return data.hasCurves ? "The curves given do not hold this object." : "The map was made without curves.";
  const drawn = curves.bands.reduce((sum, band) => sum + band.points.length, 0);
  const outside = countOutside(curves);
  const sentences = [
    drawn < curves.total && `${countText(drawn)} of ${countText(curves.total)} points are drawn, with the extremes.`,
    outside && `Triangles mark points outside the range: ${countText(outside)}.`,
    curves.hasFit && "A transient. The lines are its fit, a Gaussian process.",
    curves.period === null && !curves.hasFit && "It has no period to fold with.",
    curves.period !== null && data.hasOwnPeriods && "The map searched for this period.",
  ];
  return sentences.filter(Boolean).join(" ");
}

function showNeighbour(object, distance, curves) {
  const facts = [
    state.column.labels && cell(state.column, object)?.slice(0, 30),
    periodOf(object) && `P ${shortNumber(periodOf(object), 4)} d`,
    amplitudeText(object, curves),
    `distance ${shortNumber(distance)}`,
  ];
  const heading = row("button", colourOf(object), ids[object], facts.filter(Boolean).join(" · "));
  const axes = axesOf(curves);
  const pair = element("div", "pair", ...axes.map(() => element("canvas", "")));
  heading.onclick = pair.onclick = () => update({ chosen: object });
  byId("neighbours").append(heading, pair);
  return () => axes.forEach((axis, index) => plot(pair.children[index], curves, axis, SMALL_PLOT));
}

function showDetails() {
  const object = state.chosen;
  const neighbours = data.neighbours[object] ?? [];
  const [curves, neighbourCurves] = [curvesOf(object), neighbours.map(([neighbour]) => curvesOf(neighbour))];
  const axes = axesOf(curves);
  byId("id").textContent = byId("enlarged-id").textContent = ids[object];
  byId("note").textContent = noteOn(object, curves);
  showFacts(object, curves);
  showBandKey([curves, ...neighbourCurves]);
  byId("plot-options").hidden = ![curves, ...neighbourCurves].some(Boolean);
  byId("neighbours-title").hidden = !neighbours.length;
  document.body.classList.toggle("offset", byId("offset").checked);
  plotButtons.forEach((button, index) => (button.hidden = index >= axes.length));

  // A plot's size is known only once all of them are in the page.
  const { scrollTop } = byId("neighbours");
  byId("neighbours").replaceChildren();
  const drawings = neighbours.map((neighbour, index) => showNeighbour(...neighbour, neighbourCurves[index]));
  byId("neighbours").scrollTop = scrollTop;
  for (const draw of drawings) draw();
  axes.forEach((axis, index) => plot(plotButtons[index].firstChild, curves, axis, MEDIUM_PLOT));
  if (!curves) byId("enlarged").close();
  if (byId("enlarged").open) plot(byId("enlarged-plot"), curves, axes[enlargedPlot] ?? axes[0], LARGE_PLOT);
}

// The dialog borrows the options of the plots while it is open.
function enlarge(index) {
  enlargedPlot = index;
  byId("enlarged-plot").before(byId("plot-options"));
  byId("enlarged").showModal();
  showDetails();
}

plotButtons.forEach((button, index) => (button.onclick = () => enlarge(index)));
byId("close").onclick = () => byId("enlarged").close();
byId("enlarged").onclose = () => byId("plots").before(byId("plot-options"));
byId("plot-options").onchange = showDetails;
