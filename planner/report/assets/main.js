// Puts the page together.

function showHeadlines() {
  const tileOf = ({ label, value, note }) => {
    const small = Object.assign(element("dd.note"), { textContent: note, title: note });
    return element("div", element("dt", label), element("dd.value", value), small);
  };
  fill(byId("headlines"), report.headlines.map(tileOf));
  fill(byId("flags"), report.flags.map((flag) => element("li", element("code", flag))));
  Object.assign(byId("warning"), { textContent: report.warning, hidden: !report.warning });
}

function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = (isDark) => {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    choose({ isDark });
  };
  apply(system.matches);
  readTheme();
  watch(["isDark"], readTheme);
  system.addEventListener("change", () => apply(system.matches));
  byId("theme").addEventListener("click", () => apply(!chosen.isDark));
}

function onPageKey(event) {
  if (event.key === "Escape") {
    choose({ selected: null });
  } else if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
}

document.body.classList.toggle("framed", report.scaleBytes !== null);
startTheme();
showHeadlines();
showSavings();
startBudgets();
startPlot();
startGestures();
startPanel();
startTable();
addEventListener("keydown", onPageKey);
chooseChart(report.charts[0]);
