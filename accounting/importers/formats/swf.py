"""The Standard Workload Format of the Parallel Workloads Archive, version 2.2.

A log has a header of comments such as `; UnixStartTime: 1700000000`, and then a line of 18 numbers
for each job, in which -1 is unknown. Several logs may be joined in one file.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from accounting.fileio.spelled_dates import month_number
from accounting.importers.formats.swf_observations import JobEnds, WrittenUse, written_use
from accounting.importers.items import (
    Context,
    Format,
    ImportOptions,
    Item,
    Note,
    Rejected,
    Skipped,
    SourceInfo,
    Stated,
    UnreadableError,
)
from accounting.model.allocation import Capacity
from accounting.model.amounts import MAX_SLOTS, billionths, encode_resources
from accounting.model.days import zone_named
from accounting.model.description import UNKNOWN, Description
from accounting.model.statements import Statement
from accounting.model.times import END_OF_TIME, HOUR, SECOND, known, to_micros


# These two are made for every line, and a Struct is much quicker to make than a NamedTuple.
class _WrittenFields(Struct, frozen=True, gc=False):
    """The fields of a job's line as they are written, in the standard's order."""

    job_number: str
    submit_time: str
    wait_time: str
    run_time: str
    allocated_processors: str
    average_cpu_time: str
    used_memory: str
    requested_processors: str
    requested_time: str
    requested_memory: str
    status: str
    user: str
    group: str
    executable: str
    queue: str
    partition: str
    preceding_job: str
    think_time: str


class _JobLine(Struct, frozen=True, gc=False):
    """What one line says. Times are microseconds, and `None` is unknown."""

    line: int
    number: int
    submit: int | None  # From the start of the log.
    wait: int | None
    run: int | None
    status: int
    description: Description
    use: WrittenUse
    preceding_job: str  # The number of the job that had to end first, as it is written.


_FIELD_COUNT = len(_WrittenFields.__struct_fields__)
_MEASURED_FIELDS = ("average_cpu_time", "used_memory", "requested_time")
_OUTCOMES = {  # By status.
    0: "failed",
    1: "completed",
    2: "preempted",
    3: "completed",
    4: "failed",
    5: "cancelled",
}
_STATUSES_OF_PARTS = (2, 3, 4)  # Of the lines that each give one stretch of a preempted job.
_MAX_LINES_OF_A_JOB = 100_000
_DAY = 24 * HOUR
_NO_USE = WrittenUse(used=None)
# The start of 1990 as a Unix time. No log lasts those twenty years, so no offset is as large.
_LEAST_UNIX_TIME = 631_152_000 * SECOND
_MORE_FIELDS = Note("Lines with fields after the 18th, which are not read: {}.", warning=False)
_UNEVEN_FIELDS = Note(
    "Lines with more fields than the log's first job, which has the standard 18: {}. "
    "Their first 18 were read."
)

_NUMBER = r"[-+]?+(?:[0-9]{1,18}+(?:\.[0-9]*+)?+|\.[0-9]++)(?:[eE][-+]?+[0-9]{1,2}+)?+"
_JOB = re.compile(rf"\s*+(?:{_NUMBER}\s++){{17}}{_NUMBER}\s*+")
_LONGER_JOB = re.compile(rf"\s*+(?:{_NUMBER}\s++){{18}}\S")
_HEADER_LINE = re.compile(r"\s*;\s*(?P<key>\w+)\s*:(?P<value>.*)")
_HEADER_KEYS = {
    "computer",
    "installation",
    "unixstarttime",
    "timezonestring",
    "endtime",
    "maxprocs",
}
_HEADER_DATE = re.compile(  # Such as "Fri Mar 01 11:00:00 JST 2024".
    r"\w{3} +(?P<month>\w{3}) +(?P<day>\d+) +(?P<hour>\d+):(?P<minute>\d+):(?P<second>\d+)"
    r" +(?:\S+ +)?(?P<year>\d{4})"
)


def recognises(lines: list[str], options: ImportOptions) -> bool:
    """Whether the lines have the standard's header, or jobs as it writes them."""
    for line in lines:
        header = _HEADER_LINE.match(line)
        if (header and header["key"].lower() == "unixstarttime") or _JOB.fullmatch(line):
            return True
    # A wide table of numbers looks the same, but for the header that it has or is given.
    if options.columns or options.mapping:
        return False
    first = next((line for line in lines if not line.lstrip().startswith((";", "#"))), "")
    return bool(_LONGER_JOB.match(first))


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    """The items of the file's logs. One that states no likely end is as of the last event."""
    zone = context.options.zone

    @cache
    def last_event() -> int:
        """It takes a reading of its own, so it is found only if it is needed."""
        last = 0
        with suppress(UnreadableError):
            for item in _items(lines, zone):
                if type(item) is Stated:
                    time = item.statement.last_event
                    if time > last and context.is_plausible(time):
                        last = time
        return last

    for item in _items(lines, zone):
        if type(item) is SourceInfo:
            is_dated = isinstance(item.as_of, int) and context.is_plausible(item.as_of)
            yield item if is_dated else SourceInfo(item.source, as_of=last_event)
        else:
            yield item


