// The cards of headline figures.

const MAX_CARDS_ACROSS = 6;

// One headline figure. Each of `remarks` is a line from `cardRemark`, or null.
function headlineCard(title, value, ...remarks) {
  const term = element("dt", null, userText(title));
  return element("div", null, term, element("dd", null, value), ...remarks);
}

// A small line under a card's figure. With no text, it is null.
function cardRemark(text, kind = "quiet") {
  return text ? element("dd", { class: kind }, text) : null;
}

// A card each for the utilisation of the slots and of the GPUs, if their capacity is known.
// `totals` are those of `Ledger.usage`. A `caveat` is written on each card.
function utilisationCards(totals, caveat = "") {
  return totals
    .filter((usage) => usage.utilisation !== null && ["slots", "gpu"].includes(usage.resource))
    .map((usage) =>
      headlineCard(
        `${unitOf(usage.resource)} utilisation`,
        formatPercent(100 * usage.utilisation),
        cardRemark(`${formatNumber(usage.idle_hours)} hours idle`),
        cardRemark(caveat, "caveat"),
      ),
    );
}

// The cards for the total of `Ledger.waits`, which may be null.
function waitCards(total, caveat = "") {
  if (!total?.waits) return [];
  const waitCard = (title, seconds) =>
    headlineCard(title, formatDuration(seconds), cardRemark(caveat, "caveat"));
  return [
    waitCard("Median wait", total.median_seconds),
    waitCard("90th percentile wait", total.p90_seconds),
  ];
}

function drawHeadlineCards(cards, id = "headlines") {
  byId(id).replaceChildren(...cards);
  // Spread the cards evenly over as few rows as they need.
  const rowCount = Math.ceil(cards.length / MAX_CARDS_ACROSS) || 1;
  byId(id).style.setProperty("--across", Math.ceil(cards.length / rowCount));
}
