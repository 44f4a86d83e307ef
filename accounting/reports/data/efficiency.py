"""The data of the part on efficiency, for a report and for the live page."""

from decimal import Decimal
from typing import Any

from accounting.model.right_sizing import HEADROOM
from accounting.queries.scope import Scope
from accounting.queries.selection import EfficiencyQuestion
from accounting.results import Efficiency, EfficiencyRows, WastefulJob

_GROUPS_SHOWN = 10
_JOBS_SHOWN = 10


def page_question(scope: Scope, *, by_pool: bool = False) -> EfficiencyQuestion:
    """What a page asks about its scope: by user, or else by pool."""
    grouped = scope._replace(by=frozenset(["resource_pool" if by_pool else "username"]))
    return EfficiencyQuestion(grouped, [], _GROUPS_SHOWN, _JOBS_SHOWN, is_for_a_page=True)


def efficiency_tables(answer: EfficiencyRows) -> dict[str, Any] | None:
    """What `assets/efficiency` draws from. `None` if nothing at all was measured."""
    is_measured = any(total.measured_hours for total in answer.totals)
    if not is_measured and answer.energy_kwh is None:
        return None
    return {
        "totals": list(map(_with_written_cost, answer.totals)),
        "groups": [_with_written_cost(row) for row in answer if row.measured_hours],
        "worst": list(map(_with_written_cost, answer.worst)),
        "recurring": answer.recurring,
        "energy_kwh": answer.energy_kwh,
        "headroom": HEADROOM,
        "notes": answer.notes,
    }


def _with_written_cost(row: Efficiency | WastefulJob) -> dict[str, object]:
    return vars(row) | {"wasted_cost": _written(row.wasted_cost, row.currency)}


def _written(cost: Decimal | None, currency: str | None) -> str | None:
    """Money as text, since a script's numbers would lose its decimals."""
    return None if cost is None else f"{cost:,} {currency or ''}".rstrip()
