// The pivot's chart: a bar for each group, with a layer for each stack.

// What lies beyond these limits shares one more bar, or one more layer. Periods all get a bar.
const MAX_BARS = 25;
const MAX_LAYERS = 9;
const THE_REST = "(the rest)";
const MAX_LABELLED_PERIODS = 14; // More are drawn on an axis of dates.
const MIN_AXIS_WIDTH = 5; // In bars, so that a lone bar does not fill the chart.
const ASSUMED_MARKER = { color: "#c9a227", pattern: { shape: "/" } };

// Every period from the first of these to the last, so that a quiet one shows as a gap.
function withQuietPeriods(keys, period) {
  const all = new Set();
  for (let ms = Date.parse(keys[0]); ms <= Date.parse(keys.at(-1)); ms += DAY_MS) {
    all.add(periodOf(isoDay(new Date(ms)), period));
  }
  return [...all];
}

// The bars' labels, and a map from each group to its bar's index.
function arrangeBars(view) {
  let keys = [...view.groupOrder.keys()];
  let limit = MAX_BARS;
  if (isPeriod(view.groupBy)) {
    keys = withQuietPeriods(keys, view.groupBy);
    limit = keys.length;
  }
  const labels = keys.slice(0, limit).map((key) => plotlyText(view.groups.nameOf(key), 24));
  if (keys.length > limit) labels.push(THE_REST);
  return { labels, barOf: new Map(keys.map((key, index) => [key, Math.min(index, limit)])) };
}

// The layers, with heights of zero, and a map from each stack to its layer.
function arrangeLayers(view, barCount) {
  const keys = [...view.stackOrder.keys()];
  // Of many periods, the latest are told apart.
  if (isPeriod(view.stackBy) && keys.length > MAX_LAYERS) keys.reverse();
  const layer = (name, color) => ({ name, marker: { color }, heights: Array(barCount).fill(0) });
  const layers = keys.slice(0, MAX_LAYERS).map((key, index) => {
    const name = plotlyText(view.stacks.nameOf(key)) || "Recorded";
    return layer(name, isOther(key) ? GREY : COLOURS[index]);
  });
  if (keys.length > MAX_LAYERS) layers.push(layer(THE_REST, GREY));
  const layerOf = new Map(keys.map((key, index) => [key, layers[Math.min(index, MAX_LAYERS)]]));
  return { layers, layerOf };
}

// An axis with a label under each bar. The bars stand at 0, 1, 2 and so on.
function labelledAxis(labels) {
  const margin = Math.max(0, (MIN_AXIS_WIDTH - labels.length) / 2);
  return {
    type: "linear",
    tickvals: [...labels.keys()],
    ticktext: labels,
    range: [-0.5 - margin, labels.length - 0.5 + margin],
    zeroline: false,
  };
}

// The distance between ticks on an axis of counts. Plotly would give small counts fractions.
const countTickStep = (largest) => (largest < 6 ? 1 : undefined);

function drawBars(view) {
  const { labels, barOf } = arrangeBars(view);
  const { layers, layerOf } = arrangeLayers(view, labels.length);
  const assumed = Array(labels.length).fill(0);
  for (const cell of view.cells) {
    const bar = barOf.get(cell.group);
    layerOf.get(cell.stack).heights[bar] += cell.recorded;
    assumed[bar] += cell.assumed;
  }
  if (assumed.some(Boolean)) {
    layers.push({ name: "Assumed", marker: ASSUMED_MARKER, heights: assumed });
  }

  const title = plotlyText(view.measure.title);
  const hasDateAxis = isPeriod(view.groupBy) && labels.length > MAX_LABELLED_PERIODS;
  const figure = view.measure === COST_MEASURE ? "%{y:,.2f}" : `%{y:,.6~r} ${title}`;
  const traces = layers.map(({ name, marker, heights }) => ({
    type: "bar",
    name,
    y: heights,
    marker,
    x: hasDateAxis ? labels : [...labels.keys()],
    customdata: labels,
    hovertemplate: `%{customdata}<br>${name}<br>${figure}<extra></extra>`,
  }));
  const yaxis = { title: { text: title }, rangemode: "tozero", tickformat: ",~r" };
  if (view.measure.isCount) yaxis.dtick = countTickStep(sumOfCells(view.cells).recorded);
  setChart("pivot-chart", traces, {
    barmode: "stack",
    showlegend: Boolean(view.stackBy) || traces.length > 1,
    legend: { title: { text: view.stackBy ? plotlyText(capitalised(view.stackBy)) : "" } },
    xaxis: { showgrid: false, ...(hasDateAxis ? { type: "date" } : labelledAxis(labels)) },
    yaxis,
  });
}
