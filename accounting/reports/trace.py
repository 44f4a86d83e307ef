"""A timeline as Chrome trace events, for viewers such as Perfetto.

In that format a lane is a process, and a bar is a slice on one of the process's threads. Slices on
one thread must not overlap, so a lane has as many threads as it needs rows.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from accounting.queries.show import HOLD_STEP, WAIT_STEP
from accounting.reports.lanes import Bar, DrawnAttempt, lanes_of
from accounting.results import Attempt

TraceEvent = dict[str, Any]  # The keys are the format's.


class _Sequence(NamedTuple):
    """Bars of one attempt that follow one another, and so share a row."""

    attempt: Attempt
    bars: list[Bar]

    @property
    def start(self) -> int:
        return self.bars[0].start

    @property
    def end(self) -> int:
        return self.bars[-1].end


class _BusyRow(NamedTuple):
    """A row of the trace that is taken until some time. These sort by when they come free."""

    until: int
    number: int


class _Task(NamedTuple):
    """A task, for finding the attempts that an arrow joins."""

    source: str
    id: str


class _Anchor(NamedTuple):
    """Where an attempt is drawn, for an arrow to begin or end at."""

    process: int
    thread: int
    start: int
    end: int


def trace_events(drawn: list[DrawnAttempt], lanes_by: str) -> list[TraceEvent]:
    """A process for each lane, a slice for each bar, and an arrow to each child from its parent."""
    lanes: defaultdict[str, list[_Sequence]] = defaultdict(list)
    for attempt, bars in drawn:
        sequences = _in_sequences(attempt, bars)
        for lane in lanes_of(attempt, lanes_by):
            lanes[lane] += sequences

    events: list[TraceEvent] = []
    anchors: defaultdict[_Task, dict[str, _Anchor]] = defaultdict(dict)  # Then by allocation id.
    last_thread = len(lanes)  # Threads are numbered after the processes, so that no id repeats.
    for process, lane in enumerate(sorted(lanes), 1):
        events.append({"ph": "M", "name": "process_name", "pid": process, "args": {"name": lane}})
        first_thread = last_thread + 1
        for row, sequence in _in_rows(lanes[lane]):
            attempt, thread = sequence.attempt, first_thread + row
            last_thread = max(last_thread, thread)
            events += (_slice(attempt, bar, process, thread) for bar in sequence.bars)
            if not _is_phase(sequence.bars[0]):
                anchor = _Anchor(process, thread, sequence.start, sequence.end)
                anchors[_Task(attempt.source, attempt.task_id)][attempt.allocation_id] = anchor

    for arrow_id, child in enumerate(drawn):
        events += _arrow_from_parent(child.attempt, anchors, arrow_id)
    return events


def _is_phase(bar: Bar) -> bool:
    return bar.event_type not in (WAIT_STEP, HOLD_STEP)


def _in_sequences(attempt: Attempt, bars: list[Bar]) -> list[_Sequence]:
    """Put a wait and its hold together, unless they overlap. Each phase stands alone."""
    match [bar for bar in bars if not _is_phase(bar)]:
        case [wait, hold] if wait.end <= hold.start:
            phases = (_Sequence(attempt, [bar]) for bar in bars if _is_phase(bar))
            return [_Sequence(attempt, [wait, hold]), *phases]
        case _:
            return [_Sequence(attempt, [bar]) for bar in bars]


def _in_rows(sequences: Iterable[_Sequence]) -> Iterator[tuple[int, _Sequence]]:
    """Each sequence with its row, from 0. It gets the row that has been free longest, if any."""
    rows: list[_BusyRow] = []  # A heap.
    for sequence in sorted(sequences, key=lambda sequence: sequence.start):
        has_free_row = rows and rows[0].until < sequence.start
        number = heapq.heappop(rows).number if has_free_row else len(rows)
        heapq.heappush(rows, _BusyRow(until=sequence.end, number=number))
        yield number, sequence


def _slice(attempt: Attempt, bar: Bar, process: int, thread: int) -> TraceEvent:
    """One bar as a complete event of the trace format, with its allocation's details."""
    title = attempt.name or attempt.task_id
    if bar.event_type == HOLD_STEP:
        name, category = title, "hold"
    elif bar.event_type == WAIT_STEP:
        name, category = f"{title} (waiting)", "wait"
    else:
        name, category = bar.event_type, "phase"
    return {
        "ph": "X",
        "name": name,
        "cat": category,
        "ts": bar.start,
        "dur": bar.end - bar.start,
        "args": {
            "source": attempt.source,
            "allocation_id": attempt.allocation_id,
            "task_id": attempt.task_id,
            "parent_id": attempt.parent_id,
            "username": attempt.username,
            "resource_pool": attempt.resource_pool,
            "slots": attempt.slots,
            "resources": attempt.resources,
            "outcome": attempt.outcome,
            "open": bar.is_open,
        },
        "pid": process,
        "tid": thread,
    }


def _arrow_from_parent(
    attempt: Attempt, anchors: dict[_Task, dict[str, _Anchor]], arrow_id: int
) -> list[TraceEvent]:
    """The two ends of an arrow from the last of the parent's attempts to begin before this one."""
    if attempt.parent_id is None:
        return []
    child = anchors.get(_Task(attempt.source, attempt.task_id), {}).get(attempt.allocation_id)
    if child is None:
        return []
    parent_attempts = anchors.get(_Task(attempt.source, attempt.parent_id), {}).values()
    earlier = [anchor for anchor in parent_attempts if anchor.start <= child.start]
    if not earlier:
        return []
    parent = max(earlier, key=lambda anchor: anchor.start)
    # An end attaches to the slice around it, so the arrow must leave before the parent is over.
    leaves_at = max(min(child.start, parent.end - 1), parent.start)
    return [
        _arrow_end("s", arrow_id, parent, leaves_at),
        _arrow_end("f", arrow_id, child, child.start),
    ]


def _arrow_end(start_or_finish: str, arrow_id: int, anchor: _Anchor, at: int) -> TraceEvent:
    return {
        "ph": start_or_finish,
        "bp": "e",
        "name": "child",
        "cat": "parent",
        "id": arrow_id,
        "pid": anchor.process,
        "tid": anchor.thread,
        "ts": at,
    }
