"""What each month truly costs. It follows the manual, and shares no code with the ledger.

It knows nothing of closes, stale days or corrections. It is given the holds as they really were,
prices each of them day by day in fractions, and starts from nothing every time.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from functools import lru_cache
from math import floor, prod
from typing import NamedTuple
from zoneinfo import ZoneInfo

from support.oracle import civil_day, seconds

DAY = timedelta(days=1)


class Hold(NamedTuple):
    """A hold as it must count. The `end` of an open one is how far it is known to have run."""

    source: str
    id: str
    username: str
    project: str | None
    pool: str
    resources: tuple  # Pairs of a name and an amount. `gpu` stands for those that have no model.
    qos: str  # Its one label.
    start: datetime
    end: datetime
    is_open: bool = False
    outcome: str | None = None
    suspended: int = 0  # In seconds.


class Weights(NamedTuple):
    """A service unit: the sum, or else the largest, of some amounts times their weights."""

    pairs: tuple  # Of a resource's name and its weight.
    takes_largest: bool


class Rate(NamedTuple):
    """A row of the rates. Numbers are text, as in the file."""

    resource: str = ""
    price: str = ""
    factor: str = ""
    weights: Weights | None = None
    pool: str = ""
    source: str = ""
    project: str = ""
    unit: str = ""
    label: str = ""
    outcome: str = ""
    since: date = date.min


class Place(NamedTuple):
    """A row of the organisation: a project in a unit, or with no project, a unit under a parent."""

    project: str = ""
    unit: str = ""
    parent: str = ""
    since: date = date.min


class Alias(NamedTuple):
    """A row of the aliases."""

    kind: str
    alias: str
    name: str
    source: str = ""
    since: date = date.min
    until: date = date.max


class Policy(NamedTuple):
    """The rows of the three files."""

    rates: tuple
    org: tuple = ()
    aliases: tuple = ()


class Line(NamedTuple):
    """What is rounded once. The fields are named as in the relation `charges`."""

    usage_month: str
    source: str
    project: str | None
    username: str
    resource_pool: str
    resource: str
    unit_price: Fraction


class Row(NamedTuple):
    """A line's part in one unit."""

    line: Line
    unit_path: str | None


class Use(NamedTuple):
    """What one hold adds to one row on one day."""

    hold: Hold
    day: date
    row: Row
    hours: Fraction


class Cost(NamedTuple):
    """The figures of a row."""

    hours: Fraction
    amount_minor: int


class OutcomeRefund(NamedTuple):
    """A refund of all that ended with an outcome, from one instant and before another."""

    outcome: str
    source: str | None
    since: datetime
    before: datetime

    def covers(self, hold):
        return (
            (hold.outcome or "").lower() == self.outcome
            and self.source in (None, hold.source)
            and self.since <= hold.end < self.before
        )


@dataclass
class ModelBills:
    """The holds, the policy and the refunds of one ledger."""

    zone: str
    digits: int  # Of the currency's minor unit.
    policy: Policy
    holds: dict = field(default_factory=dict)  # By source and id.
    refunded_ids: set = field(default_factory=set)  # Pairs of a source and an id.
    outcome_refunds: list = field(default_factory=list)
    books_begin: str = ""  # No earlier month is billed.

    def uses(self, last_month, policy=None):
        """All priced usage up to the end of a month, under this policy or else the present one."""
        return [
            use
            for hold in self.holds.values()
            for use in _uses_of(hold, policy or self.policy, self.zone)
            if self.books_begin <= use.row.line.usage_month <= last_month
        ]

    def is_refunded(self, hold):
        """Whether the hold is given back, as it and the refunds now stand."""
        if (hold.source, hold.id) in self.refunded_ids:
            return True
        return any(refund.covers(hold) for refund in self.outcome_refunds)

    def cost(self, last_month, policy=None):
        """The `Cost` of each `Row`, for all holds."""
        return self._rounded(self.uses(last_month, policy))

    def cost_after_refunds(self, last_month, policy=None):
        """The `Cost` of each `Row`, for the holds that are not refunded."""
        uses = self.uses(last_month, policy)
        return self._rounded([use for use in uses if not self.is_refunded(use.hold)])

    def _rounded(self, uses):
        """Round each line once. Its units share that by rounding their running total, by date."""
        hours_by_line = defaultdict(lambda: defaultdict(Fraction))
        for use in sorted(uses, key=lambda use: use.day):
            hours_by_line[use.row.line][use.row] += use.hours
        costs = {}
        for line, hours_by_row in hours_by_line.items():
            exact, shared_out = Fraction(0), 0
            for row, hours in hours_by_row.items():
                exact += hours * line.unit_price * 10**self.digits
                rounded = floor(exact + Fraction(1, 2))
                costs[row] = Cost(hours, rounded - shared_out)
                shared_out = rounded
        return costs


def midnight(day, zone):
    """The first instant of a day."""
    return datetime.combine(day, time(), ZoneInfo(zone)).astimezone(UTC)


def month_of(day):
    """A day's month, as `YYYY-MM`."""
    return f"{day:%Y-%m}"


