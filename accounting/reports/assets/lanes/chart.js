// The chart of a timeline: its bars, and the times and rows that are in view.

const MAX_LANE_LINES = 200;
const MAX_LANES_HEIGHT = 1800; // In pixels, as are the next three.
const LANES_SLIDER_HEIGHT = 40;
const LANE_NAME_HEIGHT = 13;
const AROUND_LANES_HEIGHT = 156; // The toolbar, the axis and the slider.
const ROW_MARGIN = 0.8; // From the middle of an outer row to the edge of its lane, in rows.
const ROWS_AROUND_A_MATCH = 2;
const UNMATCHED_OPACITY = 0.15;

// A trace for each kind of bar. It lists the corners of each bar, with a null after each four.
function laneTraces(bars, opacity) {
  const cornerTimes = ({ wallStart, wallEnd }) => [wallStart, wallEnd, wallEnd, wallStart, null];
  return BAR_KINDS.map((kind) => {
    const ofKind = bars.filter((bar) => bar.step.kind === kind);
    const { top, bottom } = kind;
    return {
      x: ofKind.flatMap(cornerTimes),
      y: ofKind.flatMap(({ y }) => [y + top, y + top, y + bottom, y + bottom, null]),
      mode: "none",
      fill: "toself",
      fillcolor: kind.colour,
      opacity,
    };
  });
}

// The height of the area inside the axes. Rows get 26 pixels while they are few, and then 9.
function lanesHeight(rowCount) {
  const roomy = Math.min(rowCount * 26, 620);
  return Math.min(Math.max(rowCount * 9, roomy), MAX_LANES_HEIGHT);
}

function lineAboveLane(lane) {
  const y = lane.top - ROW_MARGIN;
  const line = { color: GREY, width: 0.5 };
  return { type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line };
}

// A range of the time axis in words. It always has a date, which the axis's ticks may lack.
function axisRangeText(range) {
  const written = (end) => new Date(axisTime(end)).toISOString().slice(0, 19).split("T");
  const [[firstDay, firstTime], [lastDay, lastTime]] = range.map(written);
  if (firstDay === lastDay) return `${firstDay}, ${firstTime} to ${lastTime}`;
  return `${firstDay} ${firstTime} to ${lastDay} ${lastTime}`;
}

// The chart, in `node`. `onPick` is called with the attempt whose bar the reader has clicked.
class LaneChart {
  #plot = element("div", { id: "timeline-chart", class: "chart" });
  #overlays = element("div", { id: "timeline-overlays", "aria-hidden": true });
  #caption = element("span", { id: "timeline-range" });
  #arrangement;
  #zone;
  #matches = null; // The set of attempts that stand out, or null if all do.
  #selected = null;
  #drawnBars = []; // Those that stand out.
  #times; // What is in view, until the reader zooms. Null for all of the time.
  #rows;

