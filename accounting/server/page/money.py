"""The data of the view Money. Amounts are sent as text, since a script's numbers are floats."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from accounting.billing.budgets.payers import ANY, Payer
from accounting.billing.statements import phrases
from accounting.errors import ForbiddenError
from accounting.model.money import added, whole_percent
from accounting.model.months import Month
from accounting.model.organisation import own_unit, parsed_path
from accounting.results import BudgetStatus, Charge, Statement
from accounting.server.asking import Asking
from accounting.server.parameters import Count, Parameters, Text, page_of
from accounting.server.replies import json_reply

_ROWS_TO_A_PAGE = 25

router = APIRouter(prefix="/page")


@router.get("/budgets")
def budgets(answers: Asking) -> Response:
    """The caller's budgets. The current ones are first, and of those the soonest to run out."""
    statuses = answers.budgets(Payer(ANY, ANY, ANY), None, only_current=False)
    return json_reply([_budget_object(status) for status in sorted(statuses, key=_urgency)])


def _urgency(status: BudgetStatus) -> tuple[bool, bool, bool, str]:
    lasts = status.runs_out_on is None
    return not status.is_current, not status.is_used_up, lasts, str(status.runs_out_on)


def _budget_object(status: BudgetStatus) -> dict[str, object]:
    def written(amount: Decimal) -> str:
        if status.resource:
            return phrases.hours(amount)
        return phrases.money_like(amount, status.used)

    percent_used = None
    if status.granted:
        percent_used = whole_percent(status.used, status.granted)
    return vars(status) | {
        "granted": written(status.granted),
        "used": written(status.used),
        "left": written(status.left),
        "percent_used": percent_used,
    }


class StatementAddress(Parameters):
    month: Text
    unit: Text | None = None  # A name, or a path that ends in it.
    page: Count = 1


@router.get("/statement")
def statement(address: Annotated[StatementAddress, Query()], answers: Asking) -> Response:
    """A month's tree of units with their totals, and one page of the lines under one of them."""
    month = Month.named(address.month)
    whole = answers.statement(month, None)
    unit = own_unit(parsed_path(address.unit))
    parts = [part for part in _with_those_below(whole) if part.unit == unit]
    if any(part.is_part for part in parts):
        # A unit that has moved stands at several places in the tree. Only its own statement says
        # so, and knows whether the caller sees all of it. A caller who manages no part has none.
        with suppress(ForbiddenError):
            parts = [answers.statement(month, unit)]
    charges = {
        charge.line: charge
        for part in parts
        for below in _with_those_below(part)
        for charge in below.charges
    }
    listed = sorted(charges)[page_of(address.page, _ROWS_TO_A_PAGE)]
    zero = added([whole.total, whole.total.copy_negate()])  # It has the currency's decimals.
    remarks = (remark for part in parts or [whole] for remark in phrases.remarks(part))
    return json_reply(
        {
            "period": whole.period,
            "is_draft": whole.is_draft,
            "standing": phrases.standing(whole),
            "currency": whole.currency,
            "tree": _branch(whole),
            "number": next((part.number for part in parts), None),
            "total": phrases.money(added([zero, *(line.amount for line in charges.values())])),
            "remarks": list(dict.fromkeys(remarks)),
            "lines": [_line_object(charges[number]) for number in listed],
            "line_count": len(charges),
            "page_size": _ROWS_TO_A_PAGE,
        }
    )


def _with_those_below(statement: Statement) -> Iterator[Statement]:
    yield statement
    for unit in statement.units:
        yield from _with_those_below(unit)


def _branch(statement: Statement) -> dict[str, object]:
    """A unit's place in the tree, without its lines."""
    return {
        "unit": statement.unit,
        "name": phrases.unit_name(statement),
        "total": phrases.money(statement.total),
        "own_total": phrases.money(statement.own_total),
        "has_own_lines": bool(statement.charges),
        "units": [_branch(unit) for unit in statement.units],
    }


def _line_object(charge: Charge) -> dict[str, object]:
    return vars(charge) | {
        "purpose": phrases.purpose(charge),
        "hours": phrases.hours(charge.hours),
        "unit_price": phrases.price(charge),
        "amount": phrases.money(charge.amount),
    }


class LineAddress(Parameters):
    month: Text
    line: Count
    page: Count = 1


@router.get("/line")
def line(address: Annotated[LineAddress, Query()], answers: Asking) -> Response:
    """One line of a statement, and one page of the jobs behind it, the largest first."""
    explanation = answers.explain(Month.named(address.month), address.line)
    return json_reply(
        {
            "line": _line_object(explanation.charge),
            "jobs": explanation.shares[page_of(address.page, _ROWS_TO_A_PAGE)],
            "job_count": len(explanation.shares),
            "rounding": explanation.rounding,
            "entries": explanation.entries,
            "page_size": _ROWS_TO_A_PAGE,
        }
    )
