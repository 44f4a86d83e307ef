// The tree. A node is its parent's place, its kind, name and detail, and the figures of all below it.

const MAX_SIBLINGS = 100;
const children = data.tree.map(() => []);
data.tree.forEach(([parent], place) => place && children[parent].push(place));
// For each open node, how many of its children are shown.
const opened = new Map([[0, MAX_SIBLINGS]]);
if (children[0].length === 1) opened.set(children[0][0], MAX_SIBLINGS);

const indented = (depth) => ({ style: `padding-left: ${Math.min(depth, 20) * 18}px` });

function nodeLabel(place, depth) {
  const [, kind, name, detail, figures] = data.tree[place];
  const text = name ?? { project: "(no project)", other: "(other)", leaf: "(unnamed)" }[kind];
  const toggle = () => {
    if (!opened.delete(place)) opened.set(place, MAX_SIBLINGS);
    drawTree();
  };
  const label = children[place].length
    ? branch(`node-${place}`, text, opened.has(place), toggle)
    : named(text, { class: "leaf" });
  const badge =
    !children[place].length &&
    figures[0] > 1 &&
    el("span", { class: "badge" }, `×${number(figures[0])}`);
  return el(
    "span",
    { ...indented(depth), title: `${text} ${detail}` },
    label,
    badge,
    detail && named(detail, { class: "quiet" }),
  );
}

function drawTree() {
  const shown = resources.filter((it, n) => n < 4 || ASSUMABLE.includes(it));
  const measures = shown
    .map(measured)
    .map((of) => [of, column(of(data.tree[0][4]).reduce((a, b) => a + b))]);
  const figuresOf = (figures) => [
    number(figures[0]),
    ...measures.map(([of, written]) => {
      const [recorded, assumed] = of(figures);
      return [
        written(recorded),
        assumed > 0 && el("div", { class: "assumed" }, `+ ${written(assumed)} assumed`),
      ];
    }),
    duration(figures.at(-1)),
  ];
  const rows = [];
  const size = (place) => data.tree[place][4][2];
  const addBelow = (parent, depth) => {
    const places = children[parent].sort((a, b) => size(b) - size(a));
    for (const place of places.slice(0, opened.get(parent))) {
      rows.push([nodeLabel(place, depth), ...figuresOf(data.tree[place][4])]);
      if (opened.has(place)) addBelow(place, depth + 1);
    }
    const rest = places.slice(opened.get(parent)).map((place) => data.tree[place][4]);
    if (!rest.length) return;
    const showMore = () => {
      opened.set(parent, opened.get(parent) + MAX_SIBLINGS);
      drawTree();
    };
    const button = el(
      "span",
      indented(depth),
      branch(`more-${parent}`, `${number(rest.length)} more`, false, showMore),
    );
    rows.push([
      button,
      ...figuresOf(rest.reduce((sum, figures) => sum.map((value, n) => value + figures[n]))),
    ]);
  };
  addBelow(0, 0);
  const head = [
    "Project, task or attempt",
    ">Allocations",
    ...shown.map((it) => `>${titleOf(it)}`),
    ">Waited in all",
  ];
  fillTable(byId("tree"), head, rows, ["Total", ...figuresOf(data.tree[0][4])]);
  const folded = data.treeIsFolded
    ? " To keep this file small, the smallest tasks are in (other). Totals stay exact."
    : "";
  say(
    "tree-note",
    `Identical tasks under one parent are one row, marked ×N. Each row includes all below it.${folded}`,
  );
}
