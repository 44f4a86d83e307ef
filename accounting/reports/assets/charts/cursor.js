// Pointing at a step of the chart over time, and choosing one by a click, a tap or the keys.
//
// To a screen reader the chart is a slider, whose value is the chosen step's figures.

const STEPS_IN_A_LEAP = 10;

class StepCursor {
  // It takes over the chart from any earlier cursor. `onChoose` is called with each chosen step.
  constructor(history, onChoose) {
    this.history = history;
    this.onChoose = onChoose;
    this.chosen = 0;
    const frame = byId("series-frame");
    frame.setAttribute("aria-valuemax", history.steps.length);
    frame.onkeydown = (event) => this.onKey(event);
    frame.onpointermove = (event) => this.showTooltip(event);
    frame.onpointerleave = () => (byId("series-tip").hidden = true);
    frame.onclick = (event) => {
      const index = this.stepAt(event);
      if (index !== null) this.choose(index);
    };
  }

  choose(index) {
    const { steps, resource } = this.history;
    this.chosen = Math.min(Math.max(index, 0), steps.length - 1);
    const step = steps[this.chosen];
    const spoken = [`${step.name}, ${unitsOf(resource)}`, ...stepPhrases(step)].join(". ");
    byId("series-frame").setAttribute("aria-valuenow", this.chosen + 1);
    byId("series-frame").setAttribute("aria-valuetext", spoken);
    this.markChosen();
    this.onChoose(step);
  }

  onKey(event) {
    const index = {
      ArrowLeft: this.chosen - 1,
      ArrowDown: this.chosen - 1,
      ArrowRight: this.chosen + 1,
      ArrowUp: this.chosen + 1,
      PageDown: this.chosen - STEPS_IN_A_LEAP,
      PageUp: this.chosen + STEPS_IN_A_LEAP,
      Home: 0,
      End: Infinity,
    }[event.key];
    // With these, an arrow is the browser's own, such as Back.
    if (index === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.choose(index);
  }

  // The box in the window around both panels, and a function from a time to its x there. It is null
  // until the chart is drawn.
  geometry() {
    const chart = byId("series-chart");
    const panels = [...chart.querySelectorAll(PLOT_AREA)];
    const boxes = panels.map((panel) => panel.getBoundingClientRect());
    if (!boxes.length) return null;
    const [{ left, right, width }] = boxes;
    const top = Math.min(...boxes.map((box) => box.top));
    const bottom = Math.max(...boxes.map((box) => box.bottom));
    const toX = pixelScale(chart.layout.xaxis.range.map(axisTime), left, width);
    return { left, right, top, bottom, toX };
  }

  // The index of the step under a pointer, or null.
  stepAt({ clientX: x, clientY: y }) {
    const area = this.geometry();
    if (!area || x < area.left || x > area.right || y < area.top || y > area.bottom) return null;
    const index = this.history.edges.findIndex((edge) => area.toX(edge) > x) - 1;
    return index < 0 ? null : index;
  }

  // Lays a band over the chosen step, as far as that is in view.
  markChosen() {
    const area = this.geometry();
    const band = byId("series-band");
    band.hidden = true;
    if (!area) return;
    const left = Math.max(area.toX(this.history.edges[this.chosen]), area.left);
    const right = Math.min(area.toX(this.history.edges[this.chosen + 1]), area.right);
    const frame = byId("series-frame").getBoundingClientRect();
    band.hidden = right < left;
    band.style.left = `${left - frame.left}px`;
    band.style.width = `${right - left}px`;
    band.style.top = `${area.top - frame.top}px`;
    band.style.height = `${area.bottom - area.top}px`;
  }

  showTooltip(event) {
    const index = event.pointerType === "touch" ? null : this.stepAt(event);
    const tip = byId("series-tip");
    tip.hidden = index === null;
    if (tip.hidden) return;
    const step = this.history.steps[index];
    const lines = stepPhrases(step).map((phrase) => element("div", null, phrase));
    tip.replaceChildren(element("strong", null, step.name), ...lines);
    const frame = byId("series-frame").getBoundingClientRect();
    const x = event.clientX - frame.left;
    const fitsOnTheRight = x + 14 + tip.offsetWidth < frame.width;
    tip.style.left = `${fitsOnTheRight ? x + 14 : Math.max(x - 14 - tip.offsetWidth, 0)}px`;
    tip.style.top = `${event.clientY - frame.top + 14}px`;
  }
}
