"""What one record says by itself: statements of runs and waits, and events of the job's course."""

import re
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from accounting.importers.formats.pbs import job_ids
from accounting.importers.formats.pbs.amounts import amounts_of
from accounting.importers.formats.pbs.clock import DAY, LogClock
from accounting.importers.formats.pbs.events import Event, Kind
from accounting.importers.formats.pbs.job_ids import JobId
from accounting.importers.formats.pbs.measurements import measurements_of
from accounting.importers.formats.pbs.outcomes import REQUEUED, outcome_of
from accounting.importers.formats.pbs.records import Fields, Record, fields_of
from accounting.importers.items import Context, Note, Skipped
from accounting.model.description import MAX_NAME, UNKNOWN, Description, checked_fields
from accounting.model.statements import Statement
from accounting.model.text import optional_text
from accounting.model.times import SECOND, known, written

# The types of record whose message does not matter. R is one of them only in Torque.
_KINDS_OF_BARE_RECORDS = {
    "A": Kind.ABORTED,
    "C": Kind.STOPPED,
    "D": Kind.DELETED,
    "M": Kind.MOVED,
    "R": Kind.STOPPED,
    "T": Kind.RESTARTED,
    "r": Kind.RESUMED,
    "z": Kind.SUSPENDED,
}
_KINDS_OF_DESCRIBING_RECORDS = {
    "Q": Kind.QUEUED,
    "S": Kind.STARTED,
    "R": Kind.REQUEUED,
    "E": Kind.ENDED,
    "c": Kind.RESIZED,  # It has released nodes.
    "s": Kind.RESIZED,  # It has given back the spare nodes with which it started.
}
_CHECKPOINTED_AND_RUNNING = "Checkpointed"  # Torque's message where the job is not held.
_DEFAULT_PROJECT = "_pbs_project_default"
_AWAITS_OTHERS = re.compile(r"(?:^|,)(?:after[a-z]*|on):")  # Unlike `before...`.

_RESERVATION = Skipped("records of reservations")
_WHOLE_ARRAY = Skipped("records of whole arrays", is_counted_elsewhere=True)
_REPEATED_PHASE = Skipped("summaries of a job's phases", is_counted_elsewhere=True)
_NO_EFFECT = Skipped("records that change no wait or hold")
_SKIPPED_TYPES = {
    "u": _REPEATED_PHASE,
    "e": _REPEATED_PHASE,
    "L": _NO_EFFECT,  # Licences in use.
    "a": _NO_EFFECT,  # An attribute was altered. The job's next record has the new value.
    "P": _NO_EFFECT,  # Provisioning begins.
    "p": _NO_EFFECT,
}


class Row(Struct, frozen=True, gc=False):
    """What a record says of one job."""

    record: Record
    job: JobId
    event: Event
    statement: Statement | None = None
    implied: tuple[Event, ...] = ()  # Further events that the record shows.


RecordItem = Row | Skipped | Note


def items_of(record: Record, clock: LogClock, context: Context) -> list[RecordItem]:
    """A record's rows, and any notes about it. Raises `ValueError` to reject it."""
    if record.type in _SKIPPED_TYPES:
        return [_SKIPPED_TYPES[record.type]]
    if job_ids.is_reservation(record.id):
        return [_RESERVATION]
    notes: list[Note] = []
    if record.type in _KINDS_OF_DESCRIBING_RECORDS and (record.type != "R" or record.message):
        rows = _describing_rows(record, clock, notes)
    elif record.type in _KINDS_OF_BARE_RECORDS:
        rows = _bare_rows(record, clock)
    else:
        return [
            Skipped("records of unknown types"),
            Note(f"Records of the unknown type {record.type}, which were skipped: {{}}."),
        ]
    if isinstance(rows, Skipped):
        return [rows]
    event = rows[0].event
    latest = max(event.time, event.created, event.start)
    if not context.is_plausible(latest):
        raise ValueError(f"its time is {written(latest)}, more than a day ahead of the clock")
    return [*notes, *rows]


