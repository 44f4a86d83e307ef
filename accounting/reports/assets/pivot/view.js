// A view of the pivot, which a report makes from the data in its page, and the live page from the
// server's replies.
//
// A view sums one measure by two groupings. Each group is a bar of the chart, and a row of the
// table. Each stack is a layer within the bars. A cell is one group's part in one stack.

// The key of "(other)", which stands for the values that a report no longer tells apart.
const OTHER_KEY = -1;
// The grouper for no grouping, which puts all rows together.
const ALL_TOGETHER = { keyOf: () => 0, nameOf: () => "" };

const isOther = (key) => key === OTHER_KEY;

// A view of some rows, with its cells in the order of display.
//
// `groupBy` and `stackBy` name the groupings, and the latter may be "". `groups` and `stacks` are
// their groupers: `keyOf` gives a row's key, and `nameOf` a key's name. A period's key is its name.
// `amountsOf` gives a row's `recorded` and `assumed` parts of the measure.
function pivotView({ measure, groupBy, stackBy, groups, stacks, rows, amountsOf }) {
  const cells = summedCells(rows, amountsOf, groups, stacks);
  const groupOrder = displayOrder(cells, (cell) => cell.group, isPeriod(groupBy));
  const stackOrder = displayOrder(cells, (cell) => cell.stack, isPeriod(stackBy));
  cells.sort(
    (a, b) =>
      groupOrder.get(a.group) - groupOrder.get(b.group) ||
      stackOrder.get(a.stack) - stackOrder.get(b.stack),
  );
  return { measure, groupBy, stackBy, groups, stacks, groupOrder, stackOrder, cells };
}

// A cell for each group and stack that has more than zero of the measure.
function summedCells(rows, amountsOf, groups, stacks) {
  const cells = new Map();
  for (const row of rows) {
    const { recorded, assumed } = amountsOf(row);
    if (!recorded && !assumed) continue;
    const group = groups.keyOf(row);
    const stack = stacks.keyOf(row);
    const id = JSON.stringify([group, stack]);
    if (!cells.has(id)) cells.set(id, { group, stack, recorded: 0, assumed: 0 });
    const cell = cells.get(id);
    cell.recorded += recorded;
    cell.assumed += assumed;
  }
  return [...cells.values()];
}

function sumOfCells(cells) {
  return {
    recorded: sum(cells.map((cell) => cell.recorded)),
    assumed: sum(cells.map((cell) => cell.assumed)),
  };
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

// Fills the three selects with what can be chosen, and selects the present choice in each.
function drawPivotControls({ measures, groupings, chosen }) {
  const groupingOptions = () => groupings.map((grouping) => option(grouping));
  byId("measure").replaceChildren(...measures.map(({ name, title }) => option(name, title)));
  byId("group").replaceChildren(...groupingOptions());
  byId("stack").replaceChildren(option("", "nothing"), ...groupingOptions());
  for (const [id, value] of Object.entries(chosen)) byId(id).value = value;
}

// Draws a view's chart and table, and makes it the one that "This view as CSV" gives.
function drawPivotView(view) {
  const isEmpty = !view.cells.length;
  byId("pivot-body").hidden = isEmpty;
  byId("download-view").disabled = isEmpty;
  byId("download-view").onclick = () => downloadView(view);
  drawBreakdown(view);
  if (!isEmpty) drawBars(view);
}
