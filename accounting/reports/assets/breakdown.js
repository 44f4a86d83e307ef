// The pivot's table.

const [MAX_LINES, OPEN_UP_TO] = [400, 12];

// The groups whose stacks are shown, or hidden, against the default.
const toggled = new Set();

function drawBreakdown(view) {
  const sumOf = (cells) =>
    ["recorded", "assumed"].map((part) => cells.reduce((sum, cell) => sum + cell[part], 0));
  const [totals, assumes] = [sumOf(view.cells), canAssume(view.measure)];
  const shown = column(totals[0] + totals[1], view.measure === COUNT);
  const line = (name, [recorded, assumed]) => [
    name,
    shown(recorded),
    totals[0] ? `${((100 * recorded) / totals[0]).toFixed(1)}%` : "",
    ...(assumes ? [el("span", { class: "assumed" }, shown(assumed))] : []),
  ];
  // The first parts, and one line for the rest.
  const lines = (parts, linesOf, attributes) => {
    const rest = parts.slice(MAX_LINES);
    const name = named(`${number(rest.length)} more, which are in the CSV`, attributes);
    return [
      ...parts.slice(0, MAX_LINES).flatMap(linesOf),
      ...(rest.length ? [line(name, sumOf(rest.flat()))] : []),
    ];
  };
  const groups = [...view.groupOrder.keys()].map(() => []);
  for (const cell of view.cells) groups[view.groupOrder.get(cell.group)].push(cell);
  const rows = lines(groups, (cells, n) => {
    const [name, key] = [view.groups.name(cells[0].group), `${view.group} ${cells[0].group}`];
    if (!view.stack) return [line(named(name), sumOf(cells))];
    const isOpen = view.cells.length <= OPEN_UP_TO !== toggled.has(key);
    const toggle = () => {
      if (!toggled.delete(key)) toggled.add(key);
      drawBreakdown(view);
    };
    const parts = !isOpen
      ? []
      : PERIODS.includes(view.stack)
        ? cells
        : [...cells].sort((a, b) => b.recorded - a.recorded);
    const below = lines(
      parts,
      (it) => [line(named(view.stacks.name(it.stack), { class: "part" }), sumOf([it]))],
      { class: "part" },
    );
    return [line(branch(`group-${n}`, name, isOpen, toggle), sumOf(cells)), ...below];
  });
  const names = capitalised([view.group, view.stack].filter(Boolean).join(", then "));
  const head = [
    names,
    `>${titleOf(view.measure)}`,
    ">Share",
    ...(assumes ? [">Assumed, besides"] : []),
  ];
  fillTable(byId("breakdown"), head, rows, line("Total", totals));
}
