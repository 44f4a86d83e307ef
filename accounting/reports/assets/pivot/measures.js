// The measures that the pivot can sum.
//
// A measure has a `name`, a `title` for people and a `column` for CSV files. The name is that of a
// resource, for its hours, or else has a capital letter, which no resource has. With `canAssume`,
// a reader's assumptions add a part to it, which is always kept apart from the recorded part.

const KNOWN_UNITS = new Map([
  ["slots", "Slot"],
  ["cpu", "Core"],
  ["gpu", "GPU"],
  ["tpu", "TPU"],
  ["memory", "GiB"],
]);
const COST_MEASURE = { name: "Cost", title: "Cost", column: "cost" };

const unitOf = (resource) => KNOWN_UNITS.get(resource) ?? resource;

function hoursMeasure(resource, canAssume = false) {
  const title = `${unitOf(resource)}-hours`;
  return { name: resource, title, column: `${resource}_hours`, canAssume };
}

// A sum without the error that adding doubles leaves, which could tip half a cent the wrong way.
const tidySum = (value) => Number(value.toPrecision(12));

// A function that formats this measure's figures, in a column with this total.
function measureFormatter(measure, total) {
  if (measure !== COST_MEASURE) return columnFormatter(total, measure.isCount);
  const { format } = new Intl.NumberFormat("en", {
    minimumFractionDigits: 2,
    maximumFractionDigits: 2,
  });
  return (cost) => (cost > 0 && tidySum(cost) < 0.005 ? "<0.01" : format(tidySum(cost)));
}
