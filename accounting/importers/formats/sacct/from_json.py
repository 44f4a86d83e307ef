"""Jobs from `sacct --json`, as Slurm 21.08 and later write it."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from accounting.fileio.json_node import Node, each_object
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.sacct.jobs import MAX_ARRAY, Job, Matters
from accounting.importers.items import ImportOptions, Item, Note, UnreadableError
from accounting.model.times import SECOND, known

_NO_VALUE = 2**32 - 2
_UNSET_COUNTS = (str(_NO_VALUE), str(_NO_VALUE + 1))
_NOTHING_FOUND = 9003  # Older releases report an empty window as this error.
# Text shows such a flag in place of the state, which JSON lists before it.
_FLAGS_OF_AN_END = ("RESIZING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "SPECIAL_EXIT")
_MOST_ERRORS = 5


def jobs(
    lines: Iterable[str], options: ImportOptions, clock: TimeParser, matters: Matters | None = None
) -> Iterator[Job | Item]:
    """The jobs of one or more replies. One that has errors in place of jobs is refused."""
    errors: list[str] = []
    reply: dict[str, Any] = {}  # The members beside the list of jobs. Some may follow it.

    def turn_to(next_reply: dict[str, Any] | None) -> None:
        nonlocal reply
        errors.extend(islice(_errors(reply), _MOST_ERRORS - len(errors)))
        reply = {} if next_reply is None else next_reply

    def read(line: int, node: Node) -> list[Job]:
        if node["time"]:
            return [_job(line, node, matters is not None)]
        members = node.value or {}
        if "job_id" in members and "job_state" in members:
            raise UnreadableError(
                f"line {line:,}: this is the controller's JSON, as squeue, scontrol and "
                "slurmrestd's /slurm paths give it. Export the jobs with `sacct --json`"
            )
        if "job_id" in members or members.keys().isdisjoint(("errors", "meta")):
            raise ValueError("it has no member `time`, as each job of `sacct --json` has")
        turn_to(members)
        return []

    has_jobs = False
    for found in each_object(lines, read, turn_to):
        has_jobs = True
        yield found
    turn_to(None)
    if errors and not has_jobs:
        raise UnreadableError(f"Slurm gave an error in place of jobs: {'; '.join(errors)}")
    yield from (Note(f"The export may lack jobs, since it says: {error}") for error in errors)


def _errors(reply: dict[str, Any]) -> Iterator[str]:
    listed = reply.get("errors") or []
    for error in listed if isinstance(listed, list) else [listed]:
        if not isinstance(error, dict):
            yield str(error)[:200]
        elif error.get("error_number") != _NOTHING_FOUND:
            yield str(error.get("description") or error.get("error") or error)[:200]


def _job(line: int, job: Node, only_times: bool) -> Job:
    names = ("submission", "start", "end", "elapsed", "suspended")
    *moments, elapsed, suspended = (_number(job["time"][name]) for name in names)
    submit, start, end = (known((seconds or 0) * SECOND) for seconds in moments)
    spans = (None if seconds is None else seconds * SECOND for seconds in (elapsed, suspended))
    timed = Job(line, "", submit, start, end, next(spans), next(spans))
    if only_times:
        return timed
    return timed._replace(
        id=_id(job),
        cluster=job["cluster"].text() or None,
        user=job["user"].text() or job["association"]["user"].text(),
        account=job["account"].text() or job["association"]["account"].text(),
        partition=job["partition"].text(),
        state=_state(job["state"]["current"], has_end=end is not None),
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
    shown = (*_FLAGS_OF_AN_END, "REVOKED") if has_end else ("REVOKED",)
    return next((flag for flag in shown if flag in words), " ".join(words))


def _unwrapped(node: Node) -> Node:
    """Later releases wrap a number in an object that says whether it is set."""
    if not isinstance(node.value, dict):
        return node
    return node["number"] if node["set"] and not node["infinite"] else Node(None)


def _number(node: Node) -> int | None:
    node = _unwrapped(node)
    if node.value is None or node.text().startswith("-") or len(node.text()) > 15:
        return None
    return None if node.whole_number() in (_NO_VALUE, _NO_VALUE + 1) else node.whole_number()


def _id(job: Node) -> str:
    """As the JobID column would give it."""
    array, task = _number(job["array"]["job_id"]), _number(job["array"]["task_id"])
    if array and task is not None:
        return f"{array}_{task}"
    if array and (tasks := job["array"]["task"].text()):
        if re.fullmatch(r"0x[0-9a-fA-F]+", tasks):
            mask = int(tasks, 16)
            if mask.bit_count() > MAX_ARRAY:
                raise ValueError(f"the array {array} has over {MAX_ARRAY:,} tasks in one row")
            tasks = ",".join(str(bit.start()) for bit in re.finditer("1", f"{mask:b}"[::-1]))
        return f"{array}_[{tasks}]"
    if leader := _number(job["het"]["job_id"]):
        return f"{leader}+{_number(job['het']['job_offset']) or 0}"
    return job["job_id"].required_text()


def _tres(entries: Node) -> str:
    """The entries as text lists them, so that both are read by the same rules."""
    listed = []
    for entry in entries:
        kind, name = entry["type"].text(), entry["name"].text()
        count = _unwrapped(entry["count"]).text()
        if count and count not in _UNSET_COUNTS:
            listed.append(f"{kind}/{name}={count}" if name else f"{kind}={count}")
    return ",".join(listed)
