// The report's charts, other than the pivot's: use over time, lengths, nodes, and present demand.

// What a resource's amounts are in, such as "GPUs" or "GiB", as a text for Plotly.
function pluralUnit(resource) {
  const takesPlural = KNOWN_UNITS.has(resource) && resource !== "memory";
  return plotlyText(takesPlural ? `${unitOf(resource)}s` : unitOf(resource));
}

// Use and capacity over time, with pending demand in a panel below.
function drawSeries() {
  const resource = byId("series-resource").value;
  const index = data.resources.indexOf(resource);
  const unit = pluralUnit(resource);
  const edges = data.series.edges.map(wallTime);
  const steppedLine = (name, means, style) => ({
    name,
    x: edges,
    y: [...means, means.at(-1)], // The last step needs a point at its end too.
    mode: "lines",
    hovertemplate: `%{y:,.4~r} ${unit}`,
    ...style,
    line: { shape: "hv", width: 1.5, ...style.line },
  });

  const traces = [
    steppedLine("In use", data.series.used[index], { fill: "tozeroy", line: { color: BLUE } }),
  ];
  let note = "Each step shows its mean.";
  const capacity = data.series.capacity[index].map((mean) => mean || null); // Unknown is a gap.
  if (capacity.some(Boolean)) {
    const line = { color: GREEN, dash: "dash", width: 2 };
    traces.push(steppedLine("Capacity", capacity, { line }));
  } else {
    note += " No capacity is on record for this resource and these filters.";
  }
  const pendingStyle = { yaxis: "y2", fill: "tozeroy", line: { color: ORANGE } };
  traces.push(steppedLine("Pending", data.series.pending[index], pendingStyle));

  setText("series-note", note);
  const panel = (what, domain) => ({
    title: { text: `${unit} ${what}` },
    domain,
    rangemode: "tozero",
  });
  setChart("series-chart", traces, {
    hovermode: "x unified",
    xaxis: { type: "date", anchor: "y2" },
    yaxis: panel("in use", [0.42, 1]),
    yaxis2: panel("pending", [0, 0.35]),
  });
}

// Histograms of waits, durations and completion times. All three end at the same bin.
function drawLengths() {
  const { edges, counts } = data.lengths;
  const binNames = [
    `under ${edges[0]}`,
    ...edges.slice(1).map((upper, index) => `${edges[index]} to ${upper}`),
    `over ${edges.at(-1)}`,
  ];
  const ticks = [...edges.map((edge) => `&lt; ${edge}`), "more"];
  const binsInUse = counts.map((histogram) => histogram.findLastIndex(Boolean) + 1);
  const binCount = Math.max(4, ...binsInUse);
  const drawHistogram = (id, histogram, color) => {
    const heights = histogram.slice(0, binCount);
    const trace = {
      type: "bar",
      x: ticks,
      y: heights,
      customdata: binNames,
      marker: { color },
      hovertemplate: "%{customdata}: %{y:,}<extra></extra>",
    };
    setChart(id, [trace], {
      xaxis: { type: "category", tickangle: -60, dtick: 1 },
      yaxis: {
        title: { text: "Allocations" },
        rangemode: "nonnegative",
        dtick: countTickStep(Math.max(...heights)),
      },
    });
  };
  const [waits, durations, completionTimes] = counts;
  drawHistogram("lengths-0", waits, ORANGE);
  drawHistogram("lengths-1", durations, BLUE);
  drawHistogram("lengths-2", completionTimes, GREEN);
}

const MAX_NODE_TICKS = 30;

