"""The forms that answers take in CSV and JSON, the same from a command and from the server."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from accounting.queries.scope import GroupKey, Scope
from accounting.results import (
    Attempt,
    BudgetStatus,
    Demand,
    Diagnosis,
    EfficiencyRows,
    OpenAllocation,
    RecurringJob,
    Snapshot,
    Step,
    Usage,
    Waits,
    WastefulJob,
)

EfficiencyTable = Literal["groups", "worst", "recurring"]

# The fields that follow those of the group.
_USAGE_FIGURES = ("resource", "seconds", "hours", "capacity_hours", "idle_hours", "utilisation")
_EFFICIENCY_FIGURES = (
    "resource",
    "held_hours",
    "measured_hours",
    "measured_share",
    "used_hours",
    "wasted_hours",
    "overused_hours",
    "efficiency",
    "wasted_cost",
    "currency",
    "failed_hours",
    "energy_kwh",
)
_WAIT_FIGURES = (
    "waits",
    "wait_seconds",
    "mean_seconds",
    "median_seconds",
    "p90_seconds",
    "p99_seconds",
    "max_seconds",
    "abandoned",
    "abandoned_seconds",
)
# An attempt's fields that follow its step's, so that the columns before them keep their places.
_OBSERVED = ("used", "efficiency", "eligible_time", "blocked_by")


class Table(NamedTuple):
    """Rows under a header."""

    header: Sequence[str]
    rows: Iterable[Sequence[object]]

    def as_objects(self) -> list[dict[str, object]]:
        """Its form in JSON."""
        return [dict(zip(self.header, row, strict=True)) for row in self.rows]


def field_names(result_class: type) -> list[str]:
    return [field.name for field in dataclasses.fields(result_class)]


def table_of(fields: Sequence[str], results: Iterable[object]) -> Table:
    """These fields of each result."""
    return Table(fields, ([getattr(result, name) for name in fields] for result in results))


def group_fields(scope: Scope) -> list[str]:
    """The fields that name the group of a row, in an answer that is grouped as this scope is."""
    period = ["period"] if scope.period else []
    return period + [field for field in GroupKey.__struct_fields__ if field in scope.by]


def usage_table(groups: Sequence[str], rows: Iterable[Usage], *, with_cost: bool) -> Table:
    cost = ["cost"] if with_cost else []
    return table_of([*groups, *_USAGE_FIGURES, *cost, "provisional"], rows)


def efficiency_table(table: EfficiencyTable, groups: Sequence[str], rows: EfficiencyRows) -> Table:
    """One of the three tables of an answer about efficiency."""
    if table == "worst":
        return table_of(field_names(WastefulJob), rows.worst)
    if table == "recurring":
        return table_of(field_names(RecurringJob), rows.recurring)
    return table_of([*groups, *_EFFICIENCY_FIGURES, "provisional"], rows)


def waits_table(groups: Sequence[str], rows: Iterable[Waits]) -> Table:
    return table_of([*groups, *_WAIT_FIGURES, "provisional"], rows)


def snapshot_table(snapshot: Snapshot, *, as_list: bool) -> Table:
    """The open allocations, or else the demand of each pool and of each user."""
    if as_list:
        return table_of(field_names(OpenAllocation), snapshot.allocations)
    return table_of(field_names(Demand), snapshot.pools + snapshot.users)


def attempts_table(attempts: Iterable[Attempt]) -> Table:
    """A row for each step, after its attempt's fields. An attempt with no step gets one."""
    # The column `outcome` is the step's, and the notes tell of silence.
    left_out = ("steps", "outcome", "silent", *_OBSERVED)
    attempt_fields = [name for name in field_names(Attempt) if name not in left_out]
    step_fields = field_names(Step)
    rows = []
    for attempt in attempts:
        before = [getattr(attempt, name) for name in attempt_fields]
        after = [getattr(attempt, name) for name in _OBSERVED]
        for step in attempt.steps:
            rows.append(before + [getattr(step, name) for name in step_fields] + after)
        if not attempt.steps:
            rows.append(before + [None] * len(step_fields) + after)
    return Table([*attempt_fields, *step_fields, *_OBSERVED], rows)


def budgets_table(budgets: Iterable[BudgetStatus]) -> Table:
    with_one_note = (vars(status) | {"notes": " ".join(status.notes)} for status in budgets)
    return Table(field_names(BudgetStatus), [list(fields.values()) for fields in with_one_note])


def diagnosis_object(diagnosis: Diagnosis) -> dict[str, object]:
    return {"subject": diagnosis.subject, "verdict": diagnosis.verdict, **diagnosis.facts}
