"""The ends that Ray's rows do not give: those of actors, and of tasks on a node that died.

They follow from the import state alone, so the files of tasks, actors and nodes may come in any
order. Each actor has a topic there, with these names:

    event      The last event of any of its tasks.
    export     The last export that showed any of its tasks.
    busy       The last export that showed a call to it running, or 0.
    alive      The last export that listed it as alive, or 0 if no such export has a time.
    dead       The same for dead.
    hold ID    When the allocation of one of its lives began. A restart begins another.
    node ID    The last time that it is known to have been on this node, or 0.
"""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice, zip_longest
from typing import NamedTuple

from msgspec import structs

from accounting.fileio.problems import Note
from accounting.importers.items import Amend, Context, Item, StateEntry
from accounting.model.allocation import OPEN, REPORTED, UNTIMED, Allocation
from accounting.model.description import encode_nodes
from accounting.model.times import END_OF_TIME
from accounting.wording import argument

# Topics of the import state.
_ACTOR = "actor "  # And an actor's id: all that is known of its life.
_ON_NODE = "on node "  # And a node's id: the actors, and the tasks with no end, that were on it.
_DEATHS = "dead nodes"  # When each died.
_FOUND_DEAD = "nodes found dead"  # Where Ray does not say when: the first such export, negated.

# Prefixes of names in those topics.
_TASK = "task "
_HOLD = "hold "
_NODE = "node "

_BATCH = 2000  # How many actors share one look-up of the import state.


class _DatedId(NamedTuple):
    """One of an actor's allocations or nodes. These sort by time."""

    time: int
    id: str


class Lives:
    """Makes one file's entries in the import state, and then amends the allocations they affect."""

    def __init__(self) -> None:
        self._actor_topics: set[str] = set()
        self._tasks_without_end: set[str] = set()
        self._dead_nodes: set[str] = set()

    def actor_created(self, actor_id: str, allocation_id: str, time: int) -> StateEntry:
        """Record that this allocation is a life of the actor."""
        return self._actor_entry(actor_id, _HOLD + allocation_id, time)

    def actor_had_task(
        self, actor_id: str, last_event: int, as_of: int, *, is_busy: bool
    ) -> Iterator[StateEntry]:
        """Record that an export shows one of the actor's tasks. A busy one is a running call."""
        yield self._actor_entry(actor_id, "event", last_event)
        yield self._actor_entry(actor_id, "export", as_of)
        yield self._actor_entry(actor_id, "busy", as_of if is_busy else 0)

    def actor_listed(self, actor_id: str, state: str, as_of: int | None) -> StateEntry:
        """Record that a list of actors shows it as "alive" or as "dead"."""
        return self._actor_entry(actor_id, state, as_of or 0)

    def actor_on_node(self, actor_id: str, node_id: str, since: int) -> Iterator[StateEntry]:
        """Record that the actor was on this node, if one is named. A time of 0 is unknown."""
        if node_id:
            yield self._actor_entry(actor_id, _NODE + node_id, since)
            yield StateEntry(_ON_NODE + node_id, _ACTOR + actor_id)

    def task_without_end(self, allocation_id: str, node_id: str) -> Iterator[StateEntry]:
        """Record a task whose row gives no end, so that it can end with its node."""
        self._tasks_without_end.add(allocation_id)
        if node_id:
            yield StateEntry(_ON_NODE + node_id, _TASK + allocation_id)

    def node_died(self, node_id: str, end: int | None, as_of: int | None) -> Iterator[Item]:
        """Record a node's death. With no `end`, the first export to find it dead stands in."""
        self._dead_nodes.add(node_id)
        if end:
            yield StateEntry(_DEATHS, node_id, end)
            return
        yield Note(
            "Dead nodes with no end time: {}. Their tasks can be ended only if "
            f"{argument('as_of')} says when the file was exported."
        )
        if as_of:
            yield StateEntry(_FOUND_DEAD, node_id, -as_of)  # An entry keeps its greatest value.

    def amendments(self, context: Context) -> Iterator[Amend]:
        """Amend the tasks and actors that this file showed, and those on its dead nodes."""
        deaths = _recall_deaths(context)
        for names in context.recall(_ON_NODE + node_id for node_id in self._dead_nodes).values():
            for name in names:
                if name.startswith(_ACTOR):
                    self._actor_topics.add(name)
                elif name.startswith(_TASK):
                    self._tasks_without_end.add(name.removeprefix(_TASK))
        if deaths:
            for allocation_id in sorted(self._tasks_without_end):
                yield Amend(allocation_id, partial(_end_with_node, deaths))
        topics = iter(sorted(self._actor_topics))
        while batch := list(islice(topics, _BATCH)):
            for entries in context.recall(batch).values():
                yield from _amend_actor(entries, deaths)

    def _actor_entry(self, actor_id: str, name: str, value: int) -> StateEntry:
        self._actor_topics.add(_ACTOR + actor_id)
        return StateEntry(_ACTOR + actor_id, name, value)


