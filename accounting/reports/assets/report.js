// The report's headline figures and notes, and starting its parts.

function drawHeadlines() {
  const total = data.tree[0][4];
  const card = (title, value, ...more) =>
    el("div", null, el("dt", null, named(title)), el("dd", null, value), ...more);
  const hours = resources.map((resource) => {
    const [recorded, assumed] = measured(resource)(total);
    return card(
      titleOf(resource),
      number(recorded),
      assumed > 0 && el("dd", { class: "assumed" }, `+ ${number(assumed)} assumed`),
    );
  });
  const utilisation = data.totals
    .filter((it) => it.utilisation !== null && ["slots", "gpu"].includes(it.resource))
    .map((it) =>
      card(
        `${unitOf(it.resource)} utilisation`,
        `${(100 * it.utilisation).toFixed(1)}%`,
        el("dd", { class: "quiet" }, `${number(it.idle_hours)} hours idle`),
      ),
    );
  const waits = data.waits?.waits
    ? [
        card("Median wait", duration(data.waits.median_seconds)),
        card("90th percentile wait", duration(data.waits.p90_seconds)),
      ]
    : [];
  const cost = data.cost === null ? [] : [card("Cost", data.cost)];
  const cards = [
    card("Allocations", number(total[0])),
    ...hours,
    ...utilisation,
    ...waits,
    ...cost,
  ];
  byId("headlines").replaceChildren(...cards);
  // Rows of even length, with up to six in each.
  const across = Math.ceil(cards.length / Math.ceil(cards.length / 6));
  byId("headlines").style.setProperty("--across", across);
}

function drawAudit() {
  const counts = Object.entries(data.findingCounts)
    .map(([kind, n]) => `${number(n)} ${kind}`)
    .join(", ");
  const found = counts
    ? `Findings among the records of this report: ${counts}.`
    : "No record of this report looks wrong.";
  const some =
    Object.values(data.findingCounts).reduce((a, b) => a + b, 0) > data.findings.length
      ? " The first of each kind are below."
      : "";
  say("audit-note", `${found}${some} “accounting verify” also recounts the stored totals.`);
  const lines = data.findings.map((it) =>
    el(
      "li",
      null,
      `${it.severity}, ${it.kind}: `,
      named(`${it.source}/${it.allocation_id}`),
      `. ${it.message}`,
    ),
  );
  byId("findings").replaceChildren(...lines);
}

function drawFigures() {
  drawHeadlines();
  drawPivot();
  drawTree();
}

say(
  "subtitle",
  [
    [...new Set([data.first, data.last])].join(" to "),
    data.zone,
    `as of ${localTime(data.asOf)}`,
    ...data.filters,
  ].join(" · "),
);
byId("notes").replaceChildren(...data.notes.map((note) => el("li", null, note)));
byId("notes").hidden = !data.notes.length;
if (data.tree[0][4][0]) {
  byId("assumptions-section").hidden = !hasUnsized;
  say(
    "unsized",
    `Allocations whose resources are unknown were held for ${number(data.tree[0][4][1] / 3600)} hours. Say what each had. Assumed hours are always shown apart from recorded ones.`,
  );
  for (const name of ASSUMABLE) byId(`assume-${name}`).addEventListener("input", drawFigures);
  setUpPivot();
  drawFigures();
  setUpCharts();
  drawAudit();
} else {
  for (const part of document.querySelectorAll("section")) part.hidden = true;
}
