// A whole timeline: its controls, its chart, its list and its panel. A page has at most one.

const TIMELINE_TYPING_PAUSE_MS = 200;
const TIMELINE_HINT = "Pick a bar or a row for its details. Arrow keys step through the chart.";

// Those of some attempts that a search finds.
function attemptsMatching(attempts, search) {
  const text = search.toLowerCase();
  // A Ray object's id is that of the task which made it, and an index.
  const id = /^[0-9a-f]{56}$/.test(text) ? text.slice(0, 48) : text;
  return attempts.filter(
    (attempt) =>
      attempt.task_id.toLowerCase().startsWith(id) ||
      attempt.allocation_id.toLowerCase().startsWith(id) ||
      attempt.name?.toLowerCase().includes(text),
  );
}

// The timeline, in `node`. `addressOfTask` is as for `attemptDetails`.
class TimelineViewer {
  #chart = new LaneChart((attempt) => this.#select(attempt));
  #list = new AttemptList((attempt, button) => this.#pickFromList(attempt, button));
  #panel;
  #lanes = element("select", { id: "timeline-lanes" });
  #search = element("input", {
    id: "timeline-search",
    type: "search",
    placeholder: "An id, its beginning, a name, or a Ray object id",
  });
  #status = element("p", { id: "timeline-status", class: "quiet", role: "status" });
  #timeline;
  #attempts = []; // In the order of their starts.
  #matches = null; // Null while the search box is empty.
  #selected = null;
  #opener = null; // What had the focus when the selected attempt was picked.
  #redrawTimer;

  constructor(addressOfTask) {
    this.#panel = new AttemptPanel(() => this.#closePanel(), addressOfTask);
    const parts = [this.#chart.node, this.#list.node, this.#panel.node];
    this.node = element("div", { id: "timeline" }, this.#controls(), this.#status, ...parts);
    this.#listenToKeys();
  }

  // Draws what reports/timeline.py gives a page. It must have an attempt, and `node` must be shown.
  show(timeline) {
    this.#timeline = timeline;
    this.#attempts = timeline.tasks.map(readAttempt).map(drawnAttempt);
    const compareIds = (a, b) => compareNames(a.allocation_id, b.allocation_id);
    this.#attempts.sort((a, b) => a.start - b.start || compareIds(a, b));
    this.#lanes.value = timeline.lanes;
    this.#arrange();
    this.#showAll();
  }

  #controls() {
    const options = Object.keys(LANE_NAMES).map((lanesBy) => option(lanesBy));
    fillSelect(this.#lanes, options, () => {
      this.#arrange();
      this.#viewMatches();
      if (this.#selected && this.#matches) this.#chart.viewAttempts([this.#selected]);
      this.#draw();
    });
    // The list follows each key. The chart is slower to draw, and waits for a pause.
    this.#search.addEventListener("input", () => {
      this.#findMatches();
      clearTimeout(this.#redrawTimer);
      this.#redrawTimer = setTimeout(() => this.#drawAndReveal(), TIMELINE_TYPING_PAUSE_MS);
    });
    const button = (text, onclick) => element("button", { type: "button", onclick }, text);
    return element(
      "div",
      { class: "controls" },
      element("label", null, "Lanes", this.#lanes),
      element("label", { class: "wide" }, "Search the timeline", this.#search),
      button("Previous", () => this.#step(-1)),
      button("Next", () => this.#step(1)),
      button("Show all", () => this.#showAll()),
    );
  }

  #listenToKeys() {
    this.#search.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.#step(event.shiftKey ? -1 : 1);
    });
    const moves = {
      ArrowLeft: () => this.#step(-1),
      ArrowRight: () => this.#step(1),
      Home: () => this.#moveTo(this.#listed.at(0)),
      End: () => this.#moveTo(this.#listed.at(-1)),
    };
    const { frame } = this.#chart;
    frame.tabIndex = 0;
    frame.setAttribute("role", "application");
    frame.setAttribute("aria-label", "Waits, holds and phases. Left and right step through them.");
    frame.addEventListener("keydown", (event) => {
      if (!moves[event.key] || event.altKey || event.metaKey) return;
      event.preventDefault();
      moves[event.key]();
    });
  }

  get #listed() {
    return this.#matches ?? this.#attempts;
  }

  #arrange() {
    const { maxNodes, zone } = this.#timeline;
    this.#chart.setLanes(arrangeLanes(this.#attempts, this.#lanes.value, maxNodes), zone);
  }

  #draw() {
    clearTimeout(this.#redrawTimer);
    this.#chart.draw();
  }

  // Draws the chart, and scrolls to the bar of the selected attempt if there is one.
  #drawAndReveal() {
    this.#draw();
    this.#panel.keepClearOf(this.#chart.outline);
  }

  #showAll() {
    this.#search.value = "";
    this.#findMatches();
    this.#draw();
  }

  // Follows the search box. A lone match is opened at once, and any other details are closed.
  #findMatches() {
    const search = this.#search.value.trim();
    this.#matches = search ? attemptsMatching(this.#attempts, search) : null;
    this.#chart.setMatches(this.#matches);
    this.#viewMatches();
    this.#list.show(this.#listed);
    this.#select(this.#matches?.length === 1 ? this.#matches[0] : null);
  }

  #viewMatches() {
    if (this.#matches?.length) this.#chart.viewAttempts(this.#matches);
    else this.#chart.viewAllRows(this.#timesAskedFor());
  }

  // The times that the chart opens on, or null for all of them. Bars that reach beyond them are
  // whole, and the slider leads there.
  #timesAskedFor() {
    const [since, until] = this.#timeline.range;
    if (!since && !until) return null;
    const start = since ?? this.#attempts[0].start;
    const end = until ?? Math.max(...this.#attempts.map((attempt) => attempt.end));
    return { start: wallTime(start / 1000), end: wallTime(end / 1000) };
  }

  // Moves to the next listed attempt, or with -1 to the one before. After the last comes the first.
  #step(direction) {
    const index = this.#listed.indexOf(this.#selected);
    if (index < 0) this.#moveTo(this.#listed.at(direction > 0 ? 0 : -1));
    else this.#moveTo(this.#listed.at((index + direction) % this.#listed.length));
  }

  #moveTo(attempt) {
    if (!attempt) return;
    this.#zoomInOn(attempt);
    this.#drawAndReveal();
  }

  #pickFromList(attempt, button) {
    this.#zoomInOn(attempt);
    this.#draw();
    this.#panel.keepClearOf(button);
  }

  #zoomInOn(attempt) {
    this.#chart.viewAttempts([attempt]);
    this.#select(attempt);
  }

  #select(attempt) {
    this.#selected = attempt;
    this.#opener = document.activeElement;
    this.#panel.show(attempt);
    this.#chart.select(attempt);
    this.#list.select(attempt);
    this.#status.replaceChildren(...this.#statusWords());
  }

  #closePanel() {
    if (this.#panel.node.contains(document.activeElement)) {
      this.#opener.focus({ preventScroll: true });
    }
    this.#select(null);
  }

  // How many attempts match, and which is selected. A screen reader says this on each change.
  #statusWords() {
    const [listed, total] = [this.#listed.length, this.#attempts.length].map(formatNumber);
    const count = this.#matches ? `${listed} of ${total} allocations match. ` : "";
    const index = this.#listed.indexOf(this.#selected);
    if (index < 0) return [count || TIMELINE_HINT];
    const { allocation_id: id, wait, hold } = this.#selected;
    return [
      `${count}Number ${formatNumber(index + 1)} of ${listed}: `,
      userText(id),
      wait ? `, waited ${stepLength(wait)}` : "",
      hold ? `, held ${stepLength(hold)}` : "",
      ".",
    ];
  }
}
