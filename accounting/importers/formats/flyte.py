"""Flyte 2 actions, as protobuf JSON: one allocation for each attempt of a task."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from accounting.importers.items import (
    Amend,
    Choices,
    Context,
    Format,
    Item,
    Memo,
    Note,
    Origin,
    Row,
    Skipped,
)
from accounting.importers.reading import podspec
from accounting.importers.reading.moments import Clockwork
from accounting.importers.reading.node import Node, each_object, survey
from accounting.importers.reading.podspec import Amounts
from accounting.importers.reading.quantities import described
from accounting.model.allocation import Allocation
from accounting.model.statements import Statement
from accounting.model.text import checked_text
from accounting.model.times import latest

# Each enum's names, by number. A value that the exporting SDK did not know comes as its number.
_PHASES = (
    *("unspecified", "queued", "waiting_for_resources", "initializing", "running", "succeeded"),
    *("failed", "aborted", "timed_out", "paused", "recovered"),
)
_TYPES = ("unspecified", "task", "trace", "condition")
_CACHE = ("disabled", "miss", "hit")
_RESOURCES = ("unknown", "cpu", "gpu", "memory", "storage", "ephemeral_storage")
_PREFIX = re.compile("^(action_phase|action_type|cache)_")
_FINAL = _PHASES[5:9]
_AS_IN_PODS = {"gpu": "nvidia.com/gpu", "ephemeral_storage": "ephemeral-storage"}
_NO_POD = "no pod for "  # The topic of a memo, with the id that the action would have had.
_SHORT, _DETAILED = 0, 1


def recognises(lines: list[str], choices: Choices) -> bool:
    head = "".join(lines)
    return bool(re.search(r'"ACTION_(PHASE|TYPE)_|"id"\s*:\s*\{\s*"run"\s*:', head))


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    export = _Export(Clockwork(lines, context.choices), context)
    survey(lines, export.look_at)
    yield Origin(None, export.newest)
    yield from each_object(lines, export.read)
    # An action is queued before the cache is asked, and so may be seen before it is a hit.
    for topic in context.recall(export.waiting):
        yield Amend(topic.removeprefix(_NO_POD), _removed)
    yield from export.clock.notes()


def _removed(it: Allocation) -> Allocation | None:
    return it if it.granted else None


def _at(node: Node, *keys: str) -> Node:
    """Keys are given in snake case, and found in either spelling."""
    for key in keys:
        first, *rest = key.split("_")
        camel = node[first + "".join(word[0].upper() + word[1:] for word in rest)]
        node = node[key] if camel.value is None and rest else camel
    return node


def _enum(node: Node, names: tuple[str, ...]) -> str:
    if isinstance(node.value, int):
        return names[node.value] if 0 <= node.value < len(names) else str(node.value)
    return _PREFIX.sub("", node.text().lower())[:64]


def _run_of(action: Node) -> str:
    run = action["id"]["run"]
    parts = [run[key].text().strip() for key in ("org", "project", "domain")] + [
        run["name"].needed()
    ]
    return "/".join(filter(None, parts))


def _user_of(action: Node) -> str:
    by = _at(action, "metadata", "executed_by")
    names = (
        *(by["user"]["spec"]["email"], by["user"]["id"]["subject"]),
        *(by["application"]["spec"]["name"], by["application"]["id"]["subject"]),
    )
    return next(filter(None, (name.text() for name in names)), "")


def _resources(template: Node) -> Amounts | None:
    amounts = podspec.requests(_at(template, "k8s_pod", "pod_spec"))
    if not amounts:
        for kind in ("limits", "requests"):
            for entry in template["container"]["resources"][kind]:
                name = _enum(entry["name"], _RESOURCES)
                amounts[_AS_IN_PODS.get(name, name)] = entry["value"].quantity()
    model = _at(template, "extended_resources", "gpu_accelerator", "device").text().lower()
    return podspec.named(amounts, [{"gpu": model}] if model else []) or None


class _Export:
    def __init__(self, clock: Clockwork, context: Context) -> None:
        self.clock, self._context = clock, context
        self.newest: int | None = None
        self.waiting: list[str] = []
        self._users: dict[str, str] = {}

    def look_at(self, row: Node) -> None:
        action = row["action"] or row
        if not action["metadata"]["parent"] and (user := _user_of(action)):
            self._users[_run_of(action)] = user
        spans = [action["status"], *action["attempts"]]
        spans += [step for it in action["attempts"] for step in _at(it, "phase_transitions")]
        at = latest(*(time for span in spans for time in self._times(span)))
        if at and self._context.is_plausible(at):
            self.newest = latest(self.newest, at)

    def read(self, line: int, row: Node) -> Iterator[Item]:
        action = row["action"] or row
        metadata, status, run = action["metadata"], action["status"], _run_of(action)
        task_id = checked_text(f"{run}/{action['id']['name'].needed()}", "the action's id", 240)
        kind, phase = _enum(_at(metadata, "action_type"), _TYPES), _enum(status["phase"], _PHASES)
        if kind in ("trace", "condition"):
            yield Skipped("traces and conditions")
            return
        if phase == "recovered" or _enum(_at(status, "cache_status"), _CACHE) == "hit":
            yield Skipped("cached and recovered actions")
            yield from (Memo(f"{_NO_POD}{task_id}/1", ""), Amend(f"{task_id}/1", _removed))
            return
        template = _at(action, "task", "task_template")
        resources, attempts = _resources(template), list(action["attempts"])
        if template["type"].text() == "actor":
            yield Note("Actions in reused containers, whose requests overstate their use: {}.")
        labels = {
            "domain": action["id"]["run"]["domain"].text(),
            "run": action["id"]["run"]["name"].text(),
            "group": metadata["group"].text(),
        }
        for attempt, following in zip_longest(attempts or [Node(None)], attempts[1:]):
            description = described(
                resources,
                username=_user_of(action) or self._users.get(run),
                resource_pool=metadata["task"]["queue"].text() or attempt["cluster"].text(),
                project=action["id"]["run"]["project"].text(),
                labels={key: value for key, value in labels.items() if value},
                task_id=task_id,
                parent_id=f"{run}/{metadata['parent'].text()}" if metadata["parent"] else None,
                name=metadata["task"]["id"]["name"].text(),
            )
            request, start, end, outcome = self._course(attempt, following, status)
            id = f"{task_id}/{attempt['attempt'].whole() or 1}"
            if start is None and outcome is None:
                self.waiting.append(_NO_POD + id)
            if resources is None:
                yield Note("Allocations whose resources are unknown, and which bill nothing: {}.")
            yield Row(
                line,
                Statement(
                    *(id, description, request, start, start, end, start is not None),
                    *(bool(end or outcome), outcome, _DETAILED if attempts else _SHORT),
                    slots_are_cpus=True,
                ),
            )

    def _course(
        self, attempt: Node, following: Node | None, status: Node
    ) -> tuple[int | None, int | None, int | None, str | None]:
        """An attempt's request, start, end and outcome."""
        (began, finished), phase = self._times(status), _enum(status["phase"], _PHASES)
        outcome = phase if phase in _FINAL else None
        if attempt.value is None:
            waiting = phase in _PHASES[:3] and finished is None
            return (began, None, None, None) if waiting else (None, began, finished, outcome)
        request, end = self._times(attempt)
        steps = _at(attempt, "phase_transitions")
        starts = {_enum(step["phase"], _PHASES): self._times(step)[0] for step in steps}
        own = _enum(attempt["phase"], _PHASES)
        end = end or (starts.get(own) if own in _FINAL else None)
        if following is not None:  # The action's own status speaks only of its last attempt.
            finished, outcome = end or self._times(following)[0], own if own in _FINAL else "failed"
        elif end is not None or (own in _FINAL and outcome is None):
            finished, outcome = end, own
        return request, starts.get("initializing") or starts.get("running"), finished, outcome

    def _times(self, span: Node) -> tuple[int | None, int | None]:
        return _at(span, "start_time").time(self.clock), _at(span, "end_time").time(self.clock)


FORMAT = Format("flyte", recognises, read)
