"""Reads Ray's state API: lists of tasks, actors and nodes, as JSON or YAML.

Each attempt of a task is an allocation, and so is each life of an actor. Nodes give the capacity.
The three lists are exported apart, and `lives` fits together what they say of each other.
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial

from accounting.fileio import jsonstream, yamlstream
from accounting.fileio.json_node import Node, Parser, each_object, survey
from accounting.fileio.problems import Note, UnreadableError
from accounting.fileio.textfile import pieces_of
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.ray import nodes, tasks
from accounting.importers.formats.ray.lives import Lives
from accounting.importers.formats.ray.overview import Overview
from accounting.importers.formats.ray.rows import checked_id, kind_of
from accounting.importers.items import Context, Format, ImportOptions, Item, SourceInfo

_EMPTY_RESULT = "No resource in the cluster"  # What the command prints in place of an empty list.
_LISTS = (*jsonstream.LISTS, ("data", "result", "result"))  # The last is the dashboard's reply.
_RAY_KEYS = "(func_or_class_name|is_head_node|ray_namespace|class_name|num_after_truncation)"
_FAILED_REPLY = re.compile(r'\s*\{\s*"result"\s*:\s*false\s*,\s*"msg"')


def recognises(lines: list[str], options: ImportOptions) -> bool:
    """Whether a file that begins with these lines comes from Ray's state API."""
    head = "".join(lines)
    if yamlstream.is_yaml(lines):
        return re.search(rf"\b{_RAY_KEYS}[\"']?:", head) is not None
    return (
        lines[0].strip() == _EMPTY_RESULT
        or re.search(rf'"{_RAY_KEYS}"\s*:', head) is not None
        or _FAILED_REPLY.match(head) is not None
    )


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    """Yield the items of the file's tasks, actors and nodes."""
    first_line = next(filter(str.strip, pieces_of(lines)), "")
    if first_line.strip() == _EMPTY_RESULT:
        return
    parser: Parser = partial(jsonstream.objects, lists=_LISTS)
    if yamlstream.is_yaml(lines):
        parser = yamlstream.objects
    clock = context.options.time_parser(lines)

    overview = Overview(clock, context)
    survey(lines, overview.add_row, overview.begin_list, parser)
    if overview.tasks_lack_times:
        raise UnreadableError(
            "its tasks have no times. Export them with `ray list tasks --detail`, or ask the "
            "dashboard with `?detail=1`"
        )
    yield from overview.truncation_warnings()
    yield SourceInfo(None, overview.newest)

    reader = _RayReader(clock, context)
    yield from each_object(lines, reader.read, parser=parser)
    yield from nodes.capacity(list(reader.nodes.values()))
    yield from reader.lives.amendments(context)
    yield from clock.notes()


class _RayReader:
    """Reads one file's rows, and gathers what can be stated only after the last of them."""

    def __init__(self, clock: TimeParser, context: Context) -> None:
        self.lives = Lives()
        self.nodes: dict[str, nodes.RayNode] = {}  # By id.
        self._clock = clock
        self._context = context

    def read(self, line: int, row: Node) -> Iterator[Item]:
        kind = kind_of(row)
        if kind == "task":
            return tasks.items_of(line, row, self.lives, self._clock, self._context)
        if kind == "actor":
            return self._actor(row)
        return self._node(row)

    def _actor(self, row: Node) -> Iterator[Item]:
        """An actor's row has no times, so it only says where the actor is and whether it lives."""
        actor_id = checked_id(row, "actor_id")
        yield from self.lives.actor_on_node(actor_id, checked_id(row, "node_id"), since=0)
        state = row["state"].text().lower()
        if state in ("alive", "dead"):
            yield self.lives.actor_listed(actor_id, state, self._context.options.as_of)
        yield Note("Actors whose state was noted: {}.", warning=False)

    def _node(self, row: Node) -> Iterator[Item]:
        node = nodes.read_node(row, self._clock)
        self.nodes[row["node_id"].text()] = node
        if row["state"].text() == "DEAD":
            node_id = checked_id(row, "node_id")
            yield from self.lives.node_died(node_id, node.end, self._context.options.as_of)
        yield Note("Nodes that gave capacity: {}.", warning=False)


FORMAT = Format("ray", recognises, read)
