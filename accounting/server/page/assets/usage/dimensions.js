// What the view Usage can group and filter by, and how each grouping divides the server's rows.

// For each dimension, the field in which a reply has its names.
const USAGE_FIELDS = new Map([
  ["user", "username"],
  ["pool", "resource_pool"],
  ["project", "project"],
  ["unit", "unit"],
  ["source", "source"],
  ["label", "label"],
  ["outcome", "outcome"],
]);
// The dimensions that tell nobody apart, which are all that everyone's totals have.
const PLACE_DIMENSIONS = ["pool", "source"];

// The levels of units and the keys of labels that replies have shown. To ask for all the keys would
// read every record, so they are offered only once the reader has looked at labels.
const knownUnitLevels = new Set([`${UNIT_LEVEL_PREFIX}1`]);
const knownLabelKeys = new Set();

// A reply's set of labels, "env=prod,team=ml", as a list with each "key=value". With the keys
// unknown, a value that itself has ",x=" is taken for two labels.
const splitLabels = (labels) => labels?.split(/,(?=[^,=]+=)/) ?? [];

// The same for a set that has only these one or two keys, whatever else is in its values.
function splitLabelsAt(keys, labels) {
  if (labels === null) return [];
  const laterKeys = keys.filter((key) => !labels.startsWith(`${key}=`));
  const comma = Math.max(-1, ...laterKeys.map((key) => labels.lastIndexOf(`,${key}=`)));
  if (comma < 0) return [labels];
  return [labels.slice(0, comma), labels.slice(comma + 1)];
}

// Takes note of the groupings that these names of a dimension make possible.
function learnGroupings(dimension, names) {
  if (dimension === "unit") {
    for (const level of unitLevels(names)) knownUnitLevels.add(level);
  } else if (dimension === "label") {
    for (const label of distinct(names).flatMap(splitLabels)) {
      const [key] = label.split("=");
      if (knownLabelKeys.size < MAX_LABEL_KEYS) knownLabelKeys.add(LABEL_KEY_PREFIX + key);
    }
  }
}

// The groupings that are on offer.
function usageGroupings(isEveryone) {
  if (isEveryone) return [...PERIODS, ...PLACE_DIMENSIONS];
  const finer = { unit: [...knownUnitLevels], label: [...knownLabelKeys].sort(compareNames) };
  const dimensions = [...USAGE_FIELDS.keys()].filter(
    (dimension) => dimension !== "unit" || profile.has_organisation,
  );
  const withFiner = (dimension) => [dimension, ...(finer[dimension] ?? [])];
  return [...PERIODS, ...dimensions.flatMap(withFiner)];
}

// What the server must group by, for its rows to serve both of a view's groupings.
function groupingsToAsk(groupBy, stackBy) {
  for (const grouping of [groupBy, stackBy].filter(Boolean)) {
    if (isPeriod(grouping) || USAGE_FIELDS.has(dimensionOf(grouping))) continue;
    throw new RequestError(`this view cannot group by “${grouping}”.`, 400);
  }
  if (!stackBy) return [groupBy];
  if (isPeriod(groupBy) && isPeriod(stackBy)) return ["day"]; // A week may lie in two months.
  const both = [groupBy, stackBy];
  if (both.includes("label") && both.some(isLabelKey)) return ["label"];
  return both;
}

// The grouper, for `pivotView`, of a reply's rows. A row is an index into the reply's columns.
// `asked` is what the server grouped by.
function replyGrouper(grouping, reply, asked) {
  if (!grouping) return ALL_TOGETHER;
  const field = isPeriod(grouping) ? "period" : USAGE_FIELDS.get(dimensionOf(grouping));
  const names = reply.names[field];
  const keyByName = new Map(distinct(names).map((name) => [name, keyIn(grouping, name, asked)]));
  return { keyOf: (row) => keyByName.get(names[row]), nameOf: (key) => key ?? NO_VALUE };
}

// The key that a grouping gives to a name in a reply. It is null for no value.
function keyIn(grouping, name, asked) {
  if (isPeriod(grouping)) return periodOf(name, grouping);
  if (grouping.startsWith(UNIT_LEVEL_PREFIX)) return unitAtLevel(name, grouping);
  if (!isLabelKey(grouping)) return name;
  const prefix = `${labelKeyOf(grouping)}=`;
  const askedKeys = asked.filter(isLabelKey).map(labelKeyOf);
  const labels = askedKeys.length ? splitLabelsAt(askedKeys, name) : splitLabels(name);
  return labels.find((label) => label.startsWith(prefix))?.slice(prefix.length) ?? null;
}
