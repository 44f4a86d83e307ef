// The report's figures, and the measures that can be taken of them.
//
// To keep the file small, its data has arrays in place of objects. This script gives their elements
// names, so that no other takes one by its position.

// What allocations are told apart by, in the order of a pivot row's elements: source, user, pool,
// project, label and outcome, and unit if the ledger has an organisation.
const DIMENSIONS = Object.keys(data.values);

// The figures of some allocations. `unsizedSeconds` is how long those whose resources are unknown
// were held. `resourceSeconds` is in the order of `data.resources`. `pricedSeconds` is the sum of
// each resource's seconds times its hourly price, and is 0 in a report that has no rates.
function readFigures([count, unsizedSeconds, ...rest]) {
  const resourceSeconds = rest.slice(0, data.resources.length);
  const pricedSeconds = rest[data.resources.length] ?? 0;
  return { count, unsizedSeconds, resourceSeconds, pricedSeconds };
}

// The figures of several rows or nodes together.
function sumOfFigures(all) {
  const total = (figureOf) => sum(all.map(figureOf));
  return {
    count: total((figures) => figures.count),
    unsizedSeconds: total((figures) => figures.unsizedSeconds),
    resourceSeconds: [...data.resources.keys()].map((index) =>
      total((figures) => figures.resourceSeconds[index]),
    ),
    pricedSeconds: total((figures) => figures.pricedSeconds),
  };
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

// The root of the tree of projects, tasks and attempts. A node's figures and waits include all
// below it.
function readTree(rows) {
  const nodes = [];
  for (const [parentIndex, kind, name, detail, values, [seconds, ended, pending]] of rows) {
    const figures = readFigures(values);
    const waits = { seconds, ended, pending };
    const node = { index: nodes.length, kind, name, detail, figures, waits, children: [] };
    if (nodes.length) nodes[parentIndex].children.push(node); // Parents come first.
    nodes.push(node);
  }
  return nodes[0];
}

const dailyTable = readPivotTable(data.days);
const monthlyTable = readPivotTable(data.months);
const treeRoot = readTree(data.tree);
const grandTotal = treeRoot.figures;

const COUNT_MEASURE = { name: "Count", title: "Allocations", column: "allocations", isCount: true };
// The reader may say how much of these each allocation of unknown size is assumed to have had.
const ASSUMABLE = ["cpu", "gpu", "memory"];

const hasUnsized = grandTotal.unsizedSeconds > 0;
const hoursMeasures = distinct([...data.resources, ...(hasUnsized ? ASSUMABLE : [])]).map(
  (resource) => hoursMeasure(resource, hasUnsized && ASSUMABLE.includes(resource)),
);
const costMeasures = data.cost === null ? [] : [COST_MEASURE];

function assumedAmount(measure) {
  if (!measure.canAssume) return 0;
  return Math.max(Number(byId(`assume-${measure.name}`).value) || 0, 0);
}

// A function that takes this measure of some figures, under the present assumptions. It keeps the
// recorded part and the assumed part apart.
function measurer(measure) {
  if (measure === COUNT_MEASURE) return (figures) => ({ recorded: figures.count, assumed: 0 });
  if (measure === COST_MEASURE) {
    return (figures) => ({ recorded: figures.pricedSeconds / 3600, assumed: 0 });
  }
  const index = data.resources.indexOf(measure.name);
  const amount = assumedAmount(measure);
  return (figures) => ({
    recorded: index < 0 ? 0 : figures.resourceSeconds[index] / 3600,
    assumed: (amount * figures.unsizedSeconds) / 3600,
  });
}
