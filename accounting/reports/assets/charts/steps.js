// The steps into which the charts cut time, and one resource's figures in each.

// The two things that have a mean and a peak in each step. Each `key` is its name in the data.
const IN_USE = { key: "used", title: "In use", colour: BLUE, axis: "y", verb: "held them" };
const WAITED_FOR = { key: "pending", title: "Pending", colour: ORANGE, axis: "y2", verb: "waited" };
const LEVEL_KINDS = [IN_USE, WAITED_FOR];

const localDay = (ms) => localTime(ms).slice(0, "YYYY-MM-DD".length);

// What a step is called, such as "2024-03-01" or "2024-03-01 10:00 to 10:30".
function stepName(start, end, inDays) {
  if (inDays) return distinct([localDay(start), localDay(end - 1)]).join(" to ");
  const [since, until] = [start, end].map((ms) => localTime(ms).replace(/:00$/, ""));
  return `${since} to ${until.replace(`${localDay(start)} `, "")}`;
}

function stepNames(edges, inDays) {
  return edges.slice(1).map((end, index) => stepName(edges[index], end, inDays));
}

// The edges of steps on a chart's axis. Where clocks go back, they wait, and never run backward.
function wallEdges(edges) {
  let latest = -Infinity;
  return edges.map((edge) => (latest = Math.max(latest, wallTime(edge))));
}

// One resource's part of `series`. A step has a level for each of LEVEL_KINDS, with its `mean`, its
// `peak`, the time `peakAt` in microseconds, and in a saved report the peak's `largest` users.
function readHistory(series, place, resource) {
  const { holders, peaks } = series;
  const readShare = ([index, amount, allocations]) => ({
    user: holders.users[index],
    amount,
    allocations,
  });
  const readLevel = ({ key }, index) => ({
    mean: series[key][place][index],
    peak: peaks[key][place].amounts[index],
    peakAt: peaks[key][place].times[index],
    largest: holders?.[key][place][index].map(readShare),
  });
  const steps = stepNames(series.edges, series.inDays).map((name, index) => ({
    name,
    used: readLevel(IN_USE, index),
    pending: readLevel(WAITED_FOR, index),
    capacity: series.capacity[place][index] || null, // Null is unknown.
  }));
  return { resource, steps, edges: wallEdges(series.edges), command: holders?.commands[place] };
}

// The index of the first step with the highest peak of a kind.
function highestStep(history, kind) {
  const peaks = history.steps.map((step) => step[kind.key].peak);
  return peaks.indexOf(Math.max(...peaks));
}

const peakTime = (level) => localTime(Math.floor(level.peakAt / 1000));

// A step's figures, as a phrase for each kind and one for the capacity.
function stepPhrases(step) {
  const phrases = LEVEL_KINDS.map(({ key, title }) => {
    const { peak, mean } = step[key];
    return `${title}: peak ${formatNumber(peak)}, mean ${formatNumber(mean)}`;
  });
  if (step.capacity) phrases.push(`Capacity: ${formatNumber(step.capacity)}`);
  return phrases;
}
