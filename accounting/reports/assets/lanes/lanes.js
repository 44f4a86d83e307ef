// Where the bars of a timeline lie.
//
// A lane is one node, user or pool. It has as many rows as its attempts need in order not to
// overlap. Heights are measured in rows, from the top down.

const LANE_GAP = 0.6;

// For each choice of lanes, the names of the lanes in which an attempt is drawn.
const LANE_NAMES = {
  node: ({ nodes }, maxNodes) => (nodes.length ? nodes.slice(0, maxNodes) : ["(no node)"]),
  user: (attempt) => [attempt.username],
  pool: (attempt) => [attempt.resource_pool],
};

// The time that a step's bar covers. An open step reaches as far as it is known to have lasted.
// `wallStart` and `wallEnd` are the places of its ends on the chart's axis.
function spanOfStep(step) {
  const end = step.start + Math.round(step.seconds * 1e6);
  const wallStart = wallTime(step.start / 1000);
  // Where clocks go back, an end can lie before its start in local time.
  const wallEnd = Math.max(wallStart, wallTime(end / 1000));
  return { step, start: step.start, end, wallStart, wallEnd };
}

// An attempt, with the spans of those of its steps that can be drawn, and the time of them all.
function drawnAttempt(attempt) {
  const known = attempt.steps.filter((step) => step.start !== null && step.seconds !== null);
  const spans = known.map(spanOfStep);
  const start = Math.min(...spans.map((span) => span.start));
  const end = Math.max(...spans.map((span) => span.end));
  return { ...attempt, spans, start, end };
}

// The lanes, in the order of their names. Each attempt takes the first free row of its lane.
function filledLanes(attempts, lanesBy, maxNodes) {
  const lanes = new Map();
  for (const attempt of attempts) {
    for (const name of LANE_NAMES[lanesBy](attempt, maxNodes)) {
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

// Stacks the lanes of attempts that are in the order of their starts. A bar is one step of one
// attempt, in the row whose middle is at `y`. A lane's `top` and `bottom` are its outer rows.
function arrangeLanes(attempts, lanesBy, maxNodes) {
  const lanes = [];
  const bars = [];
  let top = 0;
  for (const { name, rowEnds, members } of filledLanes(attempts, lanesBy, maxNodes)) {
    lanes.push({ name, top, bottom: top + rowEnds.length - 1 });
    for (const { attempt, row } of members) {
      for (const span of attempt.spans) bars.push({ ...span, attempt, y: top + row });
    }
    top = top + rowEnds.length + LANE_GAP;
  }
  return { lanes, bars, rows: { top: 0, bottom: lanes.at(-1).bottom } };
}

// The names to show beside some rows, each at the middle of what those rows have of its lane.
// Names must lie at least `distance` rows apart, and others are left out.
function laneNamesBeside(rows, lanes, distance) {
  const names = [];
  for (const lane of lanes) {
    const top = Math.max(lane.top, rows.top);
    const bottom = Math.min(lane.bottom, rows.bottom);
    const y = (top + bottom) / 2;
    const hasRoom = !names.length || y - names.at(-1).y >= distance;
    if (top <= bottom && hasRoom) names.push({ text: lane.name, y });
  }
  return names;
}

// The times and the rows that some bars take up.
function extentOfBars(bars) {
  const times = { start: Infinity, end: -Infinity };
  const rows = { top: Infinity, bottom: -Infinity };
  for (const { wallStart, wallEnd, y } of bars) {
    times.start = Math.min(times.start, wallStart);
    times.end = Math.max(times.end, wallEnd);
    rows.top = Math.min(rows.top, y);
    rows.bottom = Math.max(rows.bottom, y);
  }
  return { times, rows };
}
