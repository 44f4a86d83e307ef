// The timeline's chart, search and details. This script comes last, and starts the page.

const MAX_MATCHES_LISTED = 20;
const MAX_LANE_LINES = 200;
const MAX_PLOT_HEIGHT = 1800; // In pixels, as is the next.
const LANE_NAME_HEIGHT = 13;
const TYPING_PAUSE_MS = 200;
const UNMATCHED_OPACITY = 0.15;

// The time that the chart opens on: the one that was asked for, or undefined for all of it. Bars
// that reach beyond it are whole, and the slider leads there.
function initialRange() {
  const [since, until] = data.range;
  if (!since && !until) return undefined;
  const start = since ?? attempts[0].start;
  const end = until ?? Math.max(...attempts.map((attempt) => attempt.end));
  return [wallTime(start / 1000), wallTime(end / 1000)];
}

// The set of attempts that match the search, or null while the search box is empty.
function matchingAttempts() {
  const text = byId("search").value.trim().toLowerCase();
  if (!text) return null;
  // A Ray object's id is that of the task which made it, and an index.
  const id = /^[0-9a-f]{56}$/.test(text) ? text.slice(0, 48) : text;
  const isMatch = (attempt) =>
    attempt.task_id.toLowerCase().startsWith(id) ||
    attempt.allocation_id.toLowerCase().startsWith(id) ||
    attempt.name?.toLowerCase().includes(text);
  return new Set(attempts.filter(isMatch));
}

// A trace for each kind of bar. It lists the corners of each bar, with a null after each four.
function barTraces(bars, opacity) {
  const cornerTimes = ({ wallStart, wallEnd }) => [wallStart, wallEnd, wallEnd, wallStart, null];
  return BAR_KINDS.map((kind) => {
    const ofKind = bars.filter((bar) => bar.step.kind === kind);
    const { top, bottom } = kind;
    return {
      x: ofKind.flatMap(({ step }) => cornerTimes(step)),
      y: ofKind.flatMap(({ y }) => [y + top, y + top, y + bottom, y + bottom, null]),
      mode: "none",
      fill: "toself",
      fillcolor: kind.colour,
      opacity,
    };
  });
}

// The height of the area inside the axes. Rows get 26 pixels while they are few, and then 9.
function plotHeight(rowCount) {
  const roomy = Math.min(rowCount * 26, 620);
  return Math.min(Math.max(rowCount * 9, roomy), MAX_PLOT_HEIGHT);
}

function lineAbove(lane) {
  const y = lane.top - 0.8;
  const line = { color: GREY, width: 0.5 };
  return { type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line };
}

function drawTimeline() {
  const { lanesBy, lanes, rowCount, bars } = currentArrangement();
  const matches = matchingAttempts();
  const isMatch = (bar) => !matches || matches.has(bar.attempt);
  const matched = bars.filter(isMatch);
  const unmatched = bars.filter((bar) => !isMatch(bar));
  const traces = [...barTraces(unmatched, UNMATCHED_OPACITY), ...barTraces(matched, 1)];

  const height = plotHeight(rowCount);
  byId("chart").style.height = `${height + 190}px`;
  const namedLanes = lanesWithRoomForNames(lanes, (LANE_NAME_HEIGHT * rowCount) / height);
  const layout = {
    showlegend: false,
    hovermode: false,
    uirevision: lanesBy, // The reader's zoom lasts until the lanes change.
    margin: { l: 8, r: 8, t: 30, b: 8 },
    xaxis: {
      type: "date",
      range: initialRange(),
      rangeslider: { visible: true, thickness: 50 / (height + 140) },
    },
    yaxis: {
      tickvals: namedLanes.map((lane) => lane.middle),
      ticktext: namedLanes.map((lane) => plotlyText(lane.name, 16)),
      range: [rowCount - 0.8, -0.8],
      fixedrange: false,
      showgrid: false,
      zeroline: false,
    },
    shapes: lanes.slice(1, MAX_LANE_LINES).map(lineAbove),
  };
  setChart("chart", traces, layout, labelBars);
}

function matchButton(attempt) {
  const title = attemptTitle(attempt);
  const attributes = { class: "chip", onclick: () => showDetails(attempt) };
  const button = element("button", attributes, userText(title));
  if (title !== attempt.allocation_id) {
    button.append(userText(` ${attempt.allocation_id}`, { class: "quiet" }));
  }
  return button;
}

// Lists the first matches of the search. A lone one is opened at once.
function listMatches() {
  const matches = matchingAttempts();
  if (matches) {
    const total = formatNumber(attempts.length);
    setText("found", `${formatNumber(matches.size)} of ${total} allocations match.`);
  } else {
    setText("found", "Drag to zoom. Click a bar for its details.");
  }
  const listed = [...(matches ?? [])].slice(0, MAX_MATCHES_LISTED);
  byId("matches").replaceChildren(...listed.map(matchButton));
  if (listed.length === 1) showDetails(listed[0]);
}

// A table of those of an attempt's fields that have a value.
function fieldsTable(attempt) {
  const asPairs = (mapping) =>
    Object.entries(mapping)
      .map((pair) => pair.join("="))
      .join(", ");
  const fields = {
    Name: attempt.name,
    Task: attempt.task_id,
    Allocation: attempt.allocation_id,
    Parent: attempt.parent_id,
    Source: attempt.source,
    User: attempt.username,
    Pool: attempt.resource_pool,
    Project: attempt.project,
    Slots: String(attempt.slots ?? ""),
    Resources: asPairs(attempt.resources),
    Labels: asPairs(attempt.labels),
    Nodes: attempt.nodes.join(", "),
    Outcome: attempt.outcome,
  };
  const rows = Object.keys(fields)
    .filter((name) => fields[name])
    .map((name) => [name, userText(fields[name])]);
  return fillTable(element("table"), ["Field", "Value"], rows);
}

function stepsTable(attempt) {
  const rows = attempt.steps.map((step) => [
    userText(step.name),
    localTime(step.start / 1000),
    localTime(step.end / 1000),
    stepDuration(step),
  ]);
  return fillTable(element("table"), ["Step", "Start", "End", ">Length"], rows);
}

function showDetails(attempt) {
  const scrollable = (table) => element("div", { class: "scroll", tabindex: 0 }, table);
  byId("details-section").hidden = false;
  byId("details").replaceChildren(
    scrollable(fieldsTable(attempt)),
    scrollable(stepsTable(attempt)),
    ...attempt.notes.map((note) => element("p", { class: "quiet" }, note)),
  );
}

function setUpControls() {
  const options = Object.keys(LANE_NAMES).map((lanesBy) => option(lanesBy));
  fillSelect(byId("lanes"), options, drawTimeline);
  byId("lanes").value = data.lanes;
  byId("close").addEventListener("click", () => (byId("details-section").hidden = true));
  // The list follows each key. The chart is slower to draw, and waits for a pause.
  let redrawTimer;
  byId("search").addEventListener("input", () => {
    listMatches();
    clearTimeout(redrawTimer);
    redrawTimer = setTimeout(drawTimeline, TYPING_PAUSE_MS);
  });
  for (const { name, colour } of BAR_KINDS) {
    byId("legend").append(element("span", null, colourDot(colour), name));
  }
}

function start() {
  const noun = attempts.length === 1 ? "allocation" : "allocations";
  setText("subtitle", `${formatNumber(attempts.length)} ${noun} · ${data.zone}`);
  setUpControls();
  if (!attempts.length) {
    setText("note", "There is nothing to draw for this choice of time and filters.");
    hideAllSections();
    return;
  }
  setText("note", data.note);
  listMatches();
  drawTimeline();
}
