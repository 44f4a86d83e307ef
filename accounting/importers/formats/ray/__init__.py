"""Ray's state API: lists of tasks, actors and nodes, as JSON or YAML."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import zip_longest
from typing import Any

from accounting.fileio import jsonstream, yamlstream
from accounting.fileio.json_node import Node, Parser, each_object, survey
from accounting.fileio.quantities import GIB
from accounting.fileio.textfile import pieces_of
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.ray.lives import Lives
from accounting.importers.items import (
    Context,
    Format,
    ImportOptions,
    Item,
    Note,
    Skipped,
    SourceInfo,
    Stated,
    StateEntry,
    UnreadableError,
    checked_description,
)
from accounting.importers.pod_resources.podspec import Amounts, added
from accounting.model.allocation import Capacity, Phase
from accounting.model.statements import Extra, Statement
from accounting.model.text import checked_text
from accounting.model.times import latest

_NOTHING = "No resource in the cluster"
_DRIVER = "f" * 40
_STEPS = ("task:deserialize_arguments", "task:execute", "task:store_outputs")
_IN_A_GROUP = re.compile(r"(.+?)_group_(\d+_)?[0-9a-f]{20,}")
_LIMITS = (100, 10_000)
_LISTS = (*jsonstream.LISTS, ("data", "result", "result"))  # The last is the dashboard's reply.
_KEYS = "(func_or_class_name|is_head_node|ray_namespace|class_name|num_after_truncation)"
_COUNTS = ("total", "num_after_truncation", "num_filtered")
_FAILED_REPLY = re.compile(r'\s*\{\s*"result"\s*:\s*false\s*,\s*"msg"')


def recognises(lines: list[str], options: ImportOptions) -> bool:
    head = "".join(lines)
    if yamlstream.is_yaml(lines):
        return bool(re.search(rf"\b{_KEYS}[\"']?:", head))
    has_keys = re.search(rf'"{_KEYS}"\s*:', head) or _FAILED_REPLY.match(head)
    return lines[0].strip() == _NOTHING or bool(has_keys)


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    if next(filter(str.strip, pieces_of(lines)), "").strip() == _NOTHING:
        return
    parser: Parser = partial(jsonstream.objects, lists=_LISTS)
    if yamlstream.is_yaml(lines):
        parser = yamlstream.objects
    export = _Export(context.options.time_parser(lines), context)
    survey(lines, export.look_at, export.begin, parser)
    if export.rows["task"] and not export.has_times:
        raise UnreadableError(
            "its tasks have no times. Export them with `ray list tasks --detail`, or ask the "
            "dashboard with `?detail=1`"
        )
    yield from export.gaps()
    yield SourceInfo(None, export.newest)
    yield from each_object(lines, export.read, parser=parser)
    yield from _capacity(export.nodes.values())
    yield from export.lives.amendments(context)
    yield from export.clock.notes()


def _kind(row: Node) -> str:
    if row["result"].value is False:
        raise ValueError(f"Ray's reply is an error: {row['msg'].text()[:200]!r}")
    for kind in ("task", "actor", "node"):
        if row[f"{kind}_id"]:
            return kind
    raise ValueError("it has no task_id, actor_id or node_id")


def _id(row: Node, key: str) -> str:
    return checked_text(row[key].text().strip(), key, 200, empty=True)


class _Export:
    def __init__(self, clock: TimeParser, context: Context) -> None:
        self.clock, self._context = clock, context
        self.rows: Counter[str] = Counter()
        self.newest: int | None = None
        self.has_times = False
        self.lives = Lives()
        self.nodes: dict[str, tuple[int, int | None, Amounts]] = {}
        self._replies: list[Node] = []

    def begin(self, wrapper: dict[str, Any] | None) -> None:
        if wrapper and isinstance(wrapper.get("data"), dict):
            self._replies.append(Node(wrapper["data"].get("result")))

    def gaps(self) -> Iterator[Note]:
        """Warnings of rows that Ray left out. The dashboard's reply tells; the command does not."""
        if not self._replies:
            for number in set(self.rows.values()).intersection(_LIMITS):
                yield Note(
                    f"It has exactly {number:,} rows, so Ray's --limit has probably cut it short."
                )
            return
        counts: Counter[str] = Counter()
        for reply in self._replies:
            with suppress(ValueError):
                counts.update({key: reply[key].whole_number() for key in _COUNTS})
                if failure := reply["partial_failure_warning"].text():
                    yield Note(f"Ray's reply may lack rows. It says: {failure[:200]!r}")
        at_the_source = counts["total"] - counts["num_after_truncation"]
        by_the_limit = counts["num_filtered"] - self.rows.total()
        if missing := max(at_the_source, 0) + max(by_the_limit, 0):
            yield Note("Rows that Ray truncated from its reply: {}. Raise its limit.", missing)

    def look_at(self, row: Node) -> None:
        self.rows[_kind(row)] += 1
        self.has_times |= _kind(row) == "task" and any(_times_of(row))
        if (
            _kind(row) == "task"
            and (at := self._last_event(row))
            and self._context.is_plausible(at)
        ):
            self.newest = latest(self.newest, at)

    def read(self, line: int, row: Node) -> Iterator[Item]:
        if _kind(row) == "task":
            yield from self._task(line, row)
        elif _kind(row) == "actor":
            yield from self.lives.actor_on(_id(row, "actor_id"), _id(row, "node_id"), 0)
            if (state := row["state"].text().lower()) in ("alive", "dead"):
                yield from self._about(row, state, self._context.options.as_of or 0)
            yield Note("Actors whose state was noted: {}.", warning=False)
        else:
            start, end = (row[f"{name}_time_ms"].time(self.clock) for name in ("start", "end"))
            amounts = _amounts(row["resources_total"])
            checked_description(amounts)
            self.nodes[row["node_id"].text()] = start or 0, end, amounts
            if row["state"].text() == "DEAD":
                yield from self.lives.death(_id(row, "node_id"), end, self._context.options.as_of)
            yield Note("Nodes that gave capacity: {}.", warning=False)

    def _task(self, line: int, task: Node) -> Iterator[Item]:
        clock, kind, state = self.clock, task["type"].text(), task["state"].text()
        id = checked_text(
            f"{task['task_id'].required_text()}/{task['attempt_number'].whole_number()}",
            "task_id",
            200,
        )
        asked = (it for it in task["events"] if it["state"].text() == "PENDING_NODE_ASSIGNMENT")
        times = next(asked, Node(None))["created_ms"], task["start_time_ms"], task["end_time_ms"]
        request, start, end = clock.in_order(
            [clock.readings(it.text(), it.path) for it in times], None
        )
        is_call, ended = kind == "ACTOR_TASK", state in ("FINISHED", "FAILED")
        if task["actor_id"]:
            busy = is_call and start is not None and not ended
            yield from self._about(task, "event", self._last_event(task) or 0)
            yield from self._about(task, "export", self._context.as_of)
            yield from self.lives.actor_on(_id(task, "actor_id"), _id(task, "node_id"), start or 0)
            yield from self._about(task, "busy", self._context.as_of if busy else 0)
        if start is None and (is_call or request is None):
            yield Skipped("tasks that never got as far as asking for a node")
            return
        outcome = (task["error_type"].text() or state).lower().removeprefix("task_")[:64]
        if kind == "ACTOR_CREATION_TASK" and start is not None and state != "FAILED":
            yield from self._about(task, f"hold {id}", request or start)
            ended, end = False, None
        elif end is None and kind != "ACTOR_CREATION_TASK":
            yield from self.lives.endless(id, _id(task, "node_id"))
        parent = task["parent_task_id"].text()
        description = checked_description(
            {} if is_call else _amounts(task["required_resources"]),
            task_id=task["task_id"].text(),
            parent_id=None if parent.startswith(_DRIVER) else parent,
            name=task["name"].text() or task["func_or_class_name"].text(),
            nodes=[task["node_id"].text()] if task["node_id"] else None,
            labels={key: task[key].text() for key in ("job_id", "type", "actor_id") if task[key]},
        )
        phases = tuple(
            Phase(
                name.removeprefix("task:").upper(),
                it["start_time"].time(clock),
                it["end_time"].time(clock),
            )
            for it in task["profiling_data"]["events"]
            if (name := it["event_name"].text()) in _STEPS
        )
        yield Stated(
            line,
            Statement(
                id,
                description,
                request=None if is_call else request,
                grant=start,
                start=start,
                end=end,
                granted=start is not None,
                ended=ended,
                outcome=outcome if ended else None,
                slots_are_cpus=True,
                extra=Extra(phases) if phases else None,
            ),
        )

    def _about(self, row: Node, name: str, value: int) -> Iterator[StateEntry]:
        """An actor's life is pieced together from all its rows, in this file and in others."""
        yield self.lives.of_actor(_id(row, "actor_id"), name, value)

    def _last_event(self, task: Node) -> int | None:
        return latest(*(time.time(self.clock) for time in _times_of(task)))


