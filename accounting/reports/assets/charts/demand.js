// What each user has running and pending at one instant. Only a saved report has this chart.

// The users whom the reader has switched off in the chart of demand.
const hiddenUsers = new Set();

const hasState = (demands, state) => demands.some((demand) => demand[state]);
const userName = (demand) => demand.user ?? "(other)";
const userColour = (demand, index) =>
  demand.user === null ? GREY : COLOURS[index % COLOURS.length];

// A bar for each state, with a layer for each user. The users' buttons below are its legend.
function drawDemandOf(demands, resource) {
  const unit = plotlyText(unitsOf(resource));
  const rareStates = ["blocked", "silent"].filter((state) => hasState(demands, state));
  const states = ["running", "pending", ...rareStates];
  const traces = demands.map((demand, index) => ({
    type: "bar",
    orientation: "h",
    y: states.map(capitalised),
    x: states.map((state) => demand[state]),
    visible: !hiddenUsers.has(demand.user),
    marker: { color: userColour(demand, index) },
    hovertemplate: `${plotlyText(userName(demand))}: %{x:,.6~r} ${unit}<extra></extra>`,
  }));
  setChart("now-chart", traces, {
    barmode: "stack",
    showlegend: false,
    xaxis: { title: { text: unit }, rangemode: "nonnegative" },
    yaxis: { type: "category", autorange: "reversed" },
  });
  const redraw = () => drawDemandOf(demands, resource);
  const buttons = demands.map((demand, index) => userButton(demand, index, states, redraw));
  byId("chips").replaceChildren(...buttons);
}

// A button with a user's figures, which hides and shows that user's layer.
function userButton(demand, index, states, redraw) {
  const onclick = () => {
    toggleIn(hiddenUsers, demand.user);
    redraw();
    byId("chips").children[index].focus();
  };
  const figures = states.map((state) => `${formatNumber(demand[state])} ${state}`).join(", ");
  return element(
    "button",
    { class: "chip", "aria-pressed": !hiddenUsers.has(demand.user), onclick },
    colourDot(userColour(demand, index)),
    userText(userName(demand)),
    element("span", { class: "quiet" }, ` ${figures}`),
  );
}

// `tables` has rows for each resource. A row's null user stands for all the rest.
function drawDemand(tables, moment) {
  const readRow = ([user, running, pending, silent, blocked]) => {
    return { user, running, pending, silent, blocked };
  };
  const byResource = new Map(
    Object.entries(tables).map(([resource, rows]) => [resource, rows.map(readRow)]),
  );
  byId("now-body").hidden = !byResource.size;
  if (!byResource.size) {
    setText("now-note", `Nothing was running or pending at ${localTime(moment)}.`);
    return;
  }
  let note = `At ${localTime(moment)}.`;
  const everyRow = [...byResource.values()].flat();
  if (hasState(everyRow, "blocked")) {
    note += " Blocked allocations may not start yet, as when they await a dependency.";
  }
  if (hasState(everyRow, "silent")) {
    note += " Silent allocations are open, but have shown no recent sign of life.";
  }
  setText("now-note", note);
  offerResources("now-resource", [...byResource.keys()], (resource) =>
    drawDemandOf(byResource.get(resource), resource),
  );
}
