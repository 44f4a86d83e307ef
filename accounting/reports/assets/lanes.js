// Where each bar lies. A step is its start and end in microseconds, its kind, and whether it is open.

// Each kind spans this part of its row.
const KINDS = [
  { name: "Waiting", colour: "#f3b877", from: -0.4, to: 0.4 },
  { name: "Holding", colour: COLOURS[0], from: -0.4, to: 0.4 },
  { name: "Phase", colour: "#7fe0bd", from: 0.22, to: 0.38 },
];
const kindOf = (step) => KINDS[step[2] === "QUEUED" ? 0 : step[2] === "ALLOCATED" ? 1 : 2];
const LANES = {
  node: (task) => (task.nodes.length ? task.nodes.slice(0, data.maxNodes) : ["(no node)"]),
  user: (task) => [task.username],
  pool: (task) => [task.resource_pool],
};
const titleOf = (task) => task.name ?? task.task_id;
const stepName = ([, , kind, isOpen]) =>
  `${kind === "QUEUED" ? "Wait" : kind === "ALLOCATED" ? "Hold" : kind}${isOpen ? ", still open" : ""}`;

for (const task of data.tasks) {
  task.start = Math.min(...task.steps.map((step) => step[0]));
  task.end = Math.max(...task.steps.map((step) => step[1]));
  task.bars = task.steps.map((step) => {
    // Where clocks go back, an end can lie before its start on the wall.
    const [left, right] = step.slice(0, 2).map((it) => wallTime(it / 1000));
    return { task, step, kind: kindOf(step), left, right: Math.max(left, right) };
  });
}
data.tasks.sort((a, b) => a.start - b.start);

// Each task takes the first row of its lane that is free.
function layOut(by) {
  const found = new Map();
  for (const task of data.tasks) {
    for (const name of LANES[by](task)) {
      if (!found.has(name)) found.set(name, { name, ends: [], placed: [] });
      const { ends, placed } = found.get(name);
      const free = ends.findIndex((end) => end <= task.start);
      const row = free < 0 ? ends.length : free;
      ends[row] = task.end;
      placed.push([task, row]);
    }
  }
  let rows = 0;
  const lanes = [...found.values()].sort((a, b) => byName(a.name, b.name));
  for (const lane of lanes) [lane.top, rows] = [rows, rows + lane.ends.length + 0.6];
  const bars = lanes.flatMap(({ top, placed }) =>
    placed.flatMap(([task, row]) => task.bars.map((bar) => ({ ...bar, y: top + row }))),
  );
  return { by, lanes, rows, bars };
}

const middleOf = (lane) => lane.top + (lane.ends.length - 1) / 2;

// The lanes whose names lie at least this many rows apart.
function withRoom(lanes, rows) {
  const kept = [];
  for (const lane of lanes)
    if (!kept.length || middleOf(lane) - middleOf(kept.at(-1)) >= rows) kept.push(lane);
  return kept;
}