def array_event(row: Row) -> Event:
    """The event that a subjob's row implies for its array. One a day is enough."""
    time = row.event.time
    return Event(Kind.HAS_SUBJOBS, time, stamp=time - time % DAY)


def _bare_rows(record: Record, clock: LogClock) -> list[Row] | Skipped:
    if record.type == "C" and record.message == _CHECKPOINTED_AND_RUNNING:
        return _NO_EFFECT
    job = job_ids.job_id(record.id)
    jobs = job_ids.subjobs(job, job.indices or "") if job.is_range else [job]
    event = _at_stamp(_KINDS_OF_BARE_RECORDS[record.type], record, clock)
    return [Row(record, job, event) for job in jobs]


def _describing_rows(record: Record, clock: LogClock, notes: list[Note]) -> list[Row] | Skipped:
    job, fields = job_ids.job_id(record.id), fields_of(record.message)
    if job.is_range:
        raise ValueError(f"a record of type {record.type} cannot be about a range of subjobs")
    kind = _KINDS_OF_DESCRIBING_RECORDS[record.type]
    if not job.is_whole_array:
        if kind is Kind.QUEUED:
            return [_waiting_row(record, job, fields, clock, notes)]
        row = _running_row(kind, record, job, fields, clock, notes)
        return _NO_EFFECT if row is None else [row]

    # PBS Pro queues an array as one job, and its subjobs have no record until they start. Where a
    # range of them is deleted, only the array's end shows that they are gone.
    if kind is Kind.ENDED:
        return [Row(record, job, _at_end(Kind.ARRAY_OVER, record, fields, clock))]
    if kind is not Kind.QUEUED or "array_indices" not in fields:
        return _WHOLE_ARRAY
    subjobs = job_ids.subjobs(job, fields["array_indices"])
    whole = _waiting_row(record, job, fields, clock, notes)
    return [_for_subjob(whole, subjob) for subjob in subjobs]


def _waiting_row(
    record: Record, job: JobId, fields: Fields, clock: LogClock, notes: list[Note]
) -> Row:
    """The row of a job that has not run. Only recent PBS Pro says more than its queue."""
    created = _time(fields, "ctime")
    if created:
        event = Event(Kind.QUEUED, max(created, _time(fields, "qtime") or 0), created)
    else:
        event = _at_stamp(Kind.QUEUED, record, clock)
    statement = Statement(
        allocation_id=job_ids.queued_id(job.text, event.created or event.stamp),
        description=_description(job, fields, notes, ran=False),
        request=created or event.time,
        grant=None,
        start=None,
        end=None,
        granted=False,
        ended=False,
        slots_are_cpus=True,
        used=measurements_of(_without_use(fields), notes),
        eligible=_eligible(fields, notes),
    )
    return Row(record, job, event, statement, _dependency(fields, event))


def _for_subjob(row: Row, subjob: JobId) -> Row:
    """A subjob's own copy of the row of a whole array that waits."""
    assert row.statement is not None
    statement = replace(
        row.statement,
        allocation_id=job_ids.queued_id(subjob.text, row.event.created or row.event.stamp),
        description=replace(row.statement.description, task_id=subjob.text, parent_id=subjob.array),
    )
    return replace(row, job=subjob, statement=statement)


