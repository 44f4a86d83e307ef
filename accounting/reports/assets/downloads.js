// The two CSV files.

// As the commands write cells, so that a spreadsheet runs none.
function csvCell(value) {
  if (typeof value === "number") return String(value);
  const odd = value !== value.trim() || /\p{C}/u.test(value);
  const spelled = () =>
    JSON.stringify(value).replace(
      /[^ -~]/g,
      (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`,
    );
  const text = odd ? `'${spelled()}` : /^[=+\-@']/.test(value) ? `'${value}` : value;
  return /[",;]/.test(text) ? `"${text.replace(/"/g, '""')}"` : text;
}

function download(name, rows) {
  const text = rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

const columnsOf = (measure) =>
  measure === COUNT
    ? ["allocations"]
    : [`${measure}_hours`, ...(canAssume(measure) ? [`assumed_${measure}_hours`] : [])];

function downloadView() {
  const view = currentView();
  const [names, columns] = [[view.group, view.stack].filter(Boolean), columnsOf(view.measure)];
  const rows = view.cells.map((it) => [
    ...[view.groups.name(it.group), view.stacks.name(it.stack)].slice(0, names.length),
    ...[it.recorded, it.assumed].slice(0, columns.length),
  ]);
  download("usage-view.csv", [[...names, ...columns], ...rows]);
}

function downloadAll() {
  const measures = [COUNT, ...resources].map((it) => [measured(it), columnsOf(it)]);
  const rows = data.days.rows.map((row) => [
    data.days.periods[row[0]],
    ...DIMENSIONS.map((name, n) => valueName(name, row[n + 1])),
    ...measures.flatMap(([figuresOf, columns]) => figuresOf(row, FIGURES).slice(0, columns.length)),
  ]);
  download("usage-all.csv", [
    ["day", ...DIMENSIONS, ...measures.flatMap(([, columns]) => columns)],
    ...rows,
  ]);
}