def _recall_deaths(context: Context) -> dict[str, int]:
    """When each of the source's dead nodes died, by its id."""
    stored = context.recall([_DEATHS, _FOUND_DEAD])
    found_dead = {node_id: -negated for node_id, negated in stored.get(_FOUND_DEAD, {}).items()}
    return found_dead | stored.get(_DEATHS, {})


def _end_with_node(deaths: Mapping[str, int], task: Allocation) -> Allocation:
    """The task, ended when its node died. Ray can leave such a task running for ever."""
    node_ids = json.loads(task.description.nodes or "[]")
    died = max((deaths.get(node_id, 0) for node_id in node_ids), default=0)
    if not died or task.start is None or task.ending == REPORTED:
        return task
    if task.ending != OPEN and (task.end or 0) <= died:
        return task
    end = max(died, task.start)
    outcome = task.outcome or "node_died"
    return structs.replace(task, end=end, seen=end, ending=UNTIMED, outcome=outcome)


def _amend_actor(entries: dict[str, int], deaths: Mapping[str, int]) -> Iterator[Amend]:
    """Amend each life of the actor that has these entries.

    A life lasts until the next begins, or until the actor's last sign of life. It ends sooner if
    all the nodes that it was on have died.
    """
    is_alive = _is_alive(entries)
    last_sign = max(entries.get("event", 0), entries.get("busy", 0), entries.get("alive", 0))
    if is_alive:
        last_sign = max(last_sign, entries.get("export", 0))
    holds, visits = _dated_ids(entries, _HOLD), _dated_ids(entries, _NODE)

    for hold, restart in zip_longest(holds, holds[1:]):
        node_ids = [visit.id for visit in visits if _is_of_life(visit, hold, restart, deaths)]
        until = last_sign if restart is None else restart.time
        is_open = is_alive and restart is None
        if node_ids and all(node_id in deaths for node_id in node_ids):
            died = max(deaths[node_id] for node_id in node_ids)
            if is_open or died < until:
                until, is_open = died, False
        last_node = node_ids[-1] if node_ids else None
        yield Amend(hold.id, partial(_lived, until=until, is_open=is_open, node_id=last_node))


def _is_alive(entries: dict[str, int]) -> bool:
    """Whether the actor was alive at the last export of its tasks."""
    if "dead" in entries:
        return False
    export, listed_alive = entries.get("export", 0), entries.get("alive")
    if entries.get("busy") == export:
        return True
    if listed_alive == 0:
        return True  # The list of actors has no time, and is taken to be as new as that of tasks.
    return (listed_alive or 0) >= export


def _dated_ids(entries: dict[str, int], prefix: str) -> list[_DatedId]:
    """The entries whose names have this prefix, from first to last."""
    return sorted(
        _DatedId(time, name.removeprefix(prefix))
        for name, time in entries.items()
        if name.startswith(prefix)
    )


def _is_of_life(
    visit: _DatedId, hold: _DatedId, restart: _DatedId | None, deaths: Mapping[str, int]
) -> bool:
    """Whether the actor may have been on this node in the life from `hold` to `restart`."""
    if deaths.get(visit.id, END_OF_TIME) <= hold.time:
        return False
    return restart is None or hold.time <= visit.time < restart.time


def _lived(actor: Allocation, *, until: int, is_open: bool, node_id: str | None) -> Allocation:
    """The allocation of an actor's life, with its node and its end or last sign of life."""
    if actor.start is None or actor.ending == REPORTED:
        return actor
    seen = max(until, actor.start)
    if node_id is not None:
        description = structs.replace(actor.description, nodes=encode_nodes([node_id]))
        actor = structs.replace(actor, description=description)
    if is_open:
        return structs.replace(actor, seen=seen, end=None, ending=OPEN)
    return structs.replace(actor, seen=seen, end=seen, ending=UNTIMED)
