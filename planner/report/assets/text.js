// Numbers as text, and text as elements. Users' names only ever become text nodes.

const byId = (id) => document.getElementById(id);

/** `element("td.number", child, ...)`. Children that are null, false or empty are left out. */
function element(description, ...children) {
  const [tag, ...classes] = description.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  fill(made, ...children);
  return made;
}

function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean).flatMap(breakable));
}

/** Names are often paths, which read best when lines break after a slash. */
function breakable(child) {
  if (typeof child !== "string" || child.length < 24) return child;
  const parts = child.split(/(?<=[^\s/]\/)/);
  return parts.flatMap((part, index) => (index ? [document.createElement("wbr"), part] : part));
}

function button(description, text, action) {
  const made = element(description, text);
  made.type = "button";
  made.addEventListener("click", action);
  return made;
}

const numberFormat = new Intl.NumberFormat("en-US");
const formatNumber = (number) => numberFormat.format(number);
const formatCount = (number, noun) => `${formatNumber(number)} ${noun}${number === 1 ? "" : "s"}`;

const UNITS = [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]];
const unitFor = (nbytes) => UNITS.find(([size]) => Math.abs(nbytes) >= size) ?? UNITS.at(-1);

// Ties round as Python's do, so that the page's sizes agree with its sentences and the terminal.
const sizeFormat = new Intl.NumberFormat("en-US", {
  minimumFractionDigits: 2,
  maximumFractionDigits: 2,
  roundingMode: "halfEven",
  useGrouping: false,
});

function formatSize(nbytes) {
  const [size, unit] = unitFor(nbytes);
  return `${size === 1 ? nbytes : sizeFormat.format(nbytes / size)} ${unit}`;
}

function formatExactSize(nbytes) {
  return formatCount(nbytes, "byte") + (nbytes >= 1024 ? ` (${formatSize(nbytes)})` : "");
}

function formatSteps({ lower, upper }) {
  const first = formatNumber(lower);
  return upper - lower > 1 ? `${first}\u2013${formatNumber(upper - 1)}` : first;
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
