// The view Money: the budgets and a statement, or else one line of that statement.

async function showMoney(params, signal) {
  const isOfOneLine = params.has("line");
  byId("money-overview").hidden = isOfOneLine;
  byId("charge").hidden = !isOfOneLine;
  if (isOfOneLine) await showCharge(params, signal);
  else await Promise.all([showBudgets(params, signal), showStatement(params, signal)]);
}

byId("statement-month").addEventListener("change", ({ target }) => {
  navigate("money", changedParams({ month: target.value, page: null }));
});
registerView({ name: "money", show: showMoney, hasCharts: false });
