// The view Now: its controls, and keeping it fresh. Each drawing is of one snapshot.

const NOW_REFRESH_MS = 10_000;
const NOW_PATIENCE_MS = 30_000; // A refresh that takes longer is given up.
const NOW_STEP_MS = 3_600_000;
const NOW_PARAMETERS = ["at", "source", "pool", "resource", "user", "state", "page"];

async function showNow(params, signal) {
  byId("now-zone").textContent = profile.timezone;
  byId("now-live").hidden = !params.has("at");
  byId("now-live").href = momentAddress(null);
  let snapshot;
  try {
    snapshot = await ask("page/now", paramsNamed(NOW_PARAMETERS, params), signal);
  } catch (error) {
    if (!signal.aborted) clearNow();
    throw error;
  }
  byId("now-at").defaultValue = momentFieldValue(snapshot);
  byId("now-moment").reset();
  drawNow(snapshot, params);
  if (!params.has("at")) keepNowFresh(snapshot, params, signal);
}

// Takes away the figures of the last address, which would be read as those of this one.
function clearNow() {
  for (const id of ["now-results", "now-earlier", "now-later"]) byId(id).hidden = true;
  byId("now-status").replaceChildren();
}

function drawNow(snapshot, params) {
  if (turnToLastPage(params, openJobCount(snapshot, params), snapshot.page_size)) return;
  if (params.has("at")) setNowStatus(pill("Past", "info"), `At ${snapshotTime(snapshot)}`);
  else setNowStatus(pill("Live", "good"), `Updated ${snapshotTime(snapshot)}`);
  drawNowChoices(snapshot, params);
  drawMomentSteps(snapshot, params);
  keepingFocus(() => {
    drawOldLedgerNote(snapshot, params);
    drawPools(snapshot, params);
    drawOpenJobs(snapshot, params);
  });
  byId("now-results").hidden = false;
}

// A log of long ago has an empty present, which must not be read as an idle cluster.
function drawOldLedgerNote({ pools }, params) {
  const { last_day: lastDay, today } = profile;
  const isIdle = pools.every((pool) => !pool.parts.length);
  const isOld = lastDay !== null && lastDay < today;
  const note = byId("now-old-ledger");
  note.hidden = params.has("at") || !isIdle || !isOld;
  if (note.hidden) return;
  const link = element("a", { id: "now-last-day", href: momentAddress(lastDay) }, "Go to that day");
  note.replaceChildren(`The ledger's records end on ${lastDay}. `, link);
}

const snapshotTime = (snapshot) => localTime(Date.parse(snapshot.at));
const momentFieldValue = (snapshot) => snapshotTime(snapshot).replace(" ", "T");

function setNowStatus(state, text) {
  byId("now-status").replaceChildren(state, element("span", { class: "quiet" }, text));
}

// Refreshing.

// Draws a new snapshot every few seconds until the reader moves on, but not in a hidden tab.
async function keepNowFresh(first, params, signal) {
  let drawn = first;
  while (await nextRefreshIsDue(signal)) {
    const patience = AbortSignal.timeout(NOW_PATIENCE_MS);
    try {
      const question = paramsNamed(NOW_PARAMETERS, params);
      drawn = await askQuietly("page/now", question, AbortSignal.any([signal, patience]));
    } catch (error) {
      if (signal.aborted) return;
      const reason = patience.aborted ? "The server does not answer." : error.message;
      setNowStatus(pill("Stale", "bad"), `Not updated since ${snapshotTime(drawn)}. ${reason}`);
      continue;
    }
    drawNow(drawn, params);
  }
}

// Waits for the time between refreshes, and then until the tab is visible. False if the reader has
// moved on.
async function nextRefreshIsDue(signal) {
  await new Promise((resume) => setTimeout(resume, NOW_REFRESH_MS));
  while (document.hidden && !signal.aborted) {
    await new Promise((resume) => {
      document.addEventListener("visibilitychange", resume, { once: true });
    });
  }
  return !signal.aborted;
}

// Controls.

const placeValue = (source, pool) => JSON.stringify({ source, pool });

function drawNowChoices(snapshot, params) {
  const placeOption = ({ source, pool }) => {
    const name = pool ?? "All pools";
    return option(placeValue(source, pool), source === null ? name : `${name} (${source})`);
  };
  const chosen = { source: params.get("source"), pool: params.get("pool") };
  const places = snapshot.places.map(({ source, resource_pool: pool }) => ({ source, pool }));
  const placeOptions = [{ source: null, pool: null }, ...places, chosen].map(placeOption);
  offerChoices(byId("now-place"), placeOptions, placeValue(chosen.source, chosen.pool));

  const resources = ["slots", ...snapshot.resources, snapshot.resource].sort(compareNeeds);
  const resourceOptions = resources.map((name) => option(name, needWords(name).title));
  offerChoices(byId("now-need"), resourceOptions, snapshot.resource);
}

const momentAddress = (at) => addressOf("now", changedParams({ at, page: null }));

// The steps are given as instants, since a time on the wall is ambiguous when the clocks go back.
function drawMomentSteps(snapshot, params) {
  const at = Date.parse(snapshot.at);
  const addressAt = (ms) => momentAddress(new Date(ms).toISOString().replace(/\.\d+/, ""));
  const later = at + NOW_STEP_MS;
  // A default does not replace what the reader has typed.
  if (document.activeElement !== byId("now-at")) {
    byId("now-at").defaultValue = momentFieldValue(snapshot);
  }
  byId("now-earlier").href = addressAt(at - NOW_STEP_MS);
  byId("now-later").href = later < ledgerTime() ? addressAt(later) : momentAddress(null);
  byId("now-earlier").hidden = false;
  byId("now-later").hidden = !params.has("at");
}

function changeNow(changes) {
  navigate("now", changedParams({ ...changes, page: null }));
}

byId("now-place").addEventListener("change", ({ target }) => changeNow(JSON.parse(target.value)));
byId("now-need").addEventListener("change", ({ target }) => {
  changeNow({ resource: target.value });
});
byId("now-moment").addEventListener("submit", (event) => {
  event.preventDefault();
  changeNow({ at: byId("now-at").value });
});
registerView({ name: "now", show: showNow, hasCharts: false });
