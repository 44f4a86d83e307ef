// The list under a timeline's chart, which has in words what the chart has in bars.

const ATTEMPTS_ON_A_PAGE = 20;

// The list, in `node`, a page at a time. `onPick` is called with the attempt that the reader picks.
class AttemptList {
  #table = element("div");
  #position = element("span", { class: "quiet" });
  #previous = element("button", { type: "button", onclick: () => this.#turn(-1) }, "Previous page");
  #next = element("button", { type: "button", onclick: () => this.#turn(1) }, "Next page");
  #pager = element("div", { class: "pager" }, this.#position, this.#previous, this.#next);
  #onPick;
  #attempts = [];
  #first = 0; // The index of the first attempt on the page.
  #buttons = new Map(); // Of the attempts on the page.
  #selected = null;

  constructor(onPick) {
    this.#onPick = onPick;
    this.node = element("div", { id: "timeline-list" }, this.#table, this.#pager);
  }

  show(attempts) {
    this.#attempts = attempts;
    this.#first = 0;
    this.#draw();
  }

  // Marks an attempt, and turns to its page if it is listed. With null, none is marked.
  select(attempt) {
    this.#selected = attempt;
    const index = this.#attempts.indexOf(attempt);
    if (index >= 0 && !this.#buttons.has(attempt)) {
      this.#first = index - (index % ATTEMPTS_ON_A_PAGE);
      this.#draw();
    }
    this.#markSelected();
  }

  #turn(pages) {
    this.#first += pages * ATTEMPTS_ON_A_PAGE;
    this.#draw();
    // A button that is disabled loses the focus.
    if (this.#next.disabled) this.#previous.focus();
    if (this.#previous.disabled) this.#next.focus();
  }

  #draw() {
    const total = this.#attempts.length;
    const end = Math.min(this.#first + ATTEMPTS_ON_A_PAGE, total);
    this.#buttons.clear();
    const button = (attempt, title) => {
      const onclick = (event) => this.#onPick(attempt, event.currentTarget);
      this.#buttons.set(attempt, element("button", { type: "button", onclick }, title));
      return this.#buttons.get(attempt);
    };
    this.#table.replaceChildren(attemptsTable(this.#attempts.slice(this.#first, end), button));
    this.#markSelected();

    const [from, to, of] = [this.#first + 1, end, total].map(formatNumber);
    this.#position.textContent = `${from} to ${to} of ${of}`;
    this.#previous.disabled = this.#first === 0;
    this.#next.disabled = end === total;
    this.#pager.hidden = total <= ATTEMPTS_ON_A_PAGE;
    this.node.hidden = total === 0;
  }

  #markSelected() {
    for (const [attempt, button] of this.#buttons) {
      button.setAttribute("aria-current", attempt === this.#selected);
    }
  }
}
