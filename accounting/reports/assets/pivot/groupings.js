// The names of groupings. Besides a period, one may be a dimension such as "user", one key of the
// labels, as in "label:team", or the units down to a level, as in "unit:1".

const LABEL_KEY_PREFIX = "label:";
const UNIT_LEVEL_PREFIX = "unit:";
const PATH_SEPARATOR = "/";
const MAX_LABEL_KEYS = 20; // That are offered as groupings.
const NO_VALUE = "(none)";

const dimensionOf = (grouping) => grouping.replace(/:.*/s, "");
const isLabelKey = (grouping) => grouping.startsWith(LABEL_KEY_PREFIX);
const labelKeyOf = (grouping) => grouping.slice(LABEL_KEY_PREFIX.length);

// The path of each unit from the top down to this one: "Science", then "Science/Physics".
function pathsDownTo(unit) {
  const names = unit.split(PATH_SEPARATOR);
  return names.map((_, depth) => names.slice(0, depth + 1).join(PATH_SEPARATOR));
}

// The unit that a grouping such as "unit:1" counts this one under. One above that level is itself.
function unitAtLevel(unit, grouping) {
  const level = Number(grouping.slice(UNIT_LEVEL_PREFIX.length));
  return unit && pathsDownTo(unit).slice(0, level).at(-1);
}

// A grouping for each level of these units but the deepest, which is the dimension "unit" itself.
function unitLevels(units) {
  const depths = distinct(units.filter(Boolean).map((unit) => pathsDownTo(unit).length));
  const length = Math.max(1, ...depths) - 1;
  return Array.from({ length }, (_, depth) => UNIT_LEVEL_PREFIX + (depth + 1));
}
