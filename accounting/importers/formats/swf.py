"""The Standard Workload Format of the Parallel Workloads Archive, version 2.2."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting.fileio.time_parser import MONTHS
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
from accounting.model.allocation import Capacity, build
from accounting.model.amounts import MAX_SLOTS, billionths, encode_resources
from accounting.model.days import zone_named
from accounting.model.description import UNKNOWN, Description
from accounting.model.statements import Statement
from accounting.model.times import END_OF_TIME, HOUR, SECOND, known, to_micros

_FIELDS = (
    *("job number", "submit time", "wait time", "run time", "allocated processors"),
    *("average CPU time", "used memory", "requested processors", "requested time"),
    *("requested memory", "status", "user", "group", "executable", "queue", "partition"),
    *("preceding job", "think time"),
)
_OUTCOMES = dict(
    enumerate(["failed", "completed", "preempted", "completed", "failed", "cancelled"])
)
_PARTS = (2, 3, 4)  # Statuses of the lines that each give one stretch of a preempted job.
_NO_MORE = tuple(Statement.__struct_defaults__)[1:]  # The fields after the outcome.
_MAX_LINES_OF_A_JOB = 100_000
_DAY = 24 * HOUR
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
_COMMENT = re.compile(r"\s*;\s*(\w+)\s*:(.*)")
_DATE = re.compile(r"\w{3} +(\w{3}) +(\d+) +(\d+):(\d+):(\d+) +(?:\S+ +)?(\d{4})")
_HEADERS = {"computer", "installation", "unixstarttime", "timezonestring", "endtime", "maxprocs"}


class _Job(NamedTuple):
    """Times are microseconds, and `None` is unknown."""

    line: int
    number: int
    submit: int | None
    wait: int | None
    run: int | None
    status: int
    description: Description


def recognises(lines: list[str], options: ImportOptions) -> bool:
    headers = (match[1].lower() for line in lines if (match := _COMMENT.match(line)))
    if "unixstarttime" in headers or any(_JOB.fullmatch(line) for line in lines):
        return True
    # A wide table of numbers looks the same, but for the header that it has or is given.
    first = next((line for line in lines if not line.lstrip().startswith((";", "#"))), "")
    return not (options.columns or options.mapping) and bool(_LONGER_JOB.match(first))


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    @cache
    def last_event() -> int:
        """The as-of time of a log that does not state one. It takes a reading of its own."""
        last = 0
        with suppress(UnreadableError):
            for item in _items(lines, context.options.zone):
                if type(item) is Stated and context.is_plausible(at := item.statement.last_event):
                    last = max(last, at)
        return last

    for item in _items(lines, context.options.zone):
        if type(item) is SourceInfo and not (
            isinstance(item.as_of, int) and context.is_plausible(item.as_of)
        ):
            item = SourceInfo(item.source, last_event)
        yield item


def _items(lines: Iterable[str], zone: ZoneInfo) -> Iterator[Item]:
    header: dict[str, str] = {}
    width = 0  # How many fields the log's first job has, once that has been read.
    base = 0
    group: list[_Job] = []  # Neighbouring lines of one job.
    for number, line in enumerate(lines, 1):
        fields = line.split()
        if not fields:
            continue
        if fields[0][0] == ";":
            if (match := _COMMENT.match(line)) and match[1].lower() in _HEADERS:
                if width:  # Another log has been appended.
                    yield from _allocations(group, base)
                    header, width, group = {}, 0, []
                header[match[1].lower()] = match[2].strip()
            continue
        try:
            job = _job(number, line, fields)
            if len(fields) > len(_FIELDS):
                yield _about_extra_fields(fields, width)
        except ValueError as error:
            yield Rejected(number, str(error), line)
            continue
        if not width:
            base, width = _start_of_log(header, job), len(fields)
            yield from _about_the_log(header, base or job.submit or 0, zone)
        if group and (job.number != group[0].number or len(group) == _MAX_LINES_OF_A_JOB):
            yield from _allocations(group, base)
            group = [job]
        else:
            group.append(job)
    yield from _allocations(group, base)


def _about_extra_fields(fields: list[str], width: int) -> Note:
    """Sites add fields of their own, but a line also grows where a line end was lost."""
    if len(fields) >= 2 * len(_FIELDS) - 1 and width == len(_FIELDS):
        raise ValueError(f"it has {len(fields)} fields, so it seems to be two jobs on one line")
    return _UNEVEN_FIELDS if width == len(_FIELDS) else _MORE_FIELDS


def _start_of_log(header: dict[str, str], first: _Job) -> int:
    """The time that submit times count from, which is 0 where they are Unix times."""
    given = header.get("unixstarttime", "")
    start = known(int(given) * SECOND) if re.fullmatch(r"[0-9]{1,12}", given) else None
    if (first.submit or 0) >= max(_LEAST_UNIX_TIME, (start or 0) - _DAY):
        return 0
    if start:
        return start
    found = f"UnixStartTime is {given[:40]!r}" if given else "there is no UnixStartTime header"
    raise UnreadableError(
        f"line {first.line:,}: jobs cannot be dated, because {found}. Put a line such as "
        "'; UnixStartTime: 1700000000' above them, with a time after 1970"
    )


def _about_the_log(header: dict[str, str], start: int, zone: ZoneInfo) -> Iterator[Item]:
    with suppress(ValueError):  # It only dates the header's EndTime.
        zone = zone_named(header["timezonestring"]) if "timezonestring" in header else zone
    as_of = None
    if date := _DATE.fullmatch(header.get("endtime", "")):
        with suppress(ValueError, OverflowError):  # Then the last event stands in.
            day, hour, minute, second, year = map(int, date.groups()[1:])
            month = MONTHS.index(date[1].lower()) + 1
            as_of = known(to_micros(datetime(year, month, day, hour, minute, second, 0, zone)))
    yield SourceInfo(header.get("computer") or header.get("installation") or None, as_of)
    if processors := re.match(r"[0-9]{1,9}\b", header.get("maxprocs", "")):
        yield Capacity(None, start, *_amounts(int(processors[0])))


def _job(line: int, text: str, fields: list[str]) -> _Job:
    if len(fields) < len(_FIELDS):
        raise ValueError(f"a job has {len(_FIELDS)} fields, and this line has {len(fields)}")
    if len(fields) > len(_FIELDS):
        fields = fields[: len(_FIELDS)]
        text = " ".join(fields)
    try:
        if len(text) > 400 or text.encode().translate(None, b"-0123456789 \t\n"):
            raise ValueError
        number, submit = int(fields[0]), int(fields[1]) * SECOND
        wait, run = int(fields[2]) * SECOND, int(fields[3]) * SECOND
        status, shape = _shape(fields[4], fields[10], fields[11], fields[14], fields[15])
    except ValueError:
        number, submit, wait, run, *rest = _exact(fields)
        status, shape = _shape(*rest)
    if submit < 0 and status not in _PARTS:
        raise ValueError("the submit time is unknown, so the job cannot be dated")
    job = (
        line,
        number,
        submit if submit >= 0 else None,
        wait if wait >= 0 else None,
        run if run >= 0 else None,
        status,
        Description(*shape, str(number)),  # type: ignore
    )
    return build(_Job, job)


@lru_cache(maxsize=4096)
def _shape(*fields: str | int) -> tuple[int, tuple[object, ...]]:
    """A job's status, and its description up to the task's id."""
    processors, status, user, queue, partition = map(int, fields)
    pool = partition if partition >= 0 else queue
    owner = str(user) if user >= 0 else UNKNOWN, str(pool) if pool >= 0 else "default"
    return status, (*owner, None, *_amounts(max(processors, 0)), None)


def _exact(fields: list[str]) -> list[int]:
    """The fields that `_job` wants, from a line that has more than plain integers."""
    for name, field in zip(_FIELDS, fields, strict=True):
        if not re.fullmatch(_NUMBER, field):
            raise ValueError(f"the {name} is {field[:40]!r}, which is not a number")
    values = []
    for index in (0, 1, 2, 3, 4, 10, 11, 14, 15):
        value = Decimal(fields[index])
        if index in (1, 2, 3):
            value *= SECOND
        elif value != round(value):
            raise ValueError(f"the {_FIELDS[index]} is {fields[index][:40]}, which is not whole")
        values.append(round(value))
    return values


def _amounts(processors: int) -> tuple[int, str]:
    slots = billionths(processors, "the number of processors", MAX_SLOTS)
    return slots, encode_resources({"cpu": processors})


def _allocations(group: list[_Job], base: int) -> Iterable[Item]:
    return (_stretch(group[0], base, None),) if len(group) == 1 else _of_one_job(group, base)


def _of_one_job(group: list[_Job], base: int) -> Iterator[Item]:
    """A preempted job has a line for each stretch, and may have a summary that repeats them."""
    in_parts = any(job.status in _PARTS for job in group)
    previous_end = None
    runs_of: dict[str, dict[object, int]] = {}
    for job in group:
        if in_parts and job.status not in _PARTS:
            yield Skipped("summaries of jobs that are given in parts")
            continue
        item = _stretch(job, base, previous_end)
        if isinstance(item, Stated):
            id, previous_end = item.statement.allocation_id, item.statement.end
            # Lines that differ are separate runs. A repeated line is not.
            runs = runs_of.setdefault(id, {})
            if (nth := runs.setdefault(job[2:], len(runs) + 1)) > 1:
                item = Stated(job.line, item.statement._replace(allocation_id=f"{id}/{nth}"))
        yield item


def _stretch(job: _Job, base: int, previous_end: int | None) -> Stated | Rejected:
    line, number, submit, wait, run, status, description = job
    if submit is None:
        submit = previous_end  # A later stretch waits from the end of the one before.
    elif base or submit >= _LEAST_UNIX_TIME:
        submit += base
    else:
        return Rejected(line, "the submit time is no Unix time, as that of the first job is")
    if submit is None:
        return Rejected(line, "the submit time is unknown, and no earlier part gives it")
    start = submit + wait if wait else submit
    end = None if run is None else start + run
    if (end or start) >= END_OF_TIME:
        return Rejected(line, "its times reach the year 2100")
    id = f"{number}@{submit // SECOND}"  # Job numbers start again in every log.
    request, outcome = None if wait is None else submit, _OUTCOMES.get(status)
    stated = (id, description, request, start, start, end, True, True, outcome) + _NO_MORE  # noqa: RUF005
    return Stated(line, Statement(*stated))  # type: ignore


FORMAT = Format("swf", recognises, read)
