// A card for each pool: what is free, and stacked bars with a chip for each user.

const CHIPS_AMONG_POOLS = 6;
const CHIPS_OF_ONE_POOL = 15;
// A narrower part of a bar gets no white edge, which would hide it and look like free room.
const WIDE_PART = 0.01;

// A user keeps their colour in all pools, and through refreshes.
const holderColours = new Map();

function holderColour(username) {
  if (username === null) return GREY;
  if (!holderColours.has(username)) {
    holderColours.set(username, COLOURS[holderColours.size % COLOURS.length]);
  }
  return holderColours.get(username);
}

const holderName = (part) => part.username ?? "Others";

// The address of the view for one pool, with more changes. Its list begins at the first page.
function poolAddress(demand, changes) {
  const place = { source: demand.source, pool: demand.resource_pool };
  return addressOf("now", changedParams({ ...place, page: null, ...changes }));
}

// An id that the same link of the same pool has again after a refresh, so that it keeps the focus.
const poolLinkId = (demand, ...names) =>
  `now-${encodeURIComponent(JSON.stringify([demand.source, demand.resource_pool, ...names]))}`;

function drawPools(snapshot, params) {
  const isAlone = snapshot.pools.length === 1;
  byId("now-figures").hidden = !isAlone;
  if (isAlone) drawPoolFigures(snapshot.pools[0]);
  const cards = snapshot.pools.map((pool) => poolCard(pool, params, isAlone));
  if (!cards.length) cards.push(element("section", null, noPoolsState(snapshot, params)));
  byId("now-pools").replaceChildren(...cards);
}

function noPoolsState(snapshot, params) {
  if (!snapshot.places.length) {
    return emptyState(
      "Nothing is running or pending",
      "No pool has a job or a stated capacity at this moment.",
    );
  }
  const everything = element("a", { href: addressOf("now", { at: params.get("at") }) }, "Show all");
  const headline = snapshot.resources.length
    ? `${needWords(snapshot.resource).title}: none is offered or asked for here`
    : "This pool has no job and no stated capacity at this moment";
  return emptyState(headline, everything);
}

// What is free, as a figure and the words that follow it.
function freeInWords({ free, capacity, resource, is_at_most: isAtMost }) {
  if (free === null) return { figure: "Unknown", rest: "no capacity is stated" };
  const figure = `${isAtMost ? "≤ " : ""}${formatNumber(free)}`;
  return { figure, rest: `of ${needInWords(capacity, resource)}` };
}

const oldestWaitInWords = (demand) =>
  demand.oldest_wait_seconds === null ? "None" : formatDuration(demand.oldest_wait_seconds);

// The headline figures, which are shown when there is just one pool.
function drawPoolFigures({ demand, room }) {
  const free = freeInWords(room);
  const ofState = (state) => {
    const amount = demand[state];
    const unit = cardRemark(needUnit(amount, demand.resource));
    return headlineCard(capitalised(state), formatNumber(amount), unit);
  };
  const cards = [
    headlineCard("Free", free.figure, cardRemark(free.rest)),
    ofState("running"),
    ofState("pending"),
    headlineCard("Oldest wait", oldestWaitInWords(demand), cardRemark("of the pending jobs")),
  ];
  if (demand.blocked) cards.push(ofState("blocked"));
  if (demand.silent) cards.push(ofState("silent"));
  drawHeadlineCards(cards, "now-figures");
}

function poolCard(pool, params, isAlone) {
  const { demand, room } = pool;
  const held = Math.max(room.capacity ?? 0, demand.running + demand.silent);
  const bars = [poolBar(pool, "running", held)];
  if (demand.pending) bars.push(poolBar(pool, "pending", Math.max(held, demand.pending)));
  if (demand.blocked) bars.push(poolBar(pool, "blocked", Math.max(held, demand.blocked)));
  return element(
    "section",
    { class: "pool" },
    poolHeading(pool, isAlone),
    ...bars,
    poolChips(pool, params, isAlone),
    ...poolCaveats(pool).map((text) => element("p", { class: "caveat" }, text)),
    otherRooms(pool),
  );
}

function poolHeading({ demand, room }, isAlone) {
  const link = element(
    "a",
    { id: poolLinkId(demand), href: poolAddress(demand) },
    userText(demand.resource_pool ?? "All pools"),
  );
  const title = element("h2", null, link, " ", userText(demand.source, { class: "quiet" }));
  const { figure, rest } = freeInWords(room);
  let free = element("p", { class: "free" }, element("strong", null, figure), ` ${rest} free`);
  if (room.free === null) free = pill("Capacity unknown", "plain");
  return element("div", { class: "view-heading" }, title, isAlone ? null : free);
}

