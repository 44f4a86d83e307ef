"""Flyte 2 actions, as protobuf JSON: one allocation for each attempt of a task."""

import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import zip_longest

from accounting.fileio.json_node import Node, each_object, survey
from accounting.fileio.time_parser import TimeParser
from accounting.importers.items import (
    Amend,
    Context,
    Format,
    ImportOptions,
    Item,
    Note,
    Skipped,
    SourceInfo,
    Stated,
    StateEntry,
    checked_description,
)
from accounting.importers.pod_resources import podspec
from accounting.importers.pod_resources.gpu_shares import GPU
from accounting.importers.pod_resources.podspec import Demand, Hardware
from accounting.model.allocation import Allocation
from accounting.model.amounts import UNIT, decode_resources, encode_resources
from accounting.model.statements import Extra, Statement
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
_DEVICES = {  # The resource of each class of accelerator, in the order of the classes' numbers.
    "nvidia_gpu": GPU,
    "google_tpu": "google.com/tpu",
    "amazon_neuron": "aws.amazon.com/neuron",
    "amd_gpu": "amd.com/gpu",
    "habana_gaudi": "habana.ai/gaudi",
}
_CLUSTERED = "clustered-task"
_WITH_WORKERS = ("ray", "spark", "dask", "pytorch", "tensorflow", "mpi")
_KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
_NO_POD = "no pod for "  # The topic of a memo, with the id that the action would have had.
_SHORT, _DETAILED = 0, 1


def recognises(lines: list[str], options: ImportOptions) -> bool:
    head = "".join(lines)
    return bool(re.search(r'"ACTION_(PHASE|TYPE)_|"id"\s*:\s*\{\s*"run"\s*:', head))


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    export = _Export(context.options.time_parser(lines), context)
    survey(lines, export.look_at)
    yield SourceInfo(None, export.newest)
    yield from each_object(lines, export.read)
    # An action is queued before the cache is asked, and so may be seen before it is a hit.
    for topic in context.recall(export.waiting):
        yield Amend(topic.removeprefix(_NO_POD), _removed)
    yield from export.clock.notes()


def _removed(it: Allocation) -> Allocation | None:
    return it if it.granted else None


def _without_gpus(attempt: Allocation) -> Allocation:
    """Release 0001 stored every accelerator as a GPU, which must not stay beside its true name."""
    stored = decode_resources(attempt.description.resources or "{}")
    rest = {name: Fraction(amount, UNIT) for name, amount in stored if name.split(":")[0] != "gpu"}
    description = attempt.description._replace(resources=encode_resources(rest))
    return attempt._replace(description=description)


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
        run["name"].required_text()
    ]
    return "/".join(filter(None, parts))


def _user_of(action: Node) -> str:
    by = _at(action, "metadata", "executed_by")
    names = (
        *(by["user"]["spec"]["email"], by["user"]["id"]["subject"]),
        *(by["application"]["spec"]["name"], by["application"]["id"]["subject"]),
    )
    return next(filter(None, (name.text() for name in names)), "")


def _resources(template: Node) -> Demand:
    """What all the pods of a task ask for, in the ledger's names."""
    pod = _at(template, "k8s_pod")
    spec = _at(pod, "pod_spec")
    accelerator = _accelerator(template)
    device = _device_of(accelerator)
    model = accelerator["device"].text().lower()
    hardware = podspec.first_known(
        Hardware(dict.fromkeys(("gpu", "tpu"), model) if model else {}),
        podspec.hardware_in(spec["nodeSelector"]),
    )
    # Flyte calls every accelerator a GPU, until it makes the pod.
    aliases = {"gpu": device, GPU: device, "ephemeral_storage": "ephemeral-storage"}
    as_a_pod = Node({"metadata": pod["metadata"].value, "spec": spec.value})
    amounts, warnings = podspec.demand(as_a_pod, hardware.card_size, aliases)
    if not spec["containers"] or not amounts:
        for kind in ("limits", "requests"):
            for entry in template["container"]["resources"][kind]:
                name = _enum(entry["name"], _RESOURCES)
                amounts[aliases.get(name, name)] = entry["value"].quantity()
    kind = template["type"].text()
    if kind == _CLUSTERED:
        amounts = podspec.times(amounts, template["custom"]["replicas"].whole_number() or 1)
    elif kind in _WITH_WORKERS:
        warnings.append(f"Allocations of {kind} tasks, whose further pods are not counted: {{}}.")
    named = podspec.named(amounts, hardware)
    if accelerator and named and not any(map(amounts.get, (device, "amd.com/gpu"))):
        warnings.append("Allocations that name an accelerator but no number, and bill none: {}.")
    return Demand(named, warnings)


