// What looks wrong in a report's days, and what was and was not checked.

const inWords = (phrases) => new Intl.ListFormat("en-GB").format(phrases);

// One finding, with its day and its source or allocation if it has them.
function findingItem(finding) {
  const place = [finding.source, finding.allocation_id].filter(Boolean).join("/");
  return element(
    "li",
    null,
    finding.date && element("span", { class: "quiet" }, `${finding.date} `),
    place && userText(place),
    place && ": ",
    finding.message,
  );
}

// The listed findings of one kind, of which there are `count`, and what to do about them.
function findingsOfKind(kind, count) {
  const listed = data.findings.filter((finding) => finding.kind === kind);
  const [{ severity, advice }] = listed;
  const items = listed.map(findingItem);
  if (count > listed.length) {
    items.push(element("li", null, `And ${formatNumber(count - listed.length)} more.`));
  }
  return element(
    "div",
    { class: `finding ${severity}` },
    element("h3", null, `${capitalised(severity)}: ${kind} (${formatNumber(count)})`),
    element("ul", null, ...items),
    element("p", { class: "quiet" }, `What to do: ${advice}`),
  );
}

function drawAudit() {
  const counts = Object.entries(data.findingCounts);
  const found = counts.map(([kind, count]) => `${formatNumber(count)} ${kind}`).join(", ");
  const result = found ? `Found: ${found}.` : "These checks found nothing.";
  setText("audit-note", `Checked: ${inWords(data.checked)}. ${result}`);
  setText(
    "audit-limits",
    `Not checked: ${inWords(data.unchecked)}. “accounting verify” checks those too.`,
  );
  byId("findings").replaceChildren(...counts.map(([kind, count]) => findingsOfKind(kind, count)));
}
