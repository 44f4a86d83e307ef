// The filters inside a report, and the rows of its tables that pass them.

const MAX_OPTION_LENGTH = 80;

const hasManyValues = (dimension) => data.values[dimension].length > 1;

// The filters as they are set. `first` and `last` are days, and each of `byDimension` has its
// dimension, and the ranks that pass.
function currentFilters() {
  const byDimension = [];
  for (const dimension of DIMENSIONS) {
    const select = byId(`filter-${dimension}`);
    if (!select || select.selectedIndex <= 0) continue;
    const wanted = JSON.parse(select.value);
    const passes = (rank) => filterNames(dimension, rank).includes(wanted);
    const ranks = new Set([...data.values[dimension].keys()].filter(passes));
    byDimension.push({ dimension, ranks });
  }
  const first = byId("filter-from").value || data.first;
  const last = byId("filter-to").value || data.last;
  const cutsDays = first > data.first || last < data.last;
  return { byDimension, first, last, cutsDays, isSet: cutsDays || byDimension.length > 0 };
}

// Whether the filters take each of the report's months either whole or not at all.
function keepsMonthsWhole({ first, last }) {
  const beginsMonth = (day) => day.endsWith("-01");
  const startsWell = first <= data.first || (first <= data.last && beginsMonth(first));
  const endsWell = last >= data.last || (last >= data.first && beginsMonth(addDays(last, 1)));
  return startsWell && endsWell;
}

// The `rows` that pass the filters, and the `table` that they are from. That is the monthly one
// where it will do, since less of it is folded. With `isPartial`, some may lie in "(other)".
function filteredRows(filters, { needsDays }) {
  const table = needsDays || !keepsMonthsWhole(filters) ? dailyTable : monthlyTable;
  const period = table === dailyTable ? "day" : "month";
  const first = periodOf(filters.first > data.first ? filters.first : data.first, period);
  const last = periodOf(filters.last, period);
  const isInRange = table.periods.map((day) => {
    const name = periodOf(day, period);
    return first <= name && name <= last;
  });
  const rows = table.rows.filter(
    (row) =>
      isInRange[row.period] &&
      filters.byDimension.every(({ dimension, ranks }) => ranks.has(row.ranks[dimension])),
  );
  const isPartial = filters.byDimension.some((filter) => mayFallShort(filter, table));
  return { table, rows, isPartial };
}

// Whether some of what a filter wants may lie in "(other)".
function mayFallShort({ dimension, ranks }, table) {
  if (!(dimension in table.folded)) return false;
  // Any of the folded sets of labels may have the wanted one.
  return dimension === "label" || Math.max(...ranks) >= table.folded[dimension];
}

// What a table still tells apart of these dimensions, in words. It is empty if none is folded.
function describeFolding(table, dimensions) {
  return Object.entries(table.folded)
    .filter(([dimension]) => dimensions.includes(dimension))
    .map(([dimension, kept]) => `the ${formatNumber(kept)} largest by ${dimension}`)
    .join(" and ");
}

// A filter's label and select. It offers the values that the monthly table tells apart.
function filterControl(dimension) {
  const ranks = [...data.values[dimension].keys()].slice(0, monthlyTable.folded[dimension]);
  const names = distinct(ranks.flatMap((rank) => filterNames(dimension, rank))).sort(compareNames);
  // As JSON, a name survives in an attribute whatever its characters are.
  const options = names.map((name) =>
    option(JSON.stringify(name), name.slice(0, MAX_OPTION_LENGTH)),
  );
  const select = element("select", { id: `filter-${dimension}` }, option("", "all"), ...options);
  return element("label", null, `Only ${dimension}`, select);
}

function setUpFilters(onChange) {
  const limits = { min: data.first, max: data.last };
  Object.assign(byId("filter-from"), limits, { defaultValue: data.first });
  Object.assign(byId("filter-to"), limits, { defaultValue: data.last });
  byId("clear-filters").before(...DIMENSIONS.filter(hasManyValues).map(filterControl));
  byId("filters").addEventListener("change", onChange);
  byId("clear-filters").addEventListener("click", () => {
    byId("filters").reset();
    byId("filter-from").focus(); // The button is about to be hidden.
    onChange();
  });
}
