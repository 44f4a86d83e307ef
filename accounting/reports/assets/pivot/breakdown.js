// The pivot's table: a row for each group, which opens into a row for each of its stacks.

const MAX_ROWS = 400; // Of groups, and of one group's stacks.
const MAX_CELLS_OPEN_AT_FIRST = 12;

// Whether a group is open, for each one that the reader has opened or closed.
const isOpenByGroup = new Map();

// A function that makes a table row from a name and the cells that it stands for.
function breakdownRowMaker(view) {
  const total = sumOfCells(view.cells);
  const format = measureFormatter(view.measure, total.recorded + total.assumed);
  return (name, cells) => {
    const { recorded, assumed } = sumOfCells(cells);
    const share = total.recorded ? formatPercent((100 * recorded) / total.recorded) : "";
    const row = [name, format(recorded), share];
    if (view.measure.canAssume) row.push(element("span", { class: "assumed" }, format(assumed)));
    return row;
  };
}

const restLabel = (count, attributes) =>
  userText(`${formatNumber(count)} more, which are in the CSV`, attributes);

// The rows below an open group.
function stackRows(view, cells, makeRow) {
  const ordered = [...cells];
  if (!isPeriod(view.stackBy)) ordered.sort((a, b) => b.recorded - a.recorded);
  const indented = { class: "part" };
  const rows = ordered
    .slice(0, MAX_ROWS)
    .map((cell) => makeRow(userText(view.stacks.nameOf(cell.stack), indented), [cell]));
  const rest = ordered.slice(MAX_ROWS);
  if (rest.length) rows.push(makeRow(restLabel(rest.length, indented), rest));
  return rows;
}

// A group's own row, and those of its stacks if it is open.
function groupRows(view, key, cells, makeRow) {
  const name = view.groups.nameOf(key);
  if (!view.stackBy) return [makeRow(userText(name), cells)];
  const groupId = `${view.groupBy} ${key}`;
  const isOpenAtFirst = view.cells.length <= MAX_CELLS_OPEN_AT_FIRST;
  const isOpen = isOpenByGroup.get(groupId) ?? isOpenAtFirst;
  const button = branchButton(`group-${view.groupOrder.get(key)}`, name, isOpen, () => {
    isOpenByGroup.set(groupId, !isOpen);
    drawBreakdown(view);
  });
  return [makeRow(button, cells), ...(isOpen ? stackRows(view, cells, makeRow) : [])];
}

function drawBreakdown(view) {
  const makeRow = breakdownRowMaker(view);
  const keys = [...view.groupOrder.keys()];
  const cellsByGroup = new Map(keys.map((key) => [key, []]));
  for (const cell of view.cells) cellsByGroup.get(cell.group).push(cell);
  const cellsOf = (key) => cellsByGroup.get(key);

  const rows = keys
    .slice(0, MAX_ROWS)
    .flatMap((key) => groupRows(view, key, cellsOf(key), makeRow));
  const rest = keys.slice(MAX_ROWS);
  if (rest.length) rows.push(makeRow(restLabel(rest.length), rest.flatMap(cellsOf)));

  const groupings = view.stackBy ? `${view.groupBy}, then ${view.stackBy}` : view.groupBy;
  const headings = [capitalised(groupings), `>${view.measure.title}`, ">Share"];
  if (view.measure.canAssume) headings.push(">Assumed, besides");
  fillTable(byId("breakdown"), headings, rows, makeRow("Total", view.cells));
}
