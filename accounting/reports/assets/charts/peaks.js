// The chosen step's two peaks, and the way from each to who held the resources, or waited for them.

// An instant in microseconds, as ISO 8601. A millisecond earlier, a peak may not have begun.
function exactInstant(micros) {
  const fraction = micros % 1e6;
  const whole = new Date((micros - fraction) / 1000).toISOString().replace(".000Z", "");
  return fraction ? `${whole}.${String(fraction).padStart(6, "0")}Z` : `${whole}Z`;
}

function showPeaks(history, step, addressOfMoment) {
  setText("peaks-step", step.name);
  const cards = LEVEL_KINDS.map((kind) => peakCard(history, kind, step, addressOfMoment));
  byId("peaks").replaceChildren(...cards);
}

function peakCard({ resource, command }, kind, step, addressOfMoment) {
  const level = step[kind.key];
  const title = element("h4", null, colourDot(kind.colour), `${kind.title} at the peak`);
  const card = element("div", { id: `peak-${kind.key}` }, title);
  if (!level.peak) {
    card.append(element("p", { class: "quiet" }, "None in this step."));
    return card;
  }
  card.append(
    element(
      "p",
      null,
      element("strong", null, formatNumber(level.peak)),
      " ",
      userText(unitsOf(resource)),
      element("span", { class: "quiet" }, ` at ${peakTime(level)}`),
      element("span", { class: "quiet" }, ` · mean ${formatNumber(level.mean)}`),
    ),
  );
  const at = exactInstant(level.peakAt);
  if (addressOfMoment) {
    const href = addressOfMoment({ at, resource, isPending: kind === WAITED_FOR });
    card.append(element("a", { href }, `See who ${kind.verb}`));
  } else if (level.largest) {
    card.append(
      sharesTable(level),
      element("p", { class: "quiet" }, "To list the allocations:"),
      element("code", null, `${command} --at ${at}`),
    );
  }
  return card;
}

// The largest users of a peak, and one row for all the others.
function sharesTable({ peak, largest }) {
  const figures = (amount) => [formatNumber(amount), formatPercent((100 * amount) / peak)];
  const rows = largest.map(({ user, amount, allocations }) => [
    userText(user),
    formatNumber(allocations),
    ...figures(amount),
  ]);
  const rest = peak - sum(largest.map((share) => share.amount));
  const isMoreThanRounding = rest > peak * 1e-12;
  if (isMoreThanRounding) rows.push(["(other)", "", ...figures(rest)]);
  const table = fillTable(element("table"), ["User", ">Allocations", ">Amount", ">Share"], rows);
  return element("div", { class: "scroll" }, table);
}
