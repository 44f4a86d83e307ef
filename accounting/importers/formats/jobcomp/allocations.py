"""Turns one record of the completion log into an allocation."""

from collections.abc import Iterator
from typing import NamedTuple

from accounting.fileio.problems import UnreadCells
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.jobcomp.amounts import amounts_of
from accounting.importers.formats.jobcomp.fields import Fields
from accounting.importers.formats.jobcomp.records import Record
from accounting.importers.formats.sacct.jobs import Job
from accounting.importers.formats.slurmctld import statements
from accounting.importers.formats.slurmctld.resizes import RESIZING, Resizes, Run
from accounting.importers.items import Context, Item, Note, Skipped

# The log leaves out a state's flags. Of a run that ended in a requeue, that leaves PENDING.
_OUTCOMES = {"pending": "requeued", "running": "", "suspended": ""}

_NO_WAIT = Skipped("jobs that never ran and have no SubmitTime")
_CUT = Note(
    "Lines that Slurm cut off at 1,023 bytes, and whose jobs are counted without the fields that "
    "were lost, such as the account: {}."
)
_START_IS_LOST = Note(
    "Resized jobs whose time before the resize is not counted from the log, since Slurm wrote the "
    "resize in place of their start: {}. sacct or squeue can supply it."
)


class LoggedTimes(NamedTuple):
    """A record's times. A job that never ran has the time at which it left as its `start`."""

    run: Run | None  # `None` if it has no submit time.
    submit: int | None
    start: int | None
    end: int | None


def times_of(fields: Fields, clock: TimeParser) -> LoggedTimes:
    """Read a record's times. One in the hour that the clocks repeat has two readings."""
    submits = clock.readings(fields.submit, "SubmitTime")
    starts = clock.readings(fields.start, "StartTime")
    ends = clock.readings(fields.end, "EndTime")
    submit, start, end = clock.in_order([submits, starts, ends], elapsed=None)
    first_reading = submits[0]  # An id has this one, as in sacct's reader.
    run = None if first_reading is None else Run(fields.task_id, first_reading)
    return LoggedTimes(run, submit, start, end)


class RecordReader:
    """Reads one file's records, and keeps what it noticed about their values for `notes`."""

    def __init__(self, clock: TimeParser, context: Context) -> None:
        self._clock = clock
        self._context = context
        self._unread = UnreadCells()

    def items_of(self, record: Record, fields: Fields, resizes: Resizes) -> list[Item]:
        """The record's allocation, after any notes about it. Raises `ValueError` to reject it."""
        run, submit, start, end = times_of(fields, self._clock)
        if end is None:
            raise ValueError("it has no EndTime")
        ran = bool(fields.nodes) and start is not None
        if not ran and run is None:
            return [_NO_WAIT]
        state = fields.state.lower()
        outcome = _OUTCOMES.get(state, state)
        amounts = amounts_of(fields, ran)
        notes: list[Item] = [*amounts.notes]
        if record.is_cut:
            notes.append(_CUT)
        stated: dict[str, object] = {"detail": statements.LOGGED}

        # From Slurm 21.08, the line for a resize has the time of that as its start and its end.
        lacks_start = outcome == RESIZING and start == end
        known_start = None if lacks_start else start
        if run and (resize := resizes.start_of_later_part(run, known_start, end, outcome)):
            # With no submit time it has no wait, and its id has its start.
            run, submit, start = None, None, resize
        elif lacks_start:
            notes.append(_START_IS_LOST)
            stated |= {"start": None, "grant": None}

        job = Job(
            line=record.line,
            id=fields.task_id,
            submit=submit,
            submit_for_id=run.submit if run else None,
            start=start,
            end=end,
            elapsed=None,
            suspended=None,
            user=fields.user,
            account=fields.account,
            partition=fields.partition,
            qos=fields.qos,
            state=outcome,
            allocated=amounts.tres if ran else "",
            requested="" if ran else amounts.tres,
            nodes=fields.nodes if ran else statements.NEVER_RAN,
            name=fields.name,
            eligible=self._eligible(record, fields, submit),
            is_ineligible=fields.eligible == "unknown",
            time_limit=fields.time_limit,
        )
        return notes + statements.items_of(job, self._context, self._unread, **stated)

    def notes(self) -> Iterator[Note]:
        """What the summary should say, once the whole file has been read."""
        yield from self._clock.notes()
        yield from self._unread.notes()

    def _eligible(self, record: Record, fields: Fields, submit: int | None) -> int | None:
        """When the job became eligible. Of two readings, the first that is not before `submit`."""
        try:
            readings = self._clock.readings(fields.eligible, "EligibleTime")
        except ValueError as error:
            self._unread.add("EligibleTime", record.line, str(error))
            return None
        return next((at for at in readings if at and at >= (submit or 0)), readings[-1])
