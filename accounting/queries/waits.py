"""The waits that ended in a range: how many, how long, and how many were given up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from math import fsum
from typing import Any

from accounting.model import percentiles
from accounting.model.amounts import UNIT
from accounting.model.days import day_of, days_between
from accounting.model.times import SECOND
from accounting.queries.calendar import RECORDS, Calendar, skipping_quiet
from accounting.queries.names import check_label_keys, check_names
from accounting.queries.ranking import ranked, tidy
from accounting.queries.scope import Key, Scope
from accounting.results import Rows, Waits
from accounting.rollup.counting import wait_figures
from accounting.store import intervals, sums
from accounting.store.engine.database import Transaction

_DAYS_AT_ONCE = 16


def size_of(slots: int) -> int:
    """The power of two that these billionths do not exceed, or 0."""
    return slots and 1 << (-(-slots // UNIT) - 1).bit_length()


def waits(scope: Scope, top: int | None, now: int, tx: Transaction) -> Rows[Waits]:
    calendar = Calendar(tx, scope, now)
    groups = _gathered(calendar, scope)
    check_names(tx, scope, [], not groups)
    check_label_keys(tx, scope, groups)
    rows = [_row(key, own, calendar.is_provisional(key[0])) for key, own in groups.items()]
    totals = []
    if groups:
        # Stored sums by pool are far fewer than those by user.
        fewer = _by_owner(scope) and not _by_owner(whole := scope._replace(by=frozenset()))
        parts = _gathered(calendar, whole) if fewer and _is_stored(scope) else groups
        everything = [part for own in parts.values() for part in own]
        totals = [_row((None,) * 7, everything, calendar.is_provisional(None))]
    return Rows(
        sorted(ranked(rows, lambda _: "", lambda it: it.wait_seconds, top), key=_by_size),
        *(totals, calendar.first, calendar.last, calendar.zone.key),
        calendar.notes(not rows, "ended waits"),
    )


def _by_size(row: Waits) -> tuple[date, int]:
    return row.period or date.min, row.size or 0


def _by_owner(scope: Scope) -> bool:
    return bool({"username", "project"} & {*scope.by, *scope.filters})


def _is_stored(scope: Scope) -> bool:
    return not scope.needs_labels and "size" not in scope.by


def _gathered(calendar: Calendar, scope: Scope) -> dict[Key, list[Sequence[Any]]]:
    """Each group's parts, which are the figures of `queue_daily` and the codes of the lengths."""
    tx = calendar.tx
    spans: list[tuple[int, int]] = []
    found: defaultdict[Key, list[Sequence[Any]]] = defaultdict(list)
    for level, first, last in calendar.stretches(calendar.first, calendar.last, _is_stored(scope)):
        if level == RECORDS:
            spans += _in_pieces(calendar, first, last)
            continue
        for row in sums.waits(
            tx, level if _by_owner(scope) else -level, first, last, scope.filters
        ):
            found[scope.period_of(row[0]), *row[1:5], None, None].append(row[5:])

    def read(start: int, end: int) -> bool:
        period = scope.period_of(day_of(start, calendar.zone))
        lengths: defaultdict[Key, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        ended = list(intervals.waits(tx, start, end, detailed=not _is_stored(scope)))
        for it in ended:
            if scope.admits(it.owner, it.labels):
                size = size_of(it.slots) if "size" in scope.by else None
                key = scope.grouped((period, *it.owner, scope.label_of(it.labels), size))
                lengths[key][not it.granted].extend(it.lengths)
        for key, own in lengths.items():
            found[key].append((*wait_figures(*own), percentiles.encoded(own[0])))
        return bool(ended)

    skipping_quiet(tx, spans, read)
    groups: defaultdict[Key, list[Sequence[Any]]] = defaultdict(list)
    for key, own in found.items():
        groups[scope.grouped(key)] += own
    return groups


def _in_pieces(calendar: Calendar, first: date, last: date) -> Iterator[tuple[int, int]]:
    run = list(days_between(first, last))
    for offset in range(0, len(run), _DAYS_AT_ONCE):
        yield calendar.span(run[offset], run[offset : offset + _DAYS_AT_ONCE][-1])


def _row(key: Key, parts: list[Sequence[Any]], provisional: bool) -> Waits:
    numbers, seconds, longests, left, left_after, codes = zip(*parts, strict=True)
    number, waited, longest = sum(numbers), fsum(seconds), max(longests)
    lengths: Sequence[float | None] = [None] * 5
    if number:
        ranks = percentiles.percentiles(codes, (0.5, 0.9, 0.99))
        spread = (tidy(min(it / SECOND, longest)) if number > 1 else longest for it in ranks)
        lengths = tidy(waited / number), *spread, longest
    fields: Any = (
        *key,
        number,
        tidy(waited),
        *lengths,
        sum(left),
        tidy(fsum(left_after)),
        provisional,
    )
    return Waits(*fields)
