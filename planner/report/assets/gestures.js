// The mouse, touch and the keyboard, on the plot.

const DRAG_PIXELS = 4;
const tooltip = byId("tooltip");
const pointers = new Map();
let isDragging = false;
let lastScrolled = -Infinity;

const laneOf = (event) => lanes.find((lane) => lane.canvas === event.target);

/** The step and the entry under a pointer. */
function pointedAt(lane, event) {
  const [x, y] = lane.pointOf(event);
  const isInside = x >= 0 && y >= 0 && y <= lane.height && lane.drawn;
  return { step: lane.stepAt(Math.max(x, 0)), entry: isInside ? lane.entryAt(x, y) : null };
}

function hover(lane, event) {
  const { step, entry } = pointedAt(lane, event);
  const { chart } = chosen;
  const operation = chart.operations[step];
  const where = `step ${formatNumber(step)}${operation ? ` (${operation.op})` : ""}`;
  choose({ hovered: entry });
  fill(
    tooltip,
    entry && [
      element("div.named", swatch(entry.kind), element("b", nameOf(entry))),
      element("div", [formatSize(entry.nbytes), typeOf(entry)].filter(Boolean).join(", ")),
      element("div", entry.keeper || `steps ${formatSteps(entry)}`),
    ],
    element("div.quiet", `${where}: ${formatSize(valueAt(chart.curve, step))} live`),
  );
  tooltip.hidden = false;
  const beside = (at, size, limit) => Math.max(at + 14 + size > limit ? at - 14 - size : at + 14, 0);
  tooltip.style.left = "0";
  tooltip.style.top = `${beside(event.clientY, tooltip.offsetHeight, innerHeight)}px`;
  tooltip.style.left = `${beside(event.clientX, tooltip.offsetWidth, innerWidth - 16)}px`;
}

function endHover() {
  tooltip.hidden = true;
  choose({ hovered: null });
}

/** Over the map both axes zoom, over its scale only the offsets, and elsewhere only the steps. */
function zoomAt(lane, point, factor, stepsOnly) {
  const [x, y] = lane.pointOf(point);
  const isOverMap = arenaLanes.includes(lane) && y <= lane.height;
  if (!isOverMap || x >= 0) stepAxis.zoom(factor, clamp(x / lane.width, 0, 1));
  if (isOverMap && !stepsOnly) lane.axis.zoom(factor, clamp(1 - y / lane.height, 0, 1));
  moved();
}

function onWheel(event) {
  const lane = laneOf(event);
  const isSideways = !event.shiftKey && Math.abs(event.deltaX) > Math.abs(event.deltaY);
  const delta = (isSideways ? event.deltaX : event.deltaY || event.deltaX) * (event.deltaMode ? 30 : 1);
  // A reader who is scrolling the page must not be trapped by the plot passing under the pointer.
  const isWhole = stepAxis.isWhole && arenaLanes.every(({ axis }) => axis.isWhole);
  const isScrolling = event.timeStamp - lastScrolled < 400 || (isWhole && delta > 0);
  if (!lane || (isScrolling && !event.ctrlKey)) return;
  event.preventDefault();
  endHover();
  if (isSideways) stepAxis.pan(delta / lane.width);
  const factor = Math.exp(-clamp(delta * (event.ctrlKey ? 5 : 1), -240, 240) / 300);
  zoomAt(lane, event, isSideways ? 1 : factor, event.shiftKey);
}

function onPointerDown(event) {
  if (event.button !== 0 || !laneOf(event)) return;
  event.target.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
  isDragging = pointers.size > 1;
}

function onPointerMove(event) {
  const [lane, before] = [laneOf(event), pointers.get(event.pointerId)];
  if (lane && !before && event.pointerType !== "touch") hover(lane, event);
  if (!lane || !before) return;
  const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  isDragging ||= distance(event, before) > DRAG_PIXELS;
  if (!isDragging) return;
  endHover();
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find((each) => each !== event);
  if (other) {
    zoomAt(lane, other, (distance(event, other) + 1) / (distance(before, other) + 1), false);
    return;
  }
  stepAxis.pan((before.clientX - event.clientX) / lane.width);
  if (arenaLanes.includes(lane)) lane.axis.pan((event.clientY - before.clientY) / lane.height);
  moved();
}

function onPointerUp(event) {
  if (!pointers.delete(event.pointerId) || isDragging || event.type === "pointercancel") return;
  const { step, entry } = pointedAt(laneOf(event), event);
  choose({ step, selected: entry });
}

/** Select the next block above (1) or below (-1) at the chosen step. */
function selectNeighbour(direction) {
  const above = (a, b) => blockOf(b.entry).memory - blockOf(a.entry).memory || a.offset - b.offset;
  const rows = liveAt(chosen.chart, chosen.step).sort((a, b) => above(a, b) * direction);
  const present = rows.findIndex((row) => row.entry.block === chosen.selected?.block);
  if (rows.length) goToEntry(rows[(present + 1) % rows.length].entry);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const pan = (axes, direction) => {
    for (const axis of axes) axis.pan(direction / 4);
    moved();
  };
  const across = (way) => (event.shiftKey ? pan([stepAxis], way) : goToStep(chosen.step + way));
  const upward = (way) => (event.shiftKey ? pan(arenaLanes.map(({ axis }) => axis), way) : selectNeighbour(way));
  const actions = {
    "arrowleft": () => across(-1),
    "arrowright": () => across(1),
    "arrowup": () => upward(1),
    "arrowdown": () => upward(-1),
    "home": () => goToStep(chosen.chart.lower),
    "end": () => goToStep(chosen.chart.upper),
    "enter": () => chosen.selected && zoomTo(chosen.selected),
    "+": () => zoomSteps(2),
    "=": () => zoomSteps(2),
    "-": () => zoomSteps(0.5),
    "0": resetView,
    "p": () => goToStep(chosen.chart.peak_step),
  };
  const action = actions[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
}

function startGestures() {
  plot.addEventListener("wheel", onWheel, { passive: false });
  plot.addEventListener("pointerdown", onPointerDown);
  plot.addEventListener("pointermove", onPointerMove);
  plot.addEventListener("pointerup", onPointerUp);
  plot.addEventListener("pointercancel", onPointerUp);
  plot.addEventListener("pointerleave", endHover);
  plot.addEventListener("dblclick", () => (chosen.selected ? zoomTo(chosen.selected) : resetView()));
  plot.addEventListener("keydown", onKey);
  addEventListener("scroll", (event) => {
    lastScrolled = event.timeStamp;
    endHover();
  });
}