// A heat map of the slots held on each node over time.
function drawHeatMap() {
  const { edges, known: knownCount } = data.heat;
  const nodes = data.heat.nodes
    .map((name, index) => ({ name, means: data.heat.rows[index] }))
    .sort((a, b) => compareNames(a.name, b.name));
  let note = "Mean slots held. A hold on several nodes is shared evenly among them.";
  if (knownCount > nodes.length) {
    note += ` These are the ${nodes.length} busiest of ${formatNumber(knownCount)} nodes.`;
  }
  setText("heat-note", note);
  byId("heat-chart").style.height = `${Math.min(130 + 22 * nodes.length, 640)}px`;

  const trace = {
    type: "heatmap",
    x: edges.map(wallTime),
    z: nodes.map((node) => node.means),
    zmin: 0,
    ygap: nodes.length < 60 ? 1 : 0,
    text: nodes.map((node) => node.means.map(() => plotlyText(node.name, 80))),
    colorscale: [
      [0, "rgba(59,125,221,0.07)"],
      [1, "rgba(37,99,201,1)"],
    ],
    colorbar: { title: { text: "Slots" }, thickness: 12, outlinewidth: 0 },
    hovertemplate: "%{text}<br>%{x}<br>%{z} slots<extra></extra>",
  };
  const tickStep = Math.ceil(nodes.length / MAX_NODE_TICKS);
  const ticks = [...nodes.keys()].filter((index) => index % tickStep === 0);
  setChart("heat-chart", [trace], {
    xaxis: { type: "date", showgrid: false },
    yaxis: {
      tickvals: ticks,
      ticktext: ticks.map((index) => plotlyText(nodes[index].name, 20)),
      autorange: "reversed",
      showgrid: false,
      zeroline: false,
    },
  });
}

// The users whom the reader has switched off in the chart of demand.
const hiddenUsers = new Set();

const hasSilent = (demands) => demands.some((demand) => demand.silent);
const userName = (demand) => demand.user ?? "(other)";
const userColour = (demand, index) =>
  demand.user === null ? GREY : COLOURS[index % COLOURS.length];

// A bar for each state, with a layer for each user. The users' buttons below are its legend.
function drawDemand() {
  const resource = byId("now-resource").value;
  const unit = pluralUnit(resource);
  const demands = demandByResource.get(resource);
  const states = hasSilent(demands) ? ["running", "pending", "silent"] : ["running", "pending"];
  const traces = demands.map((demand, index) => ({
    type: "bar",
    orientation: "h",
    y: states.map(capitalised),
    x: states.map((state) => demand[state]),
    visible: !hiddenUsers.has(demand.user),
    marker: { color: userColour(demand, index) },
    hovertemplate: `${plotlyText(userName(demand))}: %{x:,.6~r} ${unit}<extra></extra>`,
  }));
  setChart("now-chart", traces, {
    barmode: "stack",
    showlegend: false,
    xaxis: { title: { text: unit }, rangemode: "nonnegative" },
    yaxis: { type: "category", autorange: "reversed" },
  });
  const buttons = demands.map((demand, index) => userButton(demand, index, states));
  byId("chips").replaceChildren(...buttons);
}

// A button with a user's figures, which hides and shows that user's layer.
function userButton(demand, index, states) {
  const onclick = () => {
    toggleIn(hiddenUsers, demand.user);
    drawDemand();
    byId("chips").children[index].focus();
  };
  const figures = states.map((state) => `${formatNumber(demand[state])} ${state}`).join(", ");
  return element(
    "button",
    { class: "chip", "aria-pressed": !hiddenUsers.has(demand.user), onclick },
    colourDot(userColour(demand, index)),
    userText(userName(demand)),
    element("span", { class: "quiet" }, ` ${figures}`),
  );
}

function setUpDemand() {
  const moment = localTime(data.moment);
  byId("now-body").hidden = !demandByResource.size;
  if (!demandByResource.size) {
    setText("now-note", `Nothing was running or pending at ${moment}.`);
    return;
  }
  let note = `At ${moment}.`;
  if ([...demandByResource.values()].some(hasSilent)) {
    note += " Silent allocations are open, but have shown no recent sign of life.";
  }
  setText("now-note", note);
  const options = [...demandByResource.keys()].map((resource) => option(resource));
  fillSelect(byId("now-resource"), options, drawDemand);
  drawDemand();
}

function setUpCharts() {
  byId("series-section").hidden = !data.series;
  byId("heat-section").hidden = !data.heat;
  if (data.series) {
    const options = data.resources.map((resource) => option(resource));
    fillSelect(byId("series-resource"), options, drawSeries);
    drawSeries();
  }
  drawLengths();
  if (data.heat) drawHeatMap();
  setUpDemand();
}
