// The headline figures of the view Usage.

const MAX_HOURS_CARDS = 5;
const MAX_UNPRICED_NAMED = 3;

// The totals of a selection: `used` and `billed` for each resource, and `waits`, which may be null.
async function askUsageTotals(selection, signal) {
  const [used, waits, billed] = await Promise.all([
    ask("v1/usage", { ...selection, resource: "all" }, signal),
    ask("v1/waits", selection, signal),
    profile.has_cost ? ask("v1/usage", { ...selection, rates: true }, signal) : [],
  ]);
  return { used, waits: waits.at(0) ?? null, billed };
}

// The resources that were used: the well-known ones first, and models such as "gpu:a100" last.
function usedResources(totals) {
  const used = totals.used.filter((usage) => usage.hours).map((usage) => usage.resource);
  const wellKnown = [...KNOWN_UNITS.keys()].filter((resource) => used.includes(resource));
  return distinct([...wellKnown, ...used.filter((resource) => !resource.includes(":")), ...used]);
}

function grantsCard(waits) {
  const abandoned = waits.abandoned && `${formatNumber(waits.abandoned)} more abandoned`;
  return headlineCard(GRANTS_MEASURE.title, formatNumber(waits.waits), cardRemark(abandoned));
}

function usageCostCard(billed) {
  const unpriced = billed.filter((usage) => usage.cost === null).map((usage) => usage.resource);
  let named = unpriced.slice(0, MAX_UNPRICED_NAMED).join(", ");
  if (unpriced.length > MAX_UNPRICED_NAMED) named += " and more";
  const cost = measureFormatter(COST_MEASURE)(sum(billed.map((usage) => usage.cost ?? 0)));
  return headlineCard(COST_MEASURE.title, cost, cardRemark(named && `without unpriced ${named}`));
}

function drawUsageHeadlines(totals) {
  const hoursOf = new Map(totals.used.map((usage) => [usage.resource, usage.hours]));
  // A model's hours are among its parent's, and it is a measure of the pivot.
  const hoursCards = usedResources(totals)
    .filter((resource) => !resource.includes(":"))
    .slice(0, MAX_HOURS_CARDS)
    .map((resource) =>
      headlineCard(hoursMeasure(resource).title, formatNumber(hoursOf.get(resource))),
    );
  drawHeadlineCards([
    ...hoursCards,
    ...(totals.billed.length ? [usageCostCard(totals.billed)] : []),
    ...utilisationCards(totals.used),
    ...(totals.waits ? [grantsCard(totals.waits)] : []),
    ...waitCards(totals.waits),
  ]);
}
