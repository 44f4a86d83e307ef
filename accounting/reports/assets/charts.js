// The charts that stand apart from the pivot.

const amountOf = (resource) =>
  plain(
    KNOWN_UNITS.has(resource) && resource !== "memory" ? `${unitOf(resource)}s` : unitOf(resource),
  );

function drawSeries() {
  const resource = byId("series-resource").value;
  const place = data.resources.indexOf(resource);
  const x = data.series.edges.map(wallTime);
  const trace = (name, steps, style) => ({
    name,
    x,
    y: [...steps, steps.at(-1)],
    mode: "lines",
    hovertemplate: `%{y:,.4~r} ${amountOf(resource)}`,
    ...style,
    line: { shape: "hv", width: 1.5, ...style.line },
  });
  const capacity = data.series.capacity[place];
  say(
    "series-note",
    `Each step shows its mean.${capacity.some(Boolean) ? "" : " No capacity is on record for this resource and these filters."}`,
  );
  const traces = [
    trace("In use", data.series.used[place], { fill: "tozeroy", line: { color: COLOURS[0] } }),
    ...(capacity.some(Boolean)
      ? [
          trace(
            "Capacity",
            capacity.map((it) => it || null),
            { line: { color: COLOURS[2], dash: "dash", width: 2 } },
          ),
        ]
      : []),
    trace("Pending", data.series.pending[place], {
      yaxis: "y2",
      fill: "tozeroy",
      line: { color: COLOURS[1] },
    }),
  ];
  const axis = (text, domain) => ({
    title: { text: `${amountOf(resource)} ${text}` },
    domain,
    rangemode: "tozero",
  });
  chart("series-chart", traces, {
    hovermode: "x unified",
    xaxis: { type: "date", anchor: "y2" },
    yaxis: axis("in use", [0.42, 1]),
    yaxis2: axis("pending", [0, 0.35]),
  });
}

function drawLengths() {
  const { edges, counts } = data.lengths;
  const labels = [
    `under ${edges[0]}`,
    ...edges.slice(1).map((it, n) => `${edges[n]} to ${it}`),
    `over ${edges.at(-1)}`,
  ];
  const ticks = [...edges.map((it) => `&lt; ${it}`), "more"];
  const bins = Math.max(4, ...counts.map((own) => own.findLastIndex(Boolean) + 1));
  counts.forEach((all, n) => {
    const y = all.slice(0, bins);
    const trace = {
      type: "bar",
      x: ticks,
      y,
      customdata: labels,
      marker: { color: COLOURS[[1, 0, 2][n]] },
      hovertemplate: "%{customdata}: %{y:,}<extra></extra>",
    };
    const yaxis = {
      title: { text: "Allocations" },
      rangemode: "nonnegative",
      dtick: Math.max(...y) < 6 ? 1 : undefined,
    };
    chart(`lengths-${n}`, [trace], {
      xaxis: { type: "category", tickangle: -60, dtick: 1 },
      yaxis,
    });
  });
}

function drawHeat() {
  const { edges, known } = data.heat;
  const order = [...data.heat.nodes.keys()].sort((a, b) =>
    byName(data.heat.nodes[a], data.heat.nodes[b]),
  );
  const [nodes, rows] = [data.heat.nodes, data.heat.rows].map((own) => order.map((n) => own[n]));
  const some =
    known > nodes.length ? ` These are the ${nodes.length} busiest of ${number(known)} nodes.` : "";
  say("heat-note", `Mean slots held. A hold on several nodes is shared evenly among them.${some}`);
  byId("heat-chart").style.height = `${Math.min(130 + 22 * nodes.length, 640)}px`;
  const names = nodes.map((it) => plain(it, 20));
  const ticks = [...names.keys()].filter((n) => n % Math.ceil(names.length / 30) === 0);
  const trace = {
    type: "heatmap",
    x: edges.map(wallTime),
    z: rows,
    zmin: 0,
    ygap: nodes.length < 60 ? 1 : 0,
    text: rows.map((row, n) => row.map(() => plain(nodes[n], 80))),
    colorscale: [
      [0, "rgba(59,125,221,0.07)"],
      [1, "rgba(37,99,201,1)"],
    ],
    colorbar: { title: { text: "Slots" }, thickness: 12, outlinewidth: 0 },
    hovertemplate: "%{text}<br>%{x}<br>%{z} slots<extra></extra>",
  };
  const yaxis = {
    tickvals: ticks,
    ticktext: ticks.map((n) => names[n]),
    autorange: "reversed",
    showgrid: false,
    zeroline: false,
  };
  chart("heat-chart", [trace], { xaxis: { type: "date", showgrid: false }, yaxis });
}

const hiddenUsers = new Set();

function drawDemand() {
  const resource = byId("now-resource").value;
  const rows = data.now[resource];
  const states = ["Running", "Pending", "Silent"].slice(0, rows.some((it) => it[3]) ? 3 : 2);
  const colourOf = (user, n) => (user === null ? GREY : COLOURS[n % COLOURS.length]);
  const traces = rows.map(([user, ...amounts], n) => ({
    type: "bar",
    orientation: "h",
    y: states,
    x: amounts,
    visible: !hiddenUsers.has(user),
    marker: { color: colourOf(user, n) },
    hovertemplate: `${plain(user ?? "(other)")}: %{x:,.6~r} ${amountOf(resource)}<extra></extra>`,
  }));
  chart("now-chart", traces, {
    barmode: "stack",
    showlegend: false,
    xaxis: { title: { text: amountOf(resource) }, rangemode: "nonnegative" },
    yaxis: { type: "category", autorange: "reversed" },
  });
  const chips = rows.map(([user, ...amounts], n) => {
    const toggle = () => {
      if (!hiddenUsers.delete(user)) hiddenUsers.add(user);
      drawDemand();
      byId("chips").children[n].focus();
    };
    const figures = states
      .map((state, place) => `${number(amounts[place])} ${state.toLowerCase()}`)
      .join(", ");
    const dot = el("span", { class: "dot", style: `background: ${colourOf(user, n)}` });
    return el(
      "button",
      { class: "chip", "aria-pressed": !hiddenUsers.has(user), onclick: toggle },
      dot,
      named(user ?? "(other)"),
      el("span", { class: "quiet" }, ` ${figures}`),
    );
  });
  byId("chips").replaceChildren(...chips);
}

function setUpCharts() {
  byId("series-section").hidden = !data.series;
  byId("heat-section").hidden = !data.heat;
  if (data.series) {
    options(
      byId("series-resource"),
      data.resources.map((it) => [it, it]),
      drawSeries,
    );
    drawSeries();
  }
  drawLengths();
  if (data.heat) drawHeat();
  const open = Object.keys(data.now);
  const silent = Object.values(data.now).some((rows) => rows.some((it) => it[3]))
    ? " Silent allocations are open, but have shown no recent sign of life."
    : "";
  say(
    "now-note",
    open.length
      ? `At ${localTime(data.moment)}.${silent}`
      : `Nothing was running or pending at ${localTime(data.moment)}.`,
  );
  byId("now-body").hidden = !open.length;
  if (open.length) {
    options(
      byId("now-resource"),
      open.map((it) => [it, it]),
      drawDemand,
    );
    drawDemand();
  }
}