def first_day(month):
    """The first day of a month."""
    return date.fromisoformat(f"{month}-01")


def month_after(month):
    """The next month."""
    return month_of(first_day(month) + 31 * DAY)


class _Circumstances(NamedTuple):
    """All that decides which rates apply to a hold on one day. Names are after aliases."""

    day: date
    source: str
    pool: str
    project: str | None
    units: list  # From the top down.
    label: str
    outcome: str

    def meet(self, rate):
        return (
            rate.since <= self.day
            and rate.source in ("", self.source)
            and rate.pool in ("", self.pool)
            and rate.project in ("", self.project)
            and rate.unit in ("", *self.units)
            and rate.label in ("", self.label)
            and rate.outcome in ("", self.outcome)
        )

    def rank(self, rate):
        """Of two rates that apply, the one with the greater rank is taken."""
        return (
            bool(rate.outcome),
            bool(rate.project),
            ["", *self.units].index(rate.unit),
            bool(rate.label),
            bool(rate.pool),
            bool(rate.source),
            not rate.resource.endswith(":*"),
            rate.since,
        )


@lru_cache(maxsize=1000)
def _uses_of(hold, policy, zone):
    uses = []
    day = civil_day(hold.start, zone)
    while (since := max(hold.start, midnight(day, zone))) < hold.end:
        hours = seconds(since, min(hold.end, midnight(day + DAY, zone))) / 3600
        uses += _uses_on(day, hours, hold, policy)
        day += DAY
    return uses


def _uses_on(day, hours, hold, policy):
    def named(kind, recorded):
        return _name(policy.aliases, kind, recorded, hold.source, day)

    project = named("project", hold.project)
    case = _Circumstances(
        day=day,
        source=hold.source,
        pool=named("pool", hold.pool),
        project=project,
        units=_units_above(policy.org, project, day),
        label=f"qos={hold.qos}",
        outcome=(hold.outcome or "").lower(),
    )
    rates = sorted(filter(case.meet, policy.rates), key=case.rank, reverse=True)

    used = defaultdict(Fraction)
    for recorded, amount in hold.resources:
        used[named("resource", recorded)] += Fraction(amount) * hours
    used["cpu"] *= 1 - hold.suspended / seconds(hold.start, hold.end)

    username, unit_path = named("user", hold.username), "/".join(case.units) or None
    for resource, resource_hours in _billed_hours(used, rates).items():
        price = _price(resource, rates)
        if price is not None and resource_hours:
            price *= _factor(resource, rates)
            line = Line(month_of(day), hold.source, project, username, case.pool, resource, price)
            yield Use(hold, day, Row(line, unit_path), resource_hours)


def _name(aliases, kind, recorded, source, day):
    """The name at the end of a chain of aliases. One for the source goes before one for all."""
    for alias in sorted(aliases, key=lambda alias: alias.source, reverse=True):
        applies = alias.source in ("", source) and alias.since <= day <= alias.until
        if applies and (alias.kind, alias.alias) == (kind, recorded):
            return _name(aliases, kind, alias.name, source, day)
    return recorded


def _units_above(org, project, day):
    unit_of, parent_of = {}, {}
    for place in sorted(org, key=lambda place: place.since):
        if place.since > day:
            break
        if place.project:
            unit_of[place.project] = place.unit
        else:
            parent_of[place.unit] = place.parent
    units = []
    unit = unit_of.get(project)
    while unit:
        units.insert(0, unit)
        unit = parent_of.get(unit)
    return units


def _billed_hours(used, rates):
    """The hours of each service unit, each model that has a price, and the rest of each parent."""
    billed = defaultdict(Fraction)
    for resource, hours in used.items():
        has_price = _price(resource, rates) is not None
        billed[resource if has_price else _parent(resource)] += hours
    for rate in rates:
        if rate.weights and rate.resource not in billed:
            billed[rate.resource] = _service_unit_hours(used, rate.weights)
    return billed


def _service_unit_hours(used, weights):
    terms = []
    for name, weight in weights.pairs:
        with_models = [hours for held, hours in used.items() if name in (held, _parent(held))]
        terms.append(Fraction(weight) * sum(with_models))
    return max(terms) if weights.takes_largest else sum(terms)


def _price(resource, rates):
    """The first price for a resource among some rates, which are in order of rank.

    A model that has only a factor of its own starts from its parent's price.
    """
    parent = _parent(resource)
    for rate in rates:
        if rate.price and rate.resource in (resource, f"{parent}:*"):
            return Fraction(rate.price)
    if resource != parent and any(rate.factor and rate.resource == resource for rate in rates):
        return _price(parent, rates)
    return None


def _factor(resource, rates):
    """The product of a resource's factors. A later one replaces one that is otherwise alike."""
    names = ("", resource, _parent(resource), f"{_parent(resource)}:*")
    latest = {}
    for rate in sorted(rates, key=lambda rate: rate.since):
        if rate.factor and rate.resource in names:
            latest[rate._replace(factor="", since=date.min)] = Fraction(rate.factor)
    return prod(latest.values())


def _parent(resource):
    parent, _, _ = resource.partition(":")
    return parent
