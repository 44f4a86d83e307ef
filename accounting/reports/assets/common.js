"use strict";
// What both pages share. Names reach the page only as text nodes, or through `plain`.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const COLOURS = [
  "#3b7ddd",
  "#f08c2e",
  "#2fa37c",
  "#d9546e",
  "#8b6fd6",
  "#c9a227",
  "#35a9c9",
  "#c767b8",
  "#7a9b3a",
  "#a2745a",
];
const GREY = "#98a2b3";

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child !== null && child !== false && child !== ""));
  return node;
}

// Right-to-left text must not reorder what stands around it.
const named = (text, attributes) => el("bdi", attributes, text);

function say(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

function options(select, pairs, onChange) {
  select.replaceChildren(...pairs.map(([value, text]) => el("option", { value }, text)));
  select.addEventListener("change", onChange);
  return select;
}

// A heading that begins with ">" has numbers under it.
function fillTable(table, head, rows, foot) {
  const kind = (n) => ({ class: head[n][0] === ">" ? "number" : "" });
  const line = (cells) =>
    el("tr", null, ...cells.map((cell, n) => el("td", kind(n), ...[cell].flat())));
  const headings = head.map((text, n) =>
    el("th", { scope: "col", ...kind(n) }, text.replace(/^>/, "")),
  );
  table.replaceChildren(
    el("thead", null, el("tr", null, ...headings)),
    el("tbody", null, ...rows.map(line)),
  );
  if (foot) table.append(el("tfoot", null, line(foot)));
  return table;
}

const FORMATS = [
  { maximumSignificantDigits: 3 },
  { maximumFractionDigits: 2 },
  { maximumFractionDigits: 0 },
].map((style) => new Intl.NumberFormat("en", style));
const number = (value) => FORMATS[value < 1 ? 0 : value < 1000 ? 1 : 2].format(value);

// One number of decimals for a column with this total, so that its figures line up.
function column(total, isCount) {
  const digits =
    isCount || !total ? 0 : Math.min(Math.max(3 - Math.floor(Math.log10(total)), 0), 9);
  const { format } = new Intl.NumberFormat("en", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
  });
  return (value) =>
    value > 0 && value < 10 ** -digits / 2 ? `<${format(10 ** -digits)}` : format(value);
}

const byName = new Intl.Collator("en", { numeric: true }).compare;
const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

// A row's name that opens and closes the rows below it. `redraw` replaces the button, so focus follows its id.
function branch(id, text, isOpen, redraw) {
  const onclick = () => {
    redraw();
    byId(id)?.focus();
  };
  return el("button", { id, class: "branch", "aria-expanded": isOpen, onclick }, named(text));
}

function duration(seconds) {
  if (seconds < 59.95) return `${FORMATS[0].format(seconds)} s`;
  const whole = Math.round(seconds);
  const [size, unit, rest, small] =
    whole < 3600
      ? [60, "min", 1, "s"]
      : whole < 86400
        ? [3600, "h", 60, "min"]
        : [86400, "d", 3600, "h"];
  const left = Math.floor((whole % size) / rest);
  return `${number(Math.floor(whole / size))} ${unit}${left ? ` ${left} ${small}` : ""}`;
}

const CLOCK = new Intl.DateTimeFormat("sv-SE", {
  timeZone: data.zone,
  dateStyle: "short",
  timeStyle: "medium",
});
const localTime = (ms) => CLOCK.format(ms);
// Plotly knows no zones, so it is given the time on the wall as if that were UTC.
const wallTime = (ms) => Date.parse(`${localTime(ms).replace(" ", "T")}Z`) + (ms % 1000);

// Plotly reads a little HTML in its texts.
function plain(text, limit = 40) {
  const letters = [...text];
  const short = letters.length > limit ? `${letters.slice(0, limit - 1).join("")}…` : text;
  return short
    .replace(/&/g, "&amp;")
    .replace(/</g, "&lt;")
    .replace(/>/g, "&gt;")
    .replace(/%\{/g, "%&#123;");
}

// Tables show at once. Charts wait here until the library, which comes last, has loaded.
const charts = new Map();

// A chart with `onDrawn` gets the toolbar for zooming.
function chart(id, traces, layout, onDrawn) {
  charts.set(id, [traces, layout, onDrawn]);
  if (document.body.dataset.charts) draw(id);
}

function draw(id) {
  const [traces, layout, onDrawn] = charts.get(id);
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const axis = (own) => ({
    gridcolor: colour("line"),
    zerolinecolor: colour("line"),
    automargin: true,
    separatethousands: true,
    exponentformat: "none",
    ...own,
    title: { standoff: 12, ...own?.title },
  });
  const whole = {
    margin: { l: 8, r: 8, t: 8, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: style.fontFamily, size: 12, color: colour("quiet") },
    modebar: { bgcolor: colour("card"), color: colour("quiet"), activecolor: colour("accent") },
    hoverlabel: {
      bgcolor: colour("card"),
      bordercolor: colour("quiet"),
      font: { color: colour("ink") },
    },
    ...layout,
    legend: {
      orientation: "h",
      x: 0,
      y: 1.02,
      yanchor: "bottom",
      traceorder: "normal",
      ...layout.legend,
    },
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
    ...(layout.yaxis2 && { yaxis2: axis(layout.yaxis2) }),
  };
  const node = byId(id);
  Plotly.react(node, traces, whole, {
    responsive: true,
    displaylogo: false,
    displayModeBar: Boolean(onDrawn),
    showSendToCloud: false,
    modeBarButtonsToRemove: ["select2d", "lasso2d", "toImage"],
  });
  if (!onDrawn) return;
  node.removeListener("plotly_afterplot", onDrawn);
  node.on("plotly_afterplot", onDrawn);
  onDrawn();
}

async function chartsAreReady() {
  document.body.dataset.charts = "drawing";
  for (const id of charts.keys()) {
    draw(id);
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.charts = "drawn";
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  if (document.body.dataset.charts) for (const id of charts.keys()) draw(id);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
setTheme(prefersDark.matches);
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
byId("theme").addEventListener("click", () =>
  setTheme(document.documentElement.dataset.theme === "light"),
);
