// The pivot chart, its table and the two downloads.
// A row is a period, six ranks (-1 for the folded rest), a count, unsized seconds, and each resource's seconds.

const DIMENSIONS = ["source", "user", "pool", "project", "label", "outcome"];
const PERIODS = ["day", "week", "month"];
const FIGURES = 1 + DIMENSIONS.length;
const ASSUMABLE = ["cpu", "gpu", "memory"];
const [MAX_BARS, MAX_STACKS, MAX_LINES, OPEN_UP_TO] = [25, 9, 400, 12];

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

const valueName = (dimension, rank) =>
  rank < 0 ? "(other)" : (data.values[dimension][rank] ?? "(none)");

function mondayOf(day) {
  const date = new Date(day);
  date.setUTCDate(date.getUTCDate() - ((date.getUTCDay() + 6) % 7));
  return date.toISOString().slice(0, 10);
}

// How to find a row's key along a dimension, and how to name a key.
function along(dimension, cube) {
  if (!dimension) return { key: () => 0, name: () => "" };
  if (!PERIODS.includes(dimension)) {
    const place = 1 + DIMENSIONS.indexOf(dimension);
    return { key: (row) => row[place], name: (rank) => valueName(dimension, rank) };
  }
  const keys = cube.periods.map(
    { day: String, week: mondayOf, month: (day) => day.slice(0, 7) }[dimension],
  );
  return { key: (row) => keys[row[0]], name: String };
}

