"""Jobs from `sacct --json`, as Slurm 21.08 and later write it.

Ids, states, resources and measured use are spelled as the text output has them, so that one set of
rules reads both.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from msgspec import structs

from accounting.fileio.json_node import Node, each_object
from accounting.fileio.problems import Note, UnreadableError, UnreadCells
from accounting.importers.formats.sacct.job_ids import MAX_ARRAY
from accounting.importers.formats.sacct.jobs import Job, UsageCells
from accounting.importers.items import Item
from accounting.model.times import SECOND, known
from accounting.wording import option

_UNSET_NUMBERS = (2**32 - 2, 2**32 - 1)  # Slurm's NO_VAL and INFINITE.
_UNSET_COUNTS = tuple(map(str, _UNSET_NUMBERS))
_NOTHING_FOUND = 9003  # Older releases report an empty window as this error.
# Text shows such a flag in place of the state, which JSON lists before it.
_FLAGS_OF_AN_END = ("RESIZING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "SPECIAL_EXIT")
_MAX_ERRORS = 5


def jobs(lines: Iterable[str], unread: UnreadCells) -> Iterator[Job | Item]:
    """Yield the jobs of one or more replies. A file with errors in place of jobs is refused."""
    return _read_replies(lines, partial(_observed_job, unread))


def jobs_for_bounds(lines: Iterable[str]) -> Iterator[Job]:
    """Yield the jobs with only their times, which is all that the export's bounds need."""
    return (job for job in _read_replies(lines, _job_with_only_times) if isinstance(job, Job))


class _ReplyErrors:
    """Gathers the first few errors that a file's replies report."""

    def __init__(self) -> None:
        self.messages: list[str] = []
        self._reply: dict[str, Any] = {}

    def begin_reply(self, reply: dict[str, Any] | None) -> None:
        """Move on to a reply, given as its members beside the list of jobs.

        Some of those follow the jobs in the file, so they are looked at only when the reply ends.
        """
        self.end_reply()
        if reply is not None:
            self._reply = reply

    def end_reply(self) -> None:
        self.messages.extend(islice(_errors_in(self._reply), _MAX_ERRORS - len(self.messages)))
        self._reply = {}


def _read_replies(
    lines: Iterable[str], read_job: Callable[[int, Node], Job]
) -> Iterator[Job | Item]:
    """The jobs in one or more replies, and then a note for each error that Slurm put in them.

    Raises `UnreadableError` for the controller's JSON, or if there are errors and no jobs.
    """
    errors = _ReplyErrors()

    def read_object(line: int, node: Node) -> list[Job]:
        if node["time"]:
            return [read_job(line, node)]
        members = node.value or {}
        if "job_id" in members and "job_state" in members:
            raise UnreadableError(
                f"line {line:,}: this is the controller's JSON, as squeue, scontrol and "
                f"slurmrestd's /slurm paths give it. Import it with {option('format', 'squeue')}, "
                "or export the jobs with `sacct --json`"
            )
        if "job_id" in members or members.keys().isdisjoint(("errors", "meta")):
            raise ValueError("it has no member `time`, as each job of `sacct --json` has")
        errors.begin_reply(members)  # It is a reply with no list of jobs.
        return []

    has_jobs = False
    for job in each_object(lines, read_object, errors.begin_reply):
        has_jobs = True
        yield job
    errors.end_reply()
    if errors.messages and not has_jobs:
        raise UnreadableError(f"Slurm gave an error in place of jobs: {'; '.join(errors.messages)}")
    for message in errors.messages:
        yield Note(f"The export may lack jobs, since it says: {message}")


def _errors_in(reply: dict[str, Any]) -> Iterator[str]:
    errors = reply.get("errors") or []
    if not isinstance(errors, list):
        errors = [errors]
    for error in errors:
        if not isinstance(error, dict):
            yield str(error)[:200]
        elif error.get("error_number") != _NOTHING_FOUND:
            yield str(error.get("description") or error.get("error") or error)[:200]


def _job_with_only_times(line: int, job: Node) -> Job:
    times = job["time"]
    return Job(
        line=line,
        submit=known(_micros(times["submission"])),
        start=known(_micros(times["start"])),
        end=known(_micros(times["end"])),
        elapsed=_micros(times["elapsed"]),
        suspended=_micros(times["suspended"]),
    )


def _observed_job(unread: UnreadCells, line: int, node: Node) -> Job:
    """One job of a reply, with every field that the import uses.

    A fault in its eligibility or its measurements is added to `unread`, and rejects nothing.
    """
    job = _job(line, node)
    for subject, with_observation in _OBSERVATIONS:
        try:
            job = with_observation(job, node)
        except ValueError as error:
            unread.add(subject, line, str(error))
    return job


def _with_eligible(job: Job, node: Node) -> Job:
    times = node["time"]
    if "eligible" not in times.value:
        return job
    eligible = known(_micros(times["eligible"]))
    return structs.replace(job, eligible=eligible, is_ineligible=eligible is None)


def _with_time_limit(job: Job, node: Node) -> Job:
    minutes = _number(node["time"]["limit"])
    return structs.replace(job, time_limit=str(minutes)) if minutes else job


def _with_usage(job: Job, node: Node) -> Job:
    """The job with its steps. Some releases give it no CPU time of its own, though they have."""
    steps = tuple(_step(str(number), step) for number, step in enumerate(node["steps"]))
    total_cpu = _cpu_seconds(node["time"])
    if not (steps or total_cpu):
        return job
    return structs.replace(job, usage=UsageCells(total_cpu=total_cpu), steps=steps)


