// The paged list of the jobs that are open in a snapshot.

const OPEN_STATE_TONES = { running: "good", pending: "warning", blocked: "info", silent: "plain" };

// How many jobs the list has on all of its pages.
function openJobCount({ counts }, params) {
  return params.has("state") ? counts[params.get("state")] : sum(Object.values(counts));
}

function drawOpenJobs(snapshot, params) {
  byId("now-jobs-section").hidden = !snapshot.pools.length;
  drawOpenStateLinks(snapshot, params);
  drawOpenJobsUser(params.get("user"));
  setText("now-whose", whoseJobsInWords());

  const headings = ["Job", "State", "User", "Project", "Pool", ">Slots", "Resources", ">For"];
  const rows = snapshot.jobs.map((job) => openJobRow(job, snapshot));
  fillTable(byId("now-jobs"), headings, rows).hidden = !rows.length;
  byId("now-no-jobs").replaceChildren(
    rows.length ? "" : emptyState("No jobs", "None that you may see fits what you have chosen."),
  );
  fillAddressPager("now-pager", params, openJobCount(snapshot, params), snapshot.page_size);
}

function drawOpenStateLinks({ counts }, params) {
  const link = (state, count) => {
    const attributes = {
      id: `now-state-${state ?? "all"}`,
      href: addressOf("now", changedParams({ state, page: null })),
      "aria-current": params.get("state") === state,
    };
    const name = capitalised(state ?? "all");
    return element("a", attributes, `${name} `, element("b", null, formatNumber(count)));
  };
  const links = [
    link(null, sum(Object.values(counts))),
    link("running", counts.running),
    link("pending", counts.pending),
  ];
  for (const state of ["blocked", "silent"]) {
    if (counts[state] || params.get("state") === state) links.push(link(state, counts[state]));
  }
  byId("now-states").replaceChildren(...links);
}

// Shows whom the list is narrowed to, as a chip that widens the list again.
function drawOpenJobsUser(username) {
  byId("now-user-filter").replaceChildren();
  if (username === null) return;
  const attributes = {
    id: "now-all-users",
    class: "holder",
    href: addressOf("now", changedParams({ user: null, page: null })),
    title: "Show the jobs of all users",
  };
  byId("now-user-filter").append(element("a", attributes, userText(username), "×"));
}

function whoseJobsInWords() {
  if (seesEveryonesJobs()) return "";
  const whose = isManager() ? "your jobs and those of your units" : "your jobs";
  return `Only ${whose} are listed. The figures above count everyone's.`;
}

function openJobRow(job, snapshot) {
  const link = taskLink(job.allocation_id, job.source);
  link.id = `now-job-${encodeURIComponent(JSON.stringify([job.source, job.allocation_id]))}`;
  const seconds = (Date.parse(snapshot.at) - Date.parse(job.since)) / 1000;
  const state = job.blocked_by ? `${job.state}: ${job.blocked_by}` : job.state;
  return [
    [link, job.name && userText(job.name, { class: "quiet" })],
    pill(capitalised(state), OPEN_STATE_TONES[job.state]),
    [colourDot(holderColour(job.username)), userText(job.username)],
    userText(job.project ?? ""),
    userText(job.resource_pool, { title: `Of the source ${job.source}` }),
    formatNumber(job.slots),
    userText(jobNeedsInWords(job.resources)),
    job.since === null ? "unknown" : formatDuration(seconds),
  ];
}
