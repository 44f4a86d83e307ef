// The pivot: its controls, and the view that they select.
//
// A view sums one measure by two groupings. Each group is a bar of the chart, and a row of the
// table. Each stack is a layer within the bars. A cell is one group's part in one stack.

const MAX_LABEL_KEYS = 20;
const MAX_OPTION_LENGTH = 80;

const hasManyValues = (dimension) => data.values[dimension].length > 1;

// The filters that are set. Each has its dimension, and the ranks that pass.
function currentFilters() {
  const filters = [];
  for (const dimension of DIMENSIONS) {
    const select = byId(`filter-${dimension}`);
    if (!select || select.selectedIndex <= 0) continue;
    const wanted = JSON.parse(select.value);
    const passes = (rank) => filterNames(dimension, rank).includes(wanted);
    filters.push({ dimension, ranks: new Set([...data.values[dimension].keys()].filter(passes)) });
  }
  return filters;
}

// The view that the controls select. Its cells are in the order of display.
function currentView() {
  const measure = byId("measure").value;
  const groupBy = byId("group").value;
  const stackBy = byId("stack").value === groupBy ? "" : byId("stack").value;
  const needsDays = [groupBy, stackBy].some((grouping) => ["day", "week"].includes(grouping));
  const table = needsDays ? dailyTable : monthlyTable;
  const filters = currentFilters();
  const groups = grouper(groupBy, table);
  const stacks = grouper(stackBy, table);

  const rows = table.rows.filter((row) =>
    filters.every(({ dimension, ranks }) => ranks.has(row.ranks[dimension])),
  );
  const cells = summedCells(rows, measurer(measure), groups, stacks);
  const groupOrder = displayOrder(cells, (cell) => cell.group, isPeriod(groupBy));
  const stackOrder = displayOrder(cells, (cell) => cell.stack, isPeriod(stackBy));
  cells.sort(
    (a, b) =>
      groupOrder.get(a.group) - groupOrder.get(b.group) ||
      stackOrder.get(a.stack) - stackOrder.get(b.stack),
  );
  return {
    measure,
    groupBy,
    stackBy,
    table,
    filters,
    groups,
    stacks,
    groupOrder,
    stackOrder,
    cells,
  };
}

// A cell for each group and stack that has more than zero of the measure.
function summedCells(rows, takeMeasure, groups, stacks) {
  const cells = new Map();
  for (const row of rows) {
    const { recorded, assumed } = takeMeasure(row.figures);
    if (!recorded && !assumed) continue;
    const group = groups.keyOf(row);
    const stack = stacks.keyOf(row);
    const id = `${group},${stack}`;
    if (!cells.has(id)) cells.set(id, { group, stack, recorded: 0, assumed: 0 });
    const cell = cells.get(id);
    cell.recorded += recorded;
    cell.assumed += assumed;
  }
  return [...cells.values()];
}

// A map from each key to its position: by time, or else the largest first and "(other)" last.
function displayOrder(cells, keyOf, byTime) {
  const sizes = new Map();
  for (const cell of cells) {
    const key = keyOf(cell);
    sizes.set(key, (sizes.get(key) ?? 0) + cell.recorded + cell.assumed);
  }
  const keys = [...sizes.keys()];
  if (byTime) keys.sort();
  else keys.sort((a, b) => isOther(a) - isOther(b) || sizes.get(b) - sizes.get(a));
  return new Map(keys.map((key, position) => [key, position]));
}

// What a table still tells apart of these dimensions, in words. It is empty if none is folded.
function describeFolding(table, dimensions) {
  return Object.entries(table.folded)
    .filter(([dimension]) => dimensions.includes(dimension))
    .map(([dimension, kept]) => `the ${formatNumber(kept)} largest by ${dimension}`)
    .join(" and ");
}

// Whether some of what a filter wants may lie in "(other)".
function mayFallShort({ dimension, ranks }, table) {
  if (!(dimension in table.folded)) return false;
  // Any of the folded sets of labels may have the wanted one.
  return dimension === "label" || Math.max(...ranks) >= table.folded[dimension];
}

function foldingNotice(view, isPartial) {
  const filtered = view.filters.map((filter) => filter.dimension);
  const inUse = [dimensionOf(view.groupBy), dimensionOf(view.stackBy), ...filtered];
  const kept = describeFolding(view.table, inUse);
  if (!kept) return "";
  const effect = isPartial
    ? "The rest are in (other), which this filter cannot look into, so its figures may fall short."
    : "The rest are in (other), so totals stay exact.";
  const advice = view.table === dailyTable ? " Months have more detail than days and weeks." : "";
  return `To keep this file small, only ${kept} are told apart here. ${effect}${advice}`;
}

function drawPivot() {
  const view = currentView();
  const isPartial = view.filters.some((filter) => mayFallShort(filter, view.table));
  setText("folded", foldingNotice(view, isPartial));
  // An unknown figure must not be shown as 0.
  const isUnknown = isPartial && !view.cells.length;
  byId("pivot-body").hidden = isUnknown;
  byId("download-view").disabled = isUnknown;
  drawBreakdown(view);
  drawBars(view);
}

function defaultGrouping() {
  const days = dailyTable.periods.length;
  if (days > 120) return "month";
  if (days > 2) return "day";
  return hasManyValues("user") ? "user" : "outcome";
}

function defaultStacking(groupBy) {
  const isTelling = (dimension) => hasManyValues(dimension) && dimension !== groupBy;
  return ["pool", "project", "user"].find(isTelling) ?? "";
}

// A filter's label and select. It offers the values that the monthly table tells apart.
function filterControl(dimension) {
  const ranks = [...data.values[dimension].keys()].slice(0, monthlyTable.folded[dimension]);
  const names = distinct(ranks.flatMap((rank) => filterNames(dimension, rank))).sort(compareNames);
  // As JSON, a name survives in an attribute whatever its characters are.
  const options = names.map((name) =>
    option(JSON.stringify(name), name.slice(0, MAX_OPTION_LENGTH)),
  );
  const select = element("select", { id: `filter-${dimension}` });
  fillSelect(select, [option("", "all"), ...options], drawPivot);
  return element("label", null, `Only ${dimension}`, select);
}

function setUpPivot() {
  const labelKeys = distinct(data.values.label.flat().map(([key]) => LABEL_KEY_PREFIX + key));
  const groupings = [
    ...PERIODS,
    ...DIMENSIONS,
    ...unitLevels(),
    ...labelKeys.slice(0, MAX_LABEL_KEYS),
  ];
  const groupingOptions = () => groupings.map((grouping) => option(grouping));
  const measures = [...resources, COUNT].map((measure) => option(measure, measureTitle(measure)));
  fillSelect(byId("measure"), measures, drawPivot);
  fillSelect(byId("group"), groupingOptions(), drawPivot);
  fillSelect(byId("stack"), [option("", "nothing"), ...groupingOptions()], drawPivot);
  byId("group").value = defaultGrouping();
  byId("stack").value = defaultStacking(byId("group").value);
  byId("filters").append(...DIMENSIONS.filter(hasManyValues).map(filterControl));

  byId("download-view").addEventListener("click", downloadView);
  byId("download-all").addEventListener("click", downloadAll);
  const kept = describeFolding(dailyTable, DIMENSIONS);
  if (kept) {
    setText(
      "all-rows-note",
      `“All rows” is by day. It tells apart ${kept}, and has the rest in (other). ` +
        "“accounting export” gives every record.",
    );
  }
}
