"""The tree of a report: projects, tasks, child tasks and attempts."""

from collections.abc import Iterable, Iterator
from operator import add
from typing import Any

from accounting.model.amounts import as_decimal, decode_resources
from accounting.model.times import SECOND
from accounting.reports.data.measures import COUNT, Measures, bytes_in_a_page, rounded
from accounting.store.breakdown import Alike, Tasks

_MAX_BYTES = 1_100_000  # Tasks with children get a third, so that some is left for the children.
_MAX_PROJECTS = 500
_MAX_TEXT = 100


class _Node:
    """Its own figures end with the seconds waited."""

    def __init__(self, kind: str, parent: "_Node | None", width: int) -> None:
        self.kind, self.parent, self.detail = kind, parent, ""
        self.name: str | None = None
        self.figures = [0.0] * (width + 1)
        self.key: object = None  # Among its parent's children, if it is a task.
        self.children: dict[object, _Node] = {}


class _Tree:
    def __init__(self, measures: Measures, end: int) -> None:
        self._measures, self._end = measures, end
        self.root = _Node("all", None, measures.width)
        self._tasks: dict[tuple[object, ...], _Node] = {}
        self._size = 0
        self.is_folded = False

    def add(self, holds: Alike, tasks: Tasks) -> None:
        figures = self._place(holds, tasks).figures
        figures[COUNT] += holds.number
        figures[-1] += tasks.waited / SECOND
        self._measures.add_holds(figures, holds, self._end)

    def _place(self, holds: Alike, tasks: Tasks) -> _Node:
        source, user, pool, project, slots, resources = holds.held[:6]
        parent, name, task, attempt, has_children, _, one_id = tasks
        if project not in self.root.children and len(self.root.children) >= _MAX_PROJECTS:
            return self._other(self.root)
        above = self._child(self.root, project, "project", project, "")
        has_room = self._size < (_MAX_BYTES // 3 if has_children else _MAX_BYTES)
        if parent is not None:
            above = self._task(above, source, parent, has_room) or above
        state = holds.state
        key = (
            (name, user, pool, slots, resources, state, source)
            if task is None
            else ("attempt", attempt)
        )
        if task is not None:
            own = self._task(self.root.children[project], source, task, has_room)
            if own is None:
                return self._other(above)
            self._name(own, name or task, task if name else "")
            self._move(own, above)
            above, has_room = own, self._size < _MAX_BYTES
        if key in above.children:
            if not (attempt or name):
                above.children[key].name = None  # No one id stands for it now.
            return above.children[key]
        if not has_room:
            return self._other(above)
        size = " ".join(f"{it}={as_decimal(n)}" for it, n in decode_resources(resources or "{}"))
        owner = (f"{kind} {it}" for kind, it in (("user", user), ("pool", pool)) if it != "unknown")
        detail = " · ".join(filter(None, (*owner, state, size or f"slots={as_decimal(slots)}")))
        title = attempt or name or (one_id if holds.number == 1 else None)
        return self._child(above, key, "leaf" if task is None else "attempt", title, detail)

    def _task(self, project: _Node, source: str, id: str, has_room: bool) -> _Node | None:
        """It lies under its project until a row of its own says better."""
        key = (project.name, source, id)
        if key not in self._tasks and has_room:
            self._tasks[key] = self._child(
                project, key, "task", id, "a parent that is not counted here"
            )
            self._tasks[key].key = key
        return self._tasks.get(key)

    def _move(self, task: _Node, above: _Node) -> None:
        line: _Node | None = above
        while line is not None and line is not task:
            line = line.parent
        if line is None and task.parent is not None and task.parent.kind == "project":  # No cycle.
            above.children[task.key] = task.parent.children.pop(task.key)
            task.parent = above

    def _other(self, above: _Node) -> _Node:
        self.is_folded = True
        return self._child(above, _Tree, "other", None, "")

    def _child(self, above: _Node, key: object, kind: str, name: str | None, detail: str) -> _Node:
        if key not in above.children:
            above.children[key] = _Node(kind, above, self._measures.width)
            self._name(above.children[key], name, detail)
            self._size += 30 + 12 * self._measures.width
        return above.children[key]

    def _name(self, node: _Node, name: str | None, detail: str) -> None:
        self._size -= bytes_in_a_page([node.name, node.detail])
        node.name, node.detail = name and name[:_MAX_TEXT], detail[: 2 * _MAX_TEXT]
        self._size += bytes_in_a_page([node.name, node.detail])


def task_tree(rows: Iterable[tuple[Alike, Tasks]], measures: Measures, end: int) -> dict[str, Any]:
    """Each node is its parent's place, kind, name, detail and figures, with all below it summed."""
    found = _Tree(measures, end)
    for row in rows:
        found.add(*row)
    nodes = list(_top_down(found.root))
    for node in reversed(nodes):
        if node.parent:
            node.parent.figures = list(map(add, node.parent.figures, node.figures))
    places = {node: place for place, node in enumerate(nodes)}
    return {
        "tree": [
            [places.get(it.parent or it), it.kind, it.name, it.detail, rounded(it.figures)]
            for it in nodes
        ],
        "treeIsFolded": found.is_folded,
    }


def _top_down(root: _Node) -> Iterator[_Node]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += node.children.values()
