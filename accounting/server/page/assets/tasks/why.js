// Why an attempt waits or waited: the verdict, and then the evidence.

// Each verdict of docs/why.md in plain words: while the wait goes on, and for a moment in the past.
const VERDICT_WORDS = {
  blocked: { tone: "info", present: "It may not start yet", past: "It was not allowed to start" },
  "too-large": {
    tone: "bad",
    present: "It asks for more than the pool can give",
    past: "It asked for more than the pool could give",
  },
  "pool-full": { tone: "warning", present: "The pool is full", past: "The pool was full" },
  overtaken: {
    tone: "warning",
    present: "Later requests have gone first",
    past: "Later requests went first",
  },
  "behind-others": {
    tone: "warning",
    present: "Earlier requests are ahead of it",
    past: "Earlier requests were ahead of it",
  },
  room: {
    tone: "info",
    present: "There is room, so something else holds it back",
    past: "There was room, so something else held it back",
  },
  "unknown-capacity": {
    tone: "plain",
    present: "The pool's capacity is unknown",
    past: "The pool's capacity is unknown",
  },
  "not-waiting": { tone: "good", present: "It is not waiting", past: "It was not waiting" },
  "unknown-wait": { tone: "plain", present: "Its wait is unknown", past: "Its wait is unknown" },
};

// A text or an `Element` of server/page/diagnosis.py, for the page. `source` is the attempt's.
function diagnosisNode(content, source) {
  if (typeof content === "string") return content;
  const { tag, children, is_number: isNumber } = content;
  if (tag === "code") return element("code", null, userText(children.join("")));
  const nodes = children.map((child) => diagnosisNode(child, source));
  const node = element(tag, isNumber ? { class: "number" } : null, ...nodes);
  if (tag !== "table") return node;
  if (node.querySelector("th").textContent === "Allocation") setUpRivalsTable(node, source);
  return element("div", { class: "sideways", tabindex: 0 }, node);
}

// Links the ids in a table of other allocations. One that the reader may not see comes with no id.
function setUpRivalsTable(table, source) {
  makeFolding(table);
  for (const id of table.querySelectorAll("td:first-child > code")) {
    id.replaceWith(taskLink(id.textContent, source));
  }
}

// Links to the moment of a verdict in the view Now, and to the facts that the tables leave out.
function verdictLinks(attempt, { at, resource }) {
  const { source, resource_pool: pool, allocation_id: id } = attempt;
  const link = (href, text) => element("a", { class: "button", href }, text);
  return element(
    "div",
    { class: "controls" },
    at && link(addressOf("now", { source, pool, resource, at }), "See the pool at that moment"),
    link(apiAddress("v1/why", { id, source, at }), "All facts as JSON"),
  );
}

function drawDiagnosis(attempt, diagnosis, isAboutThePresent) {
  const nodes = (contents) => contents.map((content) => diagnosisNode(content, attempt.source));
  const { tone, present, past } = VERDICT_WORDS[diagnosis.verdict];
  const verdict = element(
    "div",
    { id: "task-verdict", class: tone, "data-verdict": diagnosis.verdict },
    element("h3", null, isAboutThePresent ? present : past),
    ...nodes(diagnosis.explanation),
    verdictLinks(attempt, diagnosis),
  );
  const sections = diagnosis.evidence.map(({ heading, blocks }) =>
    element("div", null, element("h3", null, ...nodes(heading)), ...nodes(blocks)),
  );
  const evidence = element("div", { id: "task-evidence" }, ...sections);
  byId("task-diagnosis").replaceChildren(verdict, evidence);
  if (diagnosis.at) byId("task-why-moment").value = localTime(Date.parse(diagnosis.at));
}

function fillWhyForm({ attempts }, picked) {
  const options = attempts.map(({ allocation_id: id }, index) => option(id, `${index + 1}: ${id}`));
  const select = byId("task-why-attempt");
  select.replaceChildren(...options);
  select.value = picked.allocation_id;
  select.parentElement.hidden = attempts.length === 1;
  byId("task-why-moment").value = "";
}

// Asks about one attempt's wait, at the moment `at` of the address. With null, the server chooses.
async function showTaskWait(task, attempt, at, signal) {
  const isPending = ["pending", "blocked"].includes(attemptState(attempt));
  setText("task-why-heading", isPending ? "Why it waits" : "Why it waited");
  fillWhyForm(task, attempt);
  const question = { id: attempt.allocation_id, source: attempt.source, at };
  const diagnosis = await askForPartOfTask("task-diagnosis", "page/why", question, signal);
  if (diagnosis) drawDiagnosis(attempt, diagnosis, isPending && !at);
}

byId("task-why-attempt").addEventListener("change", (event) => {
  navigate("tasks", changedParams({ attempt: event.target.value, at: null }));
});
// The server takes a time with no offset to be in the ledger's zone.
byId("task-why-form").addEventListener("submit", (event) => {
  event.preventDefault();
  navigate("tasks", changedParams({ at: byId("task-why-moment").value }));
});
