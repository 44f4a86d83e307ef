"""Resource-hours over a range, with utilisation and cost."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from math import fsum
from typing import Any

from accounting.billing.rates import Rates, added, in_cents
from accounting.queries.calendar import Calendar
from accounting.queries.names import check_label_keys, check_names
from accounting.queries.parts import Part, parts
from accounting.queries.ranking import ranked, tidy
from accounting.queries.scope import Key, Scope
from accounting.queries.utilisation import Utilisation
from accounting.results import Rows, Usage
from accounting.store.engine.database import Transaction

Line = tuple[Key, str, bool]  # A group, a resource, and whether that has a rate.
Lines = dict[Line, tuple[float, Fraction]]  # The seconds of each, and its exact cost.

_FREE = Fraction(0)
_ALL: Key = (None,) * 6


def usage(
    scope: Scope,
    resources: list[str] | None,
    top: int | None,
    rates: Rates | None,
    now: int,
    tx: Transaction,
) -> Rows[Usage]:
    """`None` is every resource."""
    calendar = Calendar(tx, scope, now)
    room = Utilisation(calendar, resources)
    by = scope.by | {"source", "resource_pool"} if rates or room.supplies else scope.by
    priced: list[tuple[Part, Fraction | None]]
    if rates:
        used = list(parts(calendar, scope._replace(by=by), None, rates.cuts))
        priced = list(rates.priced(used, resources))
    else:
        used = list(parts(calendar, scope._replace(by=by), room.needs))
        priced = [(it, None) for it in used if it.resource in (resources or [it.resource])]
    found = {part.resource for part in used}
    check_names(tx, scope, [it for it in resources or () if it not in found], not used)
    check_label_keys(tx, scope, (part.key for part in used))

    whole = scope._replace(by=frozenset(), period=None)
    lines, totals = _lines(scope, priced), _lines(whole, priced)
    costs = _costs(lines)
    costs_of_total: defaultdict[Line, list[Decimal]] = defaultdict(list)
    for (_, name, has_rate), cost in costs.items():
        costs_of_total[_ALL, name, has_rate].append(cost)
    total_costs = {line: added(own) for line, own in costs_of_total.items()}

    def rows(own: Scope, lines: Lines, costs: dict[Line, Decimal]) -> Iterator[Usage]:
        # On a bill a parent's line lacks its models, so capacity has no place beside it.
        offered = room.by_group(own, used) if priced and not rates else {}
        idle = {(*it, False): (0.0, _FREE) for it in offered}
        for line, (seconds, _) in (idle | lines).items():
            key, name, _ = line
            figures = seconds, seconds / 3600, *_beside_capacity(*offered.get((key, name), (0, 0)))
            fields: Any = *key, name, *figures, costs.get(line), calendar.is_provisional(key[0])
            yield Usage(*fields)

    what = "holds" if resources is None else f"holds of {', '.join(resources)}"
    notes = list(calendar.notes(not lines, what))
    if rates and used:
        notes += _unpriced(totals)
        if not (scope.filters or scope.labels) and (unmet := rates.unmet(used)):
            notes.append(f"The rates name what no usage here has: {', '.join(unmet[:20])}.")
    return Rows(
        ranked(rows(scope, lines, costs), _kind, _seconds, top),
        ranked(rows(whole, totals, total_costs), _kind, _seconds, None),
        calendar.first,
        calendar.last,
        calendar.zone.key,
        notes,
    )


def _beside_capacity(offered: float, taken: float) -> tuple[float | None, ...]:
    if not offered:
        return None, None, None
    return tidy(offered / 3600), tidy(max(offered - taken, 0) / 3600), tidy(taken / offered)


def _unpriced(totals: Lines) -> Iterator[str]:
    if each := [
        f"{name} ({seconds / 3600:,.2f} h)"
        for (_, name, has_rate), (seconds, _) in sorted(totals.items())
        if not has_rate
    ]:
        yield f"No rate applies to, and no cost includes: {', '.join(each)}."


def _lines(scope: Scope, priced: Iterable[tuple[Part, Fraction | None]]) -> Lines:
    seconds: defaultdict[tuple[Key, str, Fraction | None], list[float]] = defaultdict(list)
    for (_, key, name, amount), price in priced:
        seconds[scope.grouped(key) if scope.by else _ALL, name, price].append(amount)
    lines: Lines = {}
    for (key, name, price), own in seconds.items():
        # What is left of a parent whose models are all taken out is only rounding.
        if (amount := tidy(fsum(own))) > max(own) * 1e-13:
            before, cost = lines.get(line := (key, name, price is not None), (0.0, _FREE))
            if price:
                cost += Fraction(repr(amount)) * price / 3600
            lines[line] = tidy(before + amount) if before else amount, cost
    return lines


def _costs(lines: Lines) -> dict[Line, Decimal]:
    billed = sorted((line for line in lines if line[2]), key=repr)
    return dict(zip(billed, in_cents([lines[line][1] for line in billed]), strict=True))


def _kind(row: Usage) -> str:
    return row.resource


def _seconds(row: Usage) -> float:
    return row.seconds
