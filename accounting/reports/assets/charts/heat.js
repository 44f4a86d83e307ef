// A heat map of the slots held on each node over time.

const MAX_NODE_TICKS = 30;

function drawHeatMap(heat, inDays) {
  const { edges, known: knownCount } = heat;
  const nodes = heat.nodes
    .map((name, index) => ({ name, means: heat.rows[index] }))
    .sort((a, b) => compareNames(a.name, b.name));
  let note = "Mean slots held. A hold on several nodes is shared evenly among them.";
  if (knownCount > nodes.length) {
    note += ` These are the ${nodes.length} busiest of ${formatNumber(knownCount)} nodes.`;
  }
  setText("heat-note", note);
  const height = Math.min(130 + 22 * nodes.length, 640);
  byId("heat-chart").style.height = `${height}px`;

  // Plotly's own %{x} is the middle of a column, which may be another day than its first.
  const columns = stepNames(edges, inDays);
  const trace = {
    type: "heatmap",
    x: wallEdges(edges),
    z: nodes.map((node) => node.means),
    zmin: 0,
    ygap: nodes.length < 60 ? 1 : 0,
    text: nodes.map((node) => columns.map((when) => `${plotlyText(node.name, 80)}<br>${when}`)),
    colorscale: [
      [0, "rgba(59,125,221,0.07)"],
      [1, "rgba(37,99,201,1)"],
    ],
    colorbar: { title: { text: "Slots" }, thickness: 12, outlinewidth: 0 },
    hovertemplate: "%{text}<br>%{z} slots<extra></extra>",
  };
  const tickStep = Math.ceil(nodes.length / MAX_NODE_TICKS);
  const ticks = [...nodes.keys()].filter((index) => index % tickStep === 0);
  setChart("heat-chart", [trace], {
    height,
    xaxis: { type: "date", showgrid: false },
    yaxis: {
      tickvals: ticks,
      ticktext: ticks.map((index) => plotlyText(nodes[index].name, 20)),
      autorange: "reversed",
      showgrid: false,
      zeroline: false,
    },
  });
  offerTable("heat-table", () => ({
    headings: ["Node", ...columns.map((when) => `>${when}`)],
    rows: nodes.map((node) => [userText(node.name), ...node.means.map(formatNumber)]),
  }));
}
