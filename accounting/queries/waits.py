"""The waits that ended in a range of days: how many, how long, and how many were given up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from operator import attrgetter
from typing import NamedTuple

from msgspec import structs

from accounting.model import percentiles
from accounting.model.counting import WaitTally
from accounting.model.days import day_of, days_between
from accounting.model.figures import WaitFigures, added_waits
from accounting.model.text import counted
from accounting.model.times import SECOND, Window
from accounting.model.wait_lengths import WaitLengths, percentiles_of
from accounting.queries.attribution import Attribution
from accounting.queries.calendar import RECORDS, Calendar, Reading, read_in_pieces
from accounting.queries.caveats import is_provisional, notes_on_expired, notes_on_policy
from accounting.queries.names import check_label_keys, check_names
from accounting.queries.ranking import ranked, tidy, time_of
from accounting.queries.scope import GroupKey, Scope
from accounting.results import Rows, Waits
from accounting.store import merged_waits
from accounting.store import waits as stored_waits
from accounting.store.detail import Circumstances
from accounting.store.engine.database import Transaction
from accounting.store.sums import DAY, Period
from accounting.store.waits import Eligibility

_DAYS_AT_ONCE = 16  # Of records. It bounds how many lengths are in memory.
_PERCENTILES = (0.5, 0.9, 0.99)

_Ended = list[tuple[stored_waits.EndedWaits, Circumstances]]


class _Part(NamedTuple):
    """Some of one group's waits."""

    key: GroupKey
    figures: WaitFigures
    lengths: WaitLengths  # Of the granted waits.


def waits(
    scope: Scope, top: int | None, now: int, tx: Transaction, *, from_eligible: bool = False
) -> Rows[Waits]:
    """The waits that ended in the scope's days, in its groups.

    With `from_eligible` they leave out blocked time, and those that had no other are left out.
    """
    # The stored sums do not tell waits apart by eligibility, so this has the records read.
    read_as = scope._replace(by=scope.by | {"eligibility"}) if from_eligible else scope
    calendar = Calendar(tx, read_as, now)
    attribution = Attribution(read_as, calendar.policy)
    readings = calendar.readings(read_as, calendar.first, calendar.last, attribution.cuts)
    by_eligibility: Counter[Eligibility] = Counter()
    coarse = list(_with_levels(readings, lambda level: level > DAY))
    of_days = [
        *_from_sums(tx, attribution, _with_levels(readings, lambda level: level == DAY)),
        *_from_records(calendar, attribution, readings, by_eligibility),
    ]
    parts = [*of_days, *_from_sums(tx, attribution, coarse)]
    groups: defaultdict[GroupKey, list[_Part]] = defaultdict(list)
    for part in parts:
        groups[part.key].append(part)

    whole = scope.ungrouped()
    if _needs_owners(scope) and not _needs_owners(whole):
        # For the total, the months and years of pools are far fewer than those of users.
        all_periods = [period for reading in coarse for period in reading.periods]
        together = [Reading(all_periods, by_date=False)] if all_periods else []
        parts = [*of_days, *_from_sums(tx, Attribution(whole, calendar.policy), together)]

    check_names(tx, scope, [], not groups)
    check_label_keys(tx, scope, groups)
    rows = [_row(calendar, key, group) for key, group in groups.items()]
    largest = ranked(rows, scope, lambda _: "", attrgetter("wait_seconds"), top)
    return Rows(
        rows=sorted(largest, key=lambda row: (time_of(row), row.size or 0)),
        totals=[_row(calendar, GroupKey(), parts)] if groups else [],
        first_day=calendar.first,
        last_day=calendar.last,
        timezone=calendar.zone.key,
        notes=[
            *notes_on_expired(calendar),
            *_notes_on_eligibility(by_eligibility),
            *calendar.notes(not rows and not by_eligibility, "ended waits"),
            *notes_on_policy(calendar),
        ],
    )


def _notes_on_eligibility(numbers: Counter[Eligibility]) -> Iterator[str]:
    """Sentences on how waits were counted from their eligibility, given how many had each kind."""
    if numbers["at once"] or numbers["after a block"]:
        yield (
            "These waits count from when each became eligible. That leaves out the blocked part of "
            f"{counted(numbers['after a block'], 'wait')}."
        )
    elif numbers.total() > numbers["never"]:
        yield "None of these waits has a known time of eligibility, so all count from the request."
    if in_doubt := numbers["after a block of unknown length"]:
        yield (
            f"Counted from the request, and so perhaps too long: {counted(in_doubt, 'wait')} that "
            "had been blocked until an unknown time."
        )
    if never := numbers["never"]:
        yield f"Left out: {counted(never, 'wait')} that ended without a grant while still blocked."


