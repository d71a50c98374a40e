// What other options would reach, and what each technique saved.

function replanTable(replans) {
  const largest = Math.max(1, ...replans.map((replan) => replan.arena_bytes ?? 0));
  const rowOf = (replan) => {
    const isRefused = replan.arena_bytes === null;
    const bar = element("div.bar");
    bar.style.width = `${(100 * (replan.arena_bytes ?? 0)) / largest}%`;
    bar.style.opacity = replan.change_bytes ? 1 : 0.3;
    const words = [replan.meaning, replan.note].filter(Boolean).join(": ");
    return element(
      "tr",
      element("td", element("code", replan.flags), element("div.quiet", words)),
      element("td.bar-cell", bar),
      element("td.number", !isRefused && formatSize(replan.arena_bytes)),
      element(`td.number${replan.change_bytes < 0 ? ".good" : ""}`, replan.change),
    );
  };
  const titles = [
    element("th", "Planned again with"),
    element("th.bar-cell"),
    element("th.number", "Arena"),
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
