// The side panel: why the arena is this big or, once something is selected, all about that.

const panel = byId("panel");
const MAX_LISTED = 8;

function entryLink(entry) {
  const link = button("button.link", nameOf(entry), () => goToEntry(entry));
  link.addEventListener("pointerenter", () => choose({ hovered: entry }));
  link.addEventListener("pointerleave", () => choose({ hovered: null }));
  return element("span.named", swatch(entry.kind), link);
}

/** A row of `liveAt` has its buffer's numbers, so it says when those are not the tensor's. */
function rowLink(row) {
  const link = entryLink(row.entry);
  const share = row.nbytes < row.entry.nbytes ? "part" : "buffer";
  if (!isOwnBuffer(row)) link.lastChild.prepend(element("span.qualifier", `${share} of `));
  return link;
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
  const size = element("span.good", formatSize(option.totalBytes), ` (${option.change})`);
  return [element("div.pair", element("code", option.flags), size), element("div.quiet", option.words)];
}

function overview() {
  const { chart } = chosen;
  const rows = liveAt(chart, chart.peak_step).sort((a, b) => b.nbytes - a.nbytes);
  const isMain = chart === report.charts[0];
  const helpful = (isMain ? (report.savings?.options ?? []) : []).filter((each) => each.changeBytes < 0);
  const describeRow = (row) => element("div.pair", rowLink(row), element("span.number", formatSize(row.nbytes)));
  const memories = isMain && hasMemories ? chart.memories.map((memory) => memory.caption) : [];
  return [
    element("h2", `Why ${formatSize(chart.arena_bytes)}?`),
    chart.findings.map((sentence) => element("p", sentence)),
    section("Memories", memories, String),
    section("What it costs", isMain ? report.costs : [], String),
    section(`What would make it smaller${report.savings?.hasTotals ? ", in all" : ""}`, helpful, describeOption),
    section("Live at the peak", rows, describeRow, report.hasGraph ? 5 : 12),
    section("Refused at the peak", chart.refusals, describeShare, 3),
  ];
}

function placeOf(entry) {
  const { role } = blockOf(entry);
  if (role === "heap") return "on the heap, outside the arena";
  if (role === "input" || role === "output") {
    return entry.chart.outer ? "in the graph around this one" : `the caller's ${role}, outside the arena`;
  }
  if (entry.offset === null) return "depends on a bounded dimension";
  const home = role === "state" ? "the state" : memoryOf(entry);
  return `${formatNumber(entry.offset)} (0x${entry.offset.toString(16)})${home && ` in ${home}`}`;
}

/** The table's numbers for it, if they are not its own. */
function bufferOf(entry) {
  const row = liveAt(entry.chart, chosen.step).find((each) => each.entry.block === entry.block);
  if (!row || isOwnBuffer({ ...row, entry })) return "";
  return `${formatExactSize(row.nbytes)} at ${formatNumber(row.offset)}, in step ${formatNumber(chosen.step)}`;
}

function sourceOf(entry) {
  if (entry.lane === null) return "";
  if (!entry.source) return "none: the planner added it";
  const number = entry.source_index === null ? "" : ` (tensor ${entry.source_index})`;
  return `${entry.relation && `${entry.relation} `}${entry.source}${number}`;
}

function factsOf(entry) {
  const { reason, traffic_bytes } = blockOf(entry);
  const facts = {
    "type": typeOf(entry),
    "size": formatExactSize(entry.nbytes),
    "offset": placeOf(entry),
    "its buffer": bufferOf(entry),
    "memory": reason && `${memoryOf(entry)}, because ${reason}`,
    "traffic": traffic_bytes && `${formatSize(traffic_bytes)} in a run`,
    "byte strides": entry.strides.join(", "),
    "live in steps": formatSteps(entry),
    "producer": entry.producer !== null && stepLink(entry.producer),
    "kept alive": entry.keeper,
    "not shared": entry.unshared,
    "in the model": sourceOf(entry),
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return element("dl.facts", known.map(([name, value]) => [element("dt", name), element("dd", value)]));
}

function details(entry) {
  const { chart } = chosen;
  const shares = chart.shares.filter((share) => [share.entry, share.other].includes(entry.index));
  const sharers = chart.blocks[entry.block].entries.filter((other) => other !== entry);
  const { label, meaning } = report.styles[entry.kind];
  const bodies = entry.kind === "sub-graph" ? chart.operations[entry.producer].bodies : [];
  const close = button("button", "Close", () => choose({ selected: null }));
  return [
    element("div.heading", element("h2", nameOf(entry)), close),
    element("p.quiet", swatch(entry.kind), `${label}: ${meaning}`),
    factsOf(entry),
    element("p.actions", button("button", "Zoom to it", () => zoomTo(entry)), bodies.map(openBody)),
    section("Read by", entry.readers, stepLink, 4),
    section("Shares", shares.filter((share) => !share.refusal), describeShare, 4),
    section("Refused shares", shares.filter((share) => share.refusal), describeShare),
    section("In the same buffer", sharers, entryLink, 4),
  ];
}

function showPanel() {
  const hadFocus = panel.contains(document.activeElement);
  fill(panel, chosen.selected ? details(chosen.selected) : overview());
  document.body.classList.toggle("selecting", chosen.selected !== null);
  // The button that had the focus is gone, and the keyboard would start again from the top.
  if (hadFocus) panel.querySelector("button")?.focus({ preventScroll: true });
}

function startPanel() {
  watch(["chart", "selected", "isDark"], showPanel);
  watch(["step"], () => chosen.selected && showPanel());
}
