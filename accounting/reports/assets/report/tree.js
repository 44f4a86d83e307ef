// The table of projects, tasks and attempts, whose rows open and close as a tree.

const CHILDREN_AT_A_TIME = 100;
const FIRST_RESOURCES_SHOWN = 4; // The assumable ones are shown besides.
const MAX_INDENTED_DEPTH = 20;
const NAMES_OF_THE_NAMELESS = { project: "(no project)", other: "(other)", leaf: "(unnamed)" };

// For each open node, how many of its children are shown. A lone project is open from the start.
const shownChildren = new Map([[treeRoot, CHILDREN_AT_A_TIME]]);
if (treeRoot.children.length === 1) shownChildren.set(treeRoot.children[0], CHILDREN_AT_A_TIME);

// The attributes of a row's label. The style sheet indents it by its depth.
function labelAttributes(depth) {
  return { class: "node", style: `--depth: ${Math.min(depth, MAX_INDENTED_DEPTH)}` };
}

function toggleNode(node) {
  if (shownChildren.has(node)) shownChildren.delete(node);
  else shownChildren.set(node, CHILDREN_AT_A_TIME);
  drawTree();
}

// The first cell of a node's row. A leaf that stands for several like tasks says how many.
function nodeLabel(node, depth) {
  const name = node.name ?? NAMES_OF_THE_NAMELESS[node.kind];
  const label = element("div", labelAttributes(depth));
  if (node.children.length) {
    const isOpen = shownChildren.has(node);
    label.append(branchButton(`node-${node.index}`, name, isOpen, () => toggleNode(node)));
  } else {
    label.append(userText(name, { class: "leaf" }));
    const { count } = node.figures;
    if (count > 1) label.append(element("span", { class: "badge" }, `×${formatNumber(count)}`));
  }
  if (node.detail) label.append(userText(node.detail, { class: "quiet" }));
  return label;
}

// The first cell of the row for a node's children that are not shown yet.
function showMoreLabel(parent, hiddenCount, depth) {
  const showMore = () => {
    shownChildren.set(parent, shownChildren.get(parent) + CHILDREN_AT_A_TIME);
    drawTree();
  };
  const text = `${formatNumber(hiddenCount)} more`;
  const button = branchButton(`more-${parent.index}`, text, false, showMore);
  return element("div", labelAttributes(depth), button);
}

// The figures and the waits of several nodes together.
function sumOfNodes(nodes) {
  const total = (field) => sum(nodes.map((node) => node.waits[field]));
  return {
    figures: sumOfFigures(nodes.map((node) => node.figures)),
    waits: { seconds: total("seconds"), ended: total("ended"), pending: total("pending") },
  };
}

// A function that makes the cell of one measure from a row's figures.
function measureCellMaker(measure) {
  const takeMeasure = measurer(measure);
  const total = takeMeasure(grandTotal);
  const format = measureFormatter(measure, total.recorded + total.assumed);
  return (figures) => {
    const { recorded, assumed } = takeMeasure(figures);
    if (!assumed) return format(recorded);
    return [format(recorded), element("div", { class: "assumed" }, `+ ${format(assumed)} assumed`)];
  };
}

// The cell of a row's waits. One that goes on, or is not on record, must not read as 0 s.
function waitedCell({ seconds, ended, pending }) {
  if (!pending) return ended ? formatDuration(seconds) : "–";
  const stillWaiting = element("div", { class: "quiet" }, `${formatNumber(pending)} still waiting`);
  return ended ? [formatDuration(seconds), stillWaiting] : stillWaiting;
}

// The rows below an open node, the largest first. Size is by the first resource, which is slots.
function* rowsBelow(parent, depth, makeRow) {
  const size = (node) => node.figures.resourceSeconds[0];
  const children = parent.children.sort((a, b) => size(b) - size(a));
  const shownCount = shownChildren.get(parent);
  for (const child of children.slice(0, shownCount)) {
    yield makeRow(nodeLabel(child, depth), child);
    if (shownChildren.has(child)) yield* rowsBelow(child, depth + 1, makeRow);
  }
  const rest = children.slice(shownCount);
  if (rest.length) yield makeRow(showMoreLabel(parent, rest.length, depth), sumOfNodes(rest));
}

function drawTree() {
  const shownHours = hoursMeasures.filter(
    (measure, index) => index < FIRST_RESOURCES_SHOWN || ASSUMABLE.includes(measure.name),
  );
  const measures = [COUNT_MEASURE, ...shownHours, ...costMeasures];
  const cellMakers = measures.map(measureCellMaker);
  const makeRow = (label, { figures, waits }) => [
    label,
    ...cellMakers.map((makeCell) => makeCell(figures)),
    waitedCell(waits),
  ];
  const headings = [
    "Project, task or attempt",
    ...measures.map((measure) => `>${measure.title}`),
    ">Waited in all",
  ];
  const rows = [...rowsBelow(treeRoot, 0, makeRow)];
  fillTable(byId("tree"), headings, rows, makeRow("Total", treeRoot));

  let note =
    "Identical tasks under one parent are one row, marked ×N. Each row includes all below it. " +
    "Its waits are those that ended in the report's days, whether granted or abandoned.";
  if (data.treeIsFolded) {
    note += " To keep this file small, the smallest tasks are in (other). Totals stay exact.";
  }
  setText("tree-note", note);
}
