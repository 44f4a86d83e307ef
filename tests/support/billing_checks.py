"""What must hold of any bill, given what `model_bills` says the months cost."""

from collections import defaultdict
from decimal import Decimal
from fractions import Fraction

import pytest

from support.model_bills import Cost, Line, Row

USAGE = ("usage", "correction")
# A row's hours are rounded to nine decimals, and a unit's part is the difference of two such.
HOURS_SLACK = Fraction(1, 10**9)


def row_of(charge):
    """The row of the model that a charge belongs to."""
    fields = {name: getattr(charge, name) for name in Line._fields}
    return Row(Line(**fields)._replace(unit_price=Fraction(charge.unit_price)), charge.unit_path)


def check_sums(charges, model, last_month):
    """Row by row, usage and corrections come to the true cost, and with refunds, to the rest."""
    _check_same(_added_up(charges, USAGE), model.cost(last_month))
    _check_same(_added_up(charges, (*USAGE, "refund")), model.cost_after_refunds(last_month))


def check_bill(charges, period, digits):
    """The lines of one bill are numbered, are of the right kind, and never say nothing."""
    assert [charge.line for charge in charges] == list(range(1, len(charges) + 1))
    for charge in charges:
        assert charge.period == period
        assert charge.amount == Decimal(charge.amount_minor).scaleb(-digits)
        assert charge.hours or charge.amount_minor
        if charge.kind in USAGE:
            assert (charge.kind == "usage") == (charge.usage_month == period)
    places = [(charge.kind, row_of(charge)) for charge in charges if charge.kind != "adjustment"]
    assert len(set(places)) == len(places)


def checked_lines(statement):
    """All the lines of a statement in their order, once each level of its tree has added up."""
    lines = list(statement.charges)
    assert {charge.unit_path for charge in lines} <= {statement.unit_path}
    for unit in statement.units:
        above, _, _ = unit.unit_path.rpartition("/")
        assert above == (statement.unit_path or "")
        lines += checked_lines(unit)
    assert len({unit.unit_path for unit in statement.units}) == len(statement.units)
    assert statement.total == sum(charge.amount for charge in lines)
    return sorted(lines, key=lambda charge: charge.line)


def hours_by_hold(model, last_month):
    """Each allocation's hours on each row, and on its refunds, by `(is refund, row)` and id."""
    hours = defaultdict(lambda: defaultdict(Fraction))
    for use in model.uses(last_month):
        hours[False, use.row][use.hold.id] += use.hours
        if model.is_refunded(use.hold):
            hours[True, use.row][use.hold.id] -= use.hours
    return hours


def check_explanation(explanation, before, after, digits):
    """A line's shares are what each allocation added between two results of `hours_by_hold`."""
    charge, shares = explanation.charge, explanation.shares
    key = charge.kind == "refund", row_of(charge)
    old, new = before[key], after[key]
    added = {id: float(new[id] - old[id]) for id in {*old, *new} if new[id] != old[id]}
    assert {share.allocation_id: share.hours for share in shares} == pytest.approx(added)

    assert sum(share.hours for share in shares) == pytest.approx(float(charge.hours), abs=1e-7)
    exact = sum(share.amount for share in shares)
    assert exact == pytest.approx(sum(added.values()) * float(charge.unit_price), abs=1e-6)
    assert exact + explanation.rounding == pytest.approx(float(charge.amount), abs=1e-6)
    # At worst a line is made of eight rounded figures: a refund in a moved project, corrected.
    assert abs(explanation.rounding) <= 4 / 10**digits
    if charge.kind != "usage":
        assert all(share.cause for share in shares)


def _added_up(charges, kinds):
    totals = {}
    for charge in charges:
        if charge.kind in kinds:
            row = row_of(charge)
            so_far = totals.get(row, Cost(0, 0))
            hours = so_far.hours + Fraction(charge.hours)
            totals[row] = Cost(hours, so_far.amount_minor + charge.amount_minor)
    return totals


def _check_same(booked, true):
    nothing = Cost(0, 0)
    wrong = []
    for row in {*booked, *true}:
        ours, theirs = booked.get(row, nothing), true.get(row, nothing)
        if ours.amount_minor != theirs.amount_minor or abs(ours.hours - theirs.hours) > HOURS_SLACK:
            wrong.append(f"{row}: booked {ours}, and truly {theirs}")
    assert not wrong, "\n".join(sorted(wrong))
