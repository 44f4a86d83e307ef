// The report's pivot: the view that its controls select, from the tables in the page.

const pivotMeasures = [...hoursMeasures, COUNT_MEASURE, ...costMeasures];

function foldingNotice(view, filters, { table, isPartial }) {
  const filtered = filters.byDimension.map((filter) => filter.dimension);
  const inUse = [dimensionOf(view.groupBy), dimensionOf(view.stackBy), ...filtered];
  const kept = describeFolding(table, inUse);
  if (!kept) return "";
  const effect = isPartial
    ? "The rest are in (other), which this filter cannot look into, so its figures may fall short."
    : "The rest are in (other), so totals stay exact.";
  const advice = table === dailyTable ? " Whole months have more detail than days and weeks." : "";
  return `To keep this file small, only ${kept} are told apart here. ${effect}${advice}`;
}

// Why a view has no cells.
function whyEmpty(view, filters) {
  if (filters.first > filters.last) return "The first day is after the last.";
  return `${view.measure.title}: none${filters.isSet ? " with these filters" : ""}.`;
}

function drawPivot(filters) {
  const measure = pivotMeasures[byId("measure").selectedIndex];
  const groupBy = byId("group").value;
  const stackBy = byId("stack").value === groupBy ? "" : byId("stack").value;
  const needsDays = [groupBy, stackBy].some((grouping) => ["day", "week"].includes(grouping));
  const found = filteredRows(filters, { needsDays });
  const takeMeasure = measurer(measure);
  const view = pivotView({
    measure,
    groupBy,
    stackBy,
    groups: grouper(groupBy, found.table),
    stacks: grouper(stackBy, found.table),
    rows: found.rows,
    amountsOf: (row) => takeMeasure(row.figures),
  });
  setText("folded", foldingNotice(view, filters, found));
  // What may lie in "(other)" is unknown, and must not be called none.
  setText("pivot-empty", view.cells.length || found.isPartial ? "" : whyEmpty(view, filters));
  drawPivotView(view);
}

function defaultGrouping() {
  return periodForDays(dailyTable.periods.length) ?? (hasManyValues("user") ? "user" : "outcome");
}

function defaultStacking(groupBy) {
  const isTelling = (dimension) => hasManyValues(dimension) && dimension !== groupBy;
  return ["pool", "project", "user"].find(isTelling) ?? "";
}

function setUpPivot() {
  const labelKeys = distinct(data.values.label.flat().map(([key]) => LABEL_KEY_PREFIX + key));
  const groupings = [
    ...PERIODS,
    ...DIMENSIONS,
    ...unitLevels(data.values.unit ?? []),
    ...labelKeys.slice(0, MAX_LABEL_KEYS),
  ];
  const group = defaultGrouping();
  const chosen = { group, stack: defaultStacking(group) };
  drawPivotControls({ measures: pivotMeasures, groupings, chosen });
  for (const id of ["measure", "group", "stack"]) {
    byId(id).addEventListener("change", () => drawPivot(currentFilters()));
  }
}
