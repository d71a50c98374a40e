// The report's answers, look-ups in them, and what the reader has chosen.

const report = JSON.parse(byId("data").textContent);

/** A table that was stored by columns, as rows that know their index. */
function rowsOf({ count, columns, shared, texts }) {
  const names = Object.keys(columns);
  return Array.from({ length: count }, (_, index) => {
    const row = Object.create(shared);
    row.index = index;
    for (const name of names) {
      const value = columns[name][index];
      row[name] = name in texts ? texts[name][value] : value;
    }
    return row;
  });
}

for (const chart of report.charts) {
  for (const table of ["entries", "blocks", "operations", "shares", "tiles"]) {
    chart[table] = rowsOf(chart[table]);
  }
  for (const block of chart.blocks) block.entries = [];
  for (const entry of chart.entries) {
    entry.chart = chart;
    chart.blocks[entry.block].entries.push(entry);
  }
  for (const operation of chart.operations) {
    for (const body of operation.bodies) report.charts[body].outer = { chart, step: operation.index };
  }
}

/** In a sorted list of [step, value], the index of the pair that holds at `step`. */
function indexAt(changes, step) {
  let [low, high] = [0, changes.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (changes[middle][0] <= step) low = middle;
    else high = middle;
  }
  return low;
}

const valueAt = (changes, step) => changes[indexAt(changes, step)][1];
const runAt = (runs, step) => runs.find((run) => run[0] <= step && step < run[1]);
const labelOf = (operation) => `${operation.op} ${operation.name}`.trim();
const nameOf = (entry) => entry.alias || entry.name;
const typeOf = (entry) => entry.dtype && `${entry.dtype} [${entry.shape.join(", ")}]`;

const blockOf = (entry) => entry.chart.blocks[entry.block];
const hasMemories = report.charts[0].memories[0].name !== "";

/** The name that the user gave the memory that holds it, if any. */
function memoryOf(entry) {
  const { role, memory } = blockOf(entry);
  if (role === "state") return entry.chart.memories.find((each) => each.state_bytes)?.name ?? "";
  return role === "arena" ? entry.chart.memories[memory].name : "";
}

/** A row of `liveAt` may hold more, or less, than the tensor that keeps it alive. */
const isOwnBuffer = ({ entry, offset, nbytes }) => offset === entry.offset && nbytes === entry.nbytes;

/** The arena's blocks at a step, each named after the entry that keeps it alive. */
function liveAt(chart, step) {
  const uses = new Map(chart.operations[step]?.uses);
  const rows = [];
  for (const block of chart.blocks) {
    const run = block.role === "arena" && runAt(block.runs, step);
    if (!run) continue;
    rows.push({
      entry: chart.entries[valueAt(block.holders, step)],
      offset: run[2],
      nbytes: run[3] - run[2] - block.spare_bytes,
      use: uses.get(block.index) ?? "waiting",
    });
  }
  return rows;
}

const chosen = {
  chart: null,
  step: 0,
  selected: null,
  hovered: null,
  query: "",
  isDark: false,
};
const watchers = [];

/** Call `react` whenever one of these fields of `chosen` changes. */
function watch(fields, react) {
  watchers.push({ fields, react });
}

function choose(changes) {
  const changed = Object.keys(changes).filter((field) => chosen[field] !== changes[field]);
  Object.assign(chosen, changes);
  for (const { fields, react } of watchers) {
    if (fields.some((field) => changed.includes(field))) react();
  }
}

function chooseChart(chart) {
  choose({ chart, step: chart.peak_step, selected: null, hovered: null });
}

/** Without the parts that many names have, which the map leaves out when it lacks room. */
const tellingPart = (name) => name.replace(/_output_0|;\.\.\.(?=$|\[)/g, "");

/** In lower case: its own name, each way that the page prints it, and its name in the model. */
function namesOf(entry) {
  const names = () => new Set([entry.name, nameOf(entry), tellingPart(nameOf(entry)), entry.source]);
  return (entry.names ??= [...names()].map((name) => name.toLowerCase()));
}

const matchesQuery = (entry) => !chosen.query || namesOf(entry).some((name) => name.includes(chosen.query));

/** From every step of every graph. A loop's operands and results count in the graph around it. */
function allMatches() {
  const isOwn = (entry) => !entry.chart.trips || blockOf(entry).role === "arena";
  return report.charts.flatMap((chart) => chart.entries.filter((e) => isOwn(e) && matchesQuery(e)));
}
