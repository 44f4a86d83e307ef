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
// and `addressOfPage(number)` gives an href. The element is hidden if one page holds all. Where
// the total is not known, `total` is the rows so far, and one more if there are more.
function fillPager(id, { page, pageSize, total, addressOfPage, isTotalKnown = true }) {
  const lastPage = Math.max(Math.ceil(total / pageSize), 1);
  const link = (text, number) => {
    const attributes = { id: `${id}-${text.toLowerCase()}`, class: "button" };
    if (number === page) attributes["aria-disabled"] = true;
    return element("a", { ...attributes, href: addressOfPage(number) }, text);
  };
  const first = formatNumber((page - 1) * pageSize + 1);
  const last = formatNumber(Math.min(page * pageSize, total));
  const ofAll = isTotalKnown ? ` of ${formatNumber(total)}` : "";
  byId(id).replaceChildren(
    element("span", { class: "quiet" }, `${first} to ${last}${ofAll}`),
    link("Previous", Math.max(page - 1, 1)),
    link("Next", Math.min(page + 1, lastPage)),
  );
  byId(id).hidden = lastPage === 1;
}

const pageNumber = (params) => Number(params.get("page") ?? 1);

// `fillPager` for a list whose page is the parameter `page` of the address. A new page is read
// from its top, so turning one scrolls back to the list's section.
function fillAddressPager(id, params, total, pageSize) {
  const addressOfPage = (page) => addressOf(currentAddress().name, changedParams({ page }));
  fillPager(id, { page: pageNumber(params), pageSize, total, addressOfPage });
  for (const link of byId(id).querySelectorAll("a")) {
    link.addEventListener("click", () => link.closest("section").scrollIntoView());
  }
}

// Goes to a list's last page if the address asks for one beyond it, and says whether it did.
function turnToLastPage(params, total, pageSize) {
  const page = Math.max(Math.ceil(total / pageSize), 1);
  if (pageNumber(params) <= page) return false;
  navigate(currentAddress().name, changedParams({ page }), { replace: true });
  return true;
}

// Gives a select its options, of which any with a repeated value is dropped, and chooses one. New
// options would close a list that the reader has open, so one with the focus keeps its own if they
// have the chosen value.
function offerChoices(select, options, chosen) {
  const values = options.map(({ value }) => value);
  const hasChosen = [...select.options].some(({ value }) => value === chosen);
  if (document.activeElement !== select || !hasChosen) {
    select.replaceChildren(...options.filter(({ value }, at) => values.indexOf(value) === at));
  }
  if (select.value !== chosen) select.value = chosen;
}

// A thin bar that is filled to a fraction, in a `pill`'s tone.
function meterBar(fraction, tone) {
  const style = `width: ${100 * Math.min(Math.max(fraction, 0), 1)}%`;
  return element("span", { class: `meter ${tone}` }, element("span", { style }));
}

// Calls `draw`, which replaces elements. The focus then goes to the new one with the same id.
function keepingFocus(draw) {
  const focusedId = document.activeElement?.id;
  draw();
  if (!focusedId || document.activeElement?.id === focusedId) return;
  byId(focusedId)?.focus({ preventScroll: true });
}
