// The panel at the foot of the window, with the details of the attempt that is selected.

// The panel, in `node`. `onClose` is called when the reader closes it, by its button or by Escape.
class AttemptPanel {
  #heading = element("h2");
  #details = element("div", { id: "timeline-details" });
  #addressOfTask;

  constructor(onClose, addressOfTask) {
    this.#addressOfTask = addressOfTask;
    const close = element("button", { type: "button", onclick: onClose }, "Close");
    this.node = element(
      "aside",
      { id: "timeline-panel", "aria-label": "Details", tabindex: 0, hidden: "" },
      element("header", null, this.#heading, close),
      this.#details,
    );
    document.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || !this.node.offsetHeight) return;
      event.preventDefault(); // Or the same key would also empty the search box.
      onClose();
    });
  }

  // Shows an attempt. With null, it hides the panel.
  show(attempt) {
    this.node.hidden = !attempt;
    this.#heading.replaceChildren();
    this.#details.replaceChildren();
    if (!attempt) return;
    this.#heading.append(userText(attemptTitle(attempt)), " ", stateBadge(attempt));
    this.#details.append(attemptDetails(attempt, this.#addressOfTask));
    this.node.scrollTop = 0;
  }

  // Scrolls the window, if need be, until an element is in view and not behind the panel.
  keepClearOf(node) {
    if (!node) return;
    node.style.scrollMargin = `80px 0 ${this.node.offsetHeight + 16}px`;
    node.scrollIntoView({ block: "nearest" });
  }
}
