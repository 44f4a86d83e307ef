// `start`, which draws the whole report.

// Draws the parts that follow the filters.
function drawFilteredParts() {
  const filters = currentFilters();
  byId("clear-filters").hidden = !filters.isSet;
  byId("unfiltered-note").hidden = !filters.isSet;
  drawHeadlines(filters);
  drawPivot(filters);
  offerAllRows(filters);
}

// Draws the parts that depend on what the reader assumes of allocations of unknown size.
function drawMeasuredParts() {
  drawFilteredParts();
  drawTree();
}

function setUpAssumptions() {
  byId("assumptions-section").hidden = !hasUnsized;
  const hours = formatNumber(grandTotal.unsizedSeconds / 3600);
  setText(
    "unsized",
    `Allocations whose resources are unknown were held for ${hours} hours. Say what each had. ` +
      "Assumed hours are always shown apart from recorded ones.",
  );
  for (const resource of ASSUMABLE) {
    byId(`assume-${resource}`).addEventListener("input", drawMeasuredParts);
  }
}

function start() {
  const days = data.first === data.last ? data.first : `${data.first} to ${data.last}`;
  const asOf = `as of ${localTime(data.asOf)}`;
  setText("subtitle", [days, data.zone, asOf, ...data.filters].join(" · "));
  setListItems("notes", data.notes);
  if (!grandTotal.count) {
    hideAllSections();
    return;
  }
  setUpAssumptions();
  setUpFilters(drawFilteredParts);
  setUpPivot();
  drawMeasuredParts();
  drawEfficiency(data.efficiency);
  drawCharts(data);
  drawAudit();
}
