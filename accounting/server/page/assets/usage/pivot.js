// The pivot of the view Usage. The server sums each view that the reader chooses.

const GRANTS_MEASURE = {
  name: "Grants",
  title: "Granted requests",
  column: "granted_requests",
  isCount: true,
};
const NO_STACK = "nothing"; // In an address, where no stack at all means the default.

let offeredResources = []; // Those of the latest totals.

// The measure and the groupings that an address asks for, or else the defaults.
function usageLayout(params) {
  const { first, last } = usageSpan(usageDays(params));
  const name = params.get("measure") || "slots";
  const measure = [COST_MEASURE, GRANTS_MEASURE].find((other) => other.name === name);
  const groupBy = params.get("group") || (periodForDays(countDays(first, last)) ?? "pool");
  const stackBy = params.get("stack") || "pool";
  return {
    measure: measure ?? hoursMeasure(name),
    groupBy,
    stackBy: [NO_STACK, groupBy].includes(stackBy) ? "" : stackBy,
  };
}

// Draws the pivot's selects. They always have what the address asks for.
function drawUsageControls(params) {
  const { measure, groupBy, stackBy } = usageLayout(params);
  const measures = offeredResources.map((resource) => hoursMeasure(resource));
  if (profile.has_cost) measures.push(COST_MEASURE);
  measures.push(GRANTS_MEASURE);
  if (!measures.some(({ name }) => name === measure.name)) measures.unshift(measure);
  const offered = usageGroupings(usageSelection(params).everyone);
  drawPivotControls({
    measures,
    groupings: distinct([...offered, groupBy, stackBy]).filter(Boolean),
    chosen: { measure: measure.name, group: groupBy, stack: stackBy },
  });
}

// The server's `reply` for a layout, and the `view` of it.
async function askUsagePivot(selection, { measure, groupBy, stackBy }, signal) {
  const by = groupingsToAsk(groupBy, stackBy);
  const reply = await ask("page/usage", { ...selection, by, measure: measure.name }, signal);
  for (const [field, names] of Object.entries(reply.names)) learnGroupings(field, names);
  const view = pivotView({
    measure,
    groupBy,
    stackBy,
    groups: replyGrouper(groupBy, reply, by),
    stacks: replyGrouper(stackBy, reply, by),
    rows: reply.amounts.keys(),
    amountsOf: (row) => ({ recorded: reply.amounts[row], assumed: 0 }),
  });
  return { reply, view };
}

// Downloads each day's usage of every resource, for each owner that passes the filters.
function downloadAllUsage() {
  const selection = usageSelection(currentAddress().params);
  const by = ["day", ...PLACE_DIMENSIONS];
  if (!selection.everyone) by.push("user", "project");
  if (!selection.everyone && profile.has_organisation) by.push("unit");
  const question = { ...selection, by, resource: "all", rates: profile.has_cost, format: "csv" };
  element("a", { href: apiAddress("v1/usage", question), download: "usage-all.csv" }).click();
}

function setUpUsagePivot() {
  for (const id of ["measure", "group", "stack"]) {
    byId(id).addEventListener("change", () => changeUsage({ [id]: byId(id).value || NO_STACK }));
  }
  byId("download-all").addEventListener("click", downloadAllUsage);
}
