// The report's two CSV files: the pivot's present view, and all of its daily rows.

const BYTE_ORDER_MARK = "\ufeff"; // It tells a spreadsheet that the file is UTF-8.

// A text as JSON that has only printable ASCII.
function asciiJson(text) {
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(/[^ -~]/g, escaped);
}

// A cell as fileio/table_output.py writes it, so that a spreadsheet runs none as a formula.
function csvCell(value) {
  if (typeof value === "number") return String(value);
  let text = value;
  if (value !== value.trim() || /\p{C}/u.test(value)) text = `'${asciiJson(value)}`;
  else if (/^[=+\-@']/.test(value)) text = `'${value}`;
  return /[",;]/.test(text) ? `"${text.replace(/"/g, '""')}"` : text;
}

function downloadCsv(fileName, rows) {
  const text = rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, text], { type: "text/csv" }));
  element("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// A measure has one column, and a second if some of it may be assumed.
function measureHeadings(measure) {
  if (measure === COUNT) return ["allocations"];
  const recorded = `${measure}_hours`;
  return canAssume(measure) ? [recorded, `assumed_${recorded}`] : [recorded];
}

function measureCells(measure, { recorded, assumed }) {
  return canAssume(measure) ? [recorded, assumed] : [recorded];
}

function downloadView() {
  const view = currentView();
  const groupings = view.stackBy ? [view.groupBy, view.stackBy] : [view.groupBy];
  const rows = view.cells.map((cell) => {
    const names = [view.groups.nameOf(cell.group)];
    if (view.stackBy) names.push(view.stacks.nameOf(cell.stack));
    return [...names, ...measureCells(view.measure, cell)];
  });
  downloadCsv("usage-view.csv", [[...groupings, ...measureHeadings(view.measure)], ...rows]);
}

function downloadAll() {
  const measures = [COUNT, ...resources];
  const measurers = new Map(measures.map((measure) => [measure, measurer(measure)]));
  const rows = dailyTable.rows.map((row) => [
    dailyTable.periods[row.period],
    ...DIMENSIONS.map((dimension) => valueName(dimension, row.ranks[dimension])),
    ...measures.flatMap((measure) => measureCells(measure, measurers.get(measure)(row.figures))),
  ]);
  const headings = ["day", ...DIMENSIONS, ...measures.flatMap(measureHeadings)];
  downloadCsv("usage-all.csv", [headings, ...rows]);
}
