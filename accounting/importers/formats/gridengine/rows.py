"""Reads one line of the file, in any of its forms. Fields have the names of accounting(5)."""

import re
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from accounting.importers.formats.logged_use import figure
from accounting.model.times import SECOND, known

_NAMES = (
    *("qname", "hostname", "group", "owner", "job_name", "job_number", "account", "priority"),
    *("submission_time", "start_time", "end_time", "failed", "exit_status", "ru_wallclock"),
    *("ru_utime", "ru_stime", "ru_maxrss", "ru_ixrss", "ru_ismrss", "ru_idrss", "ru_isrss"),
    *("ru_minflt", "ru_majflt", "ru_nswap", "ru_inblock", "ru_oublock", "ru_msgsnd", "ru_msgrcv"),
    *("ru_nsignals", "ru_nvcsw", "ru_nivcsw", "project", "department", "granted_pe", "slots"),
    *("task_number", "cpu", "mem", "io", "category", "iow", "pe_taskid", "maxvmem"),
    *("arid", "ar_submission_time"),  # Since 6.2.
    # The rest are Univa's.
    *("job_class", "deleted_by", "maxrss", "maxpss", "submit_host", "cwd", "submit_cmd"),
    "wallclock",
)
_POSITION = {name: position for position, name in enumerate(_NAMES)}
_LEAST_FIELDS = _POSITION["maxvmem"] + 1
# These are whole numbers in every release, and so show whether a row's fields are in their places.
_LANDMARKS = ("priority", "submission_time", "start_time", "end_time", "slots", "task_number")
_MAX_COLONS_IN_NAMES = 16
_DEFAULT_ACCOUNT = "sge"

_WHOLE = re.compile(r"-?[0-9]{1,20}")
_PE_TASK = re.compile(r"NONE|[0-9]++\.(?![0-9]*+$).++")  # Such as `1.node7`, but no number.
_IO_WAIT = re.compile(r"-?(?:[0-9.]++|nan|inf)")
_WALLCLOCK = re.compile(r"[0-9]{1,10}\.[0-9]{3,6}")
_TIMES_OF_A_ROW = re.compile(r":[0-9]{1,13}+:[0-9]{10,13}+:[0-9]{10,13}+:[0-9]++:[0-9]++:")
_REPORTING_ROW = re.compile(
    r"\s*+(?:[0-9]{10,16}+:(?:acct|new_job|job_log|queue|host|sharelog)[a-z_]*+:"
    r'|\{"time":[0-9]++,"type":"acct")'
)
_NO_ARRAY = (0, -1, 2**32 - 1)  # As a `task_number`.
# No count of seconds reaches the first before the year 5000, and none of milliseconds the second.
_LEAST_MILLISECONDS = 10**11
_LEAST_MICROSECONDS = 10**14


class Row(Struct, frozen=True, gc=False, kw_only=True):
    """What a line says. Times are instants, and a figure of 0 may only mean that it is unknown."""

    field_count: int
    job: int
    array_index: int | None
    pe_task: str | None  # Set for a process that a parallel job started with `qrsh -inherit`.
    is_parallel: bool
    queue: str
    host: str
    group: str
    owner: str
    name: str
    project: str | None
    department: str | None
    reservation: str | None
    category: str
    slots: int
    submit: int | None
    start: int | None
    end: int | None
    failed: int
    exit_status: int
    was_deleted: bool
    running_seconds: float | None
    cpu_seconds: float | None
    largest_process_kib: float
    peak_resident_bytes: float
    peak_virtual_bytes: float

    @property
    def task_id(self) -> str:
        """The job, or the task of an array, as Grid Engine writes it."""
        return str(self.job) if self.array_index is None else f"{self.job}.{self.array_index}"


def is_of_reporting_file(line: str) -> bool:
    return _REPORTING_ROW.match(line) is not None


def read_row(line: str) -> Row:
    """Read a line. Raises `ValueError` if it is no row."""
    text = line.strip()
    if is_of_reporting_file(text):
        raise ValueError("it is from the file `reporting`")
    fields = _fields_of_json(text) if text.startswith("{") else _fields_between_colons(text)
    task_number = _whole(fields, "task_number")
    account = _optional(fields, "account", unset=_DEFAULT_ACCOUNT)
    wallclock = fields.get("wallclock", "")
    return Row(
        field_count=len(fields),
        job=_count(fields, "job_number"),
        array_index=None if task_number in _NO_ARRAY else task_number,
        pe_task=_optional(fields, "pe_taskid"),
        is_parallel=_optional(fields, "granted_pe") is not None,
        queue=_required(fields, "qname"),
        host=_required(fields, "hostname"),
        group=fields.get("group", ""),
        owner=_required(fields, "owner"),
        name=fields.get("job_name", ""),
        project=_optional(fields, "project") or account,
        department=_optional(fields, "department", unset="defaultdepartment"),
        reservation=_optional(fields, "arid", unset="0"),
        category=fields.get("category", ""),
        slots=_count(fields, "slots"),
        submit=_time(fields, "submission_time"),
        start=_time(fields, "start_time"),
        end=_time(fields, "end_time"),
        failed=_whole(fields, "failed"),
        exit_status=_whole(fields, "exit_status"),
        was_deleted=_optional(fields, "deleted_by") is not None,
        running_seconds=float(wallclock) if _WALLCLOCK.fullmatch(wallclock) else None,
        cpu_seconds=figure(fields["cpu"]) if "cpu" in fields else None,
        largest_process_kib=figure(fields.get("ru_maxrss", "0")),
        peak_resident_bytes=figure(fields.get("maxrss", "0")),
        peak_virtual_bytes=figure(fields.get("maxvmem", "0")),
    )


