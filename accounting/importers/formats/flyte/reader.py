"""Turns actions into the loader's items, whether they come from a file or from a server."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import zip_longest
from typing import NamedTuple

from msgspec import structs

from accounting.fileio.json_node import Node
from accounting.fileio.problems import Note
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.flyte import actions, attempts, resources
from accounting.importers.items import (
    Amend,
    Context,
    Item,
    Skipped,
    Stated,
    StateEntry,
    checked_description,
)
from accounting.importers.pod_resources.podspec import PodDemand
from accounting.model.allocation import Allocation
from accounting.model.amounts import UNIT, decode_resources, encode_resources, parent_resource
from accounting.model.description import Description
from accounting.model.statements import Extra, Statement

# A topic of the import state, followed by the allocation id that an action would have had.
_NO_POD = "no pod for "
_SHORT, _DETAILED = 0, 1  # The `detail` of a statement.

_REUSED_CONTAINER = Note("Actions in reused containers, whose requests overstate their use: {}.")
_UNKNOWN_RESOURCES = Note("Allocations whose resources are unknown, and which bill nothing: {}.")


class _Size(NamedTuple):
    """A task's template, and what follows from it alone."""

    template: object
    demand: PodDemand
    description: Description  # It has only slots and resources.


class ActionReader:
    """Reads the actions of one import, one at a time."""

    def __init__(self, clock: TimeParser) -> None:
        self._clock = clock
        self._waiting_ids: list[str] = []  # Of the allocations that were read as still waiting.
        self._last_size: _Size | None = None

    def read(self, line: int, action: Node, user_of_run: str | None) -> Iterator[Item]:
        """Yield the items of one action. `user_of_run` pays for it if it names no user."""
        task_id = actions.task_id(action)
        is_task = actions.is_task(action)
        phase = actions.phase_of(action["status"])
        if not is_task:
            yield Skipped("traces and conditions")
        elif phase == "recovered" or actions.is_cache_hit(action):
            # It reused an earlier result, and so had no pod.
            first_attempt_id = f"{task_id}/1"
            yield Skipped("cached and recovered actions")
            yield StateEntry(_NO_POD + first_attempt_id, "")
            yield Amend(first_attempt_id, _remove_unless_granted)
        else:
            yield from self._attempts(line, action, task_id, actions.user_of(action) or user_of_run)

    def withdraw_cache_hits(self, context: Context) -> Iterator[Item]:
        """Remove the waits that were read since the last call, and are known to be cache hits.

        An action is queued before the cache is asked, and so may be seen before it is a hit.
        """
        topics = [_NO_POD + allocation_id for allocation_id in self._waiting_ids]
        self._waiting_ids.clear()
        for topic in context.recall(topics):
            yield Amend(topic.removeprefix(_NO_POD), _remove_unless_granted)

    def _attempts(self, line: int, action: Node, task_id: str, user: str | None) -> Iterator[Item]:
        """A statement for each attempt of an action, and notes on what could not be counted."""
        template = actions.template_of(action)
        size = self._size_of(template)
        demand = size.demand
        listed = list(action["attempts"])
        if template["type"].text() == "actor":
            yield _REUSED_CONTAINER

        # The short form counts as one attempt, of which nothing is known.
        for attempt, following in zip_longest(listed or [Node(None)], listed[1:]):
            description = actions.describe(action, attempt, size.description, user)
            timeline = attempts.timeline(action, attempt, following, self._clock)
            allocation_id = f"{task_id}/{attempt['attempt'].whole_number() or 1}"
            if timeline.start is None and timeline.outcome is None:
                self._waiting_ids.append(allocation_id)
            yield from map(Note, demand.warnings)
            if not demand.amounts:
                yield _UNKNOWN_RESOURCES
            statement = Statement(
                allocation_id=allocation_id,
                description=description,
                request=timeline.request,
                grant=timeline.start,
                start=timeline.start,
                end=timeline.end,
                granted=timeline.start is not None,
                ended=bool(timeline.end or timeline.outcome),
                outcome=timeline.outcome,
                detail=_DETAILED if listed else _SHORT,
                slots_are_cpus=True,
                # The short form's start is the action's, which may have queued since.
                extra=Extra(wait_unknown=True) if timeline.start and not listed else None,
            )
            yield Stated(line, statement)
            if demand.amounts and "gpu" not in demand.amounts and resources.renames_gpus(template):
                yield Amend(allocation_id, _without_gpus)

    def _size_of(self, template: Node) -> _Size:
        """What a template asks for. The actions of a fan-out share one, so the last is kept."""
        if self._last_size is None or self._last_size.template != template.value:
            demand = resources.demand(template)
            self._last_size = _Size(
                template.value, demand, checked_description(demand.amounts or None)
            )
        return self._last_size


def _remove_unless_granted(attempt: Allocation) -> Allocation | None:
    return attempt if attempt.granted else None


def _without_gpus(attempt: Allocation) -> Allocation:
    """The attempt with no GPUs.

    Release 0001 stored every accelerator as a GPU, which must not stay beside its true name.
    """
    kept = {
        name: Fraction(amount, UNIT)
        for name, amount in decode_resources(attempt.description.resources or "{}")
        if parent_resource(name) != "gpu"
    }
    description = structs.replace(attempt.description, resources=encode_resources(kept))
    return structs.replace(attempt, description=description)
