"""Held against used, over a range of days and in groups.

The held hours are `usage`'s own. The records are then read for the holds that were measured, or
that failed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from math import fsum
from operator import attrgetter
from typing import NamedTuple

from msgspec import structs

from accounting.model.days import day_of
from accounting.model.efficiency import CPU, GPU, MEMORY
from accounting.model.owner import Owner
from accounting.model.times import Window
from accounting.queries.calendar import Calendar, read_in_pieces
from accounting.queries.caveats import is_provisional, notes_on_expired
from accounting.queries.parts import Part, parts
from accounting.queries.ranking import ranked, tidy
from accounting.queries.scope import GroupKey, Scope
from accounting.queries.selection import EfficiencyQuestion
from accounting.queries.usage import SECONDS_IN_AN_HOUR, check_names_used, range_notes
from accounting.queries.utilisation import Line
from accounting.queries.waste import (
    HourlyPrices,
    MeasuredResources,
    Waste,
    WasteCounter,
    in_hours,
    known_sum,
    rounded,
)
from accounting.queries.wasteful_jobs import JobLists
from accounting.results import Efficiency, EfficiencyRows
from accounting.store.archive.pieces import Pieces
from accounting.store.detail import Circumstances
from accounting.store.efficiency import MeasuredHolds, MeasuredReader, may_have_measurements
from accounting.store.engine import dialects
from accounting.store.engine.database import Transaction
from accounting.store.measured import Amounts
from accounting.store.records.record_filter import RecordFilter

_MILLIJOULES_IN_A_KWH = 3.6e9
_MEASUREMENT_OF = {CPU: "CPU time", MEMORY: "peak of memory", GPU: "GPU utilisation"}


class _Measured(NamedTuple):
    """What the records add to the held hours."""

    by_group: dict[GroupKey, defaultdict[str, Waste]]  # Then by resource.
    energy: float | None  # In millijoules.


def efficiency(
    question: EfficiencyQuestion, prices: HourlyPrices | None, now: int, tx: Transaction
) -> EfficiencyRows:
    """Each group's held, used and wasted hours, and the jobs behind the waste."""
    scope = question.scope
    calendar = Calendar(tx, scope._replace(of_records=True), now)
    if question.is_for_a_page and not _may_have_measurements(calendar):
        return EfficiencyRows([], [], calendar.first, calendar.last, calendar.zone.key, [])
    resources = MeasuredResources(question.resources, calendar.policy.aliases)
    counter = WasteCounter(resources, prices)
    amounts = Amounts(resources.spellings, postgresql=dialects.is_postgresql(tx))

    held = [
        part for part in parts(calendar, scope, resources.wanted) if resources.has(part.resource)
    ]
    measured = _measured(calendar, counter, amounts)
    check_names_used(tx, scope, resources.named, held)

    def rows(grouping: Scope, top: int | None) -> list[Efficiency]:
        unordered = _rows(calendar, grouping, held, measured, counter)
        return ranked(unordered, scope, attrgetter("resource"), _weight, top)

    totals = rows(scope.ungrouped(), None)
    if question.is_for_a_page:
        notes = list(notes_on_expired(calendar))
    else:
        notes = range_notes(calendar, resources.wanted, is_empty=not held)
    notes += _notes(totals, counter)
    answer = EfficiencyRows(
        rows(scope, question.top), totals, calendar.first, calendar.last, calendar.zone.key, notes
    )
    answer.energy_kwh = _in_kwh(measured.energy)
    if question.jobs and any(total.measured_hours for total in totals):
        wasted = [total.resource for total in totals if total.wasted_hours]
        lists = JobLists(calendar, counter, amounts, wasted, question.jobs)
        answer.worst, answer.recurring = lists.worst(), lists.recurring()
    return answer


def _may_have_measurements(calendar: Calendar) -> bool:
    record_filter, pieces = _record_filter(calendar), Pieces(calendar.tx)
    return any(
        may_have_measurements(record_filter, piece)
        for span in calendar.spans(cuts=())
        for piece in pieces.of(span)
    )


def _record_filter(calendar: Calendar) -> RecordFilter:
    """The records that the scope may admit. Its attribution decides the rest."""
    filters = calendar.attribution.recorded_filters
    return RecordFilter(calendar.tx, filters, (), calendar.heartbeats, calendar.now)


def _measured(calendar: Calendar, counter: WasteCounter, amounts: Amounts) -> _Measured:
    """Read the range's records, in runs of days on which groups and prices stay the same."""
    attribution = calendar.attribution
    reader = _reader(calendar, counter.prices, amounts)

    def read(window: Window) -> Iterable[MeasuredHolds]:
        found = reader.holds(window)
        first = next(found, None)
        return () if first is None else chain([first], found)

    cuts = attribution.cuts.union(counter.prices.cuts if counter.prices else ())
    stretches = calendar.stretches(calendar.first, calendar.last, use_sums=False, cuts=cuts)
    windows = (calendar.span(stretch.first, stretch.last) for stretch in stretches)
    by_group: defaultdict[GroupKey, defaultdict[str, Waste]]
    by_group = defaultdict(lambda: defaultdict(Waste))
    energy = None
    for window, groups in read_in_pieces(calendar.tx, windows, read):
        day = day_of(window.start, calendar.zone)
        for holds in groups:
            held, circumstances = holds.held, Circumstances(holds.outcome, holds.hour)
            key = attribution.group_of(day, held.owner, held.labels, held.slots, circumstances)
            if key is not None:
                counter.add(by_group[key], day, holds)
                energy = known_sum(energy, holds.energy)
    return _Measured(by_group, energy)


