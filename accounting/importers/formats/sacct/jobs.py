"""What one of sacct's jobs means for the ledger, whichever way it was printed."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.sacct.hostlists import nodes_in, numbers_in
from accounting.importers.formats.sacct.revoked import revocation
from accounting.importers.formats.sacct.tres import OlderColumns, amounts_of
from accounting.importers.items import CompleteListing, Context, Item, Note, Stated
from accounting.model.allocation import build
from accounting.model.description import MAX_NAME, UNKNOWN, Description
from accounting.model.statements import Extra, Statement
from accounting.model.text import optional_text
from accounting.model.times import FIRST_REAL, SECOND

MAX_ARRAY = 100_000

_UNFINISHED = ("pending", "running", "suspended", "completing", "configuring", "stopped")
_ID = re.compile(r"(\d{1,12})(?:([_+])(\d{1,10})|_\[([^\]]*)\]?)?")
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
    older: OlderColumns | None = None  # Given where a row of text has no AllocTRES.

    @property
    def last_sign(self) -> int:
        """Of an unfinished job, this is when the export was made."""
        if self.start and not self.end:
            return self.start + (self.elapsed or 0) + (self.suspended or 0)
        return max(self.submit or 0, self.start or 0, self.end or 0)


# Given a job's start and end as text, whether the job has to be read to find the file's `Window`.
Matters = Callable[[TimeParser, str, str], bool]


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
    may_have_run = job.nodes.lower() != "none assigned" and state != "pending"
    if start is None and end and job.elapsed and may_have_run:
        start = end - job.elapsed - (job.suspended or 0)
        if start < (request or FIRST_REAL):
            raise ValueError("it has no start, and its elapsed time reaches back too far")
        items.append(_WITHOUT_START)
    ran = start is not None and may_have_run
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
    if state == "revoked":
        return [item for id, _ in _tasks(job.id, []) for item in revocation(f"{id}@{when}")]
    # Its end is then inferred, so that an export which has the true one corrects it.
    lacks_end = ran and ended and end is None
    if lacks_end:
        if not context.is_plausible(sign):
            raise ValueError("it has no end, and its elapsed time reaches into the future")
        items.append(_WITHOUT_END if job.elapsed is not None else _WITHOUT_LENGTH)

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
    if cut_start or at_the_edge or reason or lacks_end or not ended:
        cuts = cut_start, truncated or at_the_edge
        # A pending range names all that still waits of its array, so it ends the others' waits.
        is_range = "[" in job.id and not (ran or ended or truncated)
        scope = f"{job.id[:40].partition('_')[0]}@{when}" if is_range else None
        alive_until = sign if lacks_end or not ended else None
        extra = Extra((), optional_text(reason, "Reason"), scope, *cuts, alive_until)
        if scope and job.id.endswith("]") and "..." not in job.id:
            items.append(CompleteListing(scope))
    slots, resources, notes = amounts_of(job.allocated, job.requested, job.older, ran)
    items += notes
    # A pending job may name several partitions. It is shown under the first.
    pool = job.partition.partition(",")[0]
    owner = (*_owner(job.user, pool, job.account), slots, resources, None)
    rest = optional_text(job.name[:MAX_NAME], "JobName"), nodes_in(job.nodes) if ran else None
    outcome = _outcome(state) if ended else None
    # Of two exports that both know its end, the one with more columns is the detailed one.
    known = (
        job.user,
        job.account,
        job.partition,
        job.submit,
        job.older is None,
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
        description = Description(*((*owner, id, parent, *rest)))
        statement = Statement(*((f"{id}@{when}", description, *times)))
        items.append(build(Stated, (job.line, statement)))
    return items


_TRUNCATED = Note(
    "Rows that --truncate (-T) cut off at the end of the window: {}. Their waits and suspensions "
    "may be wrong until the other windows, or an export without -T, are imported."
)
_WITHOUT_START = Note("Jobs that ran but have no Start, so their elapsed time gives it: {}.")
_WITHOUT_END = Note("Jobs that are over but have no End, so their elapsed time gives it: {}.")
_WITHOUT_LENGTH = Note(
    "Jobs that are over but have neither an End nor an elapsed time, and so bill nothing: {}."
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
    numbers = [numbers_in(part) for part in parts]
    if sum(map(len, numbers)) > MAX_ARRAY:
        raise ValueError(f"the array {parent} has over {MAX_ARRAY:,} tasks in one row")
    if not any(numbers):
        raise ValueError(f"the job id {text[:40]!r} names no task")
    return [(f"{parent}_{number}", parent) for each in numbers for number in each]


@lru_cache(maxsize=4096)
def _owner(user: str, partition: str, account: str) -> tuple[str, str, str | None]:
    return (
        optional_text(user, "User") or UNKNOWN,
        optional_text(partition, "Partition") or UNKNOWN,
        optional_text(account, "Account"),
    )


@lru_cache(maxsize=64)
def _outcome(state: str) -> str | None:
    return optional_text(state, "State")