def _items(lines: Iterable[str], zone: ZoneInfo) -> Iterator[Item]:
    """Read the lines of a log, or of several that were joined, each with its own header."""
    header: dict[str, str] = {}
    width = 0  # How many fields the log's first job has, once that has been read.
    log_start = 0
    ends = JobEnds()
    same_job: list[_JobLine] = []  # Neighbouring lines with one job number.
    for number, line in enumerate(lines, 1):
        words = line.split()
        if not words:
            continue
        if words[0][0] == ";":
            match = _HEADER_LINE.match(line)
            if match and match["key"].lower() in _HEADER_KEYS:
                if width:  # Another log has been appended.
                    yield from _allocations(same_job, log_start, ends)
                    header = {}
                    ends = JobEnds()
                    width = 0
                    same_job = []
                header[match["key"].lower()] = match["value"].strip()
            continue
        try:
            job = _job(number, line, words)
            if len(words) > _FIELD_COUNT:
                yield _about_extra_fields(len(words), width)
        except ValueError as error:
            yield Rejected(number, str(error), line)
            continue
        yield from job.use.notes
        if not width:
            width = len(words)
            log_start = _start_of_log(header, job)
            yield from _about_the_log(header, log_start or job.submit or 0, zone)
        if same_job and (job.number != same_job[0].number or len(same_job) == _MAX_LINES_OF_A_JOB):
            yield from _allocations(same_job, log_start, ends)
            same_job = [job]
        else:
            same_job.append(job)
    yield from _allocations(same_job, log_start, ends)


def _about_extra_fields(field_count: int, width_of_log: int) -> Note:
    """The note for a line with more fields than the standard's, unless it must be rejected.

    Sites add fields of their own, but a line also grows where a line end was lost.
    """
    if width_of_log != _FIELD_COUNT:
        return _MORE_FIELDS
    if field_count >= 2 * _FIELD_COUNT - 1:
        raise ValueError(f"it has {field_count} fields, so it seems to be two jobs on one line")
    return _UNEVEN_FIELDS


def _start_of_log(header: dict[str, str], first: _JobLine) -> int:
    """The time that submit times count from, which is 0 where they are Unix times."""
    given = header.get("unixstarttime", "")
    start = known(int(given) * SECOND) if re.fullmatch(r"[0-9]{1,12}", given) else None
    if (first.submit or 0) >= max(_LEAST_UNIX_TIME, (start or 0) - _DAY):
        return 0
    if start:
        return start
    cause = f"UnixStartTime is {given[:40]!r}" if given else "there is no UnixStartTime header"
    raise UnreadableError(
        f"line {first.line:,}: jobs cannot be dated, because {cause}. Put a line such as "
        "'; UnixStartTime: 1700000000' above them, with a time after 1970"
    )


