"""How an allocation ended, or how it stands, as answers and reports group by it."""

from typing import Any, Final

from sqlalchemy import ColumnElement, case, func

from accounting.model.allocation import OPEN
from accounting.model.counting import ABANDONED, wait_outcome
from accounting.store.records.record_filter import RecordFilter
from accounting.store.schema import records

_c = records.c

# An allocation's outcome, or for lack of one: `abandoned`, or one of `OPEN_STATES`.
State = str | None

OPEN_STATES = ("silent", "running", "pending", "blocked")


def _unnamed_state(*, granted: bool, is_open: bool) -> State:
    """The state of an allocation that is not silent, and was given no outcome."""
    outcome = wait_outcome(granted=granted, is_open=is_open)
    if outcome is None:
        return "pending"
    if outcome == ABANDONED:
        return outcome
    return "running" if is_open else None


def _unnamed(*, is_open: bool) -> ColumnElement[Any]:
    if_granted = _unnamed_state(granted=True, is_open=is_open)
    return case((_c.granted, if_granted), else_=_unnamed_state(granted=False, is_open=is_open))


# The `State` of a record that is not open.
ENDED_STATE: Final = func.coalesce(_c.outcome, _unnamed(is_open=False))


def state_column(record_filter: RecordFilter) -> ColumnElement[Any]:
    """A record's `State`, at the filter's present."""
    return case(
        (_c.ending != OPEN, ENDED_STATE),
        (record_filter.silent(), "silent"),
        (record_filter.blocked(), "blocked"),
        else_=_unnamed(is_open=True),
    ).label("state")
