// The views, and showing the one that the address names.
//
// Once a view is drawn, the body has `data-ready=NAME`, or `data-failed=NAME` if it could not be.

const registeredViews = new Map();
let visit = new AbortController(); // It is aborted when the reader leaves the present address.
let shownViewName = null;

// Adds a view, and its link in the top bar. `show(params, signal)` draws it into `#NAME-view`.
// Plotly is large, so it is not loaded until a view that has charts is shown.
function registerView({ name, show, hasCharts = true }) {
  const link = element("a", { href: addressOf(name) }, capitalised(name));
  byId("view-links").append(link);
  registeredViews.set(name, { show, hasCharts, link });
}

// Goes to a view. With `replace`, Back will skip the address that is left.
function navigate(view, params, { replace = false } = {}) {
  const address = addressOf(view, params);
  if (replace || address === location.hash) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  return showAddress();
}

function leaveView() {
  visit.abort();
  visit = new AbortController();
  delete document.body.dataset.ready;
  delete document.body.dataset.failed;
}

// Draws what the browser's address asks for.
async function showAddress() {
  if (!byId("sign-in").hidden) return;
  leaveView();
  const { signal } = visit;
  const { name, params } = currentAddress();
  const view = registeredViews.get(name);
  byId("page-problem").hidden = true;
  byId("start-over").href = addressOf(view ? name : FIRST_VIEW);
  let isInFront = false;
  try {
    await refreshProfile(signal);
    bringToFront(name);
    isInFront = true;
    if (!view) throw new RequestError("the page has no view at this address.", 404);
    if (view.hasCharts) loadPlotly();
    await view.show(params, signal);
    if (!signal.aborted) document.body.dataset.ready = name;
  } catch (error) {
    if (signal.aborted) return;
    // The last view is no longer kept fresh, and must not pass for this address's.
    if (!isInFront) bringToFront(null);
    showProblem(error);
    document.body.dataset.failed = name;
  }
}

// Shows one view's element and hides the rest. After Back, the browser restores the scrolling.
function bringToFront(shownName) {
  document.title = pageTitle();
  for (const [name, { link }] of registeredViews) {
    byId(`${name}-view`).hidden = name !== shownName;
    link.setAttribute("aria-current", name === shownName ? "page" : "false");
    if (name === shownName) document.title = pageTitle(capitalised(name));
  }
  if (shownName !== shownViewName && !history.state?.wasShown) scrollTo(0, 0);
  history.replaceState({ wasShown: true }, "");
  shownViewName = shownName;
}

const pageTitle = (...subjects) => [...subjects, "Task accounting"].join(" · ");

// Loads Plotly unless it is there or on its way. The charts that wait for it are then drawn.
function loadPlotly() {
  if (byId("plotly-script")) return;
  const onerror = () => {
    byId("plotly-script").remove();
    showProblem(new RequestError("the library that draws the charts could not be loaded.", 0));
  };
  const attributes = { id: "plotly-script", src: "page/plotly.js", onerror };
  document.head.append(element("script", { ...attributes, onload: () => onPlotlyLoaded() }));
}

// Starts the page, once the scripts of all views have run.
function startShell() {
  rememberTheme();
  byId("sign-in").addEventListener("submit", signIn);
  byId("sign-out").addEventListener("click", signOut);
  byId("try-again").addEventListener("click", showAddress);
  addEventListener("popstate", showAddress);

  const problemWithLink = byId("sign-in-problem").textContent;
  if (problemWithLink) {
    history.replaceState(null, "", location.pathname + location.hash); // Drop the link's token.
    setText("sign-in-problem", `This sign-in link does not work: ${problemWithLink}`);
    showSignIn();
  } else {
    showAddress();
  }
}

addEventListener("DOMContentLoaded", startShell);