def _times_of(task: Node) -> list[Node]:
    own = [task[f"{name}_time_ms"] for name in ("creation", "start", "end")]
    return own + [event["created_ms"] for event in task["events"]]


def _amounts(resources: Node) -> Amounts:
    parts = []
    for given, value in resources.items():
        grouped = _IN_A_GROUP.fullmatch(given[:300])
        name = (grouped[1] if grouped else given).lower()
        twin = grouped and (grouped[2] or name == "bundle")
        if not (twin or name.startswith("node:") or name == "object_store_memory"):
            parts.append({name: value.quantity() / (GIB if name == "memory" else Fraction(1))})
    return added(*parts)


def _capacity(nodes: Iterable[tuple[int, int | None, Amounts]]) -> Iterator[Capacity]:
    steps = [(start, 1, amounts) for start, _, amounts in nodes]
    steps += [(end, -1, amounts) for start, end, amounts in nodes if end and end >= start]
    steps.sort(key=lambda step: (step[0], -step[1]))
    total: Amounts = {}
    for (at, sign, amounts), following in zip_longest(steps, steps[1:]):
        total = added(total, {name: sign * amount for name, amount in amounts.items()})
        if following is None or following[0] != at:
            whole = checked_description(total)
            yield Capacity(None, at or None, whole.slots or 0, whole.resources)


FORMAT = Format("ray", recognises, read)
