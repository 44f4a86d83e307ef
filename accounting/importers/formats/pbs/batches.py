"""Takes rows to the loader, some thousands at a time, since each batch reads the import state.

A job's events are stored before its statements. So whatever allocation a killed import leaves
behind, the next one that touches the job knows of it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from accounting.importers.formats.pbs import events, job_ids
from accounting.importers.formats.pbs.amendments import amendments, removals
from accounting.importers.formats.pbs.coverage import Coverage, open_on
from accounting.importers.formats.pbs.events import Event, Kind
from accounting.importers.formats.pbs.histories import History, histories_of, is_plain
from accounting.importers.formats.pbs.job_ids import JobId
from accounting.importers.formats.pbs.records import Record
from accounting.importers.formats.pbs.rows import RecordItem, Row, array_event
from accounting.importers.items import Context, ImportState, Item, Note, Skipped, Stated, StateEntry

_BATCH = 20_000  # Rows.
_BATCH_TEXT = 20_000_000  # Characters.

_ENDS_OF_AN_ARRAY = (Kind.ARRAY_OVER, Kind.DELETED, Kind.ABORTED)

_SUPERSEDED = Skipped("records that a job's later records repeat", is_counted_elsewhere=True)
_APPLIED = Skipped("records that only amend a job", is_counted_elsewhere=True)
_KEPT = Skipped("records that await an earlier log of their job")
_WITHOUT_END = (
    "Runs that have no end, although their jobs started again, and so bill nothing: {}. Either "
    "they failed to start, or a day's log is still to be imported."
)


class Batches:
    """Gathers one file's rows, and yields the items for them and for the jobs that they affect.

    `left_open` are jobs that must be amended even if the file has no record of them.
    """

    def __init__(self, context: Context, coverage: Coverage, left_open: set[str]) -> None:
        self._context = context
        self._coverage = coverage
        self._to_revisit = left_open
        self._runs_without_end: set[str] = set()
        self._rows: defaultdict[JobId, list[Row]] = defaultdict(list)
        self._row_count = 0
        self._text_size = 0
        self._last_stamp = 0

    def add(self, record: Record, items: Iterable[RecordItem]) -> Iterator[Item]:
        """Take the items of the next record."""
        fullness = max(self._row_count / _BATCH, self._text_size / _BATCH_TEXT)
        # Only their order tells which of two records of one second is the later.
        if fullness >= 2 or (fullness >= 1 and record.stamp != self._last_stamp):
            yield from self._flush()
        self._last_stamp = record.stamp
        self._text_size += len(record.text)
        for item in items:
            if isinstance(item, Row):
                self._rows[item.job].append(item)
                self._row_count += 1
            else:
                yield item

    def finish(self) -> Iterator[Item]:
        """Yield all that is left."""
        yield from self._flush()
        jobs = map(job_ids.job_id, sorted(self._to_revisit))
        while some_jobs := list(islice(jobs, _BATCH)):
            yield from self._settle({job: [] for job in some_jobs})
        if self._runs_without_end:
            yield Note(_WITHOUT_END, len(self._runs_without_end))

    def _flush(self) -> Iterator[Item]:
        gathered, self._rows = self._rows, defaultdict(list)
        self._row_count = self._text_size = 0
        batch: dict[JobId, list[Row]] = {}
        for job, rows in gathered.items():
            batch[job] = _without_superseded(rows)
            yield from [_SUPERSEDED] * (len(rows) - len(batch[job]))
            for row in batch[job]:
                yield events.entry(job.text, row.event)
            for row in rows:
                yield from (events.entry(job.text, event) for event in row.implied)
                if job.array and job.has_plain_array:
                    yield events.entry(job.array, array_event(row))
                    batch.setdefault(JobId(job.array), [])
        yield from self._settle(batch)

        self._to_revisit.difference_update(job.text for job in batch)
        ended = [
            job
            for job, rows in batch.items()
            if any(row.event.kind in _ENDS_OF_AN_ARRAY for row in rows)
        ]
        for subjobs in self._context.recall(_topic_of_subjobs(job.text) for job in ended).values():
            self._to_revisit.update(subjobs)

    def _settle(self, batch: dict[JobId, list[Row]]) -> Iterator[Item]:
        """State these jobs' rows, and fit their allocations to all that is known of them."""
        ids = {*(job.text for job in batch), *(job.array for job in batch if job.array)}
        state = self._context.recall(map(events.topic, ids))
        amending: list[Item] = []  # These come last, so that the writer gets them in bulk.
        for job, rows in batch.items():
            known = _events_of(job, state)
            histories = histories_of(job.text, known)
            yield from self._stated(rows, histories)
            needs_no_amending = is_plain(known) and any(
                row.event.kind is Kind.ENDED for row in rows
            )
            for history in histories:
                amending += removals(history)
                if not needs_no_amending or not history.runs:
                    amending += self._amended(job, history)
                self._note_runs_without_end(history)
        yield from amending

    def _stated(self, rows: list[Row], histories: list[History]) -> Iterator[Item]:
        dropped = {allocation_id for history in histories for allocation_id in history.dropped}
        for row in rows:
            record = row.record
            if row.statement is None:
                yield _APPLIED if histories or row.job.is_whole_array else _KEPT
            elif row.statement.allocation_id in dropped:
                yield _SUPERSEDED
            else:
                # A line with no end may be half written, and must lose against its whole self.
                as_of = row.event.time if record.text.endswith("\n") else row.event.time - 1
                self._context.begin_row(record.line, record.text)
                yield Stated(record.line, row.statement, as_of)

    def _amended(self, job: JobId, history: History) -> Iterator[Item]:
        horizon = self._coverage.horizon(history.last_record)
        if history.is_open and horizon.day is not None:
            yield open_on(horizon.day, job.text)
        if history.wait and job.array:
            yield StateEntry(_topic_of_subjobs(job.array), job.text)
        yield from amendments(history, horizon.time, self._context.options.slots or "cpu")

    def _note_runs_without_end(self, history: History) -> None:
        for run in history.runs:
            if run.lacks_end:
                self._runs_without_end.add(run.id)
            else:
                self._runs_without_end.discard(run.id)


def _topic_of_subjobs(array: str) -> str:
    """The topic that lists the subjobs whose waits end with the array."""
    return f"queued in {array}"


def _events_of(job: JobId, state: ImportState) -> list[Event]:
    """A job's own events, and the end of its array."""
    known = events.events_in(state.get(events.topic(job.text), {}))
    if job.array:
        for event in events.events_in(state.get(events.topic(job.array), {})):
            if event.kind in _ENDS_OF_AN_ARRAY:
                known.append(replace(event, kind=Kind.ARRAY_OVER))
    return known


def _without_superseded(rows: list[Row]) -> list[Row]:
    """One job's rows, without those that would change nothing. Most jobs keep only their E."""
    if len(rows) == 1:
        return rows
    runs = (row.event for row in reversed(rows) if row.statement and row.statement.granted)
    last_run = next(runs, None)
    ends = {row.event.start: row.statement for row in rows if row.event.kind is Kind.ENDED}
    last_queued = {row.event: row for row in rows if row.event.kind is Kind.QUEUED}

    def is_superseded(row: Row) -> bool:
        event = row.event
        if event.kind is Kind.QUEUED:
            has_run = last_run is not None and last_run.created <= event.time <= last_run.start
            return has_run or last_queued[event] is not row
        if event.kind is Kind.STARTED and row.statement and (end := ends.get(event.start)):
            return row.statement.description == end.description
        return False

    return [row for row in rows if not is_superseded(row)]
