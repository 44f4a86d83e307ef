"""What differs between two policies, row by row and in plain words."""

from collections.abc import Callable, Iterator
from datetime import date

from accounting.billing.files.aliases import KIND_WORDS
from accounting.billing.files.weights import written_weights
from accounting.model.organisation import Manager, ProjectPlace
from accounting.model.policy import Policy, PolicyKind, Rate
from accounting.results.loads import PolicyChange

# What a part of the policy says: for the subject of each row, which no other row has, its value.
# Names are quoted, so that two subjects never read the same.
_Said = Iterator[tuple[str, str]]


def changes(present: Policy, proposed: Policy) -> list[PolicyChange]:
    """The rows that are added, changed and removed, part by part. Their order is no change."""
    found = []
    for part, said_by in _SAID_BY.items():
        before, after = dict(said_by(present)), dict(said_by(proposed))
        for subject, value in after.items():
            if subject not in before:
                found.append(PolicyChange(part, "added", f"{subject}: {value}"))
            elif before[subject] != value:
                text = f"{subject}: {value} (was {before[subject]})"
                found.append(PolicyChange(part, "changed", text))
        for subject, value in before.items():
            if subject not in after:
                found.append(PolicyChange(part, "removed", f"{subject}: {value}"))
    return found


def told_rate(rate: Rate) -> str:
    """What a rate is for, such as "gpu for pool 'spot' from 2026-01-01"."""
    conditions = _naming(
        pool=rate.pool,
        source=rate.source,
        project=rate.project,
        unit=rate.unit,
        label=rate.label,
        outcome=rate.outcome,
    )
    return f"{rate.resource or 'everything'}{conditions}{_during(rate.since)}"


def _rates(policy: Policy) -> _Said:
    if policy.rates is None:
        return
    yield "currency", policy.rates.currency.code
    for rate in policy.rates.rates:
        if rate.price is not None:
            yield f"price of {told_rate(rate)}", f"{rate.price:f}"
        if rate.factor is not None:
            yield f"factor on {told_rate(rate)}", f"{rate.factor:f}"
        if rate.weights is not None:
            yield f"weights of {told_rate(rate)}", written_weights(rate.weights)


def _organisation(policy: Policy) -> _Said:
    managers: dict[str, list[str]] = {}
    for row in policy.organisation.rows:
        if isinstance(row, Manager):
            managers.setdefault(row.unit, []).append(row.username)
        elif isinstance(row, ProjectPlace):
            place = f"in {row.unit!r}" if row.unit else "in no unit"
            yield f"project {row.project!r}{_during(row.since)}", place
        else:
            place = f"under {row.parent!r}" if row.parent else "at the top"
            yield f"unit {row.unit!r}{_during(row.since)}", place
    for unit, usernames in managers.items():
        yield f"managers of {unit!r}", ", ".join(sorted(usernames))


def _aliases(policy: Policy) -> _Said:
    for row in policy.aliases.rows:
        limits = _naming(source=row.source) + _during(row.first, row.last)
        yield f"{KIND_WORDS[row.kind]} {row.alias!r}{limits}", f"shown as {row.name!r}"


def _budgets(policy: Policy) -> _Said:
    for budget in policy.budgets:
        what = f"hours of {budget.resource}" if budget.resource else "money"
        payer = _naming(unit=budget.unit, project=budget.project, user=budget.username)
        yield f"{what}{payer}{_during(budget.first, budget.last)}", f"{budget.granted:,f}"


def _naming(**names: str) -> str:
    """Such as " for pool 'spot', unit 'Physics'". Empty names are left out."""
    named = ", ".join(f"{noun} {name!r}" for noun, name in names.items() if name)
    return f" for {named}" if named else ""


def _during(first: date, last: date = date.max) -> str:
    """Such as " from 2026-01-01 to 2026-06-30". An open end is left out."""
    begins = f" from {first}" if first > date.min else ""
    ends = f" to {last}" if last < date.max else ""
    return begins + ends


_SAID_BY: dict[PolicyKind, Callable[[Policy], _Said]] = {
    "rates": _rates,
    "org": _organisation,
    "aliases": _aliases,
    "budgets": _budgets,
}
