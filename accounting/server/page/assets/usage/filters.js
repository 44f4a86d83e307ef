// The filters of the view Usage. Each is a box that suggests names, and each name in force a chip.

const USAGE_FILTERS = ["user", "pool", "project", "unit", "source", "label"];
const MAX_SUGGESTIONS = 2000; // The largest are suggested. Any other can still be typed.
const SUGGESTING_DELAY_MS = 200; // Tabbing through a box must not ask the server.

// For each filter, the query of the suggestions that it has, or is waiting for.
const suggestedFor = new Map();

// Whether a filter can tell apart anything that this reader sees.
function offersFilter(dimension, isEveryone) {
  if (isEveryone) return PLACE_DIMENSIONS.includes(dimension);
  if (dimension === "unit") return profile.units.length > 0;
  if (dimension === "user") return isAdministrator() || isManager();
  return true;
}

// The names that have usage in these days, and under the other filters.
async function namesWithUsage(dimension, selection) {
  if (dimension === "unit") return profile.units;
  const question = { ...selection, by: dimension, resource: "all", top: MAX_SUGGESTIONS };
  const rows = await ask("v1/usage", question);
  const names = rows.map((row) => row[USAGE_FIELDS.get(dimension)]).filter(Boolean);
  learnGroupings(dimension, names);
  return dimension === "label" ? names.flatMap(splitLabels) : names;
}

// Fills a filter's suggestions. They are asked for only when the reader comes to its box.
async function suggestNames(dimension) {
  const selection = { ...usageSelection(currentAddress().params), [dimension]: [] };
  const query = queryText(selection);
  if (suggestedFor.get(dimension) === query) return;
  suggestedFor.set(dimension, query);
  let names;
  try {
    names = await namesWithUsage(dimension, selection);
  } catch (error) {
    suggestedFor.delete(dimension);
    throw error;
  }
  if (suggestedFor.get(dimension) !== query) return;
  const options = distinct(names)
    .sort(compareNames)
    .slice(0, MAX_SUGGESTIONS * 2) // Each resource has its own largest.
    .map((value) => element("option", { value }));
  byId(`usage-${dimension}-names`).replaceChildren(...options);
  if (dimension === "label") drawUsageControls(currentAddress().params); // It may have new keys.
}

// Goes to the present address, with these names for one filter.
function setUsageFilter(dimension, names) {
  const params = changedParams({ [dimension]: null });
  for (const name of distinct(names)) params.append(dimension, name);
  navigate("usage", params);
}

function usageFilterBox(dimension) {
  const box = element("input", {
    id: `usage-${dimension}`,
    list: `usage-${dimension}-names`,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    onfocus: () => {
      setTimeout(() => {
        if (document.activeElement === box) suggestNames(dimension);
      }, SUGGESTING_DELAY_MS);
    },
    onchange: () => {
      // A phone's keyboard adds a space, but a name may really have one.
      const isSuggested = [...box.list.options].some(({ value }) => value === box.value);
      const name = isSuggested ? box.value : box.value.trim();
      box.value = "";
      if (name) setUsageFilter(dimension, [...currentAddress().params.getAll(dimension), name]);
    },
  });
  const names = element("datalist", { id: `usage-${dimension}-names` });
  return element("label", { class: "usage-filter" }, capitalised(dimension), box, names);
}

// A button that shows one name of a filter, and removes it.
function usageFilterChip(dimension, name, names) {
  const onclick = () => {
    byId("usage-preset").focus({ preventScroll: true }); // This button is about to go.
    const others = names.filter((other) => other !== name);
    setUsageFilter(dimension, others);
  };
  return element(
    "button",
    { class: "chip", "aria-label": `Remove the filter on ${dimension} ${name}`, onclick },
    element("span", { class: "quiet" }, `${dimension} `),
    userText(name),
  );
}

function drawUsageFilters(selection) {
  for (const dimension of USAGE_FILTERS) {
    const box = byId(`usage-${dimension}`);
    box.closest("label").hidden = !offersFilter(dimension, selection.everyone);
    box.placeholder = dimension === "label" ? "key=value" : "all";
    if (selection[dimension].length) box.placeholder = "add one";
  }
  const chips = USAGE_FILTERS.flatMap((dimension) =>
    selection[dimension].map((name) => usageFilterChip(dimension, name, selection[dimension])),
  );
  byId("usage-chips").replaceChildren(...chips);
  byId("usage-chips").hidden = !chips.length;

  byId("usage-whose-label").hidden = isAdministrator();
  byId("usage-own").textContent = isManager() ? "Mine and my units'" : "Mine";
  byId("usage-whose").value = selection.everyone ?? "";
}

// Switches between what the reader may see and everyone's totals. What those lack is dropped.
function chooseWhose(everyone) {
  const params = changedParams({ everyone });
  if (everyone) {
    for (const dimension of USAGE_FILTERS) {
      if (!offersFilter(dimension, true)) params.delete(dimension);
    }
    for (const name of ["group", "stack"]) {
      if (!usageGroupings(true).includes(params.get(name))) params.delete(name);
    }
  }
  navigate("usage", params);
}

function setUpUsageFilters() {
  byId("usage-controls").append(...USAGE_FILTERS.map(usageFilterBox));
  byId("usage-whose").addEventListener("change", ({ target }) => chooseWhose(target.value));
}
