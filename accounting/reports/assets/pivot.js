// The pivot: its controls, and the view that they choose.
// A row is a period, six ranks (-1 for the folded rest), a count, unsized seconds, and each resource's seconds.

const DIMENSIONS = ["source", "user", "pool", "project", "label", "outcome"];
const PERIODS = ["day", "week", "month"];
const FIGURES = 1 + DIMENSIONS.length;
const ASSUMABLE = ["cpu", "gpu", "memory"];
const MAX_LABEL_KEYS = 20;

const hasUnsized = data.tree[0][4][1] > 0;
const resources = [...new Set([...data.resources, ...(hasUnsized ? ASSUMABLE : [])])];
const KNOWN_UNITS = new Map([
  ["slots", "Slot"],
  ["cpu", "Core"],
  ["gpu", "GPU"],
  ["tpu", "TPU"],
  ["memory", "GiB"],
]);
const unitOf = (resource) => KNOWN_UNITS.get(resource) ?? resource;
// No resource has a capital letter.
const COUNT = "Count";
const titleOf = (measure) => (measure === COUNT ? "Allocations" : `${unitOf(measure)}-hours`);
const canAssume = (measure) => hasUnsized && ASSUMABLE.includes(measure);

// The recorded and the assumed part of a measure, from figures that begin at `at`.
function measured(measure) {
  if (measure === COUNT) return (figures, at = 0) => [figures[at], 0];
  const place = data.resources.indexOf(measure);
  const each = canAssume(measure) ? Math.max(Number(byId(`assume-${measure}`).value) || 0, 0) : 0;
  return (figures, at = 0) => [
    place < 0 ? 0 : figures[at + 2 + place] / 3600,
    (each * figures[at + 1]) / 3600,
  ];
}

// Whatever a row with this rank is found under in a filter: each of its labels, or its one value.
function namesOf(dimension, rank) {
  const value = data.values[dimension][rank];
  const names = dimension === "label" ? value.map((pair) => pair.join("=")) : [value];
  return [names[0] ?? "(none)", ...names.slice(1)];
}

const valueName = (dimension, rank) => (rank < 0 ? "(other)" : namesOf(dimension, rank).join(", "));
// "label:team" stands for one key of the labels.
const columnOf = (dimension) => dimension.split(":")[0];

function mondayOf(day) {
  const date = new Date(day);
  date.setUTCDate(date.getUTCDate() - ((date.getUTCDay() + 6) % 7));
  return date.toISOString().slice(0, 10);
}

const PERIOD_OF = { day: String, week: mondayOf, month: (day) => day.slice(0, 7) };

// How to find a row's key along a dimension, and how to name a key.
function along(dimension, cube) {
  if (!dimension) return { key: () => 0, name: () => "" };
  if (dimension.startsWith("label:")) {
    const [place, key] = [1 + DIMENSIONS.indexOf("label"), dimension.slice("label:".length)];
    const own = data.values.label.map((pairs) => new Map(pairs).get(key) ?? null);
    const values = [...new Set(own)];
    const ranks = own.map((it) => values.indexOf(it));
    return {
      key: (row) => ranks[row[place]] ?? -1,
      name: (rank) => (rank < 0 ? "(other)" : (values[rank] ?? "(none)")),
    };
  }
  if (!PERIODS.includes(dimension)) {
    const place = 1 + DIMENSIONS.indexOf(dimension);
    return { key: (row) => row[place], name: (rank) => valueName(dimension, rank) };
  }
  const keys = cube.periods.map(PERIOD_OF[dimension]);
  return { key: (row) => keys[row[0]], name: String };
}

