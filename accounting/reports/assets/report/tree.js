// The table of projects, tasks and attempts, whose rows open and close as a tree.

const CHILDREN_AT_A_TIME = 100;
const FIRST_RESOURCES_SHOWN = 4; // The assumable ones are shown besides.
const MAX_INDENTED_DEPTH = 20;
const NAMES_OF_THE_NAMELESS = { project: "(no project)", other: "(other)", leaf: "(unnamed)" };

// For each open node, how many of its children are shown. A lone project is open from the start.
const shownChildren = new Map([[treeRoot, CHILDREN_AT_A_TIME]]);
if (treeRoot.children.length === 1) shownChildren.set(treeRoot.children[0], CHILDREN_AT_A_TIME);

function indentation(depth) {
  return { style: `padding-left: ${Math.min(depth, MAX_INDENTED_DEPTH) * 18}px` };
}

function toggleNode(node) {
  if (shownChildren.has(node)) shownChildren.delete(node);
  else shownChildren.set(node, CHILDREN_AT_A_TIME);
  drawTree();
}

// The first cell of a node's row. A leaf that stands for several like tasks says how many.
function nodeLabel(node, depth) {
  const name = node.name ?? NAMES_OF_THE_NAMELESS[node.kind];
  const label = element("span", { ...indentation(depth), title: `${name} ${node.detail}` });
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
  return element("span", indentation(depth), button);
}

function sumOfNodes(nodes) {
  const total = (figureOf) => sum(nodes.map((node) => figureOf(node.figures)));
  return {
    count: total((figures) => figures.count),
    unsizedSeconds: total((figures) => figures.unsizedSeconds),
    resourceSeconds: [...data.resources.keys()].map((index) =>
      total((figures) => figures.resourceSeconds[index]),
    ),
    waitedSeconds: total((figures) => figures.waitedSeconds),
  };
}

// A function that makes the cell of one resource from a row's figures.
function resourceCellMaker(resource) {
  const takeMeasure = measurer(resource);
  const total = takeMeasure(grandTotal);
  const format = columnFormatter(total.recorded + total.assumed);
  return (figures) => {
    const { recorded, assumed } = takeMeasure(figures);
    if (!assumed) return format(recorded);
    return [format(recorded), element("div", { class: "assumed" }, `+ ${format(assumed)} assumed`)];
  };
}

// The rows below an open node, the largest first. Size is by the first resource, which is slots.
function* rowsBelow(parent, depth, makeRow) {
  const size = (node) => node.figures.resourceSeconds[0];
  const children = parent.children.sort((a, b) => size(b) - size(a));
  const shownCount = shownChildren.get(parent);
  for (const child of children.slice(0, shownCount)) {
    yield makeRow(nodeLabel(child, depth), child.figures);
    if (shownChildren.has(child)) yield* rowsBelow(child, depth + 1, makeRow);
  }
  const rest = children.slice(shownCount);
  if (rest.length) yield makeRow(showMoreLabel(parent, rest.length, depth), sumOfNodes(rest));
}

function drawTree() {
  const shownResources = resources.filter(
    (resource, index) => index < FIRST_RESOURCES_SHOWN || ASSUMABLE.includes(resource),
  );
  const cellMakers = shownResources.map(resourceCellMaker);
  const makeRow = (label, figures) => [
    label,
    formatNumber(figures.count),
    ...cellMakers.map((makeCell) => makeCell(figures)),
    formatDuration(figures.waitedSeconds),
  ];
  const headings = [
    "Project, task or attempt",
    ">Allocations",
    ...shownResources.map((resource) => `>${measureTitle(resource)}`),
    ">Waited in all",
  ];
  const rows = [...rowsBelow(treeRoot, 0, makeRow)];
  fillTable(byId("tree"), headings, rows, makeRow("Total", grandTotal));

  let note =
    "Identical tasks under one parent are one row, marked ×N. Each row includes all below it.";
  if (data.treeIsFolded) {
    note += " To keep this file small, the smallest tasks are in (other). Totals stay exact.";
  }
  setText("tree-note", note);
}
