// The lanes together: when they are drawn, and the controls around them.

const plot = byId("plot");
const arenaLanes = report.charts[0].memories.map((_, memory) => new ArenaLane(memory));
const lanes = [new CurveLane(), new StateLane(), ...arenaLanes, new GraphLane()];
const SETTLE_MILLISECONDS = 120;
let isFrameDue = false;
let settling = null;

function redraw() {
  if (isFrameDue) return;
  isFrameDue = true;
  requestAnimationFrame(() => {
    isFrameDue = false;
    for (const lane of lanes) if (!lane.canvas.hidden) lane.render(settling !== null);
    const steps = formatSteps({ lower: Math.floor(stepAxis.low), upper: Math.ceil(stepAxis.high) });
    const rangeOf = ({ axis }) => [axis.low, axis.high].map((end) => formatNumber(Math.round(end))).join(" to ");
    plot.ariaLabel = `Memory map of steps ${steps} and offsets ${arenaLanes.map(rangeOf).join(", ")}`;
  });
}

/** After a change to an axis. */
function moved() {
  clearTimeout(settling);
  settling = setTimeout(() => {
    settling = null;
    redraw();
  }, SETTLE_MILLISECONDS);
  redraw();
}

function redrawAfresh() {
  for (const lane of lanes) lane.resize();
  redraw();
}

function resetView() {
  stepAxis.reset();
  for (const { axis } of arenaLanes) axis.reset();
  moved();
}

/** Zoom about the chosen step, which is what the reader is looking at. */
function zoomSteps(factor) {
  stepAxis.zoom(factor, clamp(stepAxis.fractionOf(chosen.step + 0.5), 0, 1));
  moved();
}

function zoomOffsets(factor) {
  const range = arenaRangeOf(chosen.selected);
  for (const { axis } of arenaLanes) {
    const isAimed = range && axis === offsetAxisOf(chosen.selected);
    axis.zoom(factor, isAimed ? clamp(axis.fractionOf((range[0] + range[1]) / 2), 0, 1) : 0.5);
  }
  moved();
}

const offsetAxisOf = (entry) => arenaLanes[blockOf(entry).memory].axis;

function arenaRangeOf(entry) {
  if (!entry?.runs.length || blockOf(entry).role !== "arena") return null;
  return entry.runs.reduce(
    ([start, stop], run) => [Math.min(start, run[2]), Math.max(stop, run[3])],
    [Infinity, 0],
  );
}

function zoomTo(entry) {
  const range = arenaRangeOf(entry);
  stepAxis.frame(entry.lower, entry.upper);
  if (range) offsetAxisOf(entry).frame(...range);
  moved();
}

function goToStep(step) {
  if (!Number.isFinite(step)) return;
  choose({ step: clamp(Math.round(step), chosen.chart.lower, chosen.chart.upper - 1) });
  stepAxis.reveal(chosen.step, chosen.step + 1);
  moved();
}

/** Select an entry from outside the plot, and bring it into sight at a step when it is live. */
function goToEntry(entry) {
  const range = arenaRangeOf(entry);
  if (entry.chart !== chosen.chart) chooseChart(entry.chart);
  const isLive = entry.lower <= chosen.step && chosen.step < entry.upper;
  choose({ selected: entry });
  if (range) offsetAxisOf(entry).reveal(...range);
  goToStep(isLive ? chosen.step : entry.lower);
}

function loadPlot() {
  const { chart } = chosen;
  stepAxis.setLimits(chart.lower, chart.upper);
  for (const lane of lanes) lane.load(chart);
  plot.style.setProperty("--maps", chart.memories.filter((memory) => memory.isShown).length);
  for (const input of [byId("step"), byId("slider")]) {
    Object.assign(input, { min: chart.lower, max: chart.upper - 1 });
  }
  byId("scope").selectedIndex = report.charts.indexOf(chart);
}

function showLegend() {
  const items = chosen.chart.legend.map((key) => {
    const { label, meaning } = report.styles[key];
    return Object.assign(element("li", swatch(key), label), { title: meaning });
  });
  fill(byId("legend"), items);
}

function openBody(index) {
  const body = report.charts[index];
  return button("button", `Open ${body.trips ? "the loop" : body.name}`, () => chooseChart(body));
}

function showStep() {
  const { chart, step } = chosen;
  const operation = chart.operations[step];
  const tile = chart.tiles.find(({ lower, upper }) => lower <= step && step < upper);
  const needed = formatExactSize(valueAt(chart.curve, step));
  const goBack = () => {
    chooseChart(chart.outer.chart);
    goToStep(chart.outer.step);
  };
  for (const input of [byId("step"), byId("slider")]) {
    if (input.valueAsNumber !== step) input.value = step;
  }
  fill(
    byId("step-summary"),
    element("b", operation ? labelOf(operation) : `Step ${formatNumber(step)}`),
    ` needs ${needed}${step === chart.peak_step ? ", the peak" : ""}. `,
    operation?.skipped && "It does nothing at run time: its result is already in place. ",
    tile && `Tiled: ${tile.sentence}`,
    operation?.note,
    operation?.bodies.map(openBody),
    chart.outer && button("button", `Back to ${chart.outer.chart.name}`, goBack),
  );
}

function startPlot() {
  const actions = {
    "steps-in": () => zoomSteps(2),
    "steps-out": () => zoomSteps(0.5),
    "offsets-in": () => zoomOffsets(2),
    "offsets-out": () => zoomOffsets(0.5),
    "reset": resetView,
    "to-peak": () => goToStep(chosen.chart.peak_step),
  };
  for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
  byId("slider").addEventListener("input", (event) => goToStep(event.target.valueAsNumber));
  byId("step").addEventListener("change", (event) => {
    goToStep(event.target.valueAsNumber);
    showStep();
  });
  const scope = byId("scope");
  fill(scope, report.charts.map((chart) => element("option", chart.name)));
  scope.hidden = report.charts.length < 2;
  scope.addEventListener("change", () => chooseChart(report.charts[scope.selectedIndex]));

  watch(["chart"], loadPlot);
  watch(["chart", "isDark"], showLegend);
  watch(["chart", "isDark", "query"], redrawAfresh);
  watch(["chart", "step"], showStep);
  watch(["step", "selected", "hovered"], redraw);
  new ResizeObserver(redrawAfresh).observe(plot);
}
