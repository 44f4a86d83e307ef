// The download "All rows as CSV": every daily row that passes the filters, with every measure.

function downloadAllRows(rows) {
  const measures = [COUNT_MEASURE, ...hoursMeasures, ...costMeasures];
  const measurers = new Map(measures.map((measure) => [measure, measurer(measure)]));
  const lines = rows.map((row) => [
    dailyTable.periods[row.period],
    ...DIMENSIONS.map((dimension) => valueName(dimension, row.ranks[dimension])),
    ...measures.flatMap((measure) => measureCells(measure, measurers.get(measure)(row.figures))),
  ]);
  const headings = ["day", ...DIMENSIONS, ...measures.flatMap(measureHeadings)];
  downloadCsv("usage-all.csv", [headings, ...lines]);
}

// What the file lacks, in words. It is empty if the daily table has every detail.
function allRowsNote(isPartial) {
  const kept = describeFolding(dailyTable, DIMENSIONS);
  if (!kept) return "";
  const shortfall = isPartial ? "With these filters, rows may be missing. " : "";
  return (
    `“All rows” is by day. It tells apart ${kept}, and has the rest in (other). ` +
    `${shortfall}“accounting export” gives every record.`
  );
}

function offerAllRows(filters) {
  const { rows, isPartial } = filteredRows(filters, { needsDays: true });
  byId("download-all").disabled = !rows.length;
  byId("download-all").onclick = () => downloadAllRows(rows);
  setText("all-rows-note", allRowsNote(isPartial));
}
