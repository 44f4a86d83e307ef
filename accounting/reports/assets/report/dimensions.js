// The values of the report's dimensions, and how each grouping divides the rows of its tables.

// The names under which a filter finds a dimension's value: each of its labels, each unit that it
// is under, or its one name.
function filterNames(dimension, rank) {
  const value = data.values[dimension][rank];
  if (value === null) return [NO_VALUE];
  if (dimension === "unit") return pathsDownTo(value);
  if (dimension !== "label") return [value];
  return value.length ? value.map((pair) => pair.join("=")) : [NO_VALUE];
}

function valueName(dimension, rank) {
  if (isOther(rank)) return "(other)";
  const names = filterNames(dimension, rank);
  return dimension === "unit" ? names.at(-1) : names.join(", ");
}

// The grouper, for `pivotView`, that divides a table's rows by a grouping.
function grouper(grouping, table) {
  if (!grouping) return ALL_TOGETHER;
  if (isPeriod(grouping)) {
    const keys = table.periods.map((day) => periodOf(day, grouping));
    return { keyOf: (row) => keys[row.period], nameOf: (key) => key };
  }
  if (isLabelKey(grouping)) return labelGrouper(labelKeyOf(grouping));
  if (grouping.startsWith(UNIT_LEVEL_PREFIX)) {
    const units = data.values.unit.map((unit) => unitAtLevel(unit, grouping));
    return coarserGrouper("unit", units);
  }
  return { keyOf: (row) => row.ranks[grouping], nameOf: (rank) => valueName(grouping, rank) };
}

// A grouper by one label's value. A row's own rank is that of its whole set of labels.
function labelGrouper(labelKey) {
  const valueBySet = data.values.label.map((pairs) => new Map(pairs).get(labelKey) ?? null);
  return coarserGrouper("label", valueBySet);
}

// A grouper that puts together those of a dimension's values that have the same name here.
function coarserGrouper(dimension, nameByRank) {
  const names = distinct(nameByRank);
  const keyByRank = nameByRank.map((name) => names.indexOf(name));
  return {
    keyOf: (row) => keyByRank[row.ranks[dimension]] ?? OTHER_KEY,
    nameOf: (key) => (isOther(key) ? "(other)" : (names[key] ?? NO_VALUE)),
  };
}
