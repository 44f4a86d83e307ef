// The report's figures, and the measures that can be taken of them.
//
// To keep the file small, its data has arrays in place of objects. This script gives their elements
// names, so that no other takes one by its position.

// What allocations are told apart by, in the order of a pivot row's elements: source, user, pool,
// project, label and outcome, and unit if the ledger has an organisation.
const DIMENSIONS = Object.keys(data.values);

// The figures of some allocations. `unsizedSeconds` is how long those whose resources are unknown
// were held. `resourceSeconds` is in the order of `data.resources`.
function readFigures([count, unsizedSeconds, ...resourceSeconds]) {
  return { count, unsizedSeconds, resourceSeconds };
}

// A table for the pivot. A row has its period's index, and for each dimension a rank: an index into
// that dimension's `data.values`, which are the largest first. Where the file would grow too large,
// the smallest values are folded into one, "(other)", whose rank is -1. `folded` then says how many
// values of the dimension are still told apart.
function readPivotTable({ periods, folded, rows }) {
  const readRow = ([period, ...rest]) => ({
    period,
    ranks: Object.fromEntries(DIMENSIONS.map((dimension, place) => [dimension, rest[place]])),
    figures: readFigures(rest.slice(DIMENSIONS.length)),
  });
  return { periods, folded, rows: rows.map(readRow) };
}

// The root of the tree of projects, tasks and attempts. A node's figures include all below it.
function readTree(rows) {
  const nodes = [];
  for (const [parentIndex, kind, name, detail, values] of rows) {
    const figures = { ...readFigures(values.slice(0, -1)), waitedSeconds: values.at(-1) };
    const node = { index: nodes.length, kind, name, detail, figures, children: [] };
    if (nodes.length) nodes[parentIndex].children.push(node); // Parents come first.
    nodes.push(node);
  }
  return nodes[0];
}

// For one resource, what each user has running, pending and silent. A null user is all the rest.
function readDemand(rows) {
  return rows.map(([user, running, pending, silent]) => ({ user, running, pending, silent }));
}

const dailyTable = readPivotTable(data.days);
const monthlyTable = readPivotTable(data.months);
const treeRoot = readTree(data.tree);
const grandTotal = treeRoot.figures;
const demandByResource = new Map(
  Object.entries(data.now).map(([resource, rows]) => [resource, readDemand(rows)]),
);

// A measure is a resource's name, for its hours, or COUNT. No resource has a capital letter.
const COUNT = "Count";
// The reader may say how much of these each allocation of unknown size is assumed to have had.
const ASSUMABLE = ["cpu", "gpu", "memory"];
const KNOWN_UNITS = new Map([
  ["slots", "Slot"],
  ["cpu", "Core"],
  ["gpu", "GPU"],
  ["tpu", "TPU"],
  ["memory", "GiB"],
]);

const hasUnsized = grandTotal.unsizedSeconds > 0;
const resources = distinct([...data.resources, ...(hasUnsized ? ASSUMABLE : [])]);
const unitOf = (resource) => KNOWN_UNITS.get(resource) ?? resource;
const measureTitle = (measure) => (measure === COUNT ? "Allocations" : `${unitOf(measure)}-hours`);
const canAssume = (measure) => hasUnsized && ASSUMABLE.includes(measure);

function assumedAmount(resource) {
  if (!canAssume(resource)) return 0;
  return Math.max(Number(byId(`assume-${resource}`).value) || 0, 0);
}

// A function that takes this measure of some figures, under the present assumptions. It keeps the
// recorded part and the assumed part apart.
function measurer(measure) {
  if (measure === COUNT) return (figures) => ({ recorded: figures.count, assumed: 0 });
  const index = data.resources.indexOf(measure);
  const amount = assumedAmount(measure);
  return (figures) => ({
    recorded: index < 0 ? 0 : figures.resourceSeconds[index] / 3600,
    assumed: (amount * figures.unsizedSeconds) / 3600,
  });
}
