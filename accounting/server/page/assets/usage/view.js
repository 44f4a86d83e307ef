// The view Usage: a report's headline figures, pivot, efficiency and charts, for any selection.
//
// Its address has the selection (`from`, `to`, `everyone`, and the filters, which may be repeated)
// and the pivot's layout (`measure`, `group` and `stack`).

const USAGE_ANSWER_LIFETIME_MS = 60 * 1000;

// What has been asked about the latest selection, whatever the layout.
let usageAnswers = null;

// The days and the filters of an address, as the parameters of a question.
function usageSelection(params) {
  const filters = USAGE_FILTERS.map((dimension) => [dimension, params.getAll(dimension)]);
  const isEveryone = params.get("everyone") === "true" && !isAdministrator();
  return { ...usageDays(params), ...Object.fromEntries(filters), everyone: isEveryone || null };
}

const changeUsage = (changes) => navigate("usage", changedParams(changes));

// The answers about a selection. They outlive an address, so that regrouping neither asks for the
// totals and the slow charts again, nor gives up those that are on their way.
function answersAbout(selection) {
  const query = queryText(selection);
  if (usageAnswers?.query === query && Date.now() < usageAnswers.expiresAt) return usageAnswers;
  usageAnswers?.asking.abort();
  const asking = new AbortController();
  usageAnswers = {
    query,
    asking,
    expiresAt: Date.now() + USAGE_ANSWER_LIFETIME_MS,
    totals: askUsageTotals(selection, asking.signal),
    efficiency: null,
    charts: null,
    areChartsDrawn: false,
  };
  drawEfficiency(null);
  setText("usage-efficiency-status", "");
  byId("usage-charts").hidden = true;
  setText("usage-charts-status", "");
  return usageAnswers;
}

async function showUsage(params, signal) {
  const selection = usageSelection(params);
  const layout = usageLayout(params);
  drawUsageDays(selection);
  drawUsageFilters(selection);
  drawUsageControls(params);

  const answers = answersAbout(selection);
  let totals, pivot;
  try {
    [totals, pivot] = await Promise.all([answers.totals, askUsagePivot(selection, layout, signal)]);
  } catch (error) {
    if (!signal.aborted) {
      answers.expiresAt = 0;
      showUsageFigures(false); // Those of the last address must not be taken for this one's.
    }
    throw error;
  }
  signal.throwIfAborted();

  showUsageFigures(true);
  offeredResources = usedResources(totals);
  drawUsageControls(params);
  drawUsageHeadlines(totals);
  drawUsageReply(pivot);
  if (totals.used.length) showUsageEfficiency(answers, selection, signal);
  if (totals.used.length || totals.waits) showUsageCharts(answers, selection, signal);
}

function showUsageFigures(areShown) {
  for (const id of ["usage-results", "usage-figures", "usage-subtitle"]) {
    byId(id).hidden = !areShown;
  }
  for (const id of ["download-view", "download-all"]) byId(id).disabled = !areShown;
}

function drawUsageReply({ reply, view }) {
  const days = distinct([reply.first, reply.last]).join(" to ");
  setText("usage-subtitle", `${days} · ${profile.timezone}`);
  drawUsageDates(reply);
  setListItems("usage-notes", reply.notes);
  setText("pivot-empty", view.cells.length ? "" : `${view.measure.title}: none in these days.`);
  drawPivotView(view);
}

// Draws the efficiency when its data comes. Nothing waits for it, as it reads the range's records.
async function showUsageEfficiency(answers, selection, signal) {
  answers.efficiency ??= askQuietly("page/efficiency", selection, answers.asking.signal);
  let efficiency;
  try {
    efficiency = await answers.efficiency;
  } catch (error) {
    answers.efficiency = null;
    if (!signal.aborted) setText("usage-efficiency-status", `No efficiency. ${error.message}`);
    return;
  }
  if (signal.aborted) return;
  setText("usage-efficiency-status", "");
  drawEfficiency(efficiency, taskLink);
}

// Draws the charts when their data comes. Nothing waits for it, as it reads every record in range.
async function showUsageCharts(answers, selection, signal) {
  if (answers.areChartsDrawn) return;
  setText("usage-charts-status", "Loading the charts…");
  answers.charts ??= askQuietly("page/charts", selection, answers.asking.signal);
  let chartData;
  try {
    chartData = await answers.charts;
  } catch (error) {
    answers.charts = null;
    if (!signal.aborted) setText("usage-charts-status", `No charts. ${error.message}`);
    return;
  }
  if (signal.aborted) return;
  setText("usage-charts-status", "");
  byId("usage-charts").hidden = false;
  // The view Now shows one pool at a time.
  const onlyOne = (names) => (names.length === 1 ? names : null);
  const place = { source: onlyOne(selection.source), pool: onlyOne(selection.pool) };
  const addressOfMoment = ({ at, resource, isPending }) =>
    addressOf("now", { ...place, resource, at, state: isPending ? "pending" : null });
  drawCharts(chartData, { addressOfMoment });
  answers.areChartsDrawn = true;
}

setUpUsageDays();
setUpUsageFilters();
setUpUsagePivot();
registerView({ name: "usage", show: showUsage });
