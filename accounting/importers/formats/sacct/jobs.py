"""What one of sacct's jobs means for the ledger, whichever way it was printed."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from accounting.importers.items import Context, Item, Note, Row, Snapshot
from accounting.importers.reading.moments import Clockwork
from accounting.model.allocation import build
from accounting.model.amounts import MAX_SLOTS, billionths, encode_resources
from accounting.model.description import MAX_NAME, MAX_NODES, UNKNOWN, Description, encode_nodes
from accounting.model.statements import Extra, Statement
from accounting.model.text import optional_text
from accounting.model.times import SECOND

MAX_ARRAY = 100_000

_UNFINISHED = ("pending", "running", "suspended", "completing", "configuring", "stopped")
_ID = re.compile(r"(\d{1,12})(?:([_+])(\d{1,10})|_\[([^\]]*)\]?)?")
_RANGE = re.compile(r"(\d{1,10})(?:-(\d{1,10})(?::([1-9]\d{0,9}))?)?")
_HOST = re.compile(r"(?:[^,\[\]]++|\[[^\[\]]*+\])++")
_SIZE = re.compile(r"(\d{1,20}(?:[.,]\d{1,20})?)\s*([kmgtp]?)(?:i?b)?")
_IN_MEBIBYTES = ("mem", "bb", "fs")
_MINUTE = 60 * SECOND


class Job(NamedTuple):
    line: int
    text: str
    submit: int | None
    start: int | None
    end: int | None
    elapsed: int | None
    suspended: int | None
    id: str = ""
    cluster: str | None = None
    user: str = ""
    account: str = ""
    partition: str = ""
    state: str = ""
    allocated: str = ""  # Both as TRES, such as `cpu=2,mem=4G`.
    requested: str = ""
    nodes: str = ""
    name: str = ""
    reason: str = ""
    key_time: int | None = None  # The submit time for its id, which no other field may sway.
    has_tres: bool = True

    @property
    def last_sign(self) -> int:
        """Of an unfinished job, this is when the export was made."""
        if self.start and not self.end:
            return self.start + (self.elapsed or 0) + (self.suspended or 0)
        return max(self.submit or 0, self.start or 0, self.end or 0)


# Given a job's start and end as text, whether the job has to be read to find the file's `Window`.
Matters = Callable[[Clockwork, str, str], bool]


class Window(NamedTuple):
    """The file's first start and last end. `sacct --truncate` cuts jobs off at those."""

    first_start: int
    last_end: int
    as_of: int | None
    has_submits: bool


def allocations(job: Job, window: Window, context: Context) -> list[Item]:
    items: list[Item] = []
    state = job.state.partition(" ")[0].rstrip("+").lower()
    request, start, end, sign = job.submit, job.start, job.end, job.last_sign
    ran = start is not None and job.nodes.lower() != "none assigned" and state != "pending"
    if state == "cancelled" and start == end and not job.nodes:
        ran = False  # Older releases give such a job a start, and only its nodes could tell.
    at_the_edge = end == window.last_end and window.last_end % _MINUTE == 0
    truncated = False
    if end is not None and (state in _UNFINISHED[:3] or (at_the_edge and (start or 0) > end)):
        ran, sign, end = ran and (start or 0) <= end, end, None
        truncated = True
        items.append(_TRUNCATED)
    ended = end is not None or (state not in _UNFINISHED and state != "" and not at_the_edge)
    if not ran:
        start = None
    if not (request or start):
        raise ValueError("it has neither a submit time nor a start")
    when = (job.key_time or request or start or 0) // SECOND

    suspended = job.suspended or 0
    if start and job.elapsed is not None:
        suspended = max((end or sign) - start - job.elapsed, 0)
    if start and state == "suspended" and not truncated:
        suspended += max(context.as_of - sign, 0)
    if start and request and start < request <= (end or sign):
        request, start = None, request  # It was resized then, and Start is still the first part's.

    cut_start = start == window.first_start != request and window.first_start % _MINUTE == 0
    extra = None
    reason = "" if job.reason == "None" else job.reason  # Slurm keeps it once the wait is over.
    if cut_start or at_the_edge or reason or not ended:
        cuts = cut_start, truncated or at_the_edge
        # A pending range names all that still waits of its array, so it ends the others' waits.
        is_range = "[" in job.id and not (ran or ended or truncated)
        scope = f"{job.id[:40].partition('_')[0]}@{when}" if is_range else None
        extra = Extra((), optional_text(reason, "Reason"), scope, *cuts, None if ended else sign)
        if scope and job.id.endswith("]") and "..." not in job.id:
            items.append(Snapshot(scope))
    tres = (job.allocated or job.requested) if ran else (job.requested or job.allocated)
    owner = (*_owner(job.user, job.partition, job.account), *_amounts(tres), None)
    rest = optional_text(job.name[:MAX_NAME], "JobName"), _nodes(job.nodes) if ran else None
    outcome = _outcome(state) if ended else None
    if ran and job.requested and not job.allocated:
        items.append(Note("Jobs that ran with no AllocTRES, and are billed their ReqTRES: {}."))
    # Of two exports that both know its end, the one with more columns is the detailed one.
    known = (
        job.user,
        job.account,
        job.partition,
        job.submit,
        job.has_tres,
        job.elapsed is not None,
    )
    detail = sum(map(bool, known)) if end and not at_the_edge else 0
    times = (
        request,
        start,
        start,
        end,
        ran,
        ended,
        outcome,
        detail,
        suspended if ran else 0,
        True,
        extra,
    )
    for id, parent in _tasks(job.id, items):
        description = build(Description, (*owner, id, parent, *rest))
        statement = build(Statement, (f"{id}@{when}", description, *times))
        items.append(build(Row, (job.line, statement)))
    return items


