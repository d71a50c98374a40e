// What other options would reach, and what each technique saved.

function replanTable(replans) {
  const hasTotals = replans.some((replan) => replan.totalBytes !== replan.arenaBytes);
  const arenaStyle = hasTotals ? ".number.optional" : ".number";
  const largest = Math.max(1, ...replans.map((replan) => replan.totalBytes ?? 0));
  const sizeCell = (style, nbytes) => element(`td${style}`, nbytes !== null && formatSize(nbytes));
  const rowOf = (replan) => {
    const part = (description, nbytes) => {
      const made = element(description);
      made.style.width = `${(100 * nbytes) / largest}%`;
      return made;
    };
    const bar = element("div.bar", part("div", replan.arenaBytes), part("div.beside", replan.totalBytes - replan.arenaBytes));
    bar.style.opacity = replan.changeBytes ? 1 : 0.3;
    return element(
      "tr",
      element("td", element("code", replan.flags), element("div.quiet", replan.words)),
      element("td.bar-cell", bar),
      sizeCell(arenaStyle, replan.arenaBytes),
      hasTotals && sizeCell(".number", replan.totalBytes),
      element(`td.number${replan.changeBytes < 0 ? ".good" : ""}`, replan.change),
    );
  };
  const titles = [
    element("th", "Planned again with"),
    element("th.bar-cell"),
    element(`th${arenaStyle}`, "Arena"),
    hasTotals && element("th.number", "In all"),
    element("th.number", "Change"),
  ];
  const head = element("thead", element("tr", titles));
  return element("table", head, element("tbody", replans.map(rowOf)));
}

function showSavings() {
  const { savings } = report;
  const card = byId("savings");
  card.hidden = !report.hasGraph;
  if (!savings) {
    const command = element("code", "planner show");
    fill(card, element("p.quiet", "Savings take real re-plans, which were left out. ", command, " runs them."));
    return;
  }
  fill(
    card,
    savings.options.length > 0 && [
      element("h2", "What other options would reach"),
      replanTable(savings.options),
    ],
    element("h2", "What each technique saved"),
    element("p.quiet", "Each row is a real plan with one technique off, so they don't add up."),
    savings.techniques.length > 0 && replanTable(savings.techniques),
    element("p.quiet.idle", savings.summary),
  );
}
