"""Removing wrong records, a batch to a transaction. Their days become stale."""

from collections.abc import Iterable
from datetime import date
from functools import partial
from itertools import groupby

from accounting.model.days import day_of, span_of, zone_named
from accounting.model.text import checked_text
from accounting.model.times import earliest, latest
from accounting.results import ForgetSummary
from accounting.store import capacity, days, lookup, memos, records
from accounting.store.database import Database, Transaction
from accounting.store.lookup import Choice

_BATCH = 2000
_EXAMPLES = 5


def forget(
    database: Database,
    source: str | None,
    ids: Iterable[str] | None,
    first: date | None,
    last: date | None,
    dry_run: bool,
) -> ForgetSummary:
    if isinstance(ids, str):
        raise TypeError("ids must be a list of allocation ids, not one str")
    whole_source = ids is None and first is None and last is None
    if whole_source and source is None:
        raise ValueError("say what to forget: a source, ids, or a range of days")
    zone = zone_named(database.read(days.settings).timezone)
    choice = Choice(
        None if source is None else checked_text(source, "source"),
        None if ids is None else [checked_text(id, "an allocation id") for id in ids],
        None if first is None and last is None else span_of(first, last, zone),
    )
    number, since, until = 0, None, None
    sources: set[str] = set()
    examples: list[str] = []
    after = None
    while page := database.read(partial(lookup.page, choice=choice, after=after, size=_BATCH)):
        after = page[-1].allocation_id, page[-1].source
        if not dry_run:
            page = database.write_part(partial(_remove, page))
        number += len(page)
        sources.update(each.source for each in page)
        examples += [each.allocation_id for each in page[: _EXAMPLES - len(examples)]]
        since = earliest(since, *(each.first for each in page))
        until = latest(until, *(each.last for each in page))
    offers = 0
    if whole_source and source is not None:
        run = partial(capacity.count if dry_run else capacity.remove, source=source)
        offers = database.read(run) if dry_run else database.write(run)
        if not dry_run:
            database.write(partial(memos.remove, source=source))
    first_day, last_day = (None if at is None else day_of(at, zone) for at in (since, until))
    return ForgetSummary(
        number, offers, tuple(sorted(sources)), tuple(examples), first_day, last_day
    )


def _remove(page: list[lookup.Found], tx: Transaction) -> list[lookup.Found]:
    removed: set[tuple[str, str]] = set()
    for source, own in groupby(sorted(page, key=lambda it: it.source), key=lambda it: it.source):
        made = records.change(tx, source, (it.allocation_id for it in own), lambda *_: None)
        removed.update((each.allocation_id, source) for each in made)
    return [each for each in page if each[:2] in removed]
