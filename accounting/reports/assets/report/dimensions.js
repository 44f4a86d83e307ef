// What the pivot can group by: a period, one of the DIMENSIONS, one key of the labels, which is
// written as "label:team", or the units down to a level, as in "unit:1".

const PERIODS = ["day", "week", "month"];
const LABEL_KEY_PREFIX = "label:";
const UNIT_LEVEL_PREFIX = "unit:";
const PATH_SEPARATOR = "/";
const OTHER_RANK = -1;

const isPeriod = (grouping) => PERIODS.includes(grouping);
const isOther = (key) => key === OTHER_RANK;
const dimensionOf = (grouping) => grouping.replace(/:.*/s, "");

// The path of each unit from the top down to this one: "Science", then "Science/Physics".
function pathsDownTo(unit) {
  const names = unit.split(PATH_SEPARATOR);
  return names.map((_, depth) => names.slice(0, depth + 1).join(PATH_SEPARATOR));
}

// The names under which a filter finds a dimension's value: each of its labels, each unit that it
// is under, or its one name.
function filterNames(dimension, rank) {
  const value = data.values[dimension][rank];
  if (value === null) return ["(none)"];
  if (dimension === "unit") return pathsDownTo(value);
  if (dimension !== "label") return [value];
  return value.length ? value.map((pair) => pair.join("=")) : ["(none)"];
}

function valueName(dimension, rank) {
  if (isOther(rank)) return "(other)";
  const names = filterNames(dimension, rank);
  return dimension === "unit" ? names.at(-1) : names.join(", ");
}

// A grouping for each level of units but the deepest, which is the dimension "unit" itself.
function unitLevels() {
  const units = (data.values.unit ?? []).filter((unit) => unit !== null);
  const deepest = Math.max(1, ...units.map((unit) => pathsDownTo(unit).length));
  return Array.from({ length: deepest - 1 }, (_, depth) => UNIT_LEVEL_PREFIX + (depth + 1));
}

// A date as YYYY-MM-DD, in UTC.
const isoDay = (date) => date.toISOString().slice(0, "YYYY-MM-DD".length);

// The name of the day, week or month that a day lies in. A week is named for its Monday.
function periodOf(day, period) {
  if (period === "day") return day;
  if (period === "month") return day.slice(0, "YYYY-MM".length);
  const date = new Date(day);
  const daysSinceMonday = (date.getUTCDay() + 6) % 7;
  date.setUTCDate(date.getUTCDate() - daysSinceMonday);
  return isoDay(date);
}

// How a grouping divides a table's rows: `keyOf` gives a row's key, and `nameOf` a key's name.
// The grouping "" puts all rows together.
function grouper(grouping, table) {
  if (!grouping) return { keyOf: () => 0, nameOf: () => "" };
  if (isPeriod(grouping)) {
    const keys = table.periods.map((day) => periodOf(day, grouping));
    return { keyOf: (row) => keys[row.period], nameOf: (key) => key };
  }
  if (grouping.startsWith(LABEL_KEY_PREFIX)) {
    return labelGrouper(grouping.slice(LABEL_KEY_PREFIX.length));
  }
  if (grouping.startsWith(UNIT_LEVEL_PREFIX)) {
    return unitGrouper(Number(grouping.slice(UNIT_LEVEL_PREFIX.length)));
  }
  return { keyOf: (row) => row.ranks[grouping], nameOf: (rank) => valueName(grouping, rank) };
}

// A grouper by one label's value. A row's own rank is that of its whole set of labels.
function labelGrouper(labelKey) {
  const valueBySet = data.values.label.map((pairs) => new Map(pairs).get(labelKey) ?? null);
  return coarserGrouper("label", valueBySet);
}

// A grouper by the units at a level. A unit above that level stands for itself.
function unitGrouper(level) {
  const atLevel = (unit) => unit && pathsDownTo(unit).slice(0, level).at(-1);
  return coarserGrouper("unit", data.values.unit.map(atLevel));
}

// A grouper that puts together those of a dimension's values that have the same name here.
function coarserGrouper(dimension, nameByRank) {
  const names = distinct(nameByRank);
  const keyByRank = nameByRank.map((name) => names.indexOf(name));
  return {
    keyOf: (row) => keyByRank[row.ranks[dimension]] ?? OTHER_RANK,
    nameOf: (key) => (isOther(key) ? "(other)" : (names[key] ?? "(none)")),
  };
}
