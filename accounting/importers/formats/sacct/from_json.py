"""Jobs from `sacct --json`, as Slurm 21.08 and later write it."""

import re
from collections.abc import Iterable, Iterator

from accounting.importers.formats.sacct.jobs import MAX_ARRAY, Job, Matters
from accounting.importers.items import Choices, Item
from accounting.importers.reading.moments import Clockwork
from accounting.importers.reading.node import Node, each_object
from accounting.model.times import SECOND, known

_NO_VALUE = 2**32 - 2


def jobs(
    lines: Iterable[str], choices: Choices, clock: Clockwork, matters: Matters | None = None
) -> Iterator[Job | Item]:
    return each_object(lines, lambda line, node: [_job(line, node, matters is not None)])


def _job(line: int, job: Node, only_times: bool) -> Job:
    names = ("submission", "start", "end", "elapsed", "suspended")
    *moments, elapsed, suspended = (_number(job["time"][name]) for name in names)
    submit, start, end = (known((seconds or 0) * SECOND) for seconds in moments)
    spans = (None if seconds is None else seconds * SECOND for seconds in (elapsed, suspended))
    timed = Job(line, "", submit, start, end, next(spans), next(spans))
    if only_times:
        return timed
    state = job["state"]["current"]
    return timed._replace(
        id=_id(job),
        cluster=job["cluster"].text() or None,
        user=job["user"].text() or job["association"]["user"].text(),
        account=job["account"].text(),
        partition=job["partition"].text(),
        state=" ".join(it.text() for it in state)
        if isinstance(state.value, list)
        else state.text(),
        allocated=_tres(job["tres"]["allocated"]),
        requested=_tres(job["tres"]["requested"]),
        nodes=job["nodes"].text(),
        name=job["name"].text(),
        reason=job["state"]["reason"].text(),
    )


def _number(node: Node) -> int | None:
    """Later releases wrap a number in an object that says whether it is set."""
    if isinstance(node.value, dict):
        node = node["number"] if node["set"] and not node["infinite"] else Node(None)
    if node.value is None or node.text().startswith("-") or len(node.text()) > 15:
        return None
    return None if node.whole() in (_NO_VALUE, _NO_VALUE + 1) else node.whole()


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
    return job["job_id"].needed()


def _tres(entries: Node) -> str:
    return ",".join(
        "/".join(filter(None, (it["type"].text(), it["name"].text()))) + f"={count}"
        for it in entries
        if (count := _number(it["count"])) is not None
    )
