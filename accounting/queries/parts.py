"""The usage of a range in parts: from the stored sums where they stand, else from the records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import chain
from typing import NamedTuple

from accounting.model.allocation import build
from accounting.model.days import ONE_DAY, day_of
from accounting.queries.calendar import RECORDS, Calendar, skipping_quiet
from accounting.queries.scope import Key, Scope
from accounting.rollup import counting
from accounting.store import intervals, sums


class Part(NamedTuple):
    day: date | None  # One that tells its period and its rates, where those matter.
    key: Key
    resource: str
    seconds: float


def parts(
    calendar: Calendar,
    scope: Scope,
    resources: list[str] | None,
    cuts: Iterable[date] | None = None,
    during: tuple[int, int] | None = None,
) -> Iterator[Part]:
    """`None` is every resource. With `cuts`, no part runs across one of those days' starts."""
    tx, by = calendar.tx, set(scope.by)
    if scope.period or cuts is not None:
        by.add("date")
    filters = scope.filters | ({} if resources is None else {"resource": resources})
    spans, days = [], (calendar.first, calendar.last)
    if during:
        start, end = during
        days = day_of(start - 1, calendar.zone) + ONE_DAY, day_of(end, calendar.zone) - ONE_DAY
        # The whole days, and the parts of a day on either side. The two may be one.
        inner = min(calendar.span(days[0], days[0])[0], end)
        spans = [(start, inner), (max(calendar.span(days[1], days[1])[1], inner), end)]
    for run in calendar.stretches(*days, not scope.needs_labels, cuts or ()):
        if run.level == RECORDS:
            spans.append(calendar.span(run.first, run.last))
            continue
        for day, *owner, name, seconds in sums.usage(tx, run, by, filters):
            yield build(Part, (day, (scope.period_of(day), *owner, None), name, seconds))

    found: list[Part] = []

    def read(start: int, end: int) -> bool:
        still_open = intervals.open_holds(tx, start, end)
        so_far = counting.held_so_far(still_open, calendar.heartbeats, calendar.now, end)
        holds = list(chain(so_far, intervals.closed_holds(tx, start, end)))
        day = day_of(start, calendar.zone)
        used: defaultdict[Key, dict[str, counting.Exact]] = defaultdict(lambda: {"slots": 0})
        for hold in holds:
            if scope.admits(hold[:4], hold.labels):
                key = scope.grouped((scope.period_of(day), *hold[:4], scope.label_of(hold.labels)))
                used[key]["slots"] += counting.billed(hold)
                counting.add_resources(used[key], hold)
        found.extend(
            Part(day, key, name, counting.in_seconds(exact))
            for key, own in used.items()
            for name, exact in own.items()
            if exact and (resources is None or name in resources)
        )
        return bool(holds)

    skipping_quiet(tx, sorted(it for it in spans if it[0] < it[1]), read)
    yield from found
