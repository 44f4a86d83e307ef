// The names on the timeline's bars, their tooltips, and clicks on them.
//
// All bars of a kind are drawn as one shape, which is quick at any number. So Plotly cannot tell
// them apart, and this script works out where each lies.

// In pixels.
const MIN_LABEL_WIDTH = 36;
const MIN_LABEL_HEIGHT = 12;
const POINTER_REACH = 3;

const PLOT_AREA = ".nsewdrag"; // Plotly's element that covers the area inside the axes.

// An end of a date axis's range, in milliseconds. Plotly may give it as text, from which it leaves
// off the last parts if they are zero.
function axisTime(value) {
  if (typeof value === "number") return value;
  const padded = value + "0000-01-01 00:00:00".slice(value.length);
  return Date.parse(`${padded.replace(" ", "T")}Z`);
}

// A function from values on an axis with this range to pixels in the window.
function pixelScale([first, last], firstPixel, length) {
  return (value) => firstPixel + (length * (value - first)) / (last - first);
}

// A function that gives a bar's box in the window at the present zoom, cut to the part in view.
function boxFinder() {
  const area = byId("chart").querySelector(PLOT_AREA).getBoundingClientRect();
  const { xaxis, yaxis } = byId("chart").layout;
  const toX = pixelScale(xaxis.range.map(axisTime), area.left, area.width);
  const toY = pixelScale(yaxis.range, area.bottom, -area.height);
  return ({ step, y }) => ({
    left: Math.max(toX(step.wallStart), area.left),
    right: Math.min(toX(step.wallEnd), area.right),
    top: Math.max(toY(y + step.kind.top), area.top),
    bottom: Math.min(toY(y + step.kind.bottom), area.bottom),
  });
}

// Writes its attempt's name on each hold that is large enough.
function labelBars() {
  const boxOf = boxFinder();
  const frame = byId("frame").getBoundingClientRect();
  const labels = [];
  for (const bar of currentArrangement().bars) {
    if (bar.step.kind !== HOLDING) continue;
    const { left, right, top, bottom } = boxOf(bar);
    if (right - left < MIN_LABEL_WIDTH || bottom - top < MIN_LABEL_HEIGHT) continue;
    const middle = (top + bottom) / 2 - frame.top;
    const style = `left: ${left - frame.left}px; top: ${middle}px; width: ${right - left}px`;
    labels.push(element("span", { style }, userText(attemptTitle(bar.attempt))));
  }
  byId("labels").replaceChildren(...labels);
}

// The nearest bar within reach of a mouse event, or null. Of two under the pointer, it is the one
// that is drawn on top.
function barAt({ clientX: x, clientY: y, target }) {
  if (!target.matches(PLOT_AREA)) return null;
  const boxOf = boxFinder();
  let nearest = null;
  let nearestDistance = POINTER_REACH;
  for (const bar of currentArrangement().bars) {
    const { left, right, top, bottom } = boxOf(bar);
    const isInView = left <= right && top <= bottom;
    const distance = Math.max(left - x, x - right, top - y, y - bottom, 0);
    if (isInView && distance <= nearestDistance) {
      nearest = bar;
      nearestDistance = distance;
    }
  }
  return nearest;
}

function showTooltip(event) {
  const bar = barAt(event);
  const tip = byId("tip");
  tip.hidden = !bar;
  if (!bar) return;
  const { attempt, step } = bar;
  tip.replaceChildren(
    element("div", null, userText(attemptTitle(attempt)), " · ", userText(attempt.username)),
    element("div", null, userText(step.name), `: ${stepDuration(step)}`),
  );
  const furthestLeft = innerWidth - tip.offsetWidth - 20; // At which it still fits in the window.
  tip.style.left = `${Math.max(Math.min(event.clientX + 12, furthestLeft), 0)}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

byId("chart").addEventListener("mousemove", showTooltip);
byId("chart").addEventListener("mouseleave", () => (byId("tip").hidden = true));
byId("chart").addEventListener("click", (event) => {
  const bar = barAt(event);
  if (bar) showDetails(bar.attempt);
});