function currentView() {
  const [measure, group, chosenStack] = ["measure", "group", "stack"].map((id) => byId(id).value);
  const stack = chosenStack === group ? "" : chosenStack;
  const cube = [group, stack].some((it) => it === "day" || it === "week") ? data.days : data.months;
  const filters = DIMENSIONS.filter((it) => byId(`filter-${it}`)?.selectedIndex > 0).map((name) => {
    const wanted = JSON.parse(byId(`filter-${name}`).value);
    const ranks = [...data.values[name].keys()].filter((n) => namesOf(name, n).includes(wanted));
    return { name, place: 1 + DIMENSIONS.indexOf(name), ranks: new Set(ranks) };
  });
  const [groups, stacks, figuresOf] = [along(group, cube), along(stack, cube), measured(measure)];
  const cells = new Map();
  for (const row of cube.rows) {
    if (!filters.every(({ place, ranks }) => ranks.has(row[place]))) continue;
    const [recorded, assumed] = figuresOf(row, FIGURES);
    if (!recorded && !assumed) continue;
    const keys = [groups.key(row), stacks.key(row)];
    const cell = cells.get(keys.join()) ?? {
      group: keys[0],
      stack: keys[1],
      recorded: 0,
      assumed: 0,
    };
    cell.recorded += recorded;
    cell.assumed += assumed;
    cells.set(keys.join(), cell);
  }
  const view = { measure, group, stack, groups, stacks, cube, filters, cells: [...cells.values()] };
  for (const side of ["group", "stack"])
    view[`${side}Order`] = ordered(view.cells, side, PERIODS.includes(view[side]));
  view.cells.sort(
    (a, b) =>
      view.groupOrder.get(a.group) - view.groupOrder.get(b.group) ||
      view.stackOrder.get(a.stack) - view.stackOrder.get(b.stack),
  );
  return view;
}

// Each key's place: periods by time, and all else by size.
function ordered(cells, side, byTime) {
  const sizes = new Map();
  for (const cell of cells)
    sizes.set(cell[side], (sizes.get(cell[side]) ?? 0) + cell.recorded + cell.assumed);
  const keys = [...sizes.keys()].sort(
    byTime ? undefined : (a, b) => (a < 0) - (b < 0) || sizes.get(b) - sizes.get(a),
  );
  return new Map(keys.map((key, place) => [key, place]));
}

const keptIn = (cube, names) =>
  Object.entries(cube.folded)
    .filter(([name]) => names.includes(name))
    .map(([name, n]) => `the ${number(n)} largest by ${name}`)
    .join(" and ");

function drawPivot() {
  const view = currentView();
  const { folded } = view.cube;
  const used = [view.group, view.stack, ...view.filters.map((it) => it.name)].map(columnOf);
  const kept = keptIn(view.cube, used);
  const isPartial = view.filters.some(
    ({ name, ranks }) => name in folded && (name === "label" || Math.max(...ranks) >= folded[name]),
  );
  const effect = isPartial
    ? "The rest are in (other), which this filter cannot look into, so its figures may fall short."
    : "The rest are in (other), so totals stay exact.";
  const advice = view.cube === data.days ? " Months have more detail than days and weeks." : "";
  say(
    "folded",
    kept && `To keep this file small, only ${kept} are told apart here. ${effect}${advice}`,
  );
  // An unknown figure is not shown as 0.
  byId("pivot-body").hidden = byId("download-view").disabled = isPartial && !view.cells.length;
  drawBreakdown(view);
  drawBars(view);
}

function setUpPivot() {
  const keys = [...new Set(data.values.label.flat().map(([key]) => `label:${key}`))];
  const dimensions = [...PERIODS, ...DIMENSIONS, ...keys.slice(0, MAX_LABEL_KEYS)].map((it) => [
    it,
    it,
  ]);
  const days = data.days.periods.length;
  options(
    byId("measure"),
    [...resources, COUNT].map((it) => [it, titleOf(it)]),
    drawPivot,
  );
  options(byId("group"), dimensions, drawPivot).value =
    days > 120 ? "month" : days > 2 ? "day" : data.values.user.length > 1 ? "user" : "outcome";
  const varied = ["pool", "project", "user"].find(
    (it) => data.values[it].length > 1 && it !== byId("group").value,
  );
  options(byId("stack"), [["", "nothing"], ...dimensions], drawPivot).value = varied ?? "";
  for (const name of DIMENSIONS.filter((it) => data.values[it].length > 1)) {
    const ranks = [...data.values[name].keys()].slice(0, data.months.folded[name]);
    const names = [...new Set(ranks.flatMap((rank) => namesOf(name, rank)))].sort(byName);
    const pairs = names.map((it) => [JSON.stringify(it), it.slice(0, 80)]);
    const select = options(
      el("select", { id: `filter-${name}` }),
      [["", "all"], ...pairs],
      drawPivot,
    );
    byId("filters").append(el("label", null, `Only ${name}`, select));
  }
  byId("download-view").addEventListener("click", downloadView);
  byId("download-all").addEventListener("click", downloadAll);
  const kept = keptIn(data.days, DIMENSIONS);
  say(
    "all-rows-note",
    kept &&
      `“All rows” is by day. It tells apart ${kept}, and has the rest in (other). “accounting export” gives every record.`,
  );
}
