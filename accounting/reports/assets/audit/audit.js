// What looks wrong in a report's records.

function drawAudit() {
  const counts = Object.entries(data.findingCounts)
    .map(([kind, count]) => `${formatNumber(count)} ${kind}`)
    .join(", ");
  let note = counts
    ? `Findings among the records of this report: ${counts}.`
    : "No record of this report looks wrong.";
  if (sum(Object.values(data.findingCounts)) > data.findings.length) {
    note += " The first of each kind are below.";
  }
  setText("audit-note", `${note} “accounting verify” also recounts the stored totals.`);
  const items = data.findings.map((finding) =>
    element(
      "li",
      null,
      `${finding.severity}, ${finding.kind}: `,
      userText(`${finding.source}/${finding.allocation_id}`),
      `. ${finding.message}`,
    ),
  );
  byId("findings").replaceChildren(...items);
}
