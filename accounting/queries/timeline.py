"""The allocations that a timeline draws: the last to begin, or a task and all below it."""

from dataclasses import replace
from typing import NamedTuple

from accounting.model.times import END_OF_TIME
from accounting.queries import show
from accounting.queries.names import check_names
from accounting.queries.scope import Scope
from accounting.results import Attempt
from accounting.store import daily
from accounting.store.engine.database import Transaction
from accounting.store.records import clocks, lookup
from accounting.store.records.record_filter import RecordFilter

MAX_LAST = 200_000

_DEFAULT, _DEFAULT_IN_A_CHOICE = 500, 10_000


class TimelineData(NamedTuple):
    attempts: tuple[Attempt, ...]
    zone: str
    since: int | None
    until: int | None
    note: str


def timeline_data(
    scope: Scope,
    since: int | None,
    until: int | None,
    last: int | None,
    task: str | None,
    now: int,
    tx: Transaction,
) -> TimelineData:
    if last is not None and not 1 <= last <= MAX_LAST:
        raise ValueError(f"last must be from 1 to {MAX_LAST:,}, not {last}")
    if since and until and since >= until:
        raise ValueError("the range must begin before it ends")
    limit = last or (_DEFAULT_IN_A_CHOICE if since or until or task else _DEFAULT)
    chosen = RecordFilter(tx, scope.filters, scope.labels, clocks.true_heartbeats(tx, now), now)
    conditions = [*chosen.conditions, chosen.during(since or 0, until or END_OF_TIME)]
    if task is not None:
        sources = scope.filters.get("source", [])
        found = show.tasks_called(task, sources[0] if len(sources) == 1 else None, MAX_LAST, tx)
        conditions.append(lookup.of_tasks(tx, lookup.with_descendants(tx, found, MAX_LAST)))
    records = lookup.latest_records(tx, conditions, limit + 1)
    check_names(tx, scope, [], not records)
    note = f"These are the last {limit:,} allocations to begin. There are more."
    attempts = tuple(
        _without_foreign_parent(attempt, chosen)
        for attempt in show.as_attempts(reversed(records[:limit]), now, tx)
    )
    return TimelineData(
        attempts, daily.settings(tx).timezone, since, until, note * (len(records) > limit)
    )


def _without_foreign_parent(attempt: Attempt, chosen: RecordFilter) -> Attempt:
    if attempt.parent_id and (attempt.source, attempt.parent_id) in chosen.foreign_parents:
        return replace(attempt, parent_id=None)
    return attempt
