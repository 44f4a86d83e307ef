// The pivot's table: a row for each group, which opens into a row for each of its stacks.

const MAX_ROWS = 400; // Of groups, and of one group's stacks.
const MAX_CELLS_OPEN_AT_FIRST = 12;

// The groups that the reader has opened or closed, against the default.
const toggledGroups = new Set();

function sumOfCells(cells) {
  return {
    recorded: sum(cells.map((cell) => cell.recorded)),
    assumed: sum(cells.map((cell) => cell.assumed)),
  };
}

// A function that makes a table row from a name and the cells that it stands for.
function breakdownRowMaker(view) {
  const total = sumOfCells(view.cells);
  const format = columnFormatter(total.recorded + total.assumed, view.measure === COUNT);
  return (name, cells) => {
    const { recorded, assumed } = sumOfCells(cells);
    const share = total.recorded ? formatPercent((100 * recorded) / total.recorded) : "";
    const row = [name, format(recorded), share];
    if (canAssume(view.measure)) row.push(element("span", { class: "assumed" }, format(assumed)));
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
  const toggleKey = `${view.groupBy} ${key}`;
  const isOpenAtFirst = view.cells.length <= MAX_CELLS_OPEN_AT_FIRST;
  const isOpen = toggledGroups.has(toggleKey) ? !isOpenAtFirst : isOpenAtFirst;
  const button = branchButton(`group-${view.groupOrder.get(key)}`, name, isOpen, () => {
    toggleIn(toggledGroups, toggleKey);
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
  const headings = [capitalised(groupings), `>${measureTitle(view.measure)}`, ">Share"];
  if (canAssume(view.measure)) headings.push(">Assumed, besides");
  fillTable(byId("breakdown"), headings, rows, makeRow("Total", view.cells));
}
