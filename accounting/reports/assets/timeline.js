// A step is its start and end in microseconds, its kind, and whether it is open.

const KINDS = [
  {
    name: "Waiting",
    is: (kind) => kind === "QUEUED",
    colour: "#f3b877",
    edge: "#d98f35",
    width: 0.8,
  },
  {
    name: "Holding",
    is: (kind) => kind === "ALLOCATED",
    colour: COLOURS[0],
    edge: "#1d4f9e",
    width: 0.8,
  },
  {
    name: "Phase",
    is: (kind) => kind !== "QUEUED" && kind !== "ALLOCATED",
    colour: "#7fe0bd",
    edge: COLOURS[2],
    width: 0.16,
    below: 0.3,
  },
];
const LANES = {
  node: (task) => (task.nodes.length ? task.nodes.slice(0, 64) : ["(no node)"]),
  user: (task) => [task.username],
  pool: (task) => [task.resource_pool],
};
const [MAX_MATCHES, MAX_LABELLED, MAX_HEIGHT] = [20, 200, 1800];
const titleOf = (task) => task.name ?? task.task_id;
for (const task of data.tasks) {
  task.start = Math.min(...task.steps.map((step) => step[0]));
  task.end = Math.max(...task.steps.map((step) => step[1]));
  task.wall = task.steps.map((step) => wallTime(step[0] / 1000));
}
data.tasks.sort((a, b) => a.start - b.start);

// Each task takes the first row of its lane that is free.
function layOut() {
  const lanes = new Map();
  for (const task of data.tasks) {
    for (const name of LANES[byId("lanes").value](task)) {
      if (!lanes.has(name)) lanes.set(name, { name, ends: [], placed: [] });
      const { ends, placed } = lanes.get(name);
      const free = ends.findIndex((end) => end <= task.start);
      const row = free < 0 ? ends.length : free;
      ends[row] = task.end;
      placed.push([task, row]);
    }
  }
  let rows = 0;
  const sorted = [...lanes.values()].sort((a, b) => byName(a.name, b.name));
  for (const lane of sorted) [lane.top, rows] = [rows, rows + lane.ends.length + 0.6];
  return [sorted, rows];
}

const middleOf = (lane) => lane.top + (lane.ends.length - 1) / 2;

// The lanes whose names lie at least this many rows apart.
function withRoom(lanes, rows) {
  const kept = [];
  for (const lane of lanes)
    if (!kept.length || middleOf(lane) - middleOf(kept.at(-1)) >= rows) kept.push(lane);
  return kept;
}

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

function drawTimeline() {
  const [[lanes, rows], found] = [layOut(), matches()];
  const traces = KINDS.map((kind) => {
    const bars = lanes.flatMap((lane) =>
      lane.placed.flatMap(([task, row]) =>
        task.steps.flatMap((step, n) =>
          kind.is(step[2])
            ? [{ task, step, wall: task.wall[n], y: lane.top + row + (kind.below ?? 0) }]
            : [],
        ),
      ),
    );
    return {
      type: "bar",
      orientation: "h",
      name: kind.name,
      width: kind.width,
      tasks: bars.map((it) => it.task),
      y: bars.map((it) => it.y),
      base: bars.map((it) => it.wall),
      x: bars.map(({ step }) => (step[1] - step[0]) / 1000),
      marker: {
        color: kind.colour,
        opacity: bars.map((it) => (!found || found.has(it.task) ? 1 : 0.15)),
        line: { width: 0.5, color: kind.edge },
      },
      hovertext: bars.map(
        ({ task, step }) =>
          `${plain(titleOf(task), 60)} (${plain(task.username)})<br>${plain(stepName(step))}: ${duration((step[1] - step[0]) / 1e6)}`,
      ),
      hoverinfo: "text",
      ...(kind.name === "Holding" &&
        data.tasks.length <= MAX_LABELLED && {
          text: bars.map(({ task }) => plain(titleOf(task), 24)),
          textposition: "inside",
          insidetextanchor: "start",
          textangle: 0,
          textfont: { color: "#fff", size: 11 },
        }),
    };
  });
  const owners = traces.map((trace) => trace.tasks);
  for (const trace of traces) delete trace.tasks;
  const height = Math.min(Math.max(rows * 9, Math.min(rows * 26, 620)), MAX_HEIGHT);
  byId("chart").style.height = `${height + 190}px`;
  const labelled = withRoom(lanes, (13 * rows) / height);
  const layout = {
    barmode: "overlay",
    showlegend: true,
    hovermode: "closest",
    uirevision: byId("lanes").value,
    margin: { l: 8, r: 8, t: 40, b: 8 },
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
    shapes: lanes
      .slice(1, 200)
      .map((it) => ({
        type: "line",
        xref: "paper",
        x0: 0,
        x1: 1,
        y0: it.top - 0.8,
        y1: it.top - 0.8,
        line: { color: GREY, width: 0.5 },
      })),
  };
  chart("chart", traces, layout, (point) =>
    showDetails(owners[point.curveNumber][point.pointNumber]),
  );
  say(
    "found",
    found
      ? `${number(found.size)} of ${number(data.tasks.length)} allocations match.`
      : "Drag to zoom. Click a bar for its details.",
  );
  const some = [...(found ?? [])].slice(0, MAX_MATCHES);
  byId("matches").replaceChildren(
    ...some.map((task) =>
      el("button", { class: "chip", onclick: () => showDetails(task) }, named(titleOf(task))),
    ),
  );
  if (some.length === 1) showDetails(some[0]);
}

const stepName = ([, , kind, isOpen]) =>
  `${kind === "QUEUED" ? "Wait" : kind === "ALLOCATED" ? "Hold" : kind}${isOpen ? ", still open" : ""}`;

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
byId("search").addEventListener("input", drawTimeline);
if (data.tasks.length) drawTimeline();
else for (const part of document.querySelectorAll("section")) part.hidden = true;
