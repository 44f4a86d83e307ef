"""The tree of a report: projects, tasks, child tasks and attempts.

Allocations come in the order of their importance. Once the page is full, the rest are added to
nodes of the kind `other`, so that every total stays whole.
"""

from collections.abc import Hashable, Iterable, Iterator
from operator import add
from typing import Any, NamedTuple

from accounting.model.amounts import as_decimal, decode_resources
from accounting.model.counting import HeldTime
from accounting.model.description import UNKNOWN
from accounting.model.times import SECOND
from accounting.queries.aliased import renamed_amounts
from accounting.queries.breakdown import State, TaskHolds, TaskPosition
from accounting.reports.data.measures import COUNT, Measures, bytes_in_a_page, rounded

_MAX_BYTES = 1_100_000  # Tasks with children get a third, so that some is left for the children.
_MAX_PROJECTS = 500
_MAX_NAME = 100
_MAX_DETAIL = 200
# What a node takes in the page, besides its texts.
_BYTES_FOR_A_NODE = 36
_BYTES_FOR_A_FIGURE = 12

# The places in a node's waits: the seconds of those that ended, their number, and how many go on.
_SECONDS, _ENDED, _PENDING = range(3)
_OTHER = object()  # The key of a node's child that stands for all that have no room.


class _TaskKey(NamedTuple):
    """What identifies a task in the tree, which lists it under its project."""

    project: str | None
    source: str
    task_id: str


class _TreeRow:
    """One row of the tree. Its figures are its own, until `task_tree` adds those below it."""

    def __init__(self, kind: str, key: Hashable, parent: "_TreeRow | None", width: int) -> None:
        self.kind = kind
        self.key = key  # Among its parent's children.
        self.parent = parent
        self.name: str | None = None
        self.detail = ""
        self.figures = [0.0] * width
        self.waits = [0.0, 0.0, 0.0]
        self.children: dict[Hashable, _TreeRow] = {}

    def is_at_or_below(self, other: "_TreeRow") -> bool:
        node: _TreeRow | None = self
        while node is not None and node is not other:
            node = node.parent
        return node is other


