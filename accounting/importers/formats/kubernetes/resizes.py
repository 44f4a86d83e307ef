"""Pods that are resized in place while a watch follows them.

An allocation has one size, so each resize ends one and begins another of the same task, with no
wait. The first has the pod's uid as its id, and the later ones `UID/resized/1` and so on. Each of
those is a copy of all that is stated about the pod, cut to its own time. So whatever ends the pod,
be it a snapshot or a watch, ends the last of them.

The import state has a topic for each pod that a watch has seen running. A name is a `_Size` as a
JSON list, without the time, which is the value.
"""

import json
from bisect import bisect_right, insort
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from accounting.fileio.problems import Note
from accounting.importers.formats.kubernetes.pods import Pod
from accounting.importers.items import Amend, ImportState, StateEntry
from accounting.importers.pod_resources.podspec import RESIZABLE
from accounting.model.allocation import REPORTED, Allocation
from accounting.model.amounts import UNIT, decode_resources, encode_resources
from accounting.model.description import Description
from accounting.model.times import END_OF_TIME

_UNTIMED = Note(
    "Resizes that the watch gives no time for, and that may be dated too early: {}. Save it with "
    "--output-watch-events or --show-managed-fields."
)


class _Size(NamedTuple):
    """What a pod held from one of its versions on. These sort in the order of the changes."""

    version: int
    generation: int
    cpu: int  # In billionths, as is the memory.
    memory: int
    since: int

    @property
    def amounts(self) -> dict[str, int]:
        return {"cpu": self.cpu, "memory": self.memory}


def topic(uid: str) -> str:
    """The topic that has this pod's sizes."""
    return f"sizes of {uid}"


class SizeHistories:
    """The sizes that some pods have had. `stored` has their topics.

    `billed_resource` is the one that their slots stand for.
    """

    def __init__(self, stored: ImportState, billed_resource: str) -> None:
        self._stored = stored
        self._billed_resource = billed_resource
        self._by_uid: dict[str, list[_Size]] = {}

    def items_of(self, pod: Pod) -> Iterator[StateEntry | Amend | Note]:
        """Record the pod's size, and divide its hold among its sizes if it has had several."""
        sizes = self._sizes_of(pod.uid)
        added = _new_size(pod, sizes)
        if added is not None:
            insort(sizes, added)
            name = json.dumps([added.version, added.generation, added.cpu, added.memory])
            yield StateEntry(topic(pod.uid), name, added.since)

        steps = _steps(sizes)
        if len(steps) < 2:
            return
        if added in steps[1:] and not pod.sighting.since_is_exact:
            yield _UNTIMED
        # A version can move the end of the step before its own, and renumber all later ones.
        own_step = bisect_right(steps, pod.version, key=lambda step: step.version) - 1
        first_changed = max(own_step - 1, 1) if pod.sighting.is_watched else len(steps) - 1
        numbers = range(first_changed, len(steps))
        ids = tuple(f"{pod.uid}/resized/{number}" for number in numbers)
        yield Amend(pod.uid, partial(self._cut, pod.uid, steps, 0), split_off=ids)
        for number, allocation_id in zip(numbers, ids, strict=True):
            change = partial(self._cut, pod.uid, steps, number)
            later_ids = ids[number - first_changed + 1 :]
            yield Amend(allocation_id, change, split_off=later_ids, copy_of=pod.uid)

    def _sizes_of(self, uid: str) -> list[_Size]:
        if uid not in self._by_uid:
            sizes = []
            for name, since in self._stored.get(topic(uid), {}).items():
                version, generation, cpu, memory = json.loads(name)
                sizes.append(_Size(version, generation, cpu, memory, since))
            self._by_uid[uid] = sorted(sizes)
        return self._by_uid[uid]

    def _cut(self, uid: str, steps: list[_Size], number: int, whole: Allocation) -> Allocation:
        """The part of a pod's `whole` allocation in which it had one size."""
        if whole.start is None:
            return whole
        start, end = whole.start, whole.end or END_OF_TIME

        def inside_the_hold(time: int) -> int:
            return max(start, min(time, end))

        part = replace(whole, description=self._resized(whole.description, steps[number]))
        if number > 0:
            since = inside_the_hold(steps[number].since)
            description = replace(part.description, task_id=part.description.task_id or uid)
            seen = max(since, whole.seen or 0)
            part = replace(
                part, description=description, request=None, grant=since, start=since, seen=seen
            )
        if number + 1 < len(steps):
            until = inside_the_hold(steps[number + 1].since)
            part = replace(part, end=until, seen=part.start, ending=REPORTED, outcome="resized")
        return part

    def _resized(self, description: Description, size: _Size) -> Description:
        amounts = dict(decode_resources(description.resources or "{}")) | size.amounts
        exact = {name: Fraction(amount, UNIT) for name, amount in amounts.items() if amount}
        slots = description.slots
        if self._billed_resource in RESIZABLE:
            slots = amounts[self._billed_resource]
        return replace(description, slots=slots, resources=encode_resources(exact))


def _new_size(pod: Pod, known: list[_Size]) -> _Size | None:
    """The size that a watch shows a running pod to have, unless the `known` ones imply it."""
    statement = pod.statement
    if not pod.sighting.is_watched or not statement.granted or statement.ended:
        return None
    amounts = dict(decode_resources(statement.description.resources or "{}"))
    size = _Size(
        # Where the versions have been stripped off, only the times can put them in order.
        version=pod.version or pod.sighting.since,
        generation=pod.generation,
        cpu=amounts.get("cpu", 0),
        memory=amounts.get("memory", 0),
        since=pod.sighting.since,
    )
    earlier = bisect_right(known, size.version, key=lambda other: other.version)
    if earlier:
        before = known[earlier - 1]
        is_unchanged = before.generation == size.generation and before.amounts == size.amounts
        if before.version == size.version or is_unchanged:
            return None
    return size


def _steps(sizes: list[_Size]) -> list[_Size]:
    """The first size, and each that differs from the one before, with times that never fall."""
    steps: list[_Size] = []
    for _amounts, alike in groupby(sizes, key=lambda size: size.amounts):
        step = next(alike)
        if len(steps) > 1:
            step = step._replace(since=max(step.since, steps[-1].since))
        steps.append(step)
    return steps
