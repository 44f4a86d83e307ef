"""The ends that Ray's rows do not give: those of actors, and of tasks on a node that died.

They follow from memos alone, so the files of tasks, actors and nodes may come in any order.
"""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice, zip_longest

from accounting.importers.items import Amend, Context, Item, Note, StateEntry
from accounting.model.allocation import OPEN, REPORTED, UNTIMED, Allocation
from accounting.model.description import encode_nodes
from accounting.model.times import END_OF_TIME

_ACTOR = "actor "  # Topics of memos: all that is known of one actor's life.
_ON_NODE = "on node "  # The actors, and the tasks with no end, that were seen on one node.
_DEATHS = "dead nodes"  # When each died.
_FOUND_DEAD = "nodes found dead"  # Where Ray does not say when: the first such export, negated.
_TASK = "task "
_CHUNK = 2000


class Lives:
    """Makes the memos of one file, and then amends the allocations that they bear on."""

    def __init__(self) -> None:
        self._actors: set[str] = set()
        self._tasks: set[str] = set()
        self._dead_nodes: set[str] = set()

    def of_actor(self, actor: str, name: str, value: int) -> StateEntry:
        self._actors.add(_ACTOR + actor)
        return StateEntry(_ACTOR + actor, name, value)

    def actor_on(self, actor: str, node: str, at: int) -> Iterator[StateEntry]:
        """The actor was on this node, if one is named. A time of 0 is unknown."""
        if node:
            yield self.of_actor(actor, "node " + node, at)
            yield StateEntry(_ON_NODE + node, _ACTOR + actor)

    def endless(self, allocation_id: str, node: str) -> Iterator[StateEntry]:
        """This task's row gives no end."""
        self._tasks.add(allocation_id)
        if node:
            yield StateEntry(_ON_NODE + node, _TASK + allocation_id)

    def death(self, node: str, end: int | None, as_of: int | None) -> Iterator[Item]:
        self._dead_nodes.add(node)
        if end:
            yield StateEntry(_DEATHS, node, end)
            return
        yield Note("Dead nodes with no end time, whose tasks can end only at an --as-of: {}.")
        if as_of:
            yield StateEntry(_FOUND_DEAD, node, -as_of)

    def amendments(self, context: Context) -> Iterator[Amend]:
        memos = context.recall([_DEATHS, _FOUND_DEAD])
        deaths = {node: -at for node, at in memos.get(_FOUND_DEAD, {}).items()}
        deaths |= memos.get(_DEATHS, {})
        for names in context.recall(_ON_NODE + node for node in self._dead_nodes).values():
            self._actors.update(name for name in names if name.startswith(_ACTOR))
            self._tasks.update(name.removeprefix(_TASK) for name in names if name.startswith(_TASK))
        if deaths:
            yield from (Amend(task, partial(_with_node, deaths)) for task in sorted(self._tasks))
        actors = iter(sorted(self._actors))
        while some := list(islice(actors, _CHUNK)):
            for own in context.recall(some).values():
                yield from _holds_of_actor(own, deaths)


def _with_node(deaths: Mapping[str, int], task: Allocation) -> Allocation:
    """Ray can leave a task running for ever, but it ends with its node."""
    nodes = json.loads(task.description.nodes or "[]")
    died = max((deaths.get(node, 0) for node in nodes), default=0)
    if not died or task.start is None or task.ending == REPORTED:
        return task
    if task.ending != OPEN and (task.end or 0) <= died:
        return task
    end = max(died, task.start)
    return task._replace(end=end, seen=end, ending=UNTIMED, outcome=task.outcome or "node_died")


def _holds_of_actor(memos: dict[str, int], deaths: Mapping[str, int]) -> Iterator[Amend]:
    """An actor holds resources from its creation, through restarts, to its last sign of life."""

    def named(prefix: str) -> list[tuple[int, str]]:
        return sorted(
            (at, name.removeprefix(prefix)) for name, at in memos.items() if name.startswith(prefix)
        )

    export = memos.get("export", 0)
    alive = "dead" not in memos and (
        memos.get("busy") == export or memos.get("alive") == 0 or memos.get("alive", 0) >= export
    )
    signs = [memos.get(name, 0) for name in ("event", "busy", "alive")]
    holds, visits = named("hold "), named("node ")
    for (began, allocation_id), (restarted, _) in zip_longest(holds, holds[1:], fillvalue=(0, "")):
        until = restarted or max(*signs, export if alive else 0)
        nodes = [
            node
            for at, node in visits
            if deaths.get(node, END_OF_TIME) > began and (not restarted or began <= at < restarted)
        ]
        died = max((deaths.get(node, END_OF_TIME) for node in nodes), default=END_OF_TIME)
        is_open = alive and not restarted
        if died < until or (is_open and died < END_OF_TIME):
            until, is_open = died, False
        yield Amend(allocation_id, partial(_lived, until, is_open, nodes[-1:]))


def _lived(until: int, is_open: bool, nodes: list[str], actor: Allocation) -> Allocation:
    if actor.start is None or actor.ending == REPORTED:
        return actor
    seen = max(until, actor.start)
    if nodes:
        actor = actor._replace(description=actor.description._replace(nodes=encode_nodes(nodes)))
    if is_open:
        return actor._replace(seen=seen, end=None, ending=OPEN)
    return actor._replace(seen=seen, end=seen, ending=UNTIMED)
