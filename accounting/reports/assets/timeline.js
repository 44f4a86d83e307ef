// The timeline's chart, search and details.

const [MAX_MATCHES, MAX_HEIGHT, TYPING_PAUSE] = [20, 1800, 200];
let placed, redrawing;

// The chosen time. Bars that reach beyond it are whole, and the slider leads there.
function firstRange() {
  const [since, until] = data.range;
  if (!since && !until) return undefined;
  return [since ?? data.tasks[0].start, until ?? Math.max(...data.tasks.map((it) => it.end))].map(
    (it) => wallTime(it / 1000),
  );
}

function matches() {
  const text = byId("search").value.trim().toLowerCase();
  // A Ray object's id is that of the task which made it, and an index.
  const id = /^[0-9a-f]{56}$/.test(text) ? text.slice(0, 48) : text;
  const fits = (task) =>
    [task.task_id, task.allocation_id].some((it) => it.toLowerCase().startsWith(id)) ||
    task.name?.toLowerCase().includes(text);
  return text ? new Set(data.tasks.filter(fits)) : null;
}

function shape(bars, kind, opacity) {
  const own = bars.filter((bar) => bar.kind === kind);
  return {
    x: own.flatMap(({ left, right }) => [left, right, right, left, null]),
    y: own.flatMap(({ y }) => [y + kind.from, y + kind.from, y + kind.to, y + kind.to, null]),
    mode: "none",
    fill: "toself",
    fillcolor: kind.colour,
    opacity,
  };
}

function drawTimeline() {
  if (placed?.by !== byId("lanes").value) placed = layOut(byId("lanes").value);
  const [{ lanes, rows, bars }, found] = [placed, matches()];
  const traces = [false, true].flatMap((isMatch) => {
    const own = bars.filter((bar) => (!found || found.has(bar.task)) === isMatch);
    return KINDS.map((kind) => shape(own, kind, isMatch ? 1 : 0.15));
  });
  const height = Math.min(Math.max(rows * 9, Math.min(rows * 26, 620)), MAX_HEIGHT);
  byId("chart").style.height = `${height + 190}px`;
  const labelled = withRoom(lanes, (13 * rows) / height);
  const layout = {
    showlegend: false,
    hovermode: false,
    uirevision: byId("lanes").value,
    margin: { l: 8, r: 8, t: 30, b: 8 },
    xaxis: {
      type: "date",
      range: firstRange(),
      rangeslider: { visible: true, thickness: 50 / (height + 140) },
    },
    yaxis: {
      tickvals: labelled.map(middleOf),
      ticktext: labelled.map((it) => plain(it.name, 16)),
      range: [rows - 0.8, -0.8],
      fixedrange: false,
      showgrid: false,
      zeroline: false,
    },
    shapes: lanes.slice(1, 200).map((it) => ({
      type: "line",
      xref: "paper",
      x0: 0,
      x1: 1,
      y0: it.top - 0.8,
      y1: it.top - 0.8,
      line: { color: GREY, width: 0.5 },
    })),
  };
  chart("chart", traces, layout, labelBars);
}

function search() {
  const found = matches();
  say(
    "found",
    found
      ? `${number(found.size)} of ${number(data.tasks.length)} allocations match.`
      : "Drag to zoom. Click a bar for its details.",
  );
  const some = [...(found ?? [])].slice(0, MAX_MATCHES);
  byId("matches").replaceChildren(
    ...some.map((task) =>
      el(
        "button",
        { class: "chip", onclick: () => showDetails(task) },
        named(titleOf(task)),
        titleOf(task) !== task.allocation_id && named(` ${task.allocation_id}`, { class: "quiet" }),
      ),
    ),
  );
  if (some.length === 1) showDetails(some[0]);
}

function showDetails(task) {
  const pairs = (values) =>
    Object.entries(values)
      .map((pair) => pair.join("="))
      .join(", ");
  const fields = {
    Name: task.name,
    Task: task.task_id,
    Allocation: task.allocation_id,
    Parent: task.parent_id,
    Source: task.source,
    User: task.username,
    Pool: task.resource_pool,
    Project: task.project,
    Slots: String(task.slots ?? ""),
    Resources: pairs(task.resources),
    Labels: pairs(task.labels),
    Nodes: task.nodes.join(", "),
    Outcome: task.outcome,
  };
  const rows = Object.entries(fields)
    .filter(([, value]) => value)
    .map(([name, value]) => [name, named(value)]);
  const steps = task.steps.map((step) => [
    named(stepName(step)),
    localTime(step[0] / 1000),
    localTime(step[1] / 1000),
    duration((step[1] - step[0]) / 1e6),
  ]);
  const tables = [
    fillTable(el("table"), ["Field", "Value"], rows),
    fillTable(el("table"), ["Step", "Start", "End", ">Length"], steps),
  ];
  byId("details-section").hidden = false;
  byId("details").replaceChildren(
    ...tables.map((it) => el("div", { class: "scroll", tabindex: 0 }, it)),
    ...task.notes.map((it) => el("p", { class: "quiet" }, it)),
  );
}

say(
  "subtitle",
  `${number(data.tasks.length)} allocation${data.tasks.length === 1 ? "" : "s"} · ${data.zone}`,
);
say(
  "note",
  data.tasks.length ? data.note : "There is nothing to draw for this choice of time and filters.",
);
options(
  byId("lanes"),
  Object.keys(LANES).map((it) => [it, it]),
  drawTimeline,
).value = data.lanes;
byId("close").addEventListener("click", () => (byId("details-section").hidden = true));
byId("search").addEventListener("input", () => {
  search();
  clearTimeout(redrawing);
  redrawing = setTimeout(drawTimeline, TYPING_PAUSE);
});
for (const { name, colour } of KINDS)
  byId("legend").append(
    el("span", null, el("span", { class: "dot", style: `background: ${colour}` }), name),
  );
if (data.tasks.length) {
  search();
  drawTimeline();
} else for (const part of document.querySelectorAll("section")) part.hidden = true;