def _running_row(
    kind: Kind, record: Record, job: JobId, fields: Fields, clock: LogClock, notes: list[Note]
) -> Row | None:
    """The row of a record about a run. `None` for an attempt to start that came to nothing."""
    is_over = kind in (Kind.ENDED, Kind.REQUEUED)
    for name in ("start", "end") if is_over else ("start",):
        if name not in fields:
            raise ValueError(f"it has no field {name}. The line may be cut short")
    start, request = _time(fields, "start"), _time(fields, "ctime") or _time(fields, "qtime")
    if start is None:
        return _never_run(record, job, fields, clock, notes) if kind is Kind.ENDED else None

    end = None
    if is_over:
        end = _time(fields, "end") or clock.read(record).time
        if end < start:
            raise ValueError(f"it ends at {written(end)}, before its start at {written(start)}")
    description = _description(job, fields, notes, ran=True)
    event = Event(kind, end or start, request or start, start)
    if kind is Kind.RESIZED:
        timed = _at_stamp(kind, record, clock)
        resized = replace(
            timed, created=event.created, start=start, resources=description.resources
        )
        return Row(record, job, resized)
    if kind is Kind.STARTED:
        event = replace(event, resources=description.resources)

    eligible = _eligible(fields, notes)
    statement = Statement(
        allocation_id=job_ids.run_id(job.text, start),
        description=description,
        request=request,
        grant=start,
        start=start,
        end=end,
        granted=True,
        ended=is_over,
        outcome=REQUEUED if kind is Kind.REQUEUED else outcome_of(fields),
        slots_are_cpus=True,
        used=measurements_of(fields, notes),
        # A hold that is placed and lifted while the job runs moves its `etime` on.
        eligible=eligible if eligible and eligible <= start else None,
    )
    return Row(record, job, event, statement, _dependency(fields, event))


def _never_run(
    record: Record, job: JobId, fields: Fields, clock: LogClock, notes: list[Note]
) -> Row:
    """The row of an E record with no start: a wait, and its end."""
    row = _waiting_row(record, job, fields, clock, notes)
    deleted = _at_end(Kind.DELETED, record, fields, clock)
    return replace(row, event=deleted, implied=(row.event, *row.implied))


def _at_end(kind: Kind, record: Record, fields: Fields, clock: LogClock) -> Event:
    if end := _time(fields, "end"):
        return Event(kind, end, stamp=record.stamp)
    return _at_stamp(kind, record, clock)


def _at_stamp(kind: Kind, record: Record, clock: LogClock) -> Event:
    reading = clock.read(record)
    if known(reading.time) is None:
        raise ValueError("its time is not in the years 1971 to 2099")
    return Event(kind, reading.time, stamp=record.stamp, is_assumed=reading.is_assumed)


def _dependency(fields: Fields, event: Event) -> tuple[Event, ...]:
    if event.created and _AWAITS_OTHERS.search(fields.get("depend", "")):
        return (Event(Kind.DEPENDS, event.created, event.created),)
    return ()


def _without_use(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if not name.startswith("resources_used")}


def _eligible(fields: Fields, notes: list[Note]) -> int | None:
    try:
        return _time(fields, "etime")
    except ValueError:
        notes.append(Note("Records whose etime is not a time, and was left out: {}."))
        return None


def _time(fields: Fields, name: str) -> int | None:
    """A field that holds Unix seconds. PBS writes 0 for a time that is not set."""
    text = fields.get(name, "0")
    if text == "0":
        return None
    is_number = text.isdigit() and text.isascii() and len(text) <= 10
    time = known(int(text) * SECOND) if is_number else None
    if time is None:
        raise ValueError(f"{name} is {text[:40]!r}, which is not a time in Unix seconds")
    return time


def _description(job: JobId, fields: Fields, notes: list[Note], *, ran: bool) -> Description:
    amounts = amounts_of(fields, ran=ran)
    notes += amounts.notes
    account = optional_text(fields.get("account"), "account")
    project = optional_text(fields.get("project"), "project")
    if project == _DEFAULT_PROJECT:
        project = None
    return Description(
        username=optional_text(fields.get("user"), "user") or UNKNOWN,
        resource_pool=optional_text(fields.get("queue"), "queue") or UNKNOWN,
        project=account or project,
        slots=amounts.slots,
        resources=amounts.resources,
        labels=_labels(fields.get("group"), project if account else None, fields.get("resvID")),
        task_id=job.text,
        parent_id=job.array,
        name=optional_text(fields.get("jobname", "")[:MAX_NAME], "jobname", MAX_NAME),
        nodes=amounts.nodes,
    )


@lru_cache(maxsize=1024)
def _labels(group: str | None, project: str | None, reservation: str | None) -> str | None:
    given = {"group": group, "project": project, "reservation": reservation}
    labels = {key: value for key, value in given.items() if value}
    return str(checked_fields({"labels": labels})["labels"]) if labels else None
