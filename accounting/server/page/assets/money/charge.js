// One line of a statement, and the jobs that it is made of.

// A job's part of a line is not rounded to the currency's cents, as the line is.
const formatShare = new Intl.NumberFormat("en", {
  minimumFractionDigits: 4,
  maximumFractionDigits: 4,
  signDisplay: "negative",
}).format;

async function showCharge(params, signal) {
  const month = statementMonth(params);
  byId("charge-back").href = statementAddress(month ?? null);
  const isNewLine = byId("charge-results").dataset.line !== `${month}/${params.get("line")}`;
  if (isNewLine) byId("charge-results").hidden = true;

  const question = { month, ...paramsNamed(["line", "page"], params) };
  const explained = await ask("page/line", question, signal);
  if (turnToLastPage(params, explained.job_count, explained.page_size)) return;
  drawChargeHeading(explained);
  keepingFocus(() => drawChargeJobs(explained, params));
  drawChargeEntries(explained.entries);
  byId("charge-results").dataset.line = `${month}/${params.get("line")}`;
  byId("charge-results").hidden = false;
  // The link that led here is hidden now, and has lost the focus.
  if (!document.activeElement.checkVisibility() || document.activeElement === document.body) {
    byId("charge-title").focus();
  }
}

function drawChargeHeading({ line, job_count: jobCount }) {
  const isClosed = profile.months.some((month) => month.period === line.period && month.is_closed);
  byId("charge-title").replaceChildren(
    `Line ${line.line} of ${line.period}`,
    isClosed ? pill("Closed", "good") : pill("Draft", "warning"),
  );
  const owner = payerNames({ ...line, unit: line.unit_path });
  if (line.resource_pool) owner.push(" · pool ", userText(line.resource_pool));
  byId("charge-owner").replaceChildren(...owner);
  setText("charge-purpose", line.purpose);

  const cards = [headlineCard("Amount", line.amount, cardRemark(line.currency))];
  if (line.kind !== "adjustment") {
    cards.push(
      headlineCard("Hours", line.hours, cardRemark(`of ${line.resource}`)),
      headlineCard("Price", line.unit_price, cardRemark(`${line.currency} an hour`)),
      headlineCard("Jobs", formatNumber(jobCount), cardRemark(`in ${line.usage_month}`)),
    );
  }
  byId("charge-figures").replaceChildren(...cards);
}

function drawChargeJobs(explained, params) {
  const { line, jobs, rounding } = explained;
  byId("charge-jobs-section").hidden = !jobs.length;
  const headings = ["Job", "Part of the line", ">Hours", `>Amount, ${line.currency}`];
  const lineHours = Number(line.hours.replaceAll(",", ""));
  const row = (job) => [
    [
      taskLink(job.allocation_id, job.source),
      job.cause && element("div", { class: "assumed" }, userText(job.cause)),
    ],
    meterBar(job.hours / lineHours || 0, "info"),
    formatShare(job.hours),
    formatShare(job.amount),
  ];
  fillTable(byId("charge-jobs"), headings, jobs.map(row));
  fillAddressPager("charge-pager", params, explained.job_count, explained.page_size);
  const rounded = `Only the line is rounded, which adds ${formatShare(rounding)} ${line.currency}.`;
  setText("charge-rounding", rounding ? rounded : "");
}

// What was done to the books that bears on the line. Only an administrator is sent these.
function drawChargeEntries(entries) {
  byId("charge-entries-section").hidden = !entries.length;
  const row = (entry) => [
    localTime(Date.parse(entry.time)),
    capitalised(entry.action),
    userText(entry.subject),
    userText(entry.actor),
    userText(entry.reason ?? ""),
  ];
  fillTable(byId("charge-entries"), ["When", "What", "Of", "By", "Why"], entries.map(row));
}
