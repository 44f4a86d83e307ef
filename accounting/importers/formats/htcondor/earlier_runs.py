"""Counting each run once, whether the history, the epoch history or both have been imported.

The last ad of a job that ran three times or more gives only the sum of its earlier runs. That is
one allocation, from which the runs that the epoch history gives are taken off. Both are kept in the
source's import state, so it does not matter which file comes first.
"""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from accounting.importers.items import Amend, Context, Item, Skipped, Stated, StateEntry
from accounting.model.allocation import Allocation
from accounting.model.statements import NO_EXTRA, Statement
from accounting.model.times import SECOND

_MAX_UNSETTLED = 5000  # Jobs. Each batch of them takes one read from the database.

# The names in a job's topic. A single run is named by the JSON of its start and its time in
# suspension, and its value is its length.
_LAST_START = "until"
_LENGTH_OF_SUM = "total"
_RUNS_IN_SUM = "amount"


class SingleRun(NamedTuple):
    """A run that the epoch history gives."""

    job_id: str
    statement: Statement


class SumOfRuns(NamedTuple):
    """The runs before a job's last, as the allocation that stands for them all."""

    job_id: str
    stated: Stated
    run_count: int | None
    until: int  # The start of the last run.


class _KnownRun(NamedTuple):
    start: int
    length: int
    suspended: int


def sum_id(job_id: str) -> str:
    """The id of the allocation that stands for a job's earlier runs."""
    return f"{job_id}/earlier"


class EarlierRuns:
    """The jobs of a file whose sums have yet to be compared with their single runs."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # By job. A sum is held back, since it is not stored at all if each of its runs is known.
        self._unsettled: dict[str, Stated | None] = {}

    @property
    def is_full(self) -> bool:
        return len(self._unsettled) >= _MAX_UNSETTLED

    def add_run(self, run: SingleRun) -> Iterator[Item]:
        statement = run.statement
        name = json.dumps([statement.start, statement.suspended])
        yield StateEntry(_topic(run.job_id), name, _length(statement))
        self._unsettled.setdefault(run.job_id, None)

    def add_sum(self, runs: SumOfRuns) -> Iterator[Item]:
        topic = _topic(runs.job_id)
        yield StateEntry(topic, _LAST_START, runs.until)
        yield StateEntry(topic, _LENGTH_OF_SUM, _length(runs.stated.statement))
        if runs.run_count:
            yield StateEntry(topic, _RUNS_IN_SUM, runs.run_count)
        # Marked as a piece, it does not contradict what is left of it from an earlier import.
        statement = runs.stated.statement
        as_piece = replace(statement, extra=replace(statement.extra or NO_EXTRA, cut_start=True))
        self._unsettled[runs.job_id] = Stated(runs.stated.line, as_piece)

    def settle(self) -> Iterator[Item]:
        """State the sums that were held back, and take the known runs off each."""
        state = self._context.recall(map(_topic, self._unsettled))
        for job_id, held_back in self._unsettled.items():
            yield from _settled(job_id, held_back, state.get(_topic(job_id), {}))
        self._unsettled.clear()


def _topic(job_id: str) -> str:
    return f"attempts {job_id}"


def _length(hold: Statement | Allocation) -> int:
    return (hold.end or 0) - (hold.start or 0)


def _settled(job_id: str, held_back: Stated | None, values: Mapping[str, int]) -> Iterator[Item]:
    known = _known_runs(values)
    if not known:
        if held_back:
            yield held_back
        return
    # The two histories time a run by different clocks, so its length may differ by a second.
    are_all_known = (
        len(known) == values.get(_RUNS_IN_SUM)
        or sum(run.length for run in known) >= values[_LENGTH_OF_SUM]
    )
    if held_back and are_all_known:
        yield Skipped("sums of runs that the epoch history gives singly", is_counted_elsewhere=True)
    elif held_back:
        yield held_back
    run_ids = (job_id, *(f"{job_id}/{run.start // SECOND}" for run in known))
    change = _removed if are_all_known else partial(_without, known)
    yield Amend(sum_id(job_id), change, split_off=run_ids)


def _known_runs(values: Mapping[str, int]) -> list[_KnownRun]:
    """The single runs that are part of a job's sum, in order. Without a sum there are none."""
    runs = []
    for name, length in values.items():
        if name.startswith("["):
            start, suspended = json.loads(name)
            if start < values.get(_LAST_START, 0):
                runs.append(_KnownRun(start, length, suspended))
    return list({run.start: run for run in sorted(runs)}.values())  # The longest for each start.


def _removed(_sum_of_runs: Allocation) -> None:
    return None


def _without(known: list[_KnownRun], sum_of_runs: Allocation) -> Allocation:
    """What is left of a sum. How much of its CPU time is left cannot be told."""
    length = max(_length(sum_of_runs) - sum(run.length for run in known), 0)
    suspended = max(sum_of_runs.suspended - sum(run.suspended for run in known), 0)
    rest = replace(sum_of_runs, suspended=min(suspended, length), used=None)
    first = known[0]
    if first.start == sum_of_runs.start:  # The first run has the first wait.
        start = first.start + first.length
        rest = replace(
            rest, request=None, grant=start, start=start, seen=start, eligible=None, blocked_by=None
        )
    return replace(rest, end=(rest.start or 0) + length)
