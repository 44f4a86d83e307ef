// The report's headline figures. Sums follow the filters, and the others say that they do not.

// The card of one measure of the figures that pass the filters.
function measureCard(measure, figures, isPartial, remark = "") {
  const { recorded, assumed } = measurer(measure)(figures);
  const format = measure === COST_MEASURE ? measureFormatter(measure) : formatNumber;
  return headlineCard(
    measure.title,
    isPartial && !recorded ? "unknown" : format(recorded),
    cardRemark(assumed && `+ ${formatNumber(assumed)} assumed`, "assumed"),
    cardRemark(remark),
    cardRemark(isPartial && "more may be in (other)", "caveat"),
  );
}

function drawHeadlines(filters) {
  const { rows, isPartial } = filteredRows(filters, { needsDays: false });
  const figures = sumOfFigures(rows.map((row) => row.figures));
  const caveat = filters.isSet ? "whole report, not filtered" : "";
  // The whole report's cost was worked out exactly, which sums of doubles are not.
  const costCard = (measure) => {
    if (filters.isSet) return measureCard(measure, figures, isPartial);
    return headlineCard(measure.title, data.cost);
  };
  drawHeadlineCards([
    measureCard(COUNT_MEASURE, figures, isPartial, filters.cutsDays && "that began in these days"),
    ...hoursMeasures.map((measure) => measureCard(measure, figures, isPartial)),
    ...costMeasures.map(costCard),
    ...utilisationCards(data.totals, caveat),
    ...waitCards(data.waits, caveat),
  ]);
}