  constructor(onPick) {
    const tooltip = element("div", { id: "timeline-tooltip", hidden: "" });
    const legendEntry = ({ name, colour }) => element("span", null, colourDot(colour), name);
    const legend = BAR_KINDS.map(legendEntry);
    this.frame = element("div", { id: "timeline-frame" }, this.#plot, this.#overlays);
    this.node = element(
      "div",
      null,
      element("div", { id: "timeline-legend", class: "controls quiet" }, this.#caption, ...legend),
      this.frame,
      tooltip,
    );
    const barAt = (event) => barAtPointer(this.#plot, this.#arrangement.bars, event);
    const onMove = (event) => showBarTooltip(tooltip, barAt(event), event);
    this.#plot.addEventListener("mousemove", onMove);
    this.#plot.addEventListener("mouseleave", () => (tooltip.hidden = true));
    this.#plot.addEventListener("click", (event) => {
      const bar = barAt(event);
      tooltip.hidden = true; // A finger never leaves, as a mouse does.
      if (bar) onPick(bar.attempt);
    });
  }

  // These four say what `draw` is to show.

  setLanes(arrangement, zone) {
    this.#arrangement = arrangement;
    this.#zone = zone;
  }

  setMatches(attempts) {
    this.#matches = attempts && new Set(attempts);
  }

  // Puts all rows in view, over the given times, or with null over all of the time.
  viewAllRows(times) {
    this.#times = times;
    this.#rows = this.#arrangement.rows;
  }

  // Puts some attempts in view, with a little of what lies around them.
  viewAttempts(attempts) {
    const wanted = new Set(attempts);
    const bars = this.#arrangement.bars.filter((bar) => wanted.has(bar.attempt));
    const { times, rows } = extentOfBars(bars);
    const margin = (times.end - times.start) / 10 || 1000;
    this.#times = { start: times.start - margin, end: times.end + margin };
    this.#rows = {
      top: Math.max(rows.top - ROWS_AROUND_A_MATCH, 0),
      bottom: Math.min(rows.bottom + ROWS_AROUND_A_MATCH, this.#arrangement.rows.bottom),
    };
  }

  // Outlines the bars of one attempt, or with null, of none.
  select(attempt) {
    this.#selected = attempt;
    this.#drawOverlays();
  }

  // The outline of the selected attempt's first bar in view, or null.
  get outline() {
    return this.#overlays.querySelector(".bar-outline");
  }

  draw() {
    // Leaving out the other rows makes it quick to step through a large timeline.
    const { top, bottom } = this.#rows;
    const bars = this.#arrangement.bars.filter(({ y }) => y > top - 1 && y < bottom + 1);
    const standsOut = (bar) => !this.#matches || this.#matches.has(bar.attempt);
    const faded = bars.filter((bar) => !standsOut(bar));
    this.#drawnBars = bars.filter(standsOut);
    const traces = [...laneTraces(faded, UNMATCHED_OPACITY), ...laneTraces(this.#drawnBars, 1)];
    const rowCount = bottom - top + 2 * ROW_MARGIN;
    const height = lanesHeight(rowCount);
    this.#plot.style.height = `${height + AROUND_LANES_HEIGHT}px`;
    // Otherwise Plotly would keep the reader's zoom, and reset the axes to those of an old view.
    if (isPlotlyLoaded()) Plotly.purge(this.#plot);
    setChart(this.#plot.id, traces, this.#layout(rowCount, height), () => this.#drawOverlays());
  }

  #layout(rowCount, height) {
    const { lanes, rows: allRows } = this.#arrangement;
    const names = laneNamesBeside(this.#rows, lanes, (LANE_NAME_HEIGHT * rowCount) / height);
    const longestName = this.#plot.clientWidth < 500 ? 9 : 16;
    const margin = { l: 8, r: 8, t: 36, b: 8 };
    const heightInsideMargins = height + AROUND_LANES_HEIGHT - margin.t - margin.b;
    const lanesInView = lanes.filter((lane) => lane.top > this.#rows.top);
    return {
      showlegend: false,
      hovermode: false,
      uirevision: "kept", // The reader's zoom outlasts a change of theme.
      height: height + AROUND_LANES_HEIGHT,
      margin,
      xaxis: {
        type: "date",
        ticklabeloverflow: "allow", // The first label has the date, and may lie at the very edge.
        autorange: !this.#times,
        // Never null, on which Plotly fails when it draws the chart again.
        range: this.#times ? [this.#times.start, this.#times.end] : undefined,
        rangeslider: { visible: true, thickness: LANES_SLIDER_HEIGHT / heightInsideMargins },
      },
      yaxis: {
        tickvals: names.map((name) => name.y),
        ticktext: names.map((name) => plotlyText(name.text, longestName)),
        range: [this.#rows.bottom + ROW_MARGIN, this.#rows.top - ROW_MARGIN],
        // While only some rows are drawn, no others may come into view.
        fixedrange: this.#rows !== allRows,
        ticklabelstandoff: 6,
        showgrid: false,
        zeroline: false,
      },
      shapes: lanesInView.slice(0, MAX_LANE_LINES).map(lineAboveLane),
    };
  }

  #drawOverlays() {
    if (!this.#plot.querySelector(PLOT_AREA)) return;
    const fadedSelection = this.#arrangement.bars.filter(
      (bar) => bar.attempt === this.#selected && this.#matches?.has(bar.attempt) === false,
    );
    const bars = [...this.#drawnBars, ...fadedSelection];
    this.#overlays.replaceChildren(...barOverlays(this.#plot, bars, this.#selected));
    this.#caption.textContent = `${axisRangeText(this.#plot.layout.xaxis.range)} · ${this.#zone}`;
  }
}