def _with_admin_comment(job: Job, node: Node) -> Job:
    comment = node["comment"]["administrator"].text()
    if not comment:
        return job
    return structs.replace(job, usage=job.usage or UsageCells(), admin_comment=comment)


_OBSERVATIONS = (
    ("Eligible", _with_eligible),
    ("time limit", _with_time_limit),
    ("measured use", _with_usage),
    ("AdminComment", _with_admin_comment),
)


def _step(step_id: str, step: Node) -> UsageCells:
    # What text calls TRESUsageIn is `requested` here. `consumed` is TRESUsageOut.
    usage = step["tres"]["requested"]
    memory = _memory(usage["total"])
    return UsageCells(
        id=step_id,
        total_cpu=_cpu_seconds(step["time"]),
        totals=f"mem={memory}",
        max_rss="" if memory else _memory(usage["max"]),
        energy=str(_number(step["statistics"]["energy"]["consumed"]) or ""),
    )


def _memory(entries: Node) -> str:
    """The bytes of memory in a list of what was used, or nothing."""
    for entry in entries:
        if entry["type"].value == "mem":
            return _unwrapped(entry["count"]).text()
    return ""


def _cpu_seconds(times: Node) -> str:
    """The CPU time in `time` of a job or a step. It is empty if that is 0."""
    if total := times["total"]:
        micros = _cpu_micros(total)
    else:
        micros = _cpu_micros(times["user"]) + _cpu_micros(times["system"])
    if not micros:
        return ""
    seconds, fraction = divmod(micros, SECOND)
    return f"{seconds}.{fraction:06}"


def _cpu_micros(time: Node) -> int:
    """The microseconds may come to more than a second, since Slurm adds them up apart."""
    seconds, micros = time["seconds"], time["microseconds"]
    if not (seconds or micros):
        return 0
    return (_micros(seconds) or 0) + (_number(micros) or 0)


def _job(line: int, job: Node) -> Job:
    """One job of a reply, with the fields on which its wait and its hold depend."""
    timed = _job_with_only_times(line, job)
    return structs.replace(
        timed,
        id=_job_id(job),
        cluster=job["cluster"].text() or None,
        user=job["user"].text() or job["association"]["user"].text(),
        account=job["account"].text() or job["association"]["account"].text(),
        partition=job["partition"].text(),
        qos=job["qos"].text(),
        state=_state(job["state"]["current"], has_end=timed.end is not None),
        allocated=_tres(job["tres"]["allocated"]),
        requested=_tres(job["tres"]["requested"]),
        nodes=job["nodes"].text(),
        name=job["name"].text(),
        reason=job["state"]["reason"].text(),
    )


def _state(current: Node, has_end: bool) -> str:
    """The state as text would give it. Later releases list a base state and its flags."""
    if not isinstance(current.value, list):
        return current.text()
    words = [word.text().upper() for word in current]
    if has_end:
        for flag in _FLAGS_OF_AN_END:
            if flag in words:
                return flag
    return "REVOKED" if "REVOKED" in words else " ".join(words)


def _unwrapped(node: Node) -> Node:
    """The number itself. Later releases wrap it in an object that says whether it is set."""
    if not isinstance(node.value, dict):
        return node
    if node["set"] and not node["infinite"]:
        return node["number"]
    return Node(None)


def _number(node: Node) -> int | None:
    """A whole number, or `None` for any of the ways in which Slurm says that it has none."""
    node = _unwrapped(node)
    text = node.text()
    if node.value is None or text.startswith("-") or len(text) > 15:
        return None
    number = node.whole_number()
    return None if number in _UNSET_NUMBERS else number


def _micros(node: Node) -> int | None:
    seconds = _number(node)
    return None if seconds is None else seconds * SECOND


def _job_id(job: Node) -> str:
    """The id as the JobID column would give it."""
    array = _number(job["array"]["job_id"])
    task = _number(job["array"]["task_id"])
    if array and task is not None:
        return f"{array}_{task}"
    if array and (tasks := job["array"]["task"].text()):
        return f"{array}_[{_task_ranges(array, tasks)}]"
    if leader := _number(job["het"]["job_id"]):
        return f"{leader}+{_number(job['het']['job_offset']) or 0}"
    return job["job_id"].required_text()


def _task_ranges(array: int, tasks: str) -> str:
    """An array's pending tasks as text lists them. JSON may give a mask, with a bit for each."""
    if not re.fullmatch(r"0x[0-9a-fA-F]+", tasks):
        return tasks
    mask = int(tasks, 16)
    if mask.bit_count() > MAX_ARRAY:
        raise ValueError(f"the array {array} has over {MAX_ARRAY:,} tasks in one row")
    lowest_bit_first = f"{mask:b}"[::-1]
    return ",".join(str(bit.start()) for bit in re.finditer("1", lowest_bit_first))


def _tres(entries: Node) -> str:
    """The resources as text lists them, such as `cpu=2,gres/gpu=1`."""
    listed = []
    for entry in entries:
        kind, name = entry["type"].text(), entry["name"].text()
        count = _unwrapped(entry["count"]).text()
        if count and count not in _UNSET_COUNTS:
            listed.append(f"{kind}/{name}={count}" if name else f"{kind}={count}")
    return ",".join(listed)
