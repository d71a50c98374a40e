// The side panel: why the arena is this big or, once something is selected, all about that.

const panel = byId("panel");
const MAX_LISTED = 8;

function entryLink(entry) {
  const link = button("button.link", nameOf(entry), () => goToEntry(entry));
  link.addEventListener("pointerenter", () => choose({ hovered: entry }));
  link.addEventListener("pointerleave", () => choose({ hovered: null }));
  return element("span.named", swatch(entry.kind), link);
}

function stepLink(step) {
  const text = `step ${formatNumber(step)}, ${labelOf(chosen.chart.operations[step])}`;
  return button("button.link", text, () => goToStep(step));
}

/** A list that shows its first few items until the reader asks for the rest. */
function list(items, render, most = MAX_LISTED) {
  const made = element("ul", items.slice(0, most).map((item) => element("li", render(item))));
  if (items.length > most) {
    const showMore = () => made.replaceWith(list(items, render, most * 10));
    made.append(element("li", button("button.link", `and ${formatNumber(items.length - most)} more`, showMore)));
  }
  return made;
}

function section(title, items, render, most) {
  return items.length > 0 && [element("h3", title), list(items, render, most)];
}

function describeShare(share) {
  const { chart, selected } = chosen;
  const other = chart.entries[share.entry === selected?.index ? share.other : share.entry];
  const text = other ? button("button.link", share.sentence, () => goToEntry(other)) : share.sentence;
  if (!share.refusal) return text;
  return element("div.refusal", text, element("div", `because ${share.refusal}.`));
}

function describeOption(option) {
  const size = element("span.good", formatSize(option.arena_bytes), ` (${option.change})`);
  return [
    element("div.pair", element("code", option.flags), size),
    element("div.quiet", [option.meaning, option.note].filter(Boolean).join(": ")),
  ];
}

function overview() {
  const { chart } = chosen;
  const rows = liveAt(chart, chart.peak_step).sort((a, b) => b.nbytes - a.nbytes);
  const options = chart === report.charts[0] ? (report.savings?.options ?? []) : [];
  const helpful = options.filter((option) => option.change_bytes < 0);
  const describeRow = ({ entry, nbytes }) =>
    element("div.pair", entryLink(entry), element("span.number", formatSize(nbytes)));
  return [
    element("h2", `Why ${formatSize(chart.arena_bytes)}?`),
    chart.findings.map((sentence) => element("p", sentence)),
    section("What would make it smaller", helpful, describeOption),
    section("Live at the peak", rows, describeRow, report.hasGraph ? 5 : 12),
    section("Refused at the peak", chart.refusals, describeShare, 3),
  ];
}

function placeOf(entry) {
  const { space } = chosen.chart.blocks[entry.block];
  if (space === "heap") return "on the heap, outside the arena";
  if (space === "input" || space === "output") return `in the caller's ${space}, outside the arena`;
  if (entry.offset === null) return "depends on a bounded dimension";
  const hex = `0x${entry.offset.toString(16)}`;
  return `${formatNumber(entry.offset)} (${hex})${space === "state" ? " in the state" : ""}`;
}

function sourceOf(entry) {
  if (entry.lane === null) return "";
  if (!entry.source) return "none: the planner added it";
  const number = entry.source_index === null ? "" : ` (tensor ${entry.source_index})`;
  return `${entry.source === entry.name ? "" : "a piece of "}${entry.source}${number}`;
}

function factsOf(entry) {
  const facts = {
    "in the model": sourceOf(entry),
    "type": typeOf(entry),
    "size": formatExactSize(entry.nbytes),
    "offset": placeOf(entry),
    "byte strides": entry.strides.join(", "),
    "live in steps": formatSteps(entry),
    "producer": entry.producer !== null && stepLink(entry.producer),
    "kept alive": entry.keeper,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return element("dl.facts", known.map(([name, value]) => [element("dt", name), element("dd", value)]));
}

function details(entry) {
  const { chart } = chosen;
  const shares = chart.shares.filter((share) => [share.entry, share.other].includes(entry.index));
  const sharers = chart.blocks[entry.block].entries.filter((other) => other !== entry);
  const { label, meaning } = report.styles[entry.kind];
  const close = button("button", "Close", () => choose({ selected: null }));
  return [
    element("div.heading", element("h2", nameOf(entry)), close),
    element("p.quiet", swatch(entry.kind), `${label}: ${meaning}`),
    factsOf(entry),
    element("p", button("button", "Zoom to it", () => zoomTo(entry))),
    section("Read by", entry.readers, stepLink, 4),
    section("Shares", shares.filter((share) => !share.refusal), describeShare, 4),
    section("Refused shares", shares.filter((share) => share.refusal), describeShare),
    section("In the same buffer", sharers, entryLink, 4),
  ];
}

function showPanel() {
  const hadFocus = panel.contains(document.activeElement);
  fill(panel, chosen.selected ? details(chosen.selected) : overview());
  // The button that had the focus is gone, and the keyboard would start again from the top.
  if (hadFocus) panel.querySelector("button")?.focus({ preventScroll: true });
}

function startPanel() {
  watch(["chart", "selected", "isDark"], showPanel);
}