def _about_the_log(header: dict[str, str], start: int, zone: ZoneInfo) -> Iterator[Item]:
    """The source, the as-of time and the capacity that a log's header gives."""
    source = header.get("computer") or header.get("installation") or None
    yield SourceInfo(source, as_of=_end_of_log(header, zone))
    if digits := re.match(r"[0-9]{1,9}\b", header.get("maxprocs", "")):
        processors = int(digits.group())
        yield Capacity(
            resource_pool=None,
            since=start,
            slots=_slots(processors),
            resources=encode_resources({"cpu": processors}),
        )


def _end_of_log(header: dict[str, str], zone: ZoneInfo) -> int | None:
    """The header's `EndTime`, in the header's zone or else in `zone`. `None` if it is no time."""
    if "timezonestring" in header:
        with suppress(ValueError):  # Nothing else needs the zone, so a bad one is no fault.
            zone = zone_named(header["timezonestring"])
    match = _HEADER_DATE.fullmatch(header.get("endtime", ""))
    if match is None:
        return None
    try:
        end = datetime(
            year=int(match["year"]),
            month=month_number(match["month"]),
            day=int(match["day"]),
            hour=int(match["hour"]),
            minute=int(match["minute"]),
            second=int(match["second"]),
            tzinfo=zone,
        )
        return known(to_micros(end))
    except (ValueError, OverflowError):
        return None


def _job(line: int, text: str, words: list[str]) -> _JobLine:
    """Read a job's line, given as its text and as its words. A fault raises `ValueError`."""
    if len(words) < _FIELD_COUNT:
        raise ValueError(f"a job has {_FIELD_COUNT} fields, and this line has {len(words)}")
    if len(words) > _FIELD_COUNT:
        words = words[:_FIELD_COUNT]
        text = " ".join(words)
    fields = _WrittenFields(*words)
    try:
        # Nearly every line has only plain integers, for which `int` is enough, and much quicker.
        if len(text) > 400 or text.encode().translate(None, b"-0123456789 \t\n"):
            raise ValueError
        number = int(fields.job_number)
        submit = int(fields.submit_time) * SECOND
        wait = int(fields.wait_time) * SECOND
        run = int(fields.run_time) * SECOND
        processors = int(fields.allocated_processors)
        status = int(fields.status)
        shared = _description(processors, fields.user, fields.queue, fields.partition)
    except ValueError:
        fields = _checked_numbers(words)
        number = _whole(fields.job_number, "job number")
        submit = _microseconds(fields.submit_time)
        wait = _microseconds(fields.wait_time)
        run = _microseconds(fields.run_time)
        processors = _whole(fields.allocated_processors, "allocated processors")
        status = _whole(fields.status, "status")
        shared = _description(
            processors,
            _whole(fields.user, "user"),
            _whole(fields.queue, "queue"),
            _whole(fields.partition, "partition"),
        )
    if submit < 0 and status not in _STATUSES_OF_PARTS:
        raise ValueError("the submit time is unknown, so the job cannot be dated")
    return _JobLine(
        line=line,
        number=number,
        submit=submit if submit >= 0 else None,
        wait=wait if wait >= 0 else None,
        run=run if run >= 0 else None,
        status=status,
        description=replace(shared, task_id=str(number)),
        use=written_use(
            fields.average_cpu_time, fields.used_memory, fields.requested_time, processors
        ),
        preceding_job=fields.preceding_job,
    )


@lru_cache(maxsize=4096)
def _description(
    processors: int, user: str | int, queue: str | int, partition: str | int
) -> Description:
    """A job's description without its task's id, so that many jobs can share it."""
    cpus = max(processors, 0)
    user, queue, partition = int(user), int(queue), int(partition)
    pool = partition if partition >= 0 else queue
    return Description(
        username=str(user) if user >= 0 else UNKNOWN,
        resource_pool=str(pool) if pool >= 0 else "default",
        slots=_slots(cpus),
        resources=encode_resources({"cpu": cpus}),
    )


