// A month's statement: the tree of units with their totals, and the lines under the chosen one.

const statementMonth = (params) => params.get("month") ?? profile.months[0]?.period;

// The address of the view for a month, with more changes. It begins at the first page.
function statementAddress(month, changes) {
  return addressOf("money", changedParams({ month, line: null, page: null, ...changes }));
}

async function showStatement(params, signal) {
  const month = statementMonth(params);
  const hasStatements = profile.currency !== null && month !== undefined;
  byId("statement-controls").hidden = !hasStatements;
  byId("no-statement").replaceChildren(hasStatements ? "" : noStatementState());
  if (!hasStatements) return;

  const monthOptions = profile.months.map(({ period, is_closed: isClosed }) =>
    option(period, `${period} (${isClosed ? "closed" : "draft"})`),
  );
  offerChoices(byId("statement-month"), [...monthOptions, option(month)], month);
  let statement;
  try {
    const question = { month, ...paramsNamed(["unit", "page"], params) };
    statement = await ask("page/statement", question, signal);
  } catch (error) {
    // The last statement must not be read as this month's.
    if (!signal.aborted) byId("statement").hidden = byId("statement-csv").hidden = true;
    throw error;
  }
  if (turnToLastPage(params, statement.line_count, statement.page_size)) return;
  // A reply never repeats the unit that was asked for, which may be someone else's.
  const unit = params.get("unit")?.split(PATH_SEPARATOR).at(-1) || null;
  keepingFocus(() => drawStatement({ ...statement, unit }, params));
}

function noStatementState() {
  if (profile.currency !== null) return emptyState("No statements yet", "Nothing has been used.");
  const advice = ["The ledger has no rates, so nothing has a price."];
  if (isAdministrator()) {
    advice.push(" Load some with ", element("code", null, "accounting billing load --rates FILE"));
  }
  return emptyState("No statements", ...advice);
}

function drawStatement(statement, params) {
  byId("statement-units").hidden = !statement.tree.units.length && statement.unit === null;
  byId("statement-units").replaceChildren(
    element("ul", null, statementBranch(statement.tree, statement)),
  );
  byId("statement-title").replaceChildren(
    userText(statement.unit ?? branchName(statement.tree)),
    statement.is_draft ? pill("Draft", "warning") : pill("Closed", "good"),
  );
  setText("statement-standing", [statement.number, statement.standing].filter(Boolean).join(" · "));
  setText("statement-total", statement.total);
  setText("statement-currency", statement.currency);
  setListItems("statement-remarks", statement.remarks);
  drawStatementLines(statement, params);
  offerStatementCsv(statement);
  byId("statement").hidden = false;
}

// What a place in the tree is called. Only an administrator's root has the lines of all units.
function branchName(branch) {
  if (branch.unit !== null || isAdministrator()) return branch.name;
  return isManager() ? "All you may see" : "Your charges";
}

// A unit of the tree as an item of a list, with those under it.
function statementBranch(branch, statement, above = []) {
  const path = [...above, branch.unit];
  const attributes = {
    id: `statement-unit-${encodeURIComponent(JSON.stringify(path))}`,
    href: statementAddress(statement.period, { unit: branch.unit }),
    "aria-current": branch.unit === statement.unit,
  };
  const total = element("b", null, branch.total);
  const link = element("a", attributes, userText(branchName(branch)), total);
  if (!branch.units.length) return element("li", null, link);

  const below = branch.units.map((unit) => statementBranch(unit, statement, path));
  if (branch.has_own_lines) {
    const name = element("span", null, branch.unit === null ? "In no unit" : "Its own lines");
    const rest = element("div", { class: "quiet" }, name, element("b", null, branch.own_total));
    below.push(element("li", null, rest));
  }
  return element("li", null, link, element("ul", null, ...below));
}

function drawStatementLines(statement, params) {
  const headings = ["Line", "Project", "User", "Pool", "For", ">Hours", ">Price", ">Amount"];
  const rows = statement.lines.map(statementRow);
  fillTable(byId("statement-lines"), headings, rows).hidden = !rows.length;
  byId("statement-no-lines").replaceChildren(
    rows.length ? "" : emptyState("No charges", "This has no lines that you may see."),
  );
  fillAddressPager("statement-pager", params, statement.line_count, statement.page_size);
}

function statementRow(line) {
  const link = element(
    "a",
    {
      id: `statement-line-${line.line}`,
      href: statementAddress(line.period, { line: line.line }),
      title: "Show the jobs behind this line",
    },
    `Line ${line.line}`,
  );
  const purpose = line.purpose && element("div", { class: "assumed" }, userText(line.purpose));
  return [
    link,
    userText(line.project ?? ""),
    userText(line.username ?? ""),
    userText(line.resource_pool ?? ""),
    [userText(line.resource ?? line.unit ?? ""), purpose],
    line.hours,
    line.unit_price,
    line.amount,
  ];
}

// A unit's own file is for those who manage it. Anyone else gets all their lines of the month.
function offerStatementCsv({ period, unit, line_count: lineCount }) {
  const hasOwnFile = isAdministrator() || profile.units.includes(unit);
  const question = { month: period, unit: hasOwnFile ? unit : null, format: "csv" };
  const link = byId("statement-csv");
  link.href = apiAddress("v1/statements", question);
  link.textContent = unit === null || hasOwnFile ? "Download CSV" : "Whole month as CSV";
  link.hidden = !lineCount;
}