class _Tree:
    """A tree that grows as allocations are added, and keeps count of its size in the page."""

    def __init__(self, measures: Measures) -> None:
        self._measures = measures
        self._tasks: dict[_TaskKey, _TreeRow] = {}
        self._size = 0
        self.root = _TreeRow("all", None, None, measures.width)
        self.is_folded = False

    def add(self, holds: TaskHolds) -> None:
        held, place = holds.held, holds.place
        node = self._node_for(held, place)
        node.figures[COUNT] += held.holds
        self._measures.add_holds(node.figures, held)
        self._measures.add_cost(node.figures, held, held.owner, holds.day)
        node.waits[_SECONDS] += place.micros_waited / SECOND
        node.waits[_ENDED] += place.ended_waits
        if place.state in ("pending", "blocked"):
            node.waits[_PENDING] += held.holds

    def _node_for(self, held: HeldTime, place: TaskPosition) -> _TreeRow:
        """The node in which these allocations count. It is made, with those above it, if new."""
        owner = held.owner
        if owner.project not in self.root.children and len(self.root.children) >= _MAX_PROJECTS:
            return self._other(self.root)
        project = self._child(self.root, owner.project, "project", owner.project, "")
        has_room = self._size < (_MAX_BYTES // 3 if place.has_children else _MAX_BYTES)
        above = project
        if place.parent is not None:
            above = self._task(project, owner.source, place.parent, has_room) or project
        if place.task is None:
            return self._leaf(above, held, place, has_room)

        task = self._task(project, owner.source, place.task, has_room)
        if task is None:
            return self._other(above)
        if place.name:
            self._describe(task, place.name, place.task)
        else:
            self._describe(task, place.task, "")
        self._move(task, above)
        return self._attempt(task, held, place)

    def _leaf(
        self, above: _TreeRow, held: HeldTime, place: TaskPosition, has_room: bool
    ) -> _TreeRow:
        """The node of all lone attempts that are alike, which may be thousands."""
        key = place.name, held.owner, held.slots, held.resources, place.state
        if key in above.children:
            leaf = above.children[key]
            if held.holds and not place.name:  # With no holds, it is a later piece of one.
                leaf.name = None  # No one id stands for it now.
            return leaf
        if not has_room:
            return self._other(above)
        only_id = place.first_id if held.holds == 1 else None
        return self._child(
            above, key, "leaf", place.name or only_id, self._detail(held, place.state)
        )

    def _attempt(self, task: _TreeRow, held: HeldTime, place: TaskPosition) -> _TreeRow:
        if self._size >= _MAX_BYTES:
            return self._other(task)
        return self._child(
            task, place.attempt, "attempt", place.attempt, self._detail(held, place.state)
        )

    def _task(
        self, project: _TreeRow, source: str, task_id: str, has_room: bool
    ) -> _TreeRow | None:
        """A task's node, or `None` if it is new and has no room.

        A new one lies under its project, until an attempt of its own tells its name and parent.
        """
        key = _TaskKey(project.name, source, task_id)
        if key not in self._tasks and has_room:
            detail = "a parent that is not counted here"
            self._tasks[key] = self._child(project, key, "task", task_id, detail)
        return self._tasks.get(key)

    def _move(self, task: _TreeRow, above: _TreeRow) -> None:
        """Put a task under its parent, unless it has one already, or that would make a cycle."""
        if task.parent and task.parent.kind == "project" and not above.is_at_or_below(task):
            above.children[task.key] = task.parent.children.pop(task.key)
            task.parent = above

    def _other(self, above: _TreeRow) -> _TreeRow:
        self.is_folded = True
        return self._child(above, _OTHER, "other", None, "")

    def _child(
        self, above: _TreeRow, key: Hashable, kind: str, name: str | None, detail: str
    ) -> _TreeRow:
        """The child with this key, made if it is new."""
        if key not in above.children:
            above.children[key] = _TreeRow(kind, key, above, self._measures.width)
            self._describe(above.children[key], name, detail)
            self._size += _BYTES_FOR_A_NODE + _BYTES_FOR_A_FIGURE * self._measures.width
        return above.children[key]

    def _detail(self, held: HeldTime, state: State) -> str:
        """A line on some allocations, such as `user ada · pool gpu · running · cpu=4 gpu=1`."""
        parts = []
        if held.owner.username != UNKNOWN:
            parts.append(f"user {held.owner.username}")
        if held.owner.resource_pool != UNKNOWN:
            parts.append(f"pool {held.owner.resource_pool}")
        if state:
            parts.append(state)
        recorded = decode_resources(held.resources or "{}") or [("slots", held.slots)]
        amounts = renamed_amounts(recorded, self._measures.aliases)
        parts.append(" ".join(f"{name}={as_decimal(amount)}" for name, amount in amounts.items()))
        return " · ".join(parts)

    def _describe(self, node: _TreeRow, name: str | None, detail: str) -> None:
        self._size -= bytes_in_a_page([node.name, node.detail])
        node.name = None if name is None else name[:_MAX_NAME]
        node.detail = detail[:_MAX_DETAIL]
        self._size += bytes_in_a_page([node.name, node.detail])


def task_tree(rows: Iterable[TaskHolds], measures: Measures) -> dict[str, Any]:
    """The page's `tree`: for each node, its parent's index, kind, name, detail, figures and waits.

    Those two take in all below the node. The root comes first, and is its own parent.
    """
    tree = _Tree(measures)
    for holds in rows:
        tree.add(holds)
    nodes = list(_top_down(tree.root))
    for node in reversed(nodes):
        if node.parent:
            node.parent.figures = list(map(add, node.parent.figures, node.figures))
            node.parent.waits = list(map(add, node.parent.waits, node.waits))
    indexes = {node: index for index, node in enumerate(nodes)}
    return {
        "tree": [
            [
                indexes[node.parent or node],
                node.kind,
                node.name,
                node.detail,
                rounded(node.figures),
                rounded(node.waits),
            ]
            for node in nodes
        ],
        "treeIsFolded": tree.is_folded,
    }


def _top_down(root: _TreeRow) -> Iterator[_TreeRow]:
    """Every node, each before those below it. A chain of tasks may be too deep for recursion."""
    unvisited = [root]
    while unvisited:
        node = unvisited.pop()
        yield node
        unvisited += node.children.values()
