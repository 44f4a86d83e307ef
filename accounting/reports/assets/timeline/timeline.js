// The saved timeline. This script comes last, and starts the page.

function start() {
  const count = data.tasks.length;
  const noun = count === 1 ? "allocation" : "allocations";
  setText("subtitle", `${formatNumber(count)} ${noun} · ${data.zone}`);
  if (!count) {
    setText("note", "There is nothing to draw for this choice of time and filters.");
    hideAllSections();
    return;
  }
  setText("note", data.note);
  const viewer = new TimelineViewer();
  byId("timeline-section").append(viewer.node);
  viewer.show(data);
}
