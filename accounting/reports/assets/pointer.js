// Names on bars, tooltips and clicks. All bars of a kind are one shape, which is quick to draw at
// any number, so the chart library cannot tell them apart.

const [MIN_LABEL_WIDTH, MIN_LABEL_HEIGHT, REACH] = [36, 12, 3];

// A function that gives a bar's box in the window, cut to the part that is in view.
function boxes() {
  const area = byId("chart").querySelector(".nsewdrag").getBoundingClientRect();
  const { xaxis, yaxis } = byId("chart").layout;
  const scale =
    ([first, last], from, size) =>
    (value) =>
      from + (size * (value - first)) / (last - first);
  // The library writes a time as text, and leaves off the parts that are zero.
  const instant = (it) =>
    typeof it === "number"
      ? it
      : Date.parse(`${(it + "0000-01-01 00:00:00".slice(it.length)).replace(" ", "T")}Z`);
  const x = scale(xaxis.range.map(instant), area.left, area.width);
  const y = scale(yaxis.range, area.bottom, -area.height);
  return (bar) => ({
    left: Math.max(x(bar.left), area.left),
    right: Math.min(x(bar.right), area.right),
    top: Math.max(y(bar.y + bar.kind.from), area.top),
    bottom: Math.min(y(bar.y + bar.kind.to), area.bottom),
  });
}

function labelBars() {
  const [boxOf, frame] = [boxes(), byId("frame").getBoundingClientRect()];
  const labels = [];
  for (const bar of placed.bars.filter((it) => it.kind.name === "Holding")) {
    const { left, right, top, bottom } = boxOf(bar);
    if (right - left < MIN_LABEL_WIDTH || bottom - top < MIN_LABEL_HEIGHT) continue;
    const style = `left: ${left - frame.left}px; top: ${(top + bottom) / 2 - frame.top}px; width: ${right - left}px`;
    labels.push(el("span", { style }, named(titleOf(bar.task))));
  }
  byId("labels").replaceChildren(...labels);
}

// The nearest within reach. Of two that lie under the pointer, it is the one on top.
function barAt({ clientX: x, clientY: y, target }) {
  if (!target.matches(".nsewdrag")) return null;
  const boxOf = boxes();
  let [found, nearest] = [null, REACH];
  for (const bar of placed.bars) {
    const { left, right, top, bottom } = boxOf(bar);
    const distance = Math.max(left - x, x - right, top - y, y - bottom, 0);
    if (distance <= nearest && left <= right && top <= bottom) [found, nearest] = [bar, distance];
  }
  return found;
}

function showTip(event) {
  const [bar, tip] = [barAt(event), byId("tip")];
  tip.hidden = !bar;
  if (!bar) return;
  const { task, step } = bar;
  tip.replaceChildren(
    el("div", null, named(titleOf(task)), " · ", named(task.username)),
    el("div", null, named(stepName(step)), `: ${duration((step[1] - step[0]) / 1e6)}`),
  );
  tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20), 0)}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

byId("chart").addEventListener("mousemove", showTip);
byId("chart").addEventListener("mouseleave", () => (byId("tip").hidden = true));
byId("chart").addEventListener("click", (event) => {
  const bar = barAt(event);
  if (bar) showDetails(bar.task);
});
