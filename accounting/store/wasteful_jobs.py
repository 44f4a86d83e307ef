"""The jobs behind the waste in a window: single holds, and the runs of a job that recurs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, or_, select

from accounting.model.counting import HeldTime, time_inside
from accounting.model.efficiency import CPU, MEMORY, SUCCESSES
from accounting.model.owner import Owner
from accounting.model.right_sizing import FEWEST_RUNS, Need, Runs
from accounting.model.times import SECOND, Window
from accounting.store import intervals
from accounting.store.archive.staging import stage_window
from accounting.store.efficiency import MeasuredHolds, UsedTime
from accounting.store.engine import dialects
from accounting.store.engine.dialects import SqlRow
from accounting.store.holds import NEAR_WINDOW
from accounting.store.intervals import OWNER_COLUMNS, WINDOW, fixed
from accounting.store.measured import (
    IS_MEASURED,
    LENGTH,
    NEEDED,
    RUNNING_TIME,
    Amounts,
    Number,
    double,
    if_measured,
    ratio,
)
from accounting.store.records.record_filter import RecordFilter
from accounting.store.schema import records

_c = records.c
_ZERO, _ONE = fixed(0), fixed(1)


class MeasuredHold(NamedTuple):
    """One ended hold, with the `share` that it used of the `amount` of one resource."""

    owner: Owner
    id: str
    name: str | None
    outcome: str | None
    slots: int
    slots_are_cpus: bool
    resources: str | None
    labels: str | None
    start: int
    end: int
    suspended: int
    kind: str  # The one of `MEASURABLE` that the resource is, or is a model of.
    amount: float
    share: float

    def inside(self, window: Window) -> MeasuredHolds:
        """Its part in a window, as a group of one."""
        micros = time_inside(self.start, self.end, window)
        held = HeldTime(
            owner=self.owner,
            slots=self.slots,
            resources=self.resources,
            labels=self.labels,
            micros=micros,
            holds=1,
            starts=0,
            suspended=self.suspended,
            length=self.end - self.start if self.suspended else 0,
            slots_are_cpus=self.slots_are_cpus,
        )
        used = UsedTime(micros, micros * min(self.share, 1), micros * self.share)
        return MeasuredHolds(held, self.outcome, hour=None, used={self.kind: used}, energy=None)


class JobName(NamedTuple):
    """What the runs of one job have in common."""

    source: str
    username: str
    name: str


def most_wasteful(
    record_filter: RecordFilter,
    amounts: Amounts,
    window: Window,
    *,
    resource: str,
    kind: str,
    during: Window,
    limit: int,
) -> list[MeasuredHold]:
    """Of the holds in a window, those that wasted most of a resource `during` a longer time."""
    connection = record_filter.connection
    greatest, least = dialects.greatest_and_least(dialects.is_postgresql(connection))
    time = double(
        least(_c.held_until_us, fixed(during.end)) - greatest(_c.start_us, fixed(during.start))
    )
    if kind == CPU:
        time = time * ratio(RUNNING_TIME, LENGTH)
    amount, share = amounts.held(resource), amounts.share_used(kind)
    waste = func.coalesce(amount * time * (_ONE - share), _ZERO).label("waste")
    worst = (
        select(
            *OWNER_COLUMNS,
            *(_c.allocation_id, _c.name, _c.outcome, _c.slots_nano, _c.slots_are_cpus),
            *(_c.resources, _c.labels, _c.start_us, _c.held_until_us, _c.suspended_us),
            amount.label("amount"),
            share.label("share"),
            waste,
        )
        .where(NEAR_WINDOW, IS_MEASURED[kind], *record_filter.filters)
        .order_by(waste.desc(), *_by_code_point(connection, _c.source, _c.allocation_id))
        .limit(limit)
    )
    stage_window(connection, window)
    return [
        MeasuredHold(
            owner=Owner(row.source, row.username, row.resource_pool, row.project),
            id=row.allocation_id,
            name=row.name,
            outcome=row.outcome,
            slots=row.slots_nano,
            slots_are_cpus=bool(row.slots_are_cpus),
            resources=row.resources,
            labels=row.labels,
            start=row.start_us,
            end=row.held_until_us,
            suspended=row.suspended_us or 0,
            kind=kind,
            amount=row.amount,
            share=row.share,
        )
        for row in intervals.fetch(connection, worst, window)
        if row.waste > 0
    ]


def completed_runs(
    record_filter: RecordFilter, amounts: Amounts, window: Window, limit: int
) -> Iterator[tuple[JobName, Runs]]:
    """The measured runs that completed in a window, by job.

    Of more than `limit` jobs, those that recur in the window come first, and then the largest.
    """
    connection = record_filter.connection
    job = (_c.source, _c.username, _c.name)
    number = func.count()
    cpu, memory = _need_columns(CPU, amounts), _need_columns(MEMORY, amounts)
    statement = (
        select(
            *job,
            number.label("number"),
            func.max(RUNNING_TIME).label("longest"),
            func.max(_c.time_limit_us).label("time_limit"),
            *cpu.values(),
            *memory.values(),
        )
        .where(
            intervals.may_reach(WINDOW.start, WINDOW.end),
            _c.held_until_us > WINDOW.start,
            _c.held_until_us <= WINDOW.end,
            _c.name.is_not(None),
            or_(*IS_MEASURED.values()),
            dialects.ascii_lower(connection, _c.outcome).in_(SUCCESSES),
            RUNNING_TIME > _ZERO,
            *record_filter.filters,
        )
        .group_by(*job)
        .order_by(
            (number >= fixed(FEWEST_RUNS)).desc(),
            cpu["held"].desc(),
            *_by_code_point(connection, *job),
        )
        .limit(limit)
    )
    stage_window(connection, window)
    for row in intervals.fetch(connection, statement, window):
        runs = Runs(
            number=row.number,
            cpu=_need_in(row, CPU),
            memory=_need_in(row, MEMORY),
            longest=row.longest / SECOND,
            time_limit=(row.time_limit or 0) / SECOND,
        )
        yield JobName(row.source, row.username, row.name), runs


def _need_columns(kind: str, amounts: Amounts) -> dict[str, Number]:
    """The aggregates for the fields of `Need`, by those fields."""
    amount = amounts.held(kind)
    seconds = ratio(RUNNING_TIME if kind == CPU else LENGTH, fixed(SECOND))
    aggregates: dict[str, Number] = {
        "runs": func.count(if_measured(kind, _ONE)),
        "asked": func.max(if_measured(kind, amount)),
        "needed": func.max(if_measured(kind, NEEDED[kind])),
        "seconds": func.sum(if_measured(kind, seconds)),
        "held": func.sum(if_measured(kind, amount * seconds)),
    }
    return {
        field: func.coalesce(aggregate, _ZERO).label(f"{kind}_{field}")
        for field, aggregate in aggregates.items()
    }


def _need_in(row: SqlRow, kind: str) -> Need:
    return Need._make(getattr(row, f"{kind}_{field}") for field in Need._fields)


def _by_code_point(connection: Connection, *texts: ColumnElement[Any]) -> list[ColumnElement[Any]]:
    """Texts to sort by, so that both databases break ties alike."""
    if dialects.is_postgresql(connection):
        return [text.collate("C") for text in texts]
    return list(texts)
