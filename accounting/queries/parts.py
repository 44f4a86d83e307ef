"""The usage of a range in parts: from the stored sums where they stand, else from the records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

from accounting.model import counting
from accounting.model.days import ONE_DAY, bounds, day_of
from accounting.model.times import Window
from accounting.queries.calendar import RECORDS, Calendar, skipping_quiet
from accounting.queries.scope import GroupKey, Scope
from accounting.store import holds, sums
from accounting.store.sums import Period


class Part(NamedTuple):
    """Some of one group's usage of one resource. An answer adds its parts up."""

    day: date | None  # A day of the part, where its period or its rates depend on one.
    key: GroupKey
    resource: str
    seconds: float


def parts(
    calendar: Calendar,
    scope: Scope,
    resources: list[str] | None,
    cuts: Iterable[date] | None = None,
    during: Window | None = None,
) -> Iterator[Part]:
    """The usage in the calendar's days, or `during` any window, in the scope's groups.

    With `None` for `resources`, all are given. With `cuts`, each part has a day, and none runs
    across the start of one of those days.
    """
    first, last = calendar.first, calendar.last
    from_records = []
    if during:
        # The whole days, and the parts of a day on either side. Those two may be one.
        first = day_of(during.start - 1, calendar.zone) + ONE_DAY
        last = day_of(during.end, calendar.zone) - ONE_DAY
        head = Window(during.start, min(bounds(first, calendar.zone).start, during.end))
        tail = Window(max(bounds(last, calendar.zone).end, head.end), during.end)
        from_records = [head, tail]
    needs_days = scope.period is not None or cuts is not None
    for stretch in calendar.stretches(first, last, not scope.needs_records, cuts or ()):
        if stretch.level == RECORDS:
            from_records.append(calendar.span(stretch.first, stretch.last))
        else:
            yield from _from_sums(calendar, scope, resources, stretch, needs_days)
    windows = sorted(window for window in from_records if window.start < window.end)
    yield from _from_records(calendar, scope, resources, windows)


def _from_sums(
    calendar: Calendar, scope: Scope, resources: list[str] | None, stretch: Period, needs_days: bool
) -> Iterator[Part]:
    by = scope.by | {"date"} if needs_days else scope.by
    filters = scope.filters if resources is None else scope.filters | {"resource": resources}
    for used in sums.usage(calendar.tx, stretch, by, filters):
        key = GroupKey(
            period=scope.period_of(used.first_day),
            source=used.source,
            username=used.username,
            resource_pool=used.resource_pool,
            project=used.project,
        )
        yield Part(used.first_day, key, used.resource, used.seconds)


def _from_records(
    calendar: Calendar, scope: Scope, resources: list[str] | None, windows: list[Window]
) -> Iterator[Part]:
    """Each group's usage in each window, counted from the holds and not from the daily tables."""

    def read(window: Window) -> list[counting.HeldTime]:
        return holds.in_window(calendar.tx, window, calendar.heartbeats, calendar.now)

    for window, all_held in skipping_quiet(calendar.tx, windows, read):
        day = day_of(window.start, calendar.zone)
        usage: defaultdict[GroupKey, dict[str, counting.Exact]] = defaultdict(dict)
        for held in all_held:
            if scope.admits(held.owner, held.labels):
                key = scope.group_of(day, held.owner, held.labels, held.slots)
                counting.add_usage(usage[key], held)
        for key, used in usage.items():
            for resource, exact in used.items():
                if exact and (resources is None or resource in resources):
                    yield Part(day, key, resource, counting.in_seconds(exact))
