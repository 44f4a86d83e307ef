"""The waits that ended in a range of days: how many, how long, and how many were given up."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import repeat
from operator import attrgetter

from msgspec import structs

from accounting.model import percentiles
from accounting.model.counting import WaitTally
from accounting.model.days import day_of, days_between
from accounting.model.figures import WaitFigures, added_waits
from accounting.model.times import SECOND, Window
from accounting.queries.attribution import Attribution
from accounting.queries.calendar import RECORDS, Calendar, skipping_quiet
from accounting.queries.caveats import is_provisional, notes_on_policy
from accounting.queries.names import check_label_keys, check_names
from accounting.queries.ranking import ranked, tidy, time_of
from accounting.queries.scope import GroupKey, Scope
from accounting.results import Rows, Waits
from accounting.store import sums
from accounting.store import waits as stored_waits
from accounting.store.detail import Circumstances
from accounting.store.engine.database import Transaction
from accounting.store.sums import Period

_DAYS_AT_ONCE = 16  # Of records. It bounds how many lengths are in memory.
_PERCENTILES = (0.5, 0.9, 0.99)

_Ended = list[tuple[stored_waits.EndedWaits, Circumstances]]


class _GroupWaits:
    """One group's waits, in the parts in which they were read."""

    def __init__(self) -> None:
        self.figures: list[WaitFigures] = []
        self.lengths: list[bytes] = []  # Of the granted waits, encoded for percentiles.


def waits(scope: Scope, top: int | None, now: int, tx: Transaction) -> Rows[Waits]:
    """The waits that ended in the scope's days, in its groups."""
    calendar = Calendar(tx, scope, now)
    groups = _gathered(calendar, scope)
    check_names(tx, scope, [], not groups)
    check_label_keys(tx, scope, groups)
    rows = [_row(calendar, key, group) for key, group in groups.items()]
    largest = ranked(rows, scope, lambda _: "", attrgetter("wait_seconds"), top)
    return Rows(
        rows=sorted(largest, key=lambda row: (time_of(row), row.size or 0)),
        totals=[_total(calendar, groups)] if groups else [],
        first_day=calendar.first,
        last_day=calendar.last,
        timezone=calendar.zone.key,
        notes=[*calendar.notes(not rows, "ended waits"), *notes_on_policy(calendar)],
    )


def _total(calendar: Calendar, groups: dict[GroupKey, _GroupWaits]) -> Waits:
    """The row for all groups together."""
    scope = calendar.scope
    whole = scope._replace(by=frozenset())
    if _needs_owners(scope) and not _needs_owners(whole) and not scope.needs_records:
        # The stored sums of pools are far fewer than those of users, so they are quicker to merge.
        groups = _gathered(calendar, whole)
    total = _GroupWaits()
    for group in groups.values():
        total.figures += group.figures
        total.lengths += group.lengths
    return _row(calendar, GroupKey(), total)


def _needs_owners(scope: Scope) -> bool:
    """Whether it tells apart what the sums of whole pools do not."""
    return scope.selects_owners or bool(scope.by & {"username", "project", "unit"})


def _gathered(calendar: Calendar, scope: Scope) -> dict[GroupKey, _GroupWaits]:
    """Each group's waits: from the stored sums where they stand, else from the records."""
    tx = calendar.tx
    attribution = Attribution(scope, calendar.policy)
    filters, use_sums = attribution.recorded_filters, not scope.needs_records
    groups: defaultdict[GroupKey, _GroupWaits] = defaultdict(_GroupWaits)
    from_records: list[Window] = []
    for stretch in calendar.stretches(calendar.first, calendar.last, use_sums, attribution.cuts):
        if stretch.level == RECORDS:
            from_records += _in_pieces(calendar, stretch)
            continue
        for stored in sums.waits(tx, stretch, filters, of_pools=not _needs_owners(scope)):
            key = attribution.group_of(stored.first_day, stored.owner)
            if key is not None:
                group = groups[key]
                group.figures.append(stored.figures)
                group.lengths.append(stored.lengths)

    def read_as_the_roll_up_does(window: Window) -> _Ended:
        return list(zip(stored_waits.in_window(tx, window), repeat(Circumstances())))

    read: Callable[[Window], _Ended] = read_as_the_roll_up_does
    if scope.needs_records:
        read = calendar.detail_reader(attribution).waits

    for window, all_ended in skipping_quiet(tx, from_records, read):
        day = day_of(window.start, calendar.zone)
        tallies: defaultdict[GroupKey, WaitTally] = defaultdict(WaitTally)
        for ended, circumstances in all_ended:
            key = attribution.group_of(day, ended.owner, ended.labels, ended.slots, circumstances)
            if key is not None:
                tallies[key].add(ended.wait_outcome, ended.lengths)
        for key, tally in tallies.items():
            groups[key].figures.append(tally.figures())
            groups[key].lengths.append(percentiles.encoded(tally.granted))
    return groups


def _in_pieces(calendar: Calendar, stretch: Period) -> Iterator[Window]:
    days = list(days_between(stretch.first, stretch.last))
    for offset in range(0, len(days), _DAYS_AT_ONCE):
        piece = days[offset : offset + _DAYS_AT_ONCE]
        yield calendar.span(piece[0], piece[-1])


def _row(calendar: Calendar, key: GroupKey, group: _GroupWaits) -> Waits:
    """One group's row of the answer. It has no mean or percentiles if no wait was granted."""
    figures = added_waits(group.figures)
    mean = median = p90 = p99 = longest = None
    if figures.waits:
        mean, longest = tidy(figures.wait_seconds / figures.waits), figures.max_wait_seconds
        median, p90, p99 = _percentiles(figures, group.lengths)
    return Waits(
        **structs.asdict(key),
        waits=figures.waits,
        wait_seconds=tidy(figures.wait_seconds),
        mean_seconds=mean,
        median_seconds=median,
        p90_seconds=p90,
        p99_seconds=p99,
        max_seconds=longest,
        abandoned=figures.abandoned,
        abandoned_seconds=tidy(figures.abandoned_seconds),
        provisional=is_provisional(calendar, key),
    )


def _percentiles(figures: WaitFigures, lengths: list[bytes]) -> list[float]:
    """The percentiles in seconds. The lengths are rounded, so the exact longest wait caps them."""
    longest = figures.max_wait_seconds
    if figures.waits == 1:
        return [longest] * len(_PERCENTILES)
    rounded = percentiles.percentiles(lengths, _PERCENTILES)
    return [tidy(min(micros / SECOND, longest)) for micros in rounded]
