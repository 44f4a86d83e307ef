"""Removing wrong records, a batch to a transaction. Their days become stale."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import TypeVar

from accounting.errors import LedgerError
from accounting.model.days import day_of, span_of, zone_named
from accounting.model.naming import MAX_TASKS_NAMED, Entry, Match, Meaning, Search, Way, meaning_of
from accounting.model.text import checked_text, counted
from accounting.model.times import earliest, latest
from accounting.results import ForgetSummary
from accounting.store import daily
from accounting.store.engine.database import Database, Transaction
from accounting.store.records import allocations, capacity, entry_lookup, forgotten, import_state
from accounting.store.records.entry_lookup import EntryFilter
from accounting.wording import argument

T = TypeVar("T")

_BATCH = 2000
_EXAMPLES = 5
_TAKEN_FOR = {
    Way.TASK: "is the id of",
    Way.JOB: "is the job number of",
    Way.NAME: "is the name of",
    Way.PREFIX: "begins an id of",
    Way.RAY_OBJECT: "is a Ray object of",
}


@dataclass
class _Resolved:
    """What some ids stand for. All are looked up before anything is removed."""

    entries: set[Entry] = field(default_factory=set)
    meanings: list[tuple[str, Meaning]] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, text: str, way: Way, entries: list[Entry], choice: EntryFilter) -> None:
        """Take those of a text's entries that began in the chosen days."""
        chosen = sorted(entry for entry in entries if choice.has_beginning(entry.began))
        if not chosen:
            self.miss(text, "matches nothing that began on those days")
            return
        self.entries.update(chosen)
        self.meanings += [(text, meaning) for meaning in {meaning_of(way, each) for each in chosen}]
        if way != Way.ALLOCATION:
            task = f"the task {chosen[0].task!r} in {chosen[0].source!r}"
            number = counted(len(chosen), "allocation")
            self.notes.append(f"{text!r} {_TAKEN_FOR[way]} {task}, and matches {number}.")

    def miss(self, text: str, words: str) -> None:
        self.unmatched.append(text)
        self.notes.append(f"{text!r} {words}.")


def forget(
    database: Database,
    source: str | None,
    ids: Iterable[str] | None,
    first: date | None,
    last: date | None,
    dry_run: bool,
) -> ForgetSummary:
    if isinstance(ids, str):
        raise TypeError("ids must be a list of ids, not one str")
    whole_source = ids is None and first is None and last is None
    if whole_source and source is None:
        raise ValueError("say what to forget: a source, ids, or a range of days")
    zone = zone_named(database.read(daily.settings).timezone)
    choice = EntryFilter(
        source=None if source is None else checked_text(source, argument("source")),
        began=None if first is None and last is None else span_of(first, last, zone),
    )
    resolved = _Resolved()
    if ids is None:
        pages = _pages(database, choice)
    else:
        texts = list(dict.fromkeys(checked_text(id, "an id") for id in ids))
        resolved = database.read(partial(_resolve, texts, choice))
        pages = _batches(sorted(resolved.entries))
    if not dry_run:
        # Before the removal, so that an interruption cannot leave one without the other.
        for meanings in _batches(resolved.meanings):
            database.write_part(partial(forgotten.remember, meanings=meanings))
        pages = (database.write_part(partial(_remove, page)) for page in pages)
    number, since, until = 0, None, None
    sources: set[str] = set()
    examples: list[str] = []
    for page in pages:
        number += len(page)
        sources.update(entry.source for entry in page)
        examples += [entry.allocation_id for entry in page[: _EXAMPLES - len(examples)]]
        since = earliest(since, *(entry.first for entry in page))
        until = latest(until, *(entry.last for entry in page))
    offers = 0
    if whole_source and source is not None:
        run = partial(capacity.count if dry_run else capacity.remove, source=source)
        offers = database.read(run) if dry_run else database.write(run)
        if not dry_run:
            database.write(partial(import_state.remove, source=source))
    return ForgetSummary(
        allocations=number,
        capacities=offers,
        sources=tuple(sorted(sources)),
        examples=tuple(examples),
        first_day=None if since is None else day_of(since, zone),
        last_day=None if until is None else day_of(until, zone),
        unmatched=tuple(resolved.unmatched),
        notes=tuple(resolved.notes),
    )


def _pages(database: Database, choice: EntryFilter) -> Iterator[list[Entry]]:
    after = None
    while page := database.read(
        partial(entry_lookup.page, entry_filter=choice, after=after, size=_BATCH)
    ):
        after = page[-1]
        yield page


def _batches(items: list[T]) -> Iterator[list[T]]:
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))


def _resolve(texts: list[str], choice: EntryFilter, tx: Transaction) -> _Resolved:
    """The days play no part in what a text means. They only narrow what it removes."""
    exact: defaultdict[str, list[Entry]] = defaultdict(list)
    in_other_sources = set()
    for batch in _batches(texts):
        for entry in entry_lookup.with_ids(tx, batch):
            if choice.source in (None, entry.source):
                exact[entry.allocation_id].append(entry)
            else:
                in_other_sources.add(entry.allocation_id)
    resolved = _Resolved()
    for text, entries in exact.items():
        resolved.add(text, Way.ALLOCATION, entries, choice)
    others = [text for text in texts if text not in exact]
    if not others:
        return resolved

    earlier = forgotten.recall(tx, others, choice.source)
    search = Search(others, earlier, whole_ids=in_other_sources)
    for entry in entry_lookup.beginning_like(tx, search.beginnings, choice.source):
        search.see(entry)
    for text in others:
        if match := search.match(text):
            resolved.add(text, match.way, _of_one_task(text, match), choice)
        elif text in earlier:
            resolved.miss(text, "matches nothing: what it stood for has been forgotten")
        else:
            resolved.miss(text, "matches nothing")
    return resolved


def _of_one_task(text: str, match: Match) -> list[Entry]:
    tasks = sorted(match.by_task)
    if len(tasks) > 1:
        some = ", ".join(f"{task!r} in {source!r}" for source, task in tasks[:MAX_TASKS_NAMED])
        more = " and more" if len(tasks) > MAX_TASKS_NAMED else ""
        raise LedgerError(
            f"{text!r} is ambiguous: it matches the tasks {some}{more}. Nothing was removed. "
            "Give the whole id of each one that you mean, or --source."
        )
    return match.by_task[tasks[0]]


def _remove(page: list[Entry], tx: Transaction) -> list[Entry]:
    """Return the entries that were still there."""
    ids: defaultdict[str, list[str]] = defaultdict(list)
    for entry in page:
        ids[entry.source].append(entry.allocation_id)
    removed = {
        (change.allocation_id, source)
        for source in sorted(ids)
        for change in allocations.change(tx, source, ids[source], lambda *_: None)
    }
    return [entry for entry in page if (entry.allocation_id, entry.source) in removed]