function currentView() {
  const [measure, group, chosenStack] = ["measure", "group", "stack"].map((id) => byId(id).value);
  const stack = chosenStack === group ? "" : chosenStack;
  const cube = [group, stack].some((it) => it === "day" || it === "week") ? data.days : data.months;
  const filters = DIMENSIONS.map((name, n) => [n + 1, byId(`filter-${name}`)?.value ?? ""]).filter(
    ([, rank]) => rank !== "",
  );
  const [groups, stacks, figuresOf] = [along(group, cube), along(stack, cube), measured(measure)];
  const cells = new Map();
  for (const row of cube.rows) {
    if (!filters.every(([place, rank]) => row[place] === Number(rank))) continue;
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

function drawPivot() {
  const view = currentView();
  const used = [view.group, view.stack, ...view.filters.map(([place]) => DIMENSIONS[place - 1])];
  const folded = Object.entries(view.cube.folded).filter(([name]) => used.includes(name));
  const kept = folded.map(([name, n]) => `the ${number(n)} largest by ${name}`).join(" and ");
  const advice = view.cube === data.days ? " Months have more detail than days and weeks." : "";
  say(
    "folded",
    kept &&
      `To keep this file small, only ${kept} are told apart here. The rest are in (other), so totals stay exact.${advice}`,
  );
  drawBreakdown(view);
  drawBars(view);
}

// The groups whose stacks are shown, or hidden, against the default.
const toggled = new Set();

function drawBreakdown(view) {
  const sumOf = (cells) =>
    ["recorded", "assumed"].map((part) => cells.reduce((sum, cell) => sum + cell[part], 0));
  const [totals, assumes] = [sumOf(view.cells), canAssume(view.measure)];
  const shown = column(totals[0] + totals[1], view.measure === COUNT);
  const line = (name, [recorded, assumed]) => [
    name,
    shown(recorded),
    totals[0] ? `${((100 * recorded) / totals[0]).toFixed(1)}%` : "",
    ...(assumes ? [el("span", { class: "assumed" }, shown(assumed))] : []),
  ];
  // The first parts, and one line for the rest.
  const lines = (parts, linesOf, attributes) => {
    const rest = parts.slice(MAX_LINES);
    const name = named(`${number(rest.length)} more, which are in the CSV`, attributes);
    return [
      ...parts.slice(0, MAX_LINES).flatMap(linesOf),
      ...(rest.length ? [line(name, sumOf(rest.flat()))] : []),
    ];
  };
  const groups = [...view.groupOrder.keys()].map(() => []);
  for (const cell of view.cells) groups[view.groupOrder.get(cell.group)].push(cell);
  const rows = lines(groups, (cells, n) => {
    const [name, key] = [view.groups.name(cells[0].group), `${view.group} ${cells[0].group}`];
    if (!view.stack) return [line(named(name), sumOf(cells))];
    const isOpen = view.cells.length <= OPEN_UP_TO !== toggled.has(key);
    const toggle = () => {
      if (!toggled.delete(key)) toggled.add(key);
      drawBreakdown(view);
    };
    const parts = !isOpen
      ? []
      : PERIODS.includes(view.stack)
        ? cells
        : [...cells].sort((a, b) => b.recorded - a.recorded);
    const below = lines(
      parts,
      (it) => [line(named(view.stacks.name(it.stack), { class: "part" }), sumOf([it]))],
      { class: "part" },
    );
    return [line(branch(`group-${n}`, name, isOpen, toggle), sumOf(cells)), ...below];
  });
  const names = capitalised([view.group, view.stack].filter(Boolean).join(", then "));
  const head = [
    names,
    `>${titleOf(view.measure)}`,
    ">Share",
    ...(assumes ? [">Assumed, besides"] : []),
  ];
  fillTable(byId("breakdown"), head, rows, line("Total", totals));
}

function drawBars(view) {
  const inTime = PERIODS.includes(view.group);
  const groupKeys = [...view.groupOrder.keys()];
  const stackKeys = [...view.stackOrder.keys()];
  const bars = inTime ? groupKeys.length : Math.min(groupKeys.length, MAX_BARS + 1);
  const labels = groupKeys
    .slice(0, bars)
    .map((key, n) => (!inTime && n === MAX_BARS ? "(the rest)" : plain(view.groups.name(key), 24)));
  const layers = stackKeys.slice(0, MAX_STACKS + 1).map(() => new Array(bars).fill(0));
  const guesses = new Array(bars).fill(0);
  for (const cell of view.cells) {
    const bar = Math.min(view.groupOrder.get(cell.group), bars - 1);
    layers[Math.min(view.stackOrder.get(cell.stack), MAX_STACKS)][bar] += cell.recorded;
    guesses[bar] += cell.assumed;
  }
  const title = plain(titleOf(view.measure));
  const byDate = inTime && bars > 14;
  const trace = (name, y, marker) => ({
    type: "bar",
    name,
    y,
    marker,
    x: byDate ? labels : labels.map((_, n) => n),
    customdata: labels,
    hovertemplate: `%{customdata}<br>${name}<br>%{y:,.6~r} ${title}<extra></extra>`,
  });
  const traces = layers.map((y, n) => {
    const name =
      n === MAX_STACKS ? "(the rest)" : plain(view.stacks.name(stackKeys[n])) || "Recorded";
    return trace(name, y, { color: n === MAX_STACKS || stackKeys[n] < 0 ? GREY : COLOURS[n] });
  });
  if (guesses.some(Boolean))
    traces.push(trace("Assumed", guesses, { color: "#c9a227", pattern: { shape: "/" } }));
  const margin = Math.max(0, (5 - bars) / 2);
  const xaxis = byDate
    ? { type: "date" }
    : {
        type: "linear",
        tickvals: labels.map((_, n) => n),
        ticktext: labels,
        range: [-0.5 - margin, bars - 0.5 + margin],
        zeroline: false,
      };
  const yaxis = {
    title: { text: title },
    rangemode: "tozero",
    tickformat: ",~r",
    dtick:
      view.measure === COUNT && view.cells.reduce((sum, it) => sum + it.recorded, 0) < 6
        ? 1
        : undefined,
  };
  chart("pivot-chart", traces, {
    barmode: "stack",
    showlegend: Boolean(view.stack) || traces.length > 1,
    legend: { title: { text: view.stack && capitalised(view.stack) } },
    xaxis: { showgrid: false, ...xaxis },
    yaxis,
  });
}

// As the commands write cells, so that a spreadsheet runs none.
function csvCell(value) {
  if (typeof value === "number") return String(value);
  const odd = value !== value.trim() || /\p{C}/u.test(value);
  const spelled = () =>
    JSON.stringify(value).replace(
      /[^ -~]/g,
      (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`,
    );
  const text = odd ? `'${spelled()}` : /^[=+\-@']/.test(value) ? `'${value}` : value;
  return /[",;]/.test(text) ? `"${text.replace(/"/g, '""')}"` : text;
}

function download(name, rows) {
  const text = rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

const columnsOf = (measure) =>
  measure === COUNT
    ? ["allocations"]
    : [`${measure}_hours`, ...(canAssume(measure) ? [`assumed_${measure}_hours`] : [])];

function downloadView() {
  const view = currentView();
  const [names, columns] = [[view.group, view.stack].filter(Boolean), columnsOf(view.measure)];
  const rows = view.cells.map((it) => [
    ...[view.groups.name(it.group), view.stacks.name(it.stack)].slice(0, names.length),
    ...[it.recorded, it.assumed].slice(0, columns.length),
  ]);
  download("usage-view.csv", [[...names, ...columns], ...rows]);
}

function downloadAll() {
  const measures = [COUNT, ...resources].map((it) => [measured(it), columnsOf(it)]);
  const rows = data.days.rows.map((row) => [
    data.days.periods[row[0]],
    ...DIMENSIONS.map((name, n) => valueName(name, row[n + 1])),
    ...measures.flatMap(([figuresOf, columns]) => figuresOf(row, FIGURES).slice(0, columns.length)),
  ]);
  download("usage-all.csv", [
    ["day", ...DIMENSIONS, ...measures.flatMap(([, columns]) => columns)],
    ...rows,
  ]);
}

function setUpPivot() {
  const dimensions = [...PERIODS, ...DIMENSIONS].map((it) => [it, it]);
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
    const pairs = ranks
      .map((rank) => [rank, valueName(name, rank).slice(0, 80)])
      .sort((a, b) => byName(a[1], b[1]));
    const select = options(
      el("select", { id: `filter-${name}` }),
      [["", "all"], ...pairs],
      drawPivot,
    );
    byId("filters").append(el("label", null, `Only ${name}`, select));
  }
  byId("download-view").addEventListener("click", downloadView);
  byId("download-all").addEventListener("click", downloadAll);
}
