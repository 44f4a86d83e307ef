// The timeline's attempts, and where their bars lie.
//
// A lane is one node, user or pool. It has as many rows as its attempts need in order not to
// overlap. Heights are measured in rows, from the top down.

const WAIT_STEP = "QUEUED";
const HOLD_STEP = "ALLOCATED";
const LANE_GAP = 0.6;

// The kinds of bar. Each reaches from `top` to `bottom`, measured from the middle of its row.
const WAITING = { name: "Waiting", colour: "#f3b877", top: -0.4, bottom: 0.4 };
const HOLDING = { name: "Holding", colour: BLUE, top: -0.4, bottom: 0.4 };
const PHASE = { name: "Phase", colour: "#7fe0bd", top: 0.22, bottom: 0.38 };
const BAR_KINDS = [WAITING, HOLDING, PHASE];

// For each choice of lanes, the names of the lanes in which an attempt is drawn.
const LANE_NAMES = {
  node: (attempt) => (attempt.nodes.length ? attempt.nodes.slice(0, data.maxNodes) : ["(no node)"]),
  user: (attempt) => [attempt.username],
  pool: (attempt) => [attempt.resource_pool],
};

const attemptTitle = (attempt) => attempt.name ?? attempt.task_id;
const stepDuration = (step) => formatDuration((step.end - step.start) / 1e6);

// A step, from the array that is `Bar` in reports/lanes.py. Its times are in microseconds.
// `wallStart` and `wallEnd` are their places on the chart's axis.
function readStep([start, end, eventType, isOpen]) {
  let kind = PHASE;
  let name = eventType;
  if (eventType === WAIT_STEP) [kind, name] = [WAITING, "Wait"];
  if (eventType === HOLD_STEP) [kind, name] = [HOLDING, "Hold"];
  if (isOpen) name += ", still open";
  const wallStart = wallTime(start / 1000);
  // Where clocks go back, an end can lie before its start in local time.
  const wallEnd = Math.max(wallStart, wallTime(end / 1000));
  return { start, end, wallStart, wallEnd, kind, name };
}

// An attempt has the fields of Python's `Attempt`, and the span of its steps.
function readAttempt(fields) {
  const steps = fields.steps.map(readStep);
  const start = Math.min(...steps.map((step) => step.start));
  const end = Math.max(...steps.map((step) => step.end));
  return { ...fields, steps, start, end };
}

const attempts = data.tasks.map(readAttempt).sort((a, b) => a.start - b.start);

// The lanes, in the order of their names. Each attempt takes the first free row of its lane.
function filledLanes(lanesBy) {
  const lanes = new Map();
  for (const attempt of attempts) {
    for (const name of LANE_NAMES[lanesBy](attempt)) {
      if (!lanes.has(name)) lanes.set(name, { name, rowEnds: [], members: [] });
      const { rowEnds, members } = lanes.get(name);
      const freeRow = rowEnds.findIndex((end) => end <= attempt.start);
      const row = freeRow < 0 ? rowEnds.length : freeRow;
      rowEnds[row] = attempt.end;
      members.push({ attempt, row });
    }
  }
  return [...lanes.values()].sort((a, b) => compareNames(a.name, b.name));
}

// Stacks the lanes. A bar is one step of one attempt, in the row whose middle is at `y`.
function arrange(lanesBy) {
  const lanes = [];
  const bars = [];
  let top = 0;
  for (const { name, rowEnds, members } of filledLanes(lanesBy)) {
    lanes.push({ name, top, middle: top + (rowEnds.length - 1) / 2 });
    for (const { attempt, row } of members) {
      for (const step of attempt.steps) bars.push({ attempt, step, y: top + row });
    }
    top = top + rowEnds.length + LANE_GAP;
  }
  return { lanesBy, lanes, bars, rowCount: top };
}

let lastArrangement = null;

// The arrangement for the lanes that the reader has selected. It is kept until that changes.
function currentArrangement() {
  const lanesBy = byId("lanes").value;
  if (lastArrangement?.lanesBy !== lanesBy) lastArrangement = arrange(lanesBy);
  return lastArrangement;
}

// The lanes whose names can be shown, if names must lie at least this many rows apart.
function lanesWithRoomForNames(lanes, distance) {
  const kept = [];
  for (const lane of lanes) {
    if (!kept.length || lane.middle - kept.at(-1).middle >= distance) kept.push(lane);
  }
  return kept;
}
