// Histograms of waits, durations and completion times.

// In the order of the data's `counts`.
const LENGTH_KINDS = [
  { id: "lengths-0", title: "Waits", colour: ORANGE },
  { id: "lengths-1", title: "Durations", colour: BLUE },
  { id: "lengths-2", title: "Completion times", colour: GREEN },
];

// `edges` are the bins' upper ends, as text. All three histograms end at the same bin.
function drawLengths({ edges, counts }) {
  const binsInUse = counts.map((histogram) => histogram.findLastIndex(Boolean) + 1);
  const binCount = Math.max(4, ...binsInUse);
  const binNames = [
    `under ${edges[0]}`,
    ...edges.slice(1).map((upper, index) => `${edges[index]} to ${upper}`),
    `over ${edges.at(-1)}`,
  ].slice(0, binCount);
  const ticks = [...edges.map((edge) => `&lt; ${edge}`), "more"];

  for (const [index, { id, colour }] of LENGTH_KINDS.entries()) {
    const heights = counts[index].slice(0, binCount);
    const trace = {
      type: "bar",
      x: ticks,
      y: heights,
      customdata: binNames,
      marker: { color: colour },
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
  }
  offerTable("lengths-table", () => ({
    headings: ["Length", ...LENGTH_KINDS.map((kind) => `>${kind.title}`)],
    rows: binNames.map((name, bin) => [name, ...counts.map((ofKind) => formatNumber(ofKind[bin]))]),
  }));
}