// A stacked bar of what is in one state, with a line above it. `scale` fills the whole bar.
function poolBar({ demand, room, parts }, state, scale) {
  const segment = (amount, whose, attributes) => {
    const title = `${whose}: ${needInWords(amount, demand.resource)}`;
    const node = element("span", { title, ...attributes });
    node.style.width = `${(100 * amount) / scale}%`;
    node.classList.toggle("is-wide", amount / scale >= WIDE_PART);
    return node;
  };
  const segments = parts
    .filter((part) => part[state])
    .map((part) => {
      const style = `background-color: ${holderColour(part.username)}`;
      return segment(part[state], holderName(part), { style });
    });
  let remark = "";
  if (state === "pending") remark = `oldest wait ${oldestWaitInWords(demand)}`;
  else if (state === "blocked") remark = "may not start yet";
  else if (room.capacity) remark = `${formatPercent((100 * room.running) / room.capacity)} in use`;
  if (state === "running" && demand.silent) {
    segments.push(segment(demand.silent, "Silent", { class: "silent" }));
  }
  const amount = `${needInWords(demand[state], demand.resource)} ${state}`;
  return element(
    "div",
    { class: `demand ${state}` },
    element("p", null, element("span", null, amount), element("span", { class: "quiet" }, remark)),
    element("div", { class: "stack", "aria-hidden": true }, ...segments),
  );
}

// The largest users' chips. Those of the reader, the chosen user and the others are never left out.
function poolChips({ demand, parts }, params, isAlone) {
  let most = isAlone ? CHIPS_OF_ONE_POOL : CHIPS_AMONG_POOLS;
  if (params.has("chips")) most = Infinity;
  const alwaysShown = [null, profile.username, params.get("user")];
  const shown = parts.filter((part, rank) => rank < most || alwaysShown.includes(part.username));
  const chips = shown.map((part) => holderChip(demand, part, params));
  if (shown.length < parts.length) {
    const href = poolAddress(demand, { chips: "all" });
    const text = `${formatNumber(parts.length - shown.length)} more`;
    chips.push(element("a", { id: poolLinkId(demand, "more"), class: "more", href }, text));
  }
  return element("div", { class: "holders" }, ...chips);
}

// A link that narrows the list to a user's jobs, or widens it again. The others' chip is no link.
function holderChip(demand, part, params) {
  const content = [
    colourDot(holderColour(part.username)),
    userText(holderName(part)),
    element("b", null, formatNumber(part.running)),
  ];
  for (const state of ["pending", "blocked", "silent"].filter((state) => part[state])) {
    content.push(element("span", { class: "quiet" }, `+${formatNumber(part[state])} ${state}`));
  }
  if (part.username === null) {
    const title = "Everyone whose jobs you may not see";
    return element("span", { class: "holder others", title }, ...content);
  }
  const isChosen = params.get("user") === part.username;
  const attributes = {
    id: poolLinkId(demand, "user", part.username),
    class: "holder",
    href: poolAddress(demand, { user: isChosen ? null : part.username }),
    "aria-current": isChosen,
  };
  return element("a", attributes, ...content);
}

// Why a pool's free amount is not simply its capacity less what is running.
function poolCaveats({ demand, room, source_room: sourceRoom }) {
  const inWords = (amount) => needInWords(amount, demand.resource);
  const caveats = [];
  if (room.free === null && sourceRoom?.capacity) {
    const { figure, rest } = freeInWords(sourceRoom);
    caveats.push(`It has no capacity of its own. Its whole source has ${figure} ${rest} free.`);
  } else if (room.free === null) {
    caveats.push("This pool states no capacity for this, so what is free is not known.");
  } else if (demand.running > room.capacity) {
    caveats.push(`More is running than the stated capacity of ${inWords(room.capacity)}.`);
  } else if (room.capacity - demand.running - room.free > 1e-6) {
    caveats.push("Less is free than the bar shows: other jobs draw on the same capacity.");
  } else if (room.is_at_most && !demand.silent) {
    caveats.push("Jobs that name no model, or that have gone silent, may hold some of these.");
  }
  if (demand.silent) {
    caveats.push(`Jobs with ${inWords(demand.silent)} have gone silent, and may still be there.`);
  }
  return caveats;
}

// What is free of the pool's other resources, each as a link to that resource.
function otherRooms({ demand, other_rooms: rooms }) {
  if (!rooms.length) return null;
  const link = (room) => {
    const href = poolAddress(demand, { resource: room.resource });
    const { figure } = freeInWords(room);
    return element(
      "a",
      { id: poolLinkId(demand, "resource", room.resource), href },
      userText(needWords(room.resource).title, { class: "quiet" }),
      meterBar(1 - room.free / room.capacity, room.free ? "info" : "warning"),
      element("span", null, element("b", null, figure), ` of ${formatNumber(room.capacity)} free`),
    );
  };
  const sorted = rooms.toSorted((first, second) => compareNeeds(first.resource, second.resource));
  return element("div", { class: "rooms" }, ...sorted.map(link));
}
