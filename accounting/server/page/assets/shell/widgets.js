// Small parts that several views have.

// A word in a coloured capsule. `tone` is "good", "warning", "bad", "info" or "plain".
const pill = (text, tone) => element("span", { class: `pill ${tone}` }, text);

// A link to a task's story in the view Tasks.
function taskLink(id, source, text = id) {
  return element("a", { href: addressOf("tasks", { id, source }) }, userText(text));
}

// What stands where a list or a view has nothing to show: a headline, and what to do about it.
function emptyState(headline, ...advice) {
  const lines = [element("strong", null, headline), element("p", null, ...advice)];
  return element("div", { class: "empty-state" }, ...lines);
}

// Fills an element with "1 to 25 of 80" and links to the pages beside this one. `page` is from 1,
// and `addressOfPage(number)` gives an href. The element is hidden if one page holds all.
function fillPager(id, { page, pageSize, total, addressOfPage }) {
  const lastPage = Math.max(Math.ceil(total / pageSize), 1);
  const link = (text, number) => {
    const attributes = { id: `${id}-${text.toLowerCase()}`, class: "button" };
    if (number === page) attributes["aria-disabled"] = true;
    return element("a", { ...attributes, href: addressOfPage(number) }, text);
  };
  const first = formatNumber((page - 1) * pageSize + 1);
  const last = formatNumber(Math.min(page * pageSize, total));
  byId(id).replaceChildren(
    element("span", { class: "quiet" }, `${first} to ${last} of ${formatNumber(total)}`),
    link("Previous", Math.max(page - 1, 1)),
    link("Next", Math.min(page + 1, lastPage)),
  );
  byId(id).hidden = lastPage === 1;
}

// Calls `draw`, which replaces elements. The focus then goes to the new one with the same id.
function keepingFocus(draw) {
  const focusedId = document.activeElement?.id;
  draw();
  if (!focusedId || document.activeElement?.id === focusedId) return;
  byId(focusedId)?.focus({ preventScroll: true });
}