def _needs_owners(scope: Scope) -> bool:
    """Whether it tells apart what the sums of whole pools do not."""
    return scope.selects_owners or bool(scope.by & {"username", "project", "unit"})


def _with_levels(readings: list[Reading], is_wanted: Callable[[int], bool]) -> Iterator[Reading]:
    """The readings, with only their periods of some levels."""
    for reading in readings:
        if periods := [period for period in reading.periods if is_wanted(period.level)]:
            yield reading._replace(periods=periods)


def _from_sums(
    tx: Transaction, attribution: Attribution, readings: Iterable[Reading]
) -> Iterator[_Part]:
    """Each group's waits in the stored sums."""
    filters, of_pools = attribution.recorded_filters, not _needs_owners(attribution.scope)
    for reading in readings:
        by = attribution.fields | {"date"} if reading.by_date else attribution.fields
        first_day = reading.first_period.first
        for merged in merged_waits.read(tx, reading.periods, by, filters, of_pools=of_pools):
            key = attribution.group_of(merged.first_day or first_day, merged.owner)
            if key is not None:
                yield _Part(key, merged.figures, merged.lengths)


def _from_records(
    calendar: Calendar,
    attribution: Attribution,
    readings: list[Reading],
    by_eligibility: Counter[Eligibility],
) -> Iterator[_Part]:
    """Each group's waits on those of the days that are counted from the records.

    If the scope tells them apart by their eligibility, they are also counted in `by_eligibility`.
    """
    tx = calendar.tx
    stretches = (reading.first_period for reading in readings)
    windows = [
        window
        for stretch in stretches
        if stretch.level == RECORDS
        for window in _some_days_at_once(calendar, stretch)
    ]

    def read_as_the_roll_up_does(window: Window) -> _Ended:
        return list(zip(stored_waits.in_window(tx, window), repeat(Circumstances())))

    read: Callable[[Window], _Ended] = read_as_the_roll_up_does
    if attribution.scope.needs_records:
        read = calendar.detail_reader(attribution).waits

    for window, all_ended in read_in_pieces(tx, windows, read):
        day = day_of(window.start, calendar.zone)
        tallies: defaultdict[GroupKey, WaitTally] = defaultdict(WaitTally)
        for ended, circumstances in all_ended:
            key = attribution.group_of(day, ended.owner, ended.labels, ended.slots, circumstances)
            if key is None:
                continue
            if ended.eligibility is not None:
                by_eligibility[ended.eligibility] += len(ended.lengths)
            if ended.eligibility != "never":
                tallies[key].add(ended.wait_outcome, ended.lengths)
        for key, tally in tallies.items():
            yield _Part(key, tally.figures(), WaitLengths([percentiles.encoded(tally.granted)]))


def _some_days_at_once(calendar: Calendar, stretch: Period) -> Iterator[Window]:
    days = list(days_between(stretch.first, stretch.last))
    for offset in range(0, len(days), _DAYS_AT_ONCE):
        piece = days[offset : offset + _DAYS_AT_ONCE]
        yield calendar.span(piece[0], piece[-1])


def _row(calendar: Calendar, key: GroupKey, parts: list[_Part]) -> Waits:
    """One group's row of the answer. It has no mean or percentiles if no wait was granted."""
    figures = added_waits([part.figures for part in parts])
    mean = median = p90 = p99 = longest = None
    if figures.waits:
        mean, longest = tidy(figures.wait_seconds / figures.waits), figures.max_wait_seconds
        median, p90, p99 = _percentiles(figures, parts)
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


def _percentiles(figures: WaitFigures, parts: list[_Part]) -> list[float]:
    """The percentiles in seconds. The lengths are rounded, so the exact longest wait caps them."""
    longest = figures.max_wait_seconds
    if figures.waits == 1:
        return [longest] * len(_PERCENTILES)
    rounded = percentiles_of([part.lengths for part in parts], _PERCENTILES)
    return [tidy(min(micros / SECOND, longest)) for micros in rounded]