def _accelerator(template: Node) -> Node:
    return _at(template, "extended_resources", "gpu_accelerator")


def _device_of(accelerator: Node) -> str:
    """The Kubernetes resource that a task's GPUs stand for."""
    device_class = _enum(_at(accelerator, "device_class"), tuple(_DEVICES)) or "nvidia_gpu"
    partition = _at(accelerator, "partition_size").text()
    if device_class == "nvidia_gpu" and partition:  # That of a TPU is its topology.
        return podspec.MIG + partition
    return _DEVICES.get(device_class, GPU)


def _pool_of(action: Node, attempt: Node) -> str:
    labels = _at(action, "task", "task_template", "k8s_pod")["metadata"]["labels"]
    names = action["metadata"]["task"]["queue"], labels[_KUEUE_QUEUE], attempt["cluster"]
    return next(filter(None, (name.text() for name in names)), "")


class _Export:
    def __init__(self, clock: TimeParser, context: Context) -> None:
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
        task_id = checked_text(
            f"{run}/{action['id']['name'].required_text()}", "the action's id", 240
        )
        kind, phase = _enum(_at(metadata, "action_type"), _TYPES), _enum(status["phase"], _PHASES)
        if kind in ("trace", "condition"):
            yield Skipped("traces and conditions")
            return
        if phase == "recovered" or _enum(_at(status, "cache_status"), _CACHE) == "hit":
            yield Skipped("cached and recovered actions")
            yield from (StateEntry(f"{_NO_POD}{task_id}/1", ""), Amend(f"{task_id}/1", _removed))
            return
        template = _at(action, "task", "task_template")
        (resources, warnings), attempts = _resources(template), list(action["attempts"])
        is_clustered = template["type"].text() == _CLUSTERED
        if template["type"].text() == "actor":
            yield Note("Actions in reused containers, whose requests overstate their use: {}.")
        labels = {
            "domain": action["id"]["run"]["domain"].text(),
            "run": action["id"]["run"]["name"].text(),
            "group": metadata["group"].text(),
        }
        for attempt, following in zip_longest(attempts or [Node(None)], attempts[1:]):
            description = checked_description(
                resources or None,
                username=_user_of(action) or self._users.get(run),
                resource_pool=_pool_of(action, attempt),
                project=action["id"]["run"]["project"].text(),
                labels={key: value for key, value in labels.items() if value},
                task_id=task_id,
                parent_id=f"{run}/{metadata['parent'].text()}" if metadata["parent"] else None,
                name=metadata["task"]["id"]["name"].text(),
            )
            request, start, end, outcome = self._course(attempt, following, status, is_clustered)
            id = f"{task_id}/{attempt['attempt'].whole_number() or 1}"
            if start is None and outcome is None:
                self.waiting.append(_NO_POD + id)
            yield from map(Note, warnings)
            if not resources:
                yield Note("Allocations whose resources are unknown, and which bill nothing: {}.")
            yield Stated(
                line,
                Statement(
                    id,
                    description,
                    request=request,
                    grant=start,
                    start=start,
                    end=end,
                    granted=start is not None,
                    ended=bool(end or outcome),
                    outcome=outcome,
                    detail=_DETAILED if attempts else _SHORT,
                    slots_are_cpus=True,
                    # The short form's start is the action's, which may have queued since.
                    extra=Extra(wait_unknown=True) if start and not attempts else None,
                ),
            )
            if resources and "gpu" not in resources and _device_of(_accelerator(template)) != GPU:
                yield Amend(id, _without_gpus)

    def _course(
        self, attempt: Node, following: Node | None, status: Node, is_clustered: bool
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
        start = starts.get("initializing") or starts.get("running")
        if is_clustered:  # It is initializing while its pods still wait for nodes.
            start = starts.get("running") or (start if outcome == "succeeded" else None)
        return request, start, finished, outcome

    def _times(self, span: Node) -> tuple[int | None, int | None]:
        return _at(span, "start_time").time(self.clock), _at(span, "end_time").time(self.clock)


FORMAT = Format("flyte", recognises, read)
