// The curve of memory against estimated time. Each point is a real plan, with the option that gives it.

const BUDGET_MARGINS = { left: 58, right: 16, top: 24, bottom: 38 };
const BUDGET_HEIGHT = 250;
const formatSlowdown = (factor) => `${factor.toFixed(2)}x`;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function axisOver(low, high) {
  const axis = new Axis(1);
  axis.setLimits(low, high);
  return axis;
}

/** Each point's option, at its upper right or lower left, unless that would cover another. */
function budgetLabels(points, width) {
  const taken = points.map(({ x, y }) => [x - 6, y - 6, x + 6, y + 6]);
  const isFree = ([left, top, right, base]) =>
    left >= BUDGET_MARGINS.left && right <= width &&
    !taken.some((box) => left < box[2] && box[0] < right && top < box[3] && box[1] < base);
  return points.toSorted((a, b) => b.is_this_plan - a.is_this_plan).flatMap(({ x, y, flags }) => {
    const length = flags.length * 7.3;
    const corners = [[x + 7, y - 17], [x - length - 7, y + 3]];
    const box = corners.map(([left, top]) => [left, top, left + length, top + 14]).find(isFree);
    if (!box) return [];
    taken.push(box);
    return shape("text", { class: "option", x: box[0], y: box[3] - 3 }, flags);
  });
}

function budgetCurve(budgets, width, mark) {
  const { left, right, top, bottom } = BUDGET_MARGINS;
  const [across, base] = [width - left - right, BUDGET_HEIGHT - bottom];
  const totals = budgets.map((point) => point.total_bytes);
  const [least, most] = [Math.min(...totals), Math.max(...totals)];
  // The largest plan's option needs room at its right.
  const bytesPerPixel = (most - least) / Math.max(across - 130, 1);
  const sizes = axisOver(Math.max(least - 20 * bytesPerPixel, 0), most + 110 * bytesPerPixel);
  // In hundredths, since an axis counts whole numbers.
  const hundredths = budgets.map((point) => point.estimated_slowdown * 100);
  const [quickest, slowest] = [Math.min(...hundredths), Math.max(...hundredths, 104)];
  const times = axisOver(Math.max(quickest - (slowest - quickest) * 0.15, 1), slowest);
  const xOf = (nbytes) => left + sizes.fractionOf(nbytes) * across;
  const yOf = (time) => base - times.fractionOf(time) * (base - top);
  const points = budgets.map((each, index) => ({ ...each, x: xOf(each.total_bytes), y: yOf(hundredths[index]) }));
  const text = (x, y, anchor, words) => shape("text", { x, y, "text-anchor": anchor }, words);
  const dot = (point, index) => {
    const facts = `${point.flags}: ${formatSize(point.total_bytes)}, ${formatSlowdown(point.estimated_slowdown)}`;
    const attributes = { cx: point.x, cy: point.y, r: 5, class: point.is_this_plan ? "this" : "" };
    const made = shape("circle", attributes, shape("title", {}, facts));
    made.addEventListener("click", () => mark(index));
    return made;
  };
  return shape(
    "svg",
    { width, height: BUDGET_HEIGHT, role: "img", "aria-label": "The table's plans, as a curve" },
    ...ticksOf(times, 5, 10, [1, 2, 5]).flatMap((time) => [
      shape("path", { class: "grid", d: `M${left},${yOf(time)}h${across}` }),
      text(left - 6, yOf(time) + 4, "end", `${time / 100}x`),
    ]),
    ...ticksOf(sizes, across / 70, 2, [1]).map((nbytes) =>
      text(xOf(nbytes), base + 15, "middle", nbytes ? formatSize(nbytes).replace(/\.?0+ (?=.iB)/, " ") : "0"),
    ),
    shape("path", { class: "axis", d: `M${left},${top - 8}V${base}h${across}` }),
    text(left + across / 2, base + 33, "middle", "memory"),
    shape("g", { transform: `translate(11 ${(top + base) / 2}) rotate(-90)` }, text(0, 0, "middle", "estimated time")),
    shape("path", { class: "curve", d: `M${points.map(({ x, y }) => `${x},${y}`).join("L")}` }),
    ...points.map(dot),
    ...budgetLabels(points, width),
  );
}

function startBudgets() {
  const budgets = report.savings?.budgets ?? [];
  if (!budgets.length) return;
  const rows = budgets.map((point) =>
    element(
      "tr",
      element("td", element("code", point.flags), point.is_this_plan && element("span.this", " this plan")),
      element("td.number", formatSize(point.total_bytes)),
      element("td.number", formatSlowdown(point.estimated_slowdown)),
    ),
  );
  // The option is then ready to be copied.
  const mark = (index) => {
    rows.forEach((row, at) => row.classList.toggle("selected", at === index));
    getSelection().selectAllChildren(rows[index].querySelector("code"));
  };
  const titles = [element("th", "Option"), element("th.number", "Memory"), element("th.number", "Time")];
  const [card, figure] = [byId("budgets"), element("div.figure")];
  card.hidden = false;
  fill(
    card,
    element("h2", "Memory against estimated time"),
    element("p.quiet", "Each point is the plan that its option gives, with all the memory that a run needs."),
    element("div.columns", figure, element("table", element("thead", element("tr", titles)), element("tbody", rows))),
  );
  new ResizeObserver(() => fill(figure, budgetCurve(budgets, figure.clientWidth, mark))).observe(figure);
}
