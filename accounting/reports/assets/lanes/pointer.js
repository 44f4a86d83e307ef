// Where a timeline's bars are in the window: for their names, their tooltips, and clicks on them.
//
// All bars of a kind are drawn as one shape, which is quick at any number. So Plotly cannot tell
// them apart, and this script works out where each lies.

// In pixels.
const MIN_BAR_LABEL_WIDTH = 36;
const MIN_BAR_LABEL_HEIGHT = 12;
const POINTER_REACH = 3;

// A function that gives a bar's box in the window at the plot's present zoom, cut to the part in
// view. For a bar that is out of view it gives null.
function barBoxFinder(plot) {
  const area = plot.querySelector(PLOT_AREA).getBoundingClientRect();
  const { xaxis, yaxis } = plot.layout;
  const toX = pixelScale(xaxis.range.map(axisTime), area.left, area.width);
  const toY = pixelScale(yaxis.range, area.bottom, -area.height);
  return ({ step, wallStart, wallEnd, y }) => {
    const left = Math.max(toX(wallStart), area.left);
    const right = Math.min(toX(wallEnd), area.right);
    const top = Math.max(toY(y + step.kind.top), area.top);
    const bottom = Math.min(toY(y + step.kind.bottom), area.bottom);
    if (left > right || top > bottom) return null;
    return new DOMRect(left, top, right - left, bottom - top);
  };
}

// What lies over a plot: its attempt's name on each hold that is large enough, and an outline
// around each bar of the selected attempt.
function barOverlays(plot, bars, selected) {
  const boxOf = barBoxFinder(plot);
  const origin = plot.getBoundingClientRect();
  const placed = (box) =>
    `left: ${box.left - origin.left}px; top: ${box.top - origin.top}px; ` +
    `width: ${box.width}px; height: ${box.height}px`;
  const overlays = [];
  for (const bar of bars) {
    const box = boxOf(bar);
    if (!box || bar.step.kind === PHASE_BAR) continue;
    if (bar.attempt === selected) {
      overlays.push(element("div", { class: "bar-outline", style: placed(box) }));
    }
    const hasRoom = box.width >= MIN_BAR_LABEL_WIDTH && box.height >= MIN_BAR_LABEL_HEIGHT;
    if (bar.step.kind === HOLD_BAR && hasRoom) {
      const title = userText(attemptTitle(bar.attempt));
      overlays.push(element("div", { class: "bar-label", style: placed(box) }, title));
    }
  }
  return overlays;
}

// The nearest bar within reach of a mouse event, or null. Of two under the pointer, it is the one
// that is drawn on top.
function barAtPointer(plot, bars, { clientX: x, clientY: y, target }) {
  if (!target.matches(PLOT_AREA)) return null;
  const boxOf = barBoxFinder(plot);
  let nearest = null;
  let nearestDistance = POINTER_REACH;
  for (const bar of bars) {
    const box = boxOf(bar);
    if (!box) continue;
    const distance = Math.max(box.left - x, x - box.right, box.top - y, y - box.bottom, 0);
    if (distance <= nearestDistance) {
      nearest = bar;
      nearestDistance = distance;
    }
  }
  return nearest;
}

// Shows a bar's tooltip beside the pointer. With no bar, it hides the tooltip.
function showBarTooltip(tooltip, bar, event) {
  tooltip.hidden = !bar;
  if (!bar) return;
  const { attempt, step } = bar;
  const soFar = step.end === null ? " so far" : "";
  tooltip.replaceChildren(
    element("div", null, userText(attemptTitle(attempt)), " · ", userText(attempt.username)),
    element("div", null, userText(step.name), `: ${stepLength(step)}${soFar}`),
  );
  const furthestLeft = innerWidth - tooltip.offsetWidth - 20; // At which it fits in the window.
  tooltip.style.left = `${Math.max(Math.min(event.clientX + 12, furthestLeft), 0)}px`;
  tooltip.style.top = `${event.clientY + 16}px`;
}
