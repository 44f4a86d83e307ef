// The details of one attempt, and tables of many.

const MAX_NODES_IN_DETAILS = 12; // Any further nodes are shown on request.

// Has a table fold on a narrow screen. Each of its rows then becomes a block, in which each cell
// after the first stands under its heading. So nothing is cut off.
function makeFolding(table) {
  const headings = table.querySelectorAll("th");
  for (const cell of table.querySelectorAll("td")) {
    cell.dataset.heading = headings[cell.cellIndex].textContent;
  }
  table.classList.add("folding");
  return table;
}

const foldingTable = (headings, rows) => makeFolding(fillTable(element("table"), headings, rows));

function stateBadge(attempt) {
  const state = attemptState(attempt);
  return userText(state, { class: "attempt-state", "data-state": state.toLowerCase() });
}

// A table with a row for each attempt. `control` makes the link or button that opens one, from the
// attempt and the element with its title.
function attemptsTable(attempts, control) {
  const rows = attempts.map((attempt) => {
    const title = attemptTitle(attempt);
    const names = [control(attempt, userText(title))];
    if (title !== attempt.allocation_id) {
      names.push(userText(attempt.allocation_id, { class: "attempt-id" }));
    }
    return [
      names,
      stateBadge(attempt),
      userText(attempt.username),
      userText(attempt.resource_pool),
      element("time", null, stepTime(attempt.began)),
      stepLength(attempt.wait) || "unknown",
      stepLength(attempt.hold),
    ];
  });
  return foldingTable(["Task", "State", "User", "Pool", "Began", ">Waited", ">Held"], rows);
}

function attemptTags(texts) {
  return texts.map((text) => userText(text, { class: "attempt-tag" }));
}

function nodeTags(nodes) {
  const tags = attemptTags(nodes.slice(0, MAX_NODES_IN_DETAILS));
  const others = nodes.slice(MAX_NODES_IN_DETAILS);
  if (!others.length) return tags;
  const summary = element("summary", null, `and ${formatNumber(others.length)} more`);
  return [...tags, element("details", null, summary, userText(others.join(", ")))];
}

// An attempt's measurements by their titles, each with its share of what was held. Null is unknown.
function measurementTexts({ used, efficiency }) {
  const percent = (share) => formatPercent(100 * share);
  const written = (name, format, resource) => {
    if (!(name in used)) return null;
    const share = resource in efficiency ? ` (${percent(efficiency[resource])})` : "";
    return format(used[name]) + share;
  };
  return {
    "CPU time": written("cpu_seconds", formatDuration, "cpu"),
    "Peak memory": written("peak_memory", (peak) => `${formatNumber(peak)} GiB`, "memory"),
    "GPU utilisation": written("gpu_utilisation", percent),
    Energy: written("energy_joules", (joules) => `${formatNumber(joules / 3.6e6)} kWh`),
    "Time limit": written("time_limit_seconds", formatDuration),
  };
}

// A list of those of an attempt's fields that have a value.
function attemptFields(attempt, addressOfTask) {
  const text = (value) => (value === null ? [] : [userText(String(value))]);
  const pairs = (mapping) => attemptTags(Object.entries(mapping).map((pair) => pair.join("=")));
  const task = (id) => {
    const href = id !== null && addressOfTask?.(attempt.source, id);
    return href ? [element("a", { href }, userText(id))] : text(id);
  };
  const fields = {
    Name: text(attempt.name),
    Task: task(attempt.task_id),
    Allocation: text(attempt.allocation_id),
    Parent: task(attempt.parent_id),
    Source: text(attempt.source),
    User: text(attempt.username),
    Pool: text(attempt.resource_pool),
    Project: text(attempt.project),
    Slots: text(attempt.slots),
    Resources: pairs(attempt.resources),
    Labels: pairs(attempt.labels),
    Nodes: nodeTags([...attempt.nodes].sort(compareNames)),
    "Blocked by": text(attempt.blocked_by),
    Eligible: text(attempt.eligible_time && stepTime(attempt.eligible_time)),
  };
  for (const [name, value] of Object.entries(measurementTexts(attempt))) fields[name] = text(value);
  const list = element("dl", { class: "attempt-fields" });
  for (const [name, content] of Object.entries(fields)) {
    if (!content.length) continue;
    list.append(element("div", null, element("dt", null, name), element("dd", null, ...content)));
  }
  return list;
}

function stepEnd(step) {
  if (step.end === null) return "open";
  const time = element("time", null, stepTime(step.end));
  if (!step.isEndInferred) return time;
  return [time, " ", element("span", { class: "assumed" }, "(inferred)")];
}

function stepsTable(attempt) {
  const rows = attempt.steps.map((step) => [
    [colourDot(step.kind.colour), userText(step.name)],
    element("time", null, stepTime(step.start)),
    stepEnd(step),
    stepLength(step),
    step.outcome && userText(step.outcome),
  ]);
  return foldingTable(["Step", "Start", "End", ">Length", "Outcome"], rows);
}

// All that is known of an attempt: its fields, its steps and its notes. On a page where tasks have
// addresses, `addressOfTask` gives one from a source and an id, or null for no link.
function attemptDetails(attempt, addressOfTask) {
  return element(
    "div",
    { class: "attempt-details" },
    attemptFields(attempt, addressOfTask),
    attempt.steps.length ? stepsTable(attempt) : null,
    ...attempt.notes.map((note) => element("p", { class: "quiet" }, note)),
  );
}
