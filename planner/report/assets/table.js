// The table of what is live at the chosen step, of everything, or of what a search finds.

const PAGE_ROWS = 60;
const NOUN = report.hasGraph ? "tensor" : "buffer";
const table = byId("live");
const allSteps = byId("all-steps");
const collator = new Intl.Collator("en", { numeric: true });
const COLUMNS = [
  { title: "Name", key: (row) => row.entry.name, cell: nameCell },
  { title: "Bytes", style: ".number", key: (row) => row.nbytes, cell: (row) => formatNumber(row.nbytes) },
  ...(hasMemories ? [{ title: "Memory", style: ".brief", key: (row) => memoryOf(row.entry) }] : []),
  {
    title: "Offset",
    style: ".number.optional",
    key: (row) => row.offset ?? -1,
    cell: (row) => row.offset !== null && formatNumber(row.offset),
  },
  { title: "Steps", style: ".number", key: (row) => row.entry.lower, cell: (row) => formatSteps(row.entry) },
  { title: "Here it is", style: ".brief.optional", key: (row) => row.use, needsGraph: true, needsStep: true },
  { title: "Kept alive", style: ".optional", key: (row) => row.entry.keeper, needsGraph: true },
];
const order = { column: COLUMNS[1], direction: -1 };
let rowLimit = PAGE_ROWS;
let shownRows = [];

const isOneStep = () => !allSteps.checked && !chosen.query;
const columnsShown = () => COLUMNS.filter((c) => (report.hasGraph || !c.needsGraph) && (isOneStep() || !c.needsStep));

function nameCell(row) {
  const { chart } = row.entry;
  return [rowLink(row), chosen.query && chart.outer && element("div.quiet", `in ${chart.name}`)];
}

function matchingRows() {
  if (isOneStep()) return liveAt(chosen.chart, chosen.step);
  const entries = chosen.query ? allMatches() : chosen.chart.entries;
  return entries.map((entry) => ({ entry, nbytes: entry.nbytes, offset: entry.offset, use: "" }));
}

function compareRows(first, second) {
  const [a, b] = [order.column.key(first), order.column.key(second)];
  return (typeof a === "string" ? collator.compare(a, b) : a - b) * order.direction;
}

function showHeader() {
  const cells = columnsShown().map((column, index) => {
    const sort = () => {
      order.direction = order.column === column ? -order.direction : column.title === "Bytes" ? -1 : 1;
      order.column = column;
      showTable();
      table.tHead.querySelectorAll("button")[index].focus();
    };
    const cell = element(`th${column.style ?? ""}`, button("button.link", column.title, sort));
    if (column === order.column) cell.ariaSort = order.direction > 0 ? "ascending" : "descending";
    return cell;
  });
  fill(table.tHead, element("tr", cells));
}

function showFoot(rows) {
  const total = rows.reduce((sum, row) => sum + row.nbytes, 0);
  const overlapped = total - valueAt(chosen.chart.curve, chosen.step);
  const showMore = () => showTable(rowLimit * 4);
  const isLost = chosen.query && !rows.length && report.hasGraph;
  fill(
    byId("table-foot"),
    isOneStep()
      ? `${formatCount(rows.length, "buffer")}, ${formatExactSize(total)}. `
      : `${formatCount(rows.length, NOUN)}. `,
    isOneStep() && overlapped > 0 && `Of those, ${formatSize(overlapped)} overlap. `,
    isLost && "Constants are not listed, nor tensors that were fused away; --keep stores one of those.",
    rows.length > rowLimit && [`Showing ${formatNumber(rowLimit)}. `, button("button", "Show more", showMore)],
  );
}

function showTable(limit = PAGE_ROWS) {
  const rows = matchingRows().sort(compareRows);
  const cellsOf = (row) =>
    columnsShown().map((c) => element(`td${c.style ?? ""}`, (c.cell ?? c.key)(row)));
  rowLimit = limit;
  shownRows = rows.slice(0, limit);
  const listing = chosen.query ? "Found, at any step" : `Every ${NOUN}`;
  byId("table-title").textContent = isOneStep() ? `Live at step ${formatNumber(chosen.step)}` : listing;
  showHeader();
  fill(table.tBodies[0], shownRows.map((row) => element("tr", cellsOf(row))));
  markSelectedRow();
  showFoot(rows);
}

function markSelectedRow() {
  const { selected } = chosen;
  shownRows.forEach(({ entry }, index) => {
    const isSelected = isOneStep() ? entry.block === selected?.block : entry === selected;
    table.tBodies[0].rows[index]?.classList.toggle("selected", isSelected);
  });
}

function selectBestMatch() {
  const { query } = chosen;
  const matches = query ? allMatches() : [];
  const first = (fits) => matches.find((entry) => namesOf(entry).some(fits));
  const own = matches.find((entry) => namesOf(entry)[0] === query);
  const best = own ?? first((name) => name === query) ?? first((name) => name.endsWith(query)) ?? shownRows[0]?.entry;
  if (best) goToEntry(best);
}

/** The whole row selects, but not while its text is being picked for copying. */
function selectClickedRow({ target }) {
  const row = shownRows[target.closest("tr")?.sectionRowIndex];
  if (row && !target.closest("button") && getSelection().isCollapsed) goToEntry(row.entry);
}

function startTable() {
  const search = byId("search");
  // The table and the map put these before a name.
  const typed = () => search.value.trim().toLowerCase().replace(/^(buffer of |part of |\u2026)(?=.)/, "");
  search.addEventListener("input", () => choose({ query: typed() }));
  search.addEventListener("keydown", (event) => event.key === "Enter" && selectBestMatch());
  table.tBodies[0].addEventListener("click", selectClickedRow);
  allSteps.addEventListener("change", () => showTable());
  watch(["chart", "query", "isDark"], () => showTable());
  watch(["step"], () => isOneStep() && showTable());
  watch(["selected"], markSelectedRow);
}