def _fields_between_colons(text: str) -> dict[str, str]:
    """The fields by their names. Nothing marks a colon that belongs to a field."""
    values = text.split(":")
    if len(values) < _LEAST_FIELDS:
        raise ValueError(f"a row has {_LEAST_FIELDS} fields or more, and this has {len(values)}")
    _join_name_and_account(values)
    _join_category(values)
    if _TIMES_OF_A_ROW.search(":".join(values[_POSITION["failed"] :])):
        raise ValueError("it seems to be two rows on one line")
    return dict(zip(_NAMES, values, strict=False))


def _join_name_and_account(values: list[str]) -> None:
    """Put a job's name and account together again, if colons have split them."""
    for surplus in range(min(len(values) - _LEAST_FIELDS, _MAX_COLONS_IN_NAMES) + 1):
        if all(_WHOLE.fullmatch(values[_POSITION[name] + surplus]) for name in _LANDMARKS):
            break
    else:
        fields = dict(zip(_NAMES, values, strict=False))
        for name in _LANDMARKS:
            _whole(fields, name)  # This raises, for the first that is at fault.
    if not surplus:
        return

    stretch = slice(_POSITION["job_name"], _POSITION["priority"] + surplus)
    pieces = values[stretch]
    places = [place for place in range(1, len(pieces) - 1) if pieces[place].isdecimal()]
    if pieces[-1] == _DEFAULT_ACCOUNT:
        places = places[-1:]
    if len(places) != 1:
        raise ValueError("its job_number cannot be told from the colons in its name or account")
    [place] = places
    values[stretch] = [":".join(pieces[:place]), pieces[place], ":".join(pieces[place + 1 :])]


def _join_category(values: list[str]) -> None:
    """Put the category together again. It ends where `iow` and `pe_taskid` follow."""
    first = _POSITION["category"]
    places = list(range(first + 1, len(values) - 2))
    # A user can put anything in a category. So count from the end, where the layout allows that.
    is_in_seconds = int(values[_POSITION["start_time"]]) < _LEAST_MILLISECONDS
    if is_in_seconds and len(places) > 3 and "".join(values[-2:]).isdecimal():
        places.insert(0, places[-3])
    for after in places:
        if _IO_WAIT.fullmatch(values[after]) and _PE_TASK.fullmatch(values[after + 1]):
            values[first:after] = [":".join(values[first:after])]
            return
    pe_task = values[_POSITION["pe_taskid"]]
    if not (pe_task.isdecimal() or _PE_TASK.fullmatch(pe_task)):
        raise ValueError(f"its pe_taskid is {pe_task[:40]!r}, and neither NONE nor a task")


def _fields_of_json(text: str) -> dict[str, str]:
    """The fields of a JSON line as text. Releases differ in how they nest those of `usage`."""
    try:
        row = msgspec.json.decode(text, type=dict[str, object])
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"it is not a JSON object ({str(error)[:100]})") from None
    groups: list[object] = [row]
    usage = row.get("usage")
    if isinstance(usage, dict):
        groups += [usage, *(usage.get(name) for name in ("rusage", "usage", "eusage"))]
    fields = {
        name: str(value)
        for group in reversed(groups)  # So that the outermost is written last.
        if isinstance(group, dict)
        for name, value in group.items()
        if name in _POSITION and isinstance(value, str | int | float)
    }
    fields.pop("wallclock", None)  # Only Univa's is known to leave out suspension.
    return fields


def _required(fields: Mapping[str, str], name: str) -> str:
    if name not in fields:
        raise ValueError(f"it has no {name}")
    return fields[name]


def _optional(fields: Mapping[str, str], name: str, unset: str = "NONE") -> str | None:
    text = fields.get(name, "")
    return None if text in ("", "NONE", unset) else text


def _whole(fields: Mapping[str, str], name: str) -> int:
    text = _required(fields, name)
    if not _WHOLE.fullmatch(text):
        raise ValueError(f"its {name} is {text[:40]!r}, which is not a whole number")
    return int(text)


def _count(fields: Mapping[str, str], name: str) -> int:
    number = _whole(fields, name)
    if number < 0:
        raise ValueError(f"its {name} is negative")
    return number


def _time(fields: Mapping[str, str], name: str) -> int | None:
    """An instant, or `None` for a time that is not set. Its size shows its unit."""
    number = _count(fields, name)
    if number >= _LEAST_MICROSECONDS:
        time = known(number)
    elif number >= _LEAST_MILLISECONDS:
        time = known(number * 1000)
    else:
        time = known(number * SECOND)
    if time is None and number:
        raise ValueError(f"its {name} is {number}, which is not in the years 1971 to 2099")
    return time
