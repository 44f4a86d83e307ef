// The days of the view Usage: the presets, and the two dates.

const USAGE_DAYS_BY_DEFAULT = 30;
const DATE_PAUSE_MS = 600;

let datePause = null; // The timer, while a changed date waits to be applied.

// The presets, each with its `from` and `to`. They count back from the last day that has data, and
// one that reaches that day has no `to`, so that it takes in what is recorded later.
function usagePresets() {
  const lastDay = profile.last_day ?? profile.today;
  const firstDay = profile.first_day ?? lastDay;
  const since = (title, day) => ({ title, from: day > firstDay ? day : firstDay, to: "" });
  const latest = (count) => since(`Latest ${count} days`, addDays(lastDay, 1 - count));
  const monthOf = (day) => periodOf(day, "month");
  const endOfMonthBefore = addDays(`${monthOf(lastDay)}-01`, -1);

  const presets = [latest(USAGE_DAYS_BY_DEFAULT), since("All days", firstDay)];
  presets.push(latest(7), latest(90), latest(365));
  presets.push(since(`The month ${monthOf(lastDay)}`, `${monthOf(lastDay)}-01`));
  if (endOfMonthBefore >= firstDay) {
    const month = monthOf(endOfMonthBefore);
    presets.push({ title: `The month ${month}`, from: `${month}-01`, to: endOfMonthBefore });
  }
  // In a young ledger, several come to the same days. The first of those stays.
  const isFirstOfItsKind = (preset) => presets.find(hasDays(preset)) === preset;
  return presets.filter(isFirstOfItsKind);
}

const hasDays = (days) => (preset) => preset.from === days.from && preset.to === days.to;

// The days that an address asks for. With neither end, they are those of the first preset.
function usageDays(params) {
  const days = { from: params.get("from") ?? "", to: params.get("to") ?? "" };
  if (days.from || days.to) return days;
  const [{ from, to }] = usagePresets();
  return { from, to };
}

// The first and the last day, with the ledger's own at an end that is left open.
function usageSpan({ from, to }) {
  return {
    first: from || (profile.first_day ?? to),
    last: to || (profile.last_day ?? profile.today),
  };
}

function drawUsageDays(days) {
  const presets = usagePresets();
  const options = presets.map((preset, index) => option(index, preset.title));
  const chosen = presets.findIndex(hasDays(days));
  if (chosen < 0) options.push(option(chosen, "Other dates"));
  byId("usage-preset").replaceChildren(...options);
  byId("usage-preset").value = chosen;
  drawUsageDates(usageSpan(days));
}

// Shows the days in the two inputs, unless that would undo what the reader is typing there.
function drawUsageDates({ first, last }) {
  if (datePause !== null) return;
  for (const [id, day] of Object.entries({ "usage-from": first, "usage-to": last })) {
    const isHalfTyped = byId(id) === document.activeElement && !byId(id).validity.valid;
    if (!isHalfTyped && byId(id).value !== day) byId(id).value = day;
  }
}

function setUpUsageDays() {
  byId("usage-preset").addEventListener("change", ({ target }) => {
    const preset = usagePresets()[target.value];
    if (preset) changeUsage({ from: preset.from, to: preset.to });
  });
  // A date changes with every digit that is typed, and those on the way are not worth asking about.
  const dates = [byId("usage-from"), byId("usage-to")];
  const applyDates = () => {
    datePause = null;
    if (byId("usage-view").hidden || !dates.every((date) => date.validity.valid)) return;
    changeUsage({ from: byId("usage-from").value, to: byId("usage-to").value });
  };
  for (const date of dates) {
    date.addEventListener("change", () => {
      clearTimeout(datePause);
      datePause = setTimeout(applyDates, DATE_PAUSE_MS);
    });
  }
}