def _reader(calendar: Calendar, prices: HourlyPrices | None, amounts: Amounts) -> MeasuredReader:
    """A reader that tells apart only what the groups, the filters and the prices depend on."""
    attribution, scope = calendar.attribution, calendar.scope
    ignoring = []
    if prices is None:
        ignoring += [field for field in Owner._fields if field not in attribution.fields]
    if not (scope.labels or "label" in scope.by or (prices and prices.depends_on_labels)):
        ignoring.append("labels")
    return MeasuredReader(
        _record_filter(calendar),
        amounts,
        ignoring=ignoring,
        by_hour="hour" in scope.by,
        zone=calendar.zone,
        heartbeats=calendar.heartbeats,
        now=calendar.now,
    )


def _rows(
    calendar: Calendar,
    grouping: Scope,
    held: list[Part],
    measured: _Measured,
    counter: WasteCounter,
) -> Iterator[Efficiency]:
    """A row for each line that `usage` has."""
    held_seconds: defaultdict[Line, list[float]] = defaultdict(list)
    for part in held:
        held_seconds[Line(grouping.regrouped(part.key), part.resource)].append(part.seconds)
    wastes: defaultdict[Line, Waste] = defaultdict(Waste)
    for key, by_resource in measured.by_group.items():
        for resource, waste in by_resource.items():
            wastes[Line(grouping.regrouped(key), resource)].add(waste)
    for line, amounts in held_seconds.items():
        if seconds := tidy(fsum(amounts)):
            yield _row(line, seconds, wastes[line], counter, is_provisional(calendar, line.group))


def _row(
    line: Line, seconds: float, waste: Waste, counter: WasteCounter, provisional: bool
) -> Efficiency:
    held_hours = seconds / SECONDS_IN_AN_HOUR

    def part_of_held(part: float) -> float:
        """In hours. Rounding must not set a whole apart from the held hours."""
        return held_hours if rounded(part / seconds) >= 1 else in_hours(part)

    group = structs.asdict(line.group)
    del group["size"]
    is_measured = waste.measured > 0
    return Efficiency(
        **group,
        resource=line.resource,
        held_hours=held_hours,
        measured_hours=part_of_held(waste.measured),
        measured_share=min(rounded(waste.measured / seconds), 1.0),
        used_hours=part_of_held(waste.used) if is_measured else None,
        wasted_hours=part_of_held(waste.wasted) if is_measured else None,
        overused_hours=in_hours(waste.overused) if is_measured else None,
        efficiency=rounded(waste.used / waste.measured) if is_measured else None,
        wasted_cost=counter.money(waste.cost),
        currency=counter.currency,
        failed_hours=part_of_held(waste.failed),
        energy_kwh=_in_kwh(waste.energy),
        provisional=provisional,
    )


def _weight(row: Efficiency) -> float:
    """The most wasteful rows come first, and those with no measurement last, by what they held."""
    return -1 / row.held_hours if row.wasted_hours is None else row.wasted_hours


def _in_kwh(millijoules: float | None) -> float | None:
    return None if millijoules is None else rounded(millijoules / _MILLIJOULES_IN_A_KWH)


def _notes(totals: list[Efficiency], counter: WasteCounter) -> Iterator[str]:
    """Sentences on what was not measured, could not be compared, or has no price."""
    if unmeasured := [total.resource for total in totals if not total.measured_hours]:
        yield (
            f"No use of {', '.join(unmeasured)} was measured. Measurements come from files that "
            "have them, such as sacct's with TotalCPU, TRESUsageInTot and the steps, or from a "
            "master that passes used= to released()."
        )
    if any(0 < total.measured_share < 1 for total in totals):
        yield (
            "Efficiency and waste are of the measured hours alone. A hold is not among those "
            "until its end is reported."
        )
    for kind, seconds in sorted(counter.without_amount.items()):
        resource = counter.resources.name_of(kind)
        if counter.resources.has(resource):
            yield (
                f"Holds that lasted {seconds / SECONDS_IN_AN_HOUR:,.2f} h have a measured "
                f"{_MEASUREMENT_OF[kind]}, but no amount of {resource} to compare it with, so it "
                f"is left out. Slots do not stand in: give {resource} among their resources."
            )
    if counter.unpriced:
        names = ", ".join(sorted(counter.unpriced))
        yield f"Some waste of {names} has no rate, and is in no cost."
