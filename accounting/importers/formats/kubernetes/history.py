"""The waits and holds of one Workload, pieced together from all the snapshots that showed it.

An eviction erases the times of the attempt that it ends, and adds its seconds to a counter. When a
Workload exceeds its `maximumExecutionTimeSeconds`, Kueue clears the counter before it adds them.
So the counter can fall and repeat, and attempts are put in order by their times.
"""

import json
from collections.abc import Iterable
from typing import NamedTuple

from accounting.importers.formats.kubernetes.workloads import Workload
from accounting.importers.items import ImportState, StateEntry
from accounting.model.times import SECOND

_STATES_OF = "states of "  # A memo for each `State`, with its last sighting.
_ATTEMPTS_OF = "attempts of "  # Release 0001 wrote these: each counter, and its start or 0.
_ROUNDING = 2 * SECOND  # The counter and the conditions' times are each cut to whole seconds.


class State(NamedTuple):
    """A Workload waiting or holding. A time of 0 is unknown. All fields but `seen` are stored."""

    allocation_id: str
    past: int
    request: int = 0
    start: int = 0  # Only a hold has one.
    finish: int = 0
    evicted: int = 0  # For a wait, when the hold before it ended.
    cleared: bool = False  # The counter has only the last hold's seconds.
    seen: int = 0


class Ending(NamedTuple):
    """When a hold ended, or if that is not `reported`, its last sighting."""

    at: int
    reported: bool


def topics(uid: str) -> tuple[str, str]:
    return _STATES_OF + uid, _ATTEMPTS_OF + uid


def states_in(memos: ImportState, uid: str) -> list[State]:
    """The Workload's states that are on record, in no order."""
    states = [
        State(*json.loads(name))._replace(seen=seen)
        for name, seen in memos.get(_STATES_OF + uid, {}).items()
    ]
    counters = {state.past for state in states}
    for past, start in memos.get(_ATTEMPTS_OF + uid, {}).items():
        if start or int(past) not in counters:
            states.append(State(f"{uid}/{past}", int(past), start=start))
    return states


def state_of(workload: Workload, known: Iterable[State]) -> State:
    """The state that a snapshot shows. A hold keeps its id, and never takes that of another."""
    statement = workload.row.statement
    state = State(statement.allocation_id, workload.past, statement.request or 0)
    if statement.start is None:
        return state._replace(evicted=workload.evicted or 0, cleared=workload.hit_its_limit)
    ids = {other.start: other.allocation_id for other in known if other.start}
    allocation_id = state.allocation_id
    if statement.start in ids:
        allocation_id = ids[statement.start]
    elif allocation_id in ids.values():
        allocation_id += f"@{statement.start // SECOND}"
    return state._replace(
        allocation_id=allocation_id, start=statement.start, finish=statement.end or 0
    )


def memo_of(uid: str, state: State, as_of: int) -> StateEntry:
    stored = [value for field, value in state._asdict().items() if field != "seen"]
    return StateEntry(_STATES_OF + uid, json.dumps(stored), as_of)


def in_order(states: list[State]) -> list[State]:
    """Each hold once, and the waits around them, from first to last."""
    holds: dict[int, State] = {}
    for state in sorted(state for state in states if state.start):
        same = holds.get(state.start, state)
        holds[state.start] = same._replace(
            past=max(same.past, state.past),  # It is cleared a moment before the eviction.
            request=same.request or state.request,
            finish=max(same.finish, state.finish),
            seen=max(same.seen, state.seen),
        )

    def place(state: State) -> tuple[int, int, int, State]:
        """A wait with no time of its own goes just after the last hold that precedes it."""
        began = state.start or state.evicted
        if not began:
            earlier = (hold.start for hold in holds.values() if _precedes(hold, state))
            began = max(earlier, default=0) + 1
        return began, state.past, state.start, state

    return sorted([*holds.values(), *(state for state in states if not state.start)], key=place)


def _precedes(hold: State, wait: State) -> bool:
    """Whether the hold came before a wait that gives no time, going by their counters."""
    has_fallen = hold.past > wait.past and hold.seen < wait.seen
    return hold.past < wait.past or has_fallen


def ending(hold: State, following: State) -> Ending:
    """How a hold ended, given the next state that any snapshot showed."""
    # A file that is dated too late still cannot show a hold after the next wait began.
    later = (following.evicted, following.request, following.start)
    sighting = min([hold.seen, *(at for at in later if at > hold.start)])
    counted = _counted_end(hold, following)
    if counted is not None and counted >= sighting:
        return Ending(counted, reported=True)
    return Ending(max(sighting, hold.start), reported=False)


def _counted_end(hold: State, following: State) -> int | None:
    """The end that the next state's counter implies, if it does."""
    since_clearing = hold.start + following.past * SECOND
    if following.past and abs(since_clearing - following.evicted) <= _ROUNDING:
        return since_clearing
    if following.past > hold.past and not following.cleared:
        return hold.start + (following.past - hold.past) * SECOND
    if following.past == 0 and following.evicted > hold.start:
        return following.evicted
    return None


def unseen_seconds(before: State | None, state: State) -> int:
    """How long the Workload ran between two states, in attempts that no snapshot shows."""
    if before is None:
        return state.past
    if before.start:
        return state.past if state.cleared and not ending(before, state).reported else 0
    if state.past == before.past:
        return 0
    return state.past if state.cleared or state.past < before.past else state.past - before.past
