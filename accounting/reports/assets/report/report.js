// The report's headline figures and notes, and `start`, which draws the whole of it.

const MAX_CARDS_ACROSS = 6;

// One headline figure, perhaps with a further line below it.
function card(title, value, furtherLine = null) {
  const term = element("dt", null, userText(title));
  return element("div", null, term, element("dd", null, value), furtherLine);
}

function hoursCard(resource) {
  const { recorded, assumed } = measurer(resource)(grandTotal);
  const assumedLine = assumed
    ? element("dd", { class: "assumed" }, `+ ${formatNumber(assumed)} assumed`)
    : null;
  return card(measureTitle(resource), formatNumber(recorded), assumedLine);
}

function utilisationCard(usage) {
  return card(
    `${unitOf(usage.resource)} utilisation`,
    formatPercent(100 * usage.utilisation),
    element("dd", { class: "quiet" }, `${formatNumber(usage.idle_hours)} hours idle`),
  );
}

function drawHeadlines() {
  const utilised = data.totals.filter(
    (usage) => usage.utilisation !== null && ["slots", "gpu"].includes(usage.resource),
  );
  const cards = [
    card("Allocations", formatNumber(grandTotal.count)),
    ...resources.map(hoursCard),
    ...utilised.map(utilisationCard),
  ];
  if (data.waits?.waits) {
    cards.push(card("Median wait", formatDuration(data.waits.median_seconds)));
    cards.push(card("90th percentile wait", formatDuration(data.waits.p90_seconds)));
  }
  if (data.cost !== null) cards.push(card("Cost", data.cost));
  byId("headlines").replaceChildren(...cards);
  // Spread the cards evenly over as few rows as they need.
  const rowCount = Math.ceil(cards.length / MAX_CARDS_ACROSS);
  byId("headlines").style.setProperty("--across", Math.ceil(cards.length / rowCount));
}

// Draws the parts that depend on what the reader assumes of allocations of unknown size.
function drawMeasuredParts() {
  drawHeadlines();
  drawPivot();
  drawTree();
}

function setUpAssumptions() {
  byId("assumptions-section").hidden = !hasUnsized;
  const hours = formatNumber(grandTotal.unsizedSeconds / 3600);
  setText(
    "unsized",
    `Allocations whose resources are unknown were held for ${hours} hours. Say what each had. ` +
      "Assumed hours are always shown apart from recorded ones.",
  );
  for (const resource of ASSUMABLE) {
    byId(`assume-${resource}`).addEventListener("input", drawMeasuredParts);
  }
}

function start() {
  const days = data.first === data.last ? data.first : `${data.first} to ${data.last}`;
  const asOf = `as of ${localTime(data.asOf)}`;
  setText("subtitle", [days, data.zone, asOf, ...data.filters].join(" · "));
  byId("notes").replaceChildren(...data.notes.map((note) => element("li", null, note)));
  byId("notes").hidden = !data.notes.length;
  if (!grandTotal.count) {
    hideAllSections();
    return;
  }
  setUpAssumptions();
  setUpPivot();
  drawMeasuredParts();
  setUpCharts();
  drawAudit();
}
