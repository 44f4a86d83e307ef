// Held against used, as reports/data/efficiency.py gives it.

const NOT_KNOWN = "–";

const knownOrDash = (value, format) => (value === null ? NOT_KNOWN : format(value));
const shareAsPercent = (share) => formatPercent(100 * share);
const hasWastedCost = (rows) => rows.some((row) => row.wasted_cost !== null);

// A bar for all held hours: first the used ones, then the wasted ones.
function heldBar(row) {
  const part = (hours, colour) => {
    const style = `width: ${(100 * (hours ?? 0)) / row.held_hours}%; background: ${colour}`;
    return element("span", { style });
  };
  const parts = [part(row.used_hours, GREEN), part(row.wasted_hours, ORANGE)];
  return element("span", { class: "held-bar", "aria-hidden": true }, ...parts);
}

// Fills a table with rows of `Ledger.efficiency`. `nameOf` gives the first cell of each.
function fillEfficiencyTable(id, heading, rows, nameOf) {
  const formatHours = columnFormatter(Math.max(0, ...rows.map((row) => row.held_hours)));
  const hours = (field) => (row) => knownOrDash(row[field], formatHours);
  const columns = new Map([
    [heading, (row) => userText(nameOf(row))],
    ["Share of the held hours", heldBar],
    [">Held", hours("held_hours")],
    [">Measured", (row) => shareAsPercent(row.measured_share)],
    [">Used", hours("used_hours")],
    [">Wasted", hours("wasted_hours")],
    [">Efficiency", (row) => knownOrDash(row.efficiency, shareAsPercent)],
  ]);
  if (rows.some((row) => row.overused_hours)) columns.set(">Overused", hours("overused_hours"));
  if (hasWastedCost(rows)) columns.set(">Cost of waste", (row) => row.wasted_cost ?? NOT_KNOWN);
  columns.set(">In failed jobs", hours("failed_hours"));
  const cells = rows.map((row) => [...columns.values()].map((cell) => cell(row)));
  byId(id).parentElement.hidden = !rows.length;
  fillTable(byId(id), [...columns.keys()], cells);
}

function drawWorstJobs(jobs, linkToJob) {
  byId("efficiency-worst-part").hidden = !jobs.length;
  const headings = ["Job", "User", "Outcome", ">Amount", ">Efficiency", ">Wasted"];
  const withCost = hasWastedCost(jobs);
  if (withCost) headings.push(">Cost of waste");
  const formatHours = columnFormatter(jobs[0]?.wasted_hours);
  const rows = jobs.map((job) => {
    const name = job.name && userText(job.name, { class: "quiet" });
    const cells = [
      [linkToJob(job.allocation_id, job.source), name],
      userText(job.username),
      userText(job.outcome ?? ""),
      formatNumber(job.amount),
      shareAsPercent(job.efficiency),
      formatHours(job.wasted_hours),
    ];
    return withCost ? [...cells, job.wasted_cost ?? NOT_KNOWN] : cells;
  });
  fillTable(byId("efficiency-worst"), headings, rows);
}

// What was asked for and what is enough, such as "16 → 4".
function requestChange(asked, enough, format) {
  if (enough === null) return NOT_KNOWN;
  if (asked === enough) return format(enough);
  return [`${asked === null ? "?" : format(asked)} → `, element("b", null, format(enough))];
}

function drawRecurringJobs({ recurring, headroom }) {
  byId("efficiency-recurring-part").hidden = !recurring.length;
  setText(
    "efficiency-headroom",
    "What was asked for, and what would have been enough for every completed run, " +
      `with ${formatNumber(100 * headroom)}% headroom.`,
  );
  const formatHours = columnFormatter(recurring[0]?.cpu_hours_saved);
  const rows = recurring.map((job) => [
    userText(job.name),
    userText(job.username),
    formatNumber(job.runs),
    requestChange(job.cpus, job.enough_cpus, formatNumber),
    requestChange(job.memory, job.enough_memory, formatNumber),
    requestChange(job.time_limit_seconds, job.enough_seconds, formatDuration),
    formatHours(job.cpu_hours_saved),
  ]);
  const headings = ["Name", "User", ">Runs", ">CPUs", ">GiB", ">Time limit", ">Core-hours saved"];
  fillTable(byId("efficiency-recurring"), headings, rows);
}

// The groups and the jobs that wasted most of one resource.
function drawWasteOf(resource, efficiency, linkToJob) {
  const ofResource = (rows) => rows.filter((row) => row.resource === resource);
  const groups = ofResource(efficiency.groups);
  const isByUser = groups.some((row) => row.username !== null);
  const noun = isByUser ? "user" : "pool";
  setText("efficiency-groups-title", `The ${noun}s that wasted most`);
  const nameOf = (row) => (isByUser ? row.username : row.resource_pool);
  fillEfficiencyTable("efficiency-groups", capitalised(noun), groups, nameOf);
  drawWorstJobs(ofResource(efficiency.worst), linkToJob);
}

// The key to the bars, and the energy. Jobs that held only slots have energy and no bars.
function drawEfficiencySummary({ totals, energy_kwh: energy }) {
  const parts = [];
  if (totals.length) {
    parts.push(colourDot(GREEN), "Used. ", colourDot(ORANGE), "Wasted. ");
    parts.push(colourDot("var(--line)"), "Not measured. ");
  }
  if (energy !== null) {
    parts.push(`The jobs whose energy was measured used ${formatNumber(energy)} kWh.`);
  }
  byId("efficiency-summary").replaceChildren(...parts);
}

// Draws the part, or hides it if `efficiency` is null. `linkToJob` takes an id and a source.
function drawEfficiency(efficiency, linkToJob = (id) => userText(id)) {
  byId("efficiency-section").hidden = !efficiency;
  if (!efficiency) return;
  const titleOf = (row) => hoursMeasure(row.resource).title;
  drawEfficiencySummary(efficiency);
  fillEfficiencyTable("efficiency-totals", "Resource", efficiency.totals, titleOf);

  const measured = efficiency.totals.filter((total) => total.measured_hours);
  const select = byId("efficiency-resource");
  const chosen = select.value;
  select.replaceChildren(...measured.map((total) => option(total.resource, titleOf(total))));
  if (measured.some((total) => total.resource === chosen)) select.value = chosen;
  select.onchange = () => drawWasteOf(select.value, efficiency, linkToJob);
  byId("efficiency-details").hidden = !measured.length;
  if (measured.length) select.onchange();

  drawRecurringJobs(efficiency);
  setListItems("efficiency-notes", efficiency.notes);
}
