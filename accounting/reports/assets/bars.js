// The pivot's chart.

const [MAX_BARS, MAX_STACKS] = [25, 9];

// Every period from the first of these to the last, so that a quiet one shows as a gap.
function withGaps(periods, dimension) {
  const found = new Set();
  for (let at = Date.parse(periods[0]); at <= Date.parse(periods.at(-1)); at += 86400e3)
    found.add(PERIOD_OF[dimension](new Date(at).toISOString().slice(0, 10)));
  return [...found];
}

function drawBars(view) {
  const inTime = PERIODS.includes(view.group);
  const present = [...view.groupOrder.keys()];
  const groupKeys = inTime ? withGaps(present, view.group) : present;
  const places = new Map(groupKeys.map((key, n) => [key, n]));
  const stackKeys = [...view.stackOrder.keys()];
  // Of many periods, the latest are told apart.
  if (PERIODS.includes(view.stack) && stackKeys.length > MAX_STACKS) stackKeys.reverse();
  const layerOf = new Map(stackKeys.map((key, n) => [key, Math.min(n, MAX_STACKS)]));
  const bars = inTime ? groupKeys.length : Math.min(groupKeys.length, MAX_BARS + 1);
  const labels = groupKeys
    .slice(0, bars)
    .map((key, n) => (!inTime && n === MAX_BARS ? "(the rest)" : plain(view.groups.name(key), 24)));
  const layers = stackKeys.slice(0, MAX_STACKS + 1).map(() => new Array(bars).fill(0));
  const guesses = new Array(bars).fill(0);
  for (const cell of view.cells) {
    const bar = Math.min(places.get(cell.group), bars - 1);
    layers[layerOf.get(cell.stack)][bar] += cell.recorded;
    guesses[bar] += cell.assumed;
  }
  const title = plain(titleOf(view.measure));
  const byDate = inTime && bars > 14;
  const trace = (name, y, marker) => ({
    type: "bar",
    name,
    y,
    marker,
    x: byDate ? labels : labels.map((_, n) => n),
    customdata: labels,
    hovertemplate: `%{customdata}<br>${name}<br>%{y:,.6~r} ${title}<extra></extra>`,
  });
  const traces = layers.map((y, n) => {
    const name =
      n === MAX_STACKS ? "(the rest)" : plain(view.stacks.name(stackKeys[n])) || "Recorded";
    return trace(name, y, { color: n === MAX_STACKS || stackKeys[n] < 0 ? GREY : COLOURS[n] });
  });
  if (guesses.some(Boolean))
    traces.push(trace("Assumed", guesses, { color: "#c9a227", pattern: { shape: "/" } }));
  const margin = Math.max(0, (5 - bars) / 2);
  const xaxis = byDate
    ? { type: "date" }
    : {
        type: "linear",
        tickvals: labels.map((_, n) => n),
        ticktext: labels,
        range: [-0.5 - margin, bars - 0.5 + margin],
        zeroline: false,
      };
  const yaxis = {
    title: { text: title },
    rangemode: "tozero",
    tickformat: ",~r",
    dtick:
      view.measure === COUNT && view.cells.reduce((sum, it) => sum + it.recorded, 0) < 6
        ? 1
        : undefined,
  };
  chart("pivot-chart", traces, {
    barmode: "stack",
    showlegend: Boolean(view.stack) || traces.length > 1,
    legend: { title: { text: view.stack && plain(capitalised(view.stack)) } },
    xaxis: { showgrid: false, ...xaxis },
    yaxis,
  });
}
