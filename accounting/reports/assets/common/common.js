"use strict";
// What all pages share: building elements, formatting figures, charts and the theme.
//
// A page's scripts are joined into one, so they share one scope. Names in the data come from
// users, and must reach the page only as text nodes, or through `plotlyText`.

const byId = (id) => document.getElementById(id);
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
const [BLUE, ORANGE, GREEN] = COLOURS;
const GREY = "#98a2b3";

const sum = (values) => values.reduce((total, value) => total + value, 0);
const distinct = (values) => [...new Set(values)];
const compareNames = new Intl.Collator("en", { numeric: true }).compare;
const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

// Adds a value to a set that lacks it, and removes it from one that has it.
function toggleIn(set, value) {
  if (set.has(value)) set.delete(value);
  else set.add(value);
}

// Elements.

// A new element. An attribute such as `onclick` is a listener. Null and "" are no children.
function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice("on".length), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child !== null && child !== ""));
  return node;
}

// An element for a user's text. If that runs right to left, it does not reorder its neighbours.
const userText = (text, attributes) => element("bdi", attributes, text);

const colourDot = (colour) => element("span", { class: "dot", style: `background: ${colour}` });

// Sets an element's text, and hides the element while that is empty.
function setText(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

// Fills a list with these texts, and hides it while there are none.
function setListItems(id, texts) {
  byId(id).replaceChildren(...texts.map((text) => element("li", null, text)));
  byId(id).hidden = !texts.length;
}

function hideAllSections() {
  for (const section of document.querySelectorAll("section")) section.hidden = true;
}

// An option for `fillSelect`.
const option = (value, text = value) => element("option", { value }, text);

function fillSelect(select, options, onChange) {
  select.replaceChildren(...options);
  select.addEventListener("change", onChange);
  return select;
}

// Replaces a table's content. A cell is a text, an element, or an array of those. A heading that
// begins with ">" has numbers under it.
function fillTable(table, headings, rows, footer) {
  const cellClass = (column) => ({ class: headings[column].startsWith(">") ? "number" : "" });
  const tableCell = (content, column) => element("td", cellClass(column), ...[content].flat());
  const tableRow = (cells) => element("tr", null, ...cells.map(tableCell));
  const headCells = headings.map((text, column) =>
    element("th", { scope: "col", ...cellClass(column) }, text.replace(/^>/, "")),
  );
  table.replaceChildren(
    element("thead", null, element("tr", null, ...headCells)),
    element("tbody", null, ...rows.map(tableRow)),
  );
  if (footer) table.append(element("tfoot", null, tableRow(footer)));
  return table;
}

// A button with a row's name, which opens and closes the rows below it. `onToggle` redraws the
// table and so replaces the button. The focus then goes to the new one with the same id.
function branchButton(id, text, isOpen, onToggle) {
  const onclick = () => {
    onToggle();
    byId(id)?.focus();
  };
  const attributes = { id, class: "branch", "aria-expanded": isOpen, onclick };
  return element("button", attributes, userText(text));
}

// Figures and times as text.

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const TWO_DECIMALS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const NO_DECIMALS = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

function formatNumber(value) {
  if (value < 1) return THREE_DIGITS.format(value);
  if (value < 1000) return TWO_DECIMALS.format(value);
  return NO_DECIMALS.format(value);
}

const formatPercent = (percent) => `${percent.toFixed(1)}%`;

// A function that formats the figures of a column with this total. All get the same number of
// decimals, so that they line up, and none that is above zero is shown as zero.
function columnFormatter(total, isCount = false) {
  let decimals = 0;
  if (total && !isCount) decimals = Math.min(Math.max(3 - Math.floor(Math.log10(total)), 0), 9);
  const { format } = new Intl.NumberFormat("en", {
    minimumFractionDigits: decimals,
    maximumFractionDigits: decimals,
  });
  const smallest = 10 ** -decimals;
  return (value) => (value > 0 && value < smallest / 2 ? `<${format(smallest)}` : format(value));
}

const TIME_UNITS = [
  { name: "d", seconds: 86400 },
  { name: "h", seconds: 3600 },
  { name: "min", seconds: 60 },
  { name: "s", seconds: 1 },
];

// A duration in its two largest units, such as "3 h 5 min".
function formatDuration(seconds) {
  if (seconds < 59.95) return `${THREE_DIGITS.format(seconds)} s`;
  const whole = Math.round(seconds);
  const [large, small] = TIME_UNITS.filter((unit) => unit.seconds <= whole);
  const text = `${formatNumber(Math.floor(whole / large.seconds))} ${large.name}`;
  const rest = Math.floor((whole % large.seconds) / small.seconds);
  return rest ? `${text} ${rest} ${small.name}` : text;
}

let localTimeFormat;

// Sets the ledger's time zone, before any time is shown.
function setTimeZone(timeZone) {
  // Swedish writes times as YYYY-MM-DD HH:MM:SS.
  const style = { dateStyle: "short", timeStyle: "medium" };
  localTimeFormat = new Intl.DateTimeFormat("sv-SE", { timeZone, ...style });
}

// An instant as text, in the ledger's time zone.
const localTime = (ms) => localTimeFormat.format(ms);
// An instant for a chart. Plotly knows no zones, so it gets the local time as if that were UTC.
const wallTime = (ms) => Date.parse(`${localTime(ms).replace(" ", "T")}Z`) + (ms % 1000);

// Charts.

const PLOT_AREA = ".nsewdrag"; // Plotly's element that covers the area inside a pair of axes.

// A text, shortened and escaped for Plotly, which reads some HTML and its own %{...} templates.
function plotlyText(text, maxLength = 40) {
  const letters = [...text];
  const short = letters.length > maxLength ? `${letters.slice(0, maxLength - 1).join("")}…` : text;
  return short
    .replace(/&/g, "&amp;")
    .replace(/</g, "&lt;")
    .replace(/>/g, "&gt;")
    .replace(/%\{/g, "%&#123;");
}

// Each chart's latest content, by its element's id. Plotly loads after these scripts so that the
// tables show at once, and until then the charts only wait here.
const charts = new Map();
const isPlotlyLoaded = () => Boolean(document.body.dataset.charts);

// Sets a chart's content. One with `onDrawn`, which is called after every drawing and zooming,
// also gets the toolbar for zooming.
function setChart(id, traces, layout, onDrawn) {
  charts.set(id, { traces, layout, onDrawn });
  if (isPlotlyLoaded()) drawChart(id);
}

let touchStart = null; // Where the finger that is on a chart came down.

// Plotly takes a moving finger for a drag, and then the page cannot scroll. So it gets only those
// that move sideways on a range slider. A tap still reaches it, as the browser's mouse events.
function keepTouchForScrolling(event) {
  const [touch] = event.changedTouches;
  if (event.type === "touchstart" || !touchStart) touchStart = touch;
  const isVertical =
    Math.abs(touch.clientY - touchStart.clientY) > Math.abs(touch.clientX - touchStart.clientX);
  if (isVertical || !event.target.closest(".rangeslider-container")) event.stopPropagation();
}

function drawChart(id) {
  const { traces, layout, onDrawn } = charts.get(id);
  const node = byId(id);
  for (const type of ["touchstart", "touchmove"]) {
    node.addEventListener(type, keepTouchForScrolling, { capture: true, passive: true });
  }
  // If Plotly finds nothing changed, it takes the new layout without working out its axes' ranges.
  const datarevision = (node.layout?.datarevision ?? 0) + 1;
  Plotly.react(node, traces, { ...themedLayout(layout), datarevision }, {
    responsive: true,
    displaylogo: false,
    displayModeBar: Boolean(onDrawn),
    showSendToCloud: false,
    modeBarButtonsToRemove: ["select2d", "lasso2d", "toImage"],
  });
  if (!onDrawn) return;
  node.removeAllListeners("plotly_afterplot");
  node.on("plotly_afterplot", onDrawn);
  onDrawn();
}

// An end of a date axis's range, in milliseconds. Plotly may give it as text, from which it leaves
// off the last parts if they are zero.
function axisTime(value) {
  if (typeof value === "number") return value;
  const padded = value + "0000-01-01 00:00:00".slice(value.length);
  return Date.parse(`${padded.replace(" ", "T")}Z`);
}

// A function from values on an axis with this range to pixels in the window.
function pixelScale([first, last], firstPixel, length) {
  return (value) => firstPixel + (length * (value - first)) / (last - first);
}

// A chart's layout, on top of the page's defaults and its present colours.
function themedLayout(layout) {
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const themedAxis = (axis) => ({
    gridcolor: colour("line"),
    zerolinecolor: colour("line"),
    automargin: true,
    separatethousands: true,
    exponentformat: "none",
    ...axis,
    title: { standoff: 12, ...axis?.title },
  });
  const themed = {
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
    xaxis: themedAxis(layout.xaxis),
    yaxis: themedAxis(layout.yaxis),
  };
  if (layout.yaxis2) themed.yaxis2 = themedAxis(layout.yaxis2);
  return themed;
}

// Draws the waiting charts. page.html calls it once Plotly has loaded.
async function onPlotlyLoaded() {
  document.body.dataset.charts = "drawing";
  for (const id of charts.keys()) {
    drawChart(id);
    await new Promise((resume) => setTimeout(resume)); // Let the browser paint, and take input.
  }
  document.body.dataset.charts = "drawn";
}

// The theme follows the system's, and a button switches it.

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  if (!isPlotlyLoaded()) return;
  for (const id of charts.keys()) drawChart(id);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
setTheme(prefersDark.matches);
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
byId("theme").addEventListener("click", () =>
  setTheme(document.documentElement.dataset.theme === "light"),
);
