"""Rates that are allowed, but bill what their author is unlikely to have meant.

The rates are tried out: in the circumstances that one of them names, and that two name together.
So what is found is what a bill would do, whichever other rates override some of them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import cache
from itertools import chain, combinations, islice, product

from msgspec import structs

from accounting.billing.tariff import Circumstances, Prices, Tariff
from accounting.model.amounts import parent_resource
from accounting.model.counting import SLOTS
from accounting.model.description import key_of_label
from accounting.model.organisation import Organisation
from accounting.model.policy import EVERY_MODEL, Rate

_CORES = ("cpu", SLOTS, "billing")  # A Slurm job has all three, for the same cores.
_CONDITIONS = ("pool", "source", "project", "outcome")  # Those of which usage has just one value.
_MODELS_TOLD = 5
# These keep the search to a few seconds, however many rates there are.
_MAX_TRIALS = 20_000
_MAX_COMPARISONS = 20_000_000
_COST_OF_ASKING = 50  # For one price, in comparisons.


def traps(rates: Sequence[Rate], organisation: Organisation | None = None) -> list[str]:
    """A warning for each trap that the rates fall into."""
    models = _priced_models(rates)
    priced_cores = {rate.resource for rate in rates if rate.price}.intersection(_CORES)
    if not (models or len(priced_cores) > 1 or any(rate.weights for rate in rates)):
        return []

    groups = _ones_and_twos(rates)
    trials = _trials(
        islice(groups, _affordable_trials(rates, models)), organisation or Organisation()
    )
    tariff = Tariff(rates)
    warnings = [*_double_billing(tariff, models, trials), *_escaping_models(tariff, models, trials)]
    if next(groups, None):
        warnings.append(
            "There are too many rates to try them all for double billing, and for models that "
            "escape a narrower price."
        )
    return warnings


def _priced_models(rates: Iterable[Rate]) -> list[str]:
    priced = {rate.resource for rate in rates if rate.price is not None}
    return sorted(name for name in priced if parent_resource(name) != name)


def _affordable_trials(rates: Iterable[Rate], models: Sequence[str]) -> int:
    """A trial may go through the general rates and those of one project, for each price it asks."""
    by_project = Counter(rate.project for rate in rates)
    candidates = by_project.pop("", 0) + max(by_project.values(), default=0)
    comparisons = (candidates + _COST_OF_ASKING) * (len(models) + len(_CORES))
    return min(_MAX_TRIALS, _MAX_COMPARISONS // comparisons)


def _ones_and_twos(rates: Iterable[Rate]) -> Iterator[tuple[Rate, ...]]:
    """The conditions and day of each price and service unit, and then those of each two."""
    distinct = dict.fromkeys(
        structs.replace(rate, resource="", price=None, weights=None)
        for rate in rates
        if rate.factor is None
    )
    by_project: defaultdict[str, list[Rate]] = defaultdict(list)
    for conditions in distinct:
        by_project[conditions.project].append(conditions)
    general = by_project.pop("", [])
    of_projects = list(chain.from_iterable(by_project.values()))

    yield from ((conditions,) for conditions in general + of_projects)
    for same_project in (general, *by_project.values()):
        yield from combinations(same_project, 2)
    yield from product(of_projects, general)


def _trials(groups: Iterable[Sequence[Rate]], organisation: Organisation) -> list[Circumstances]:
    """Usage that meets each group of conditions: when it first can, and after the last move."""
    last_move = max(organisation.cuts, default=date.min)
    trials = []
    for group in groups:
        first_day = max(rate.since for rate in group)
        trials.append(_meeting(group, first_day, organisation))
        if last_move > first_day and any(rate.unit for rate in group):
            trials.append(_meeting(group, last_move, organisation))
    return [trial for trial in dict.fromkeys(trials) if trial is not None]


def _meeting(rates: Sequence[Rate], day: date, organisation: Organisation) -> Circumstances | None:
    """The plainest usage that meets the conditions of all these rates. `None` if none can."""
    named = {}
    for condition in _CONDITIONS:
        values = {getattr(rate, condition) for rate in rates} - {""}
        if len(values) > 1:
            return None
        named[condition] = next(iter(values), "")

    labels = frozenset(rate.label for rate in rates if rate.label)
    if len(set(map(key_of_label, labels))) < len(labels):
        return None
    units = {rate.unit for rate in rates if rate.unit}
    if named["project"]:
        path = organisation.path_of(named["project"], day)
    else:
        path = max((organisation.path_of_unit(unit, day) for unit in units), key=len, default=())
    if not units.issubset(path):
        return None
    return Circumstances(
        day=day,
        source=named["source"],
        pool=named["pool"],
        project=named["project"] or None,
        units=path,
        labels=labels,
        outcome=named["outcome"] or None,
    )


def _escaping_models(
    tariff: Tariff, models: Sequence[str], trials: Iterable[Circumstances]
) -> Iterator[str]:
    """Warn where a model's price beats a narrower one of its parent, as a free pool's may be.

    That is where the model would cost something else if each price of `gpu` were one of `gpu:*`.
    """
    parents = set(map(parent_resource, models))
    widened = [
        structs.replace(rate, resource=f"{rate.resource}:{EVERY_MODEL}")
        for rate in tariff.rates
        if rate.resource in parents and rate.price is not None
    ]
    as_meant = Tariff([*tariff.rates, *widened])

    @cache  # Many trials have the very same prices.
    def escaping(prices: Prices, meant: Prices) -> list[str]:
        return [model for model in models if prices.of(model) not in (None, meant.of(model))]

    told: set[tuple[str, tuple[str, ...]]] = set()  # Each model, with the conditions named.
    for circumstances in trials:
        prices, conditions = tariff.prices(circumstances), _conditions(circumstances)
        wider = [
            some for size in range(len(conditions) + 1) for some in combinations(conditions, size)
        ]
        news: defaultdict[str, list[str]] = defaultdict(list)
        for model in escaping(prices, as_meant.prices(circumstances)):
            if told.isdisjoint((model, some) for some in wider):
                told.add((model, conditions))
                news[parent_resource(model)].append(f"{model} costs {prices.of(model):f}")
        for parent, costs in news.items():
            yield (
                f"{_where(circumstances)}, {parent} costs {prices.of(parent):f}, but "
                f"{' and '.join(costs[:_MODELS_TOLD])}: any price of a model goes before one of "
                f"{parent}. To cover every model there, write {parent}:{EVERY_MODEL} for {parent}."
            )


def _double_billing(
    tariff: Tariff, models: Sequence[str], trials: Iterable[Circumstances]
) -> Iterator[str]:
    """Warn once of each set of prices that are paid for the same thing."""
    first_trials: dict[Prices, Circumstances] = {}
    for circumstances in trials:
        first_trials.setdefault(tariff.prices(circumstances), circumstances)
    told = set()
    for prices, circumstances in first_trials.items():
        for names in _paid_twice(prices, models):
            if names not in told:
                told.add(names)
                *others, last = names
                yield (
                    f"{_where(circumstances)}, {', '.join(others)} and {last} each have a price, "
                    "and can stand for the same hardware, which is then billed more than once. "
                    "Keep one price, or limit each to its own source or pool."
                )


def _paid_twice(prices: Prices, models: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """The sets of resources and service units that have prices above 0 for the same thing."""
    weighed = {}  # For each service unit that costs something, the resources that count.
    for name, weights in prices.service_units.items():
        if prices.of(name):
            terms = chain(weights.summed.items(), weights.largest.items())
            weighed[name] = {resource for resource, weight in terms if weight}

    cores = [name for name in _CORES if prices.of(name) and name not in weighed]
    cores += (name for name in sorted(weighed) if weighed[name].intersection(_CORES))
    if len(cores) > 1:
        yield tuple(cores)
    for name, resources in weighed.items():
        for resource in sorted(resources.difference(_CORES)):
            for direct in _direct_prices(resource, prices, models):
                yield direct, name


def _direct_prices(resource: str, prices: Prices, models: Sequence[str]) -> list[str]:
    """The names under which some of a resource has a price above 0."""
    parent = parent_resource(resource)
    if parent == resource:
        names = [parent, *(model for model in models if parent_resource(model) == parent)]
    elif prices.of(resource) is None:
        names = [parent]
    else:
        names = [resource]
    return [name for name in names if prices.of(name)]


def _conditions(circumstances: Circumstances) -> tuple[str, ...]:
    """What sets some usage apart, such as "pool 'spot'"."""
    values = {name: getattr(circumstances, name) for name in _CONDITIONS}
    if circumstances.units and not circumstances.project:
        values["unit"] = circumstances.units[-1]
    named = [f"{name} {value!r}" for name, value in values.items() if value]
    return (*named, *(f"label {label!r}" for label in sorted(circumstances.labels)))


def _where(circumstances: Circumstances) -> str:
    """The opening of a warning, such as "For pool 'spot' on 2026-01-01"."""
    where = f"For {' and '.join(_conditions(circumstances)) or 'usage in general'}"
    return f"{where} on {circumstances.day}" if circumstances.day > date.min else where
