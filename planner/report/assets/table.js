// The table of what is live at the chosen step, or of everything.

const PAGE_ROWS = 60;
const table = byId("live");
const allSteps = byId("all-steps");
const collator = new Intl.Collator("en", { numeric: true });
const COLUMNS = [
  { title: "Name", key: (row) => row.entry.name, cell: (row) => entryLink(row.entry) },
  { title: "Bytes", style: ".number", key: (row) => row.nbytes, cell: (row) => formatNumber(row.nbytes) },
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

const columnsShown = () =>
  COLUMNS.filter((c) => (report.hasGraph || !c.needsGraph) && !(allSteps.checked && c.needsStep));

function matchingRows() {
  const { chart, step } = chosen;
  if (allSteps.checked) {
    const asRow = (entry) => ({ entry, nbytes: entry.nbytes, offset: entry.offset, use: "" });
    return chart.entries.filter(matchesQuery).map(asRow);
  }
  const isMatch = (entry) => entry.lower <= step && step < entry.upper && matchesQuery(entry);
  const holdsMatch = ({ entry }) => matchesQuery(entry) || chart.blocks[entry.block].entries.some(isMatch);
  return liveAt(chart, step).filter(holdsMatch);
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
  const overlapped = chosen.query ? 0 : total - valueAt(chosen.chart.curve, chosen.step);
  const summary = allSteps.checked
    ? `${formatNumber(rows.length)} of ${formatNumber(chosen.chart.entries.length)}. `
    : `${formatCount(rows.length, "buffer")}, ${formatExactSize(total)}. `;
  const matches = chosen.query && !allSteps.checked && chosen.chart.entries.filter(matchesQuery);
  const showMore = () => showTable(rowLimit * 4);
  fill(
    byId("table-foot"),
    summary,
    !allSteps.checked && overlapped > 0 && `Of those, ${formatSize(overlapped)} overlap. `,
    rows.length > rowLimit && [`Showing ${formatNumber(rowLimit)}. `, button("button", "Show more", showMore)],
    matches.length > rows.length &&
      button("button", `Show all ${formatNumber(matches.length)} from any step`, () => allSteps.click()),
  );
}

function showTable(limit = PAGE_ROWS) {
  const rows = matchingRows().sort(compareRows);
  const cellsOf = (row) =>
    columnsShown().map((c) => element(`td${c.style ?? ""}`, (c.cell ?? c.key)(row)));
  rowLimit = limit;
  shownRows = rows.slice(0, limit);
  byId("table-title").textContent = allSteps.checked
    ? `Every ${report.hasGraph ? "tensor" : "buffer"}`
    : `Live at step ${formatNumber(chosen.step)}`;
  showHeader();
  fill(table.tBodies[0], shownRows.map((row) => element("tr", cellsOf(row))));
  markSelectedRow();
  showFoot(rows);
}

function markSelectedRow() {
  const { selected } = chosen;
  shownRows.forEach(({ entry }, index) => {
    const isSelected = allSteps.checked ? entry === selected : entry.block === selected?.block;
    table.tBodies[0].rows[index]?.classList.toggle("selected", isSelected);
  });
}

function selectBestMatch() {
  const matches = chosen.chart.entries.filter(matchesQuery);
  const exact = matches.find((entry) => entry.name.toLowerCase() === chosen.query);
  const best = exact ?? shownRows[0]?.entry ?? matches[0];
  if (best) goToEntry(best);
}

/** The whole row selects, but not while its text is being picked for copying. */
function selectClickedRow({ target }) {
  const row = shownRows[target.closest("tr")?.sectionRowIndex];
  if (row && !target.closest("button") && getSelection().isCollapsed) goToEntry(row.entry);
}

function startTable() {
  const search = byId("search");
  search.addEventListener("input", () => choose({ query: search.value.trim().toLowerCase() }));
  search.addEventListener("keydown", (event) => event.key === "Enter" && selectBestMatch());
  table.tBodies[0].addEventListener("click", selectClickedRow);
  allSteps.addEventListener("change", () => showTable());
  watch(["chart", "query", "isDark"], () => showTable());
  watch(["step"], () => allSteps.checked || showTable());
  watch(["selected"], markSelectedRow);
}