_TRUNCATED = Note(
    "Rows that --truncate (-T) cut off at the end of the window: {}. Their waits and suspensions "
    "may be wrong until the other windows, or an export without -T, are imported."
)


def _tasks(text: str, items: list[Item]) -> list[tuple[str, str | None]]:
    """Each job that the id names, and the array or heterogeneous job that it is part of."""
    if text.isdigit() and text.isascii() and len(text) < 13:
        return [(text, None)]
    match = _ID.fullmatch(text)
    if not match:
        raise ValueError(f"the job id is {text[:40]!r}, which is not of a form that Slurm uses")
    parent, _, _, ranges = match.groups()
    if ranges is None:
        return [(text, parent)]
    parts = ranges.partition("%")[0].split(",")
    if "..." in ranges or not text.endswith("]"):
        parts.pop()
        items.append(Note("Array ranges that sacct cut short: {}. Export with SLURM_BITSTR_LEN=0."))
    numbers = [_numbers(part) for part in parts]
    if sum(map(len, numbers)) > MAX_ARRAY:
        raise ValueError(f"the array {parent} has over {MAX_ARRAY:,} tasks in one row")
    if not any(numbers):
        raise ValueError(f"the job id {text[:40]!r} names no task")
    return [(f"{parent}_{number}", parent) for each in numbers for number in each]


def _numbers(text: str) -> range:
    if not (match := _RANGE.fullmatch(text.strip())):
        raise ValueError(f"{text[:40]!r} is not a range of numbers")
    return range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))


@lru_cache(maxsize=4096)
def _owner(user: str, partition: str, account: str) -> tuple[str, str, str | None]:
    # A pending job may name several partitions. It is shown under the first.
    pool = optional_text(partition.partition(",")[0], "Partition")
    return (
        optional_text(user, "User") or UNKNOWN,
        pool or UNKNOWN,
        optional_text(account, "Account"),
    )


@lru_cache(maxsize=64)
def _outcome(state: str) -> str | None:
    return optional_text(state, "State")


@lru_cache(maxsize=4096)
def _amounts(tres: str) -> tuple[int, str]:
    amounts: dict[str, Fraction] = {}
    # A comma before a digit is a decimal comma.
    for part in filter(None, re.split(r",(?!\d)", tres.lower())):
        name, _, value = (it.strip() for it in part.rpartition("="))
        if name == "energy":  # It is what was used in all, not an amount that is held.
            continue
        if not (name and (size := _SIZE.fullmatch(value))):
            raise ValueError(f"{part[:40]!r} is not a resource such as cpu=4 or mem=8G")
        amount = Fraction(size[1].replace(",", "."))
        if name.partition("/")[0] in _IN_MEBIBYTES:
            amount *= Fraction(1024) ** ("kmgtp".index(size[2] or "m") - 2)
        else:
            amount *= 1024 ** ("kmgtp".index(size[2]) + 1 if size[2] else 0)
        amounts["memory" if name == "mem" else name.removeprefix("gres/")] = amount
    return billionths(amounts.get("cpu", 0), "cpu", MAX_SLOTS), encode_resources(amounts)


@lru_cache(maxsize=1024)
def _nodes(text: str) -> str | None:
    """`None` for a list that was cut short, or is too long to keep."""
    if not text or text.endswith("+") or text.count("[") != text.count("]"):
        return None
    names: set[str] = set()
    room = MAX_NODES
    for host in _HOST.findall(text):
        parts, number = [], 1
        for part in re.split(r"(\[.*?\])", host):
            parts.append(list(islice(_spelled_out(part), room + 1)))
            if (number := number * len(parts[-1])) > room:
                return None
        names.update(map("".join, product(*parts)))
        room -= number
    return encode_nodes(names)


def _spelled_out(part: str) -> Iterator[str]:
    if not part.startswith("["):
        yield part
        return
    ranges = [(_numbers(each), len(each.partition("-")[0])) for each in part[1:-1].split(",")]
    yield from (f"{number:0{width}}" for numbers, width in ranges for number in numbers)
