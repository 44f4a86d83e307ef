// The charts other than the pivot's, for a saved report and for the live page.

// Draws all the charts from what reports/data/charts.py gives. It may be called again.
//
// `addressOfMoment({ at, resource, isPending })` gives the address of a page that shows who held
// what at an instant, or who waited. Without it, a peak is shown with the largest users that came
// with the data.
function drawCharts(chartData, { addressOfMoment = null } = {}) {
  const { resources, series, heat, lengths, now, moment } = chartData;
  byId("series-section").hidden = !series;
  byId("heat-section").hidden = !heat;
  byId("now-section").hidden = !now;
  if (series) {
    offerResources("series-resource", resources, (resource) => {
      const history = readHistory(series, resources.indexOf(resource), resource);
      drawHistory(history, addressOfMoment);
    });
  }
  drawLengths(lengths);
  if (heat) drawHeatMap(heat, series.inDays);
  if (now) drawDemand(now, moment);
}

// Lets the reader choose a resource, and draws the chosen one. An earlier choice stays if it can.
function offerResources(id, resources, draw) {
  const select = byId(id);
  const chosen = select.value;
  select.replaceChildren(...resources.map((resource) => option(resource)));
  if (resources.includes(chosen)) select.value = chosen;
  select.onchange = () => draw(select.value);
  draw(select.value);
}

// What a resource's amounts are in, such as "GPUs" or "GiB".
function unitsOf(resource) {
  const takesPlural = KNOWN_UNITS.has(resource) && resource !== "memory";
  return takesPlural ? `${unitOf(resource)}s` : unitOf(resource);
}

// Gives a chart's figures as a table, in a <details>. A table may have thousands of cells, so it is
// made only when that is open. `tableOf` returns its `headings` and `rows`, as for `fillTable`.
function offerTable(id, tableOf) {
  const details = byId(id);
  const table = details.querySelector("table");
  details.ontoggle = () => {
    table.replaceChildren();
    if (!details.open) return;
    const { headings, rows } = tableOf();
    fillTable(table, headings, rows);
    for (const row of table.tBodies[0].rows) row.firstChild.setAttribute("role", "rowheader");
  };
  details.ontoggle();
}
