// A card for each budget: how much is used and left, and when that runs out.

const BUDGETS_AT_FIRST = 6;
const BUDGETS_LIFETIME_MS = 60_000;

// Counting the budgets takes long, so they are not asked for again with each page of a statement.
let budgetsRead = { budgets: [], at: 0 };

async function showBudgets(params, signal) {
  if (Date.now() - budgetsRead.at >= BUDGETS_LIFETIME_MS) {
    budgetsRead = { budgets: await ask("page/budgets", null, signal), at: Date.now() };
  }
  const { budgets } = budgetsRead;
  const showsAll = params.has("budgets");
  const cards = (showsAll ? budgets : budgets.slice(0, BUDGETS_AT_FIRST)).map(budgetCard);
  byId("budgets").replaceChildren(...(cards.length ? cards : [noBudgetsState()]));
  byId("budgets-csv").hidden = !budgets.length;

  const toggle = byId("budgets-toggle");
  toggle.parentElement.hidden = budgets.length <= BUDGETS_AT_FIRST;
  toggle.textContent = showsAll ? "Show fewer" : `Show all ${formatNumber(budgets.length)}`;
  toggle.href = addressOf("money", changedParams({ budgets: showsAll ? null : "all" }));
  byId("budgets-section").hidden = false;
}

function noBudgetsState() {
  if (!isAdministrator()) {
    return emptyState(
      "No budgets",
      "None names you, or lies under a unit that you manage. Your jobs may count against others.",
    );
  }
  const command = element("code", null, "accounting billing load --budgets FILE");
  return emptyState("No budgets", "Load some with ", command);
}

// How a budget stands, as the `text` and `tone` of a pill.
function budgetOutlook(budget) {
  if (!budget.is_current) {
    const hasEnded = budget.last_day < profile.today;
    return { text: hasEnded ? "Ended" : "Not begun", tone: "plain" };
  }
  if (budget.is_used_up) return { text: "Used up", tone: "bad" };
  if (budget.runs_out_on) return { text: `Runs out ${budget.runs_out_on}`, tone: "warning" };
  return { text: "Lasts to its end", tone: "good" };
}

function budgetCard(budget) {
  const { text, tone } = budgetOutlook(budget);
  const measure = budget.resource ? `${budget.resource}-hours` : (budget.currency ?? "");
  const isOver = budget.left.startsWith("-");
  const share = budget.percent_used === null ? "" : ` (${formatNumber(budget.percent_used)}%)`;
  const title = element("h3", null, ...payerNames(budget));
  return element(
    "article",
    { class: "budget" },
    element("div", { class: "view-heading" }, title, pill(text, tone)),
    element(
      "p",
      { class: "left" },
      element("strong", null, budget.left.replace("-", "")),
      " ",
      userText(measure),
      isOver ? " over" : " left",
    ),
    meterBar((budget.percent_used ?? 100) / 100, tone),
    element("p", { class: "used" }, `${budget.used} of ${budget.granted} used${share}`),
    element("p", { class: "quiet" }, `${budget.first_day} to ${budget.last_day}`),
    ...budget.notes.map((note) => element("p", { class: "note" }, note)),
  );
}

// Whose a budget or a line is, as texts and elements: "project phys · user ada".
function payerNames({ unit, project, username }) {
  const names = [];
  for (const [kind, name] of Object.entries({ unit, project, user: username })) {
    if (!name) continue;
    const label = names.length ? ` · ${kind} ` : `${capitalised(kind)} `;
    names.push(element("span", { class: "quiet" }, label), userText(name));
  }
  return names.length ? names : ["Everyone"];
}
