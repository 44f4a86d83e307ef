// Resources and their amounts, in the words of someone who is looking for room.

const NEED_WORDS = new Map([
  ["slots", { title: "Slots", one: "slot", many: "slots" }],
  ["gpu", { title: "Any GPU", one: "GPU", many: "GPUs" }],
  ["tpu", { title: "Any TPU", one: "TPU", many: "TPUs" }],
  ["cpu", { title: "Cores", one: "core", many: "cores" }],
  ["memory", { title: "Memory", one: "GiB", many: "GiB" }],
]);

// The words for a resource such as `gpu:a100`. One that a site has named keeps its name.
function needWords(resource) {
  if (NEED_WORDS.has(resource)) return NEED_WORDS.get(resource);
  const device = resource.match(/^(?<kind>gpu|tpu):(?<model>.+)$/)?.groups;
  if (!device) return { title: resource, one: resource, many: resource };
  const title = `${device.model} ${device.kind}`.toUpperCase();
  return { title, one: title, many: `${title}s` };
}

// What an amount of a resource is counted in, such as "cores".
function needUnit(amount, resource) {
  const { one, many } = needWords(resource);
  return amount === 1 ? one : many;
}

const needInWords = (amount, resource) => `${formatNumber(amount)} ${needUnit(amount, resource)}`;

// Sorts slots first, then GPUs, TPUs, cores and memory, each before its models, and then the rest.
function compareNeeds(first, second) {
  const known = [...NEED_WORDS.keys()];
  const rank = (resource) => {
    const [parent] = resource.split(":");
    return NEED_WORDS.has(parent) ? known.indexOf(parent) : known.length;
  };
  return rank(first) - rank(second) || compareNames(first, second);
}

// What a job holds or asks for, such as "4 A100 GPUs · 16 cores". A parent includes its models,
// so only what they leave of it is given.
function jobNeedsInWords(resources) {
  const names = Object.keys(resources).sort(compareNeeds);
  const words = [];
  for (const name of names) {
    const models = names.filter((other) => other.startsWith(`${name}:`));
    const amount = resources[name] - sum(models.map((model) => resources[model]));
    if (amount > 1e-9) words.push(needInWords(amount, name));
  }
  return words.join(" · ");
}