def _slots(processors: int) -> int:
    return billionths(processors, "the number of processors", MAX_SLOTS)


def _checked_numbers(words: list[str]) -> _WrittenFields:
    """The fields, which must be numbers. A measurement that is none is only blanked."""
    numbers = []
    for field, word in zip(_WrittenFields.__struct_fields__, words, strict=True):
        if re.fullmatch(_NUMBER, word):
            numbers.append(word)
        elif field in _MEASURED_FIELDS:
            numbers.append("")
        else:
            name = field.replace("_", " ")
            raise ValueError(f"the {name} is {word[:40]!r}, which is not a number")
    return _WrittenFields(*numbers)


def _whole(number: str, name: str) -> int:
    value = Decimal(number)
    if value != round(value):
        raise ValueError(f"the {name} is {number[:40]}, which is not whole")
    return round(value)


def _microseconds(seconds: str) -> int:
    return round(Decimal(seconds) * SECOND)


def _allocations(same_job: list[_JobLine], log_start: int, ends: JobEnds) -> Iterable[Item]:
    """The items for neighbouring lines with one job number. Nearly always there is one line."""
    if len(same_job) == 1:
        return (_allocation(same_job[0], log_start, None, ends),)
    return _allocations_of_several_lines(same_job, log_start, ends)


def _allocations_of_several_lines(
    same_job: list[_JobLine], log_start: int, ends: JobEnds
) -> Iterator[Item]:
    """The stretches of a preempted job, without the summary line that may repeat them.

    Lines that would get one id but differ are separate runs, and the later ones are numbered.
    A line that is merely repeated is no other run, even if its measurements differ.
    """
    is_in_parts = any(job.status in _STATUSES_OF_PARTS for job in same_job)
    previous_end = None
    runs_by_id: defaultdict[str, dict[_JobLine, int]] = defaultdict(dict)
    for job in same_job:
        if is_in_parts and job.status not in _STATUSES_OF_PARTS:
            yield Skipped("summaries of jobs that are given in parts")
            continue
        item = _allocation(job, log_start, previous_end, ends)
        if isinstance(item, Stated):
            statement = item.statement
            previous_end = statement.end
            runs = runs_by_id[statement.allocation_id]
            run = replace(job, line=0, use=_NO_USE, preceding_job="")
            run_number = runs.setdefault(run, len(runs) + 1)
            if run_number > 1:
                numbered_id = f"{statement.allocation_id}/{run_number}"
                item = Stated(job.line, replace(statement, allocation_id=numbered_id))
        yield item


def _allocation(
    job: _JobLine, log_start: int, previous_end: int | None, ends: JobEnds
) -> Stated | Rejected:
    """The allocation of one line. With no submit time, it waits from the end of the one before."""
    if job.submit is None:
        if previous_end is None:
            return Rejected(job.line, "the submit time is unknown, and no earlier part gives it")
        submit = previous_end
    elif log_start or job.submit >= _LEAST_UNIX_TIME:
        submit = log_start + job.submit
    else:
        return Rejected(job.line, "the submit time is no Unix time, as that of the first job is")
    start = submit + job.wait if job.wait else submit
    end = None if job.run is None else start + job.run
    if (end or start) >= END_OF_TIME:
        return Rejected(job.line, "its times reach the year 2100")
    eligible = None
    if job.preceding_job.isdigit():
        eligible = ends.end_during(int(job.preceding_job), submit, start)
    if end is not None:
        ends.add(job.number, submit, end)
    statement = Statement(
        allocation_id=f"{job.number}@{submit // SECOND}",  # Job numbers start again in every log.
        description=job.description,
        request=None if job.wait is None else submit,
        grant=start,
        start=start,
        end=end,
        granted=True,
        ended=True,
        outcome=_OUTCOMES.get(job.status),
        used=job.use.used,
        eligible=eligible,
        blocked_by="dependency" if eligible else None,
    )
    return Stated(job.line, statement)


FORMAT = Format("swf", recognises, read)
