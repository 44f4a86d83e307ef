"""The waits and holds of one Workload, pieced together from all the snapshots that showed it.

An eviction erases the times of the attempt that it ends, and adds its seconds to a counter. When a
Workload exceeds its `maximumExecutionTimeSeconds`, Kueue clears the counter before it adds them.
So the counter can fall and repeat, and attempts are put in order by their times.
"""

import json
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from accounting.importers.formats.kubernetes.workloads import Workload
from accounting.importers.items import ImportState, StateEntry
from accounting.model.times import SECOND

# Topics of the import state, each followed by a Workload's uid.
_STATES_OF = "states of "  # Each `Stage` as a JSON list, with its last sighting as the value.
_ATTEMPTS_OF = "attempts of "  # Release 0001 wrote these: each counter, with its start or 0.

_ROUNDING = 2 * SECOND  # The counter and the conditions' times are each cut to whole seconds.


class Stage(NamedTuple):
    """A wait or a hold of a Workload, as snapshots showed it. A time of 0 is unknown.

    Stages are compared field by field where nothing else orders them, so that the order of the
    imports cannot matter.
    """

    allocation_id: str
    counter: int
    request: int = 0
    start: int = 0  # Only a hold has one.
    finish: int = 0
    evicted: int = 0  # For a wait, when the hold before it ended.
    cleared: bool = False  # The counter has only the last hold's seconds.
    seen: int = 0  # The time of the last snapshot that showed it.
    preempted: bool = False  # For a wait, whether the hold before it was preempted.

    @property
    def is_hold(self) -> bool:
        return self.start != 0


class HoldEnd(NamedTuple):
    """When a hold ended, or if that is not `reported`, its last sighting."""

    time: int
    reported: bool


def topics(uid: str) -> list[str]:
    """The topics of the import state that `stored_stages` reads."""
    return [_STATES_OF + uid, _ATTEMPTS_OF + uid]


def state_entry(uid: str, stage: Stage, as_of: int) -> StateEntry:
    """The entry that records a sighting of the stage."""
    stored = [
        stage.allocation_id,
        stage.counter,
        stage.request,
        stage.start,
        stage.finish,
        stage.evicted,
        stage.cleared,
    ]
    if stage.preempted:  # Without it, the entry is the one that earlier releases wrote.
        stored.append(True)
    return StateEntry(_STATES_OF + uid, json.dumps(stored), as_of)


def _decoded(name: str, seen: int) -> Stage:
    """The inverse of `state_entry`."""
    allocation_id, counter, request, start, finish, evicted, cleared, *preempted = json.loads(name)
    return Stage(
        allocation_id=allocation_id,
        counter=counter,
        request=request,
        start=start,
        finish=finish,
        evicted=evicted,
        cleared=cleared,
        seen=seen,
        preempted=any(preempted),
    )


def stored_stages(stored: ImportState, uid: str) -> list[Stage]:
    """The Workload's stages that are on record, in no order."""
    stages = [_decoded(name, seen) for name, seen in stored.get(_STATES_OF + uid, {}).items()]
    counters = {stage.counter for stage in stages}
    for counter, start in stored.get(_ATTEMPTS_OF + uid, {}).items():
        if start or int(counter) not in counters:
            stages.append(Stage(f"{uid}/{counter}", counter=int(counter), start=start))
    return stages


def current_stage(workload: Workload, known: Iterable[Stage]) -> Stage:
    """The stage that a snapshot shows. A hold keeps its id, and never takes that of another."""
    statement = workload.statement
    if statement.start is None:
        return Stage(
            allocation_id=statement.allocation_id,
            counter=workload.counter,
            request=statement.request or 0,
            evicted=workload.evicted or 0,
            cleared=workload.hit_time_limit,
            preempted=workload.was_preempted,
        )
    ids_by_start = {stage.start: stage.allocation_id for stage in known if stage.is_hold}
    allocation_id = statement.allocation_id
    if statement.start in ids_by_start:
        allocation_id = ids_by_start[statement.start]
    elif allocation_id in ids_by_start.values():
        allocation_id += f"@{statement.start // SECOND}"
    return Stage(
        allocation_id=allocation_id,
        counter=workload.counter,
        request=statement.request or 0,
        start=statement.start,
        finish=statement.end or 0,
    )


def in_order(stages: list[Stage]) -> list[Stage]:
    """Each hold once, and the waits around them, from first to last."""
    holds = _merged_holds(stages)
    waits = [stage for stage in stages if not stage.is_hold]
    return sorted(
        holds + waits, key=lambda stage: (_began(stage, holds), stage.counter, stage.start, stage)
    )


def _merged_holds(stages: list[Stage]) -> list[Stage]:
    """One stage for each hold, with all that its sightings say of it."""
    by_start: dict[int, Stage] = {}
    for hold in sorted(stage for stage in stages if stage.is_hold):
        merged = by_start.get(hold.start, hold)
        by_start[hold.start] = merged._replace(
            counter=max(merged.counter, hold.counter),  # It is cleared a moment before an eviction.
            request=merged.request or hold.request,
            finish=max(merged.finish, hold.finish),
            seen=max(merged.seen, hold.seen),
        )
    return list(by_start.values())


def _began(stage: Stage, holds: list[Stage]) -> int:
    """When the stage began. A wait with no such time goes just after the last hold before it."""
    if began := stage.start or stage.evicted:
        return began
    return max((hold.start for hold in holds if _precedes(hold, stage)), default=0) + 1


def _precedes(hold: Stage, wait: Stage) -> bool:
    """Whether the hold came before a wait that gives no time, going by their counters."""
    has_fallen = hold.counter > wait.counter and hold.seen < wait.seen
    return hold.counter < wait.counter or has_fallen


def end_by_eviction(hold: Stage, following: Stage) -> HoldEnd:
    """When a hold ended that did not finish, given the next stage that any snapshot showed."""
    # A file that is dated too late still cannot show a hold after the next wait began.
    later_times = (following.evicted, following.request, following.start)
    sighting = min([hold.seen, *(time for time in later_times if time > hold.start)])
    counted = _end_by_counter(hold, following)
    if counted is not None and counted >= sighting:
        return HoldEnd(counted, reported=True)
    return HoldEnd(max(sighting, hold.start), reported=False)


def _end_by_counter(hold: Stage, following: Stage) -> int | None:
    """The end that the next stage's counter implies, if it does."""
    end_if_cleared = hold.start + following.counter * SECOND
    if following.counter and abs(end_if_cleared - following.evicted) <= _ROUNDING:
        return end_if_cleared
    if following.counter > hold.counter and not following.cleared:
        return hold.start + (following.counter - hold.counter) * SECOND
    if following.counter == 0 and following.evicted > hold.start:
        return following.evicted
    return None


def unseen_seconds(stages: list[Stage]) -> int:
    """How long the Workload ran in attempts that no snapshot shows. `stages` are in order."""
    if not stages:
        return 0
    between = sum(_unseen_between(before, after) for before, after in pairwise(stages))
    return stages[0].counter + between


def _unseen_between(before: Stage, after: Stage) -> int:
    if before.is_hold:
        # The counter's growth is taken for that hold's. A cleared one may be another hold's.
        if after.cleared and not end_by_eviction(before, after).reported:
            return after.counter
        return 0
    if after.counter == before.counter:
        return 0
    if after.cleared or after.counter < before.counter:
        return after.counter
    return after.counter - before.counter
