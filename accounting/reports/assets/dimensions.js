// What the pivot can group by: a period, one of the DIMENSIONS, or one key of the labels, which is
// written as "label:team".

const PERIODS = ["day", "week", "month"];
const LABEL_KEY_PREFIX = "label:";
const OTHER_RANK = -1;

const isPeriod = (grouping) => PERIODS.includes(grouping);
const isOther = (key) => key === OTHER_RANK;
const dimensionOf = (grouping) => (grouping.startsWith(LABEL_KEY_PREFIX) ? "label" : grouping);

// The names under which a filter finds a dimension's value: each of its labels, or its one name.
function filterNames(dimension, rank) {
  const value = data.values[dimension][rank];
  if (dimension !== "label") return [value ?? "(none)"];
  return value.length ? value.map((pair) => pair.join("=")) : ["(none)"];
}

function valueName(dimension, rank) {
  return isOther(rank) ? "(other)" : filterNames(dimension, rank).join(", ");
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
  return { keyOf: (row) => row.ranks[grouping], nameOf: (rank) => valueName(grouping, rank) };
}

// A grouper by one label's value. A row's own rank is that of its whole set of labels.
function labelGrouper(labelKey) {
  const valueBySet = data.values.label.map((pairs) => new Map(pairs).get(labelKey) ?? null);
  const values = distinct(valueBySet);
  const keyBySet = valueBySet.map((value) => values.indexOf(value));
  return {
    keyOf: (row) => keyBySet[row.ranks.label] ?? OTHER_RANK,
    nameOf: (key) => (isOther(key) ? "(other)" : (values[key] ?? "(none)")),
  };
}
