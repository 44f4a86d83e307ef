// CSV files that are made in the browser, such as that of the pivot's present view.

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
function measureHeadings({ column, canAssume }) {
  return canAssume ? [column, `assumed_${column}`] : [column];
}

function measureCells(measure, { recorded, assumed }) {
  return (measure.canAssume ? [recorded, assumed] : [recorded]).map(tidySum);
}

function downloadView(view) {
  const groupings = view.stackBy ? [view.groupBy, view.stackBy] : [view.groupBy];
  const rows = view.cells.map((cell) => {
    const names = [view.groups.nameOf(cell.group)];
    if (view.stackBy) names.push(view.stacks.nameOf(cell.stack));
    return [...names, ...measureCells(view.measure, cell)];
  });
  downloadCsv("usage-view.csv", [[...groupings, ...measureHeadings(view.measure)], ...rows]);
}
