// The chart of one resource's use and capacity over time, with pending demand in a panel below.

// Draws the chart and its table, and chooses the step with the highest use.
function drawHistory(history, addressOfMoment) {
  let note = "The line is each step's peak, and the area its mean. Choose a step to see its peaks.";
  if (!history.steps.some((step) => step.capacity)) {
    note += " No capacity is on record for this resource and these filters.";
  }
  setText("series-note", note);

  const cursor = new StepCursor(history, (step) => showPeaks(history, step, addressOfMoment));
  const units = plotlyText(unitsOf(history.resource));
  const panel = (what, domain) => ({
    title: { text: `${units} ${what}` },
    domain,
    rangemode: "tozero",
    fixedrange: true,
  });
  const layout = {
    hovermode: false, // Plotly would show the nearest edge, and not the step under the pointer.
    legend: { y: -0.1, yanchor: "top" }, // The toolbar is above.
    margin: { l: 8, r: 8, t: 36, b: 8 },
    xaxis: { type: "date", anchor: "y2" },
    yaxis: panel("in use", [0.42, 1]),
    yaxis2: panel("pending", [0, 0.35]),
  };
  setChart("series-chart", historyTraces(history), layout, () => cursor.markChosen());
  cursor.choose(highestStep(history, IN_USE));

  const buttons = LEVEL_KINDS.map((kind) => highestPeakButton(history, kind, cursor));
  byId("series-highest").replaceChildren(...buttons.filter(Boolean));
  offerTable("series-table", () => historyTable(history));
}

function historyTraces({ steps, edges }) {
  const stepped = (name, values, line) => ({
    name,
    x: edges,
    y: [...values, values.at(-1)], // The last step needs a point at its end too.
    mode: "lines",
    line: { shape: "hv", ...line },
  });
  const traces = LEVEL_KINDS.flatMap(({ key, title, colour, axis }) => {
    const means = steps.map((step) => step[key].mean);
    const peaks = steps.map((step) => step[key].peak);
    const area = { fill: "tozeroy", fillcolor: `${colour}66` };
    return [
      { ...stepped(`${title}, peak`, peaks, { color: colour, width: 1.25 }), yaxis: axis },
      { ...stepped("mean", means, { width: 0 }), ...area, yaxis: axis },
    ];
  });
  const capacities = steps.map((step) => step.capacity);
  if (capacities.some(Boolean)) {
    traces.push(stepped("Capacity", capacities, { color: GREEN, dash: "dash", width: 2 }));
  }
  return traces;
}

// A button that tells the highest peak of a kind, and chooses its step. Null if that is zero.
function highestPeakButton(history, kind, cursor) {
  const index = highestStep(history, kind);
  const level = history.steps[index][kind.key];
  if (!level.peak) return null;
  return element(
    "button",
    { type: "button", onclick: () => cursor.choose(index) },
    colourDot(kind.colour),
    `Most ${kind.title.toLowerCase()}: `,
    element("strong", null, formatNumber(level.peak)),
    element("span", { class: "quiet" }, ` on ${localDay(Math.floor(level.peakAt / 1000))}`),
  );
}

function historyTable({ steps }) {
  const headings = LEVEL_KINDS.flatMap(({ title }) => [
    `>${title}, mean`,
    `>${title}, peak`,
    `${title}, time of peak`,
  ]);
  const levelCells = (level) => [
    formatNumber(level.mean),
    formatNumber(level.peak),
    level.peak ? peakTime(level) : "",
  ];
  const rows = steps.map((step) => [
    step.name,
    ...LEVEL_KINDS.flatMap(({ key }) => levelCells(step[key])),
    step.capacity ? formatNumber(step.capacity) : "unknown",
  ]);
  return { headings: ["Step", ...headings, ">Capacity"], rows };
}
