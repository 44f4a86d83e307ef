"""Reads Flyte 2 actions, as protobuf JSON: one allocation for each attempt of a task.

An action comes in one of two forms. Its *details* list its attempts and its resources. Its *short
form* has neither, and gives way to the details whichever is imported first.
"""

import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import zip_longest

from msgspec import structs

from accounting.fileio.json_node import Node, each_object, survey
from accounting.fileio.problems import Note
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.flyte import actions, attempts, resources
from accounting.importers.items import (
    Amend,
    Context,
    Format,
    ImportOptions,
    Item,
    Skipped,
    SourceInfo,
    Stated,
    StateEntry,
)
from accounting.model.allocation import Allocation
from accounting.model.amounts import UNIT, decode_resources, encode_resources
from accounting.model.statements import Extra, Statement
from accounting.model.times import latest

_FLYTE_JSON = re.compile(r'"ACTION_(PHASE|TYPE)_|"id"\s*:\s*\{\s*"run"\s*:')
# A topic of the import state, followed by the allocation id that an action would have had.
_NO_POD = "no pod for "
_SHORT, _DETAILED = 0, 1  # The `detail` of a statement.

_REUSED_CONTAINER = Note("Actions in reused containers, whose requests overstate their use: {}.")
_UNKNOWN_RESOURCES = Note("Allocations whose resources are unknown, and which bill nothing: {}.")


def recognises(lines: list[str], options: ImportOptions) -> bool:
    """Whether a file that begins with these lines holds Flyte's actions."""
    return _FLYTE_JSON.search("".join(lines)) is not None


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    """Yield the items of the file's actions."""
    clock = context.options.time_parser(lines)
    reader = _ActionReader(clock, context)
    survey(lines, reader.survey)
    yield SourceInfo(None, reader.newest)
    yield from each_object(lines, reader.read)
    # An action is queued before the cache is asked, and so may be seen before it is a hit.
    for topic in context.recall(_NO_POD + allocation_id for allocation_id in reader.waiting_ids):
        yield Amend(topic.removeprefix(_NO_POD), _remove_unless_granted)
    yield from clock.notes()


class _ActionReader:
    """Reads one file's actions. `survey` is shown every row before any is read."""

    def __init__(self, clock: TimeParser, context: Context) -> None:
        self.newest: int | None = None  # The file's latest time, which stands for when it was made.
        self.waiting_ids: list[str] = []  # Of the allocations that it shows still waiting.
        self._clock = clock
        self._context = context
        self._users_by_run: dict[str, str] = {}

    def survey(self, row: Node) -> None:
        """Note the action's times, and the user of its run if it is the run's root."""
        action = actions.action_in(row)
        if not action["metadata"]["parent"] and (user := actions.user_of(action)):
            self._users_by_run[actions.run_id(action)] = user
        last_event = attempts.last_event(action, self._clock)
        if last_event and self._context.is_plausible(last_event):
            self.newest = latest(self.newest, last_event)

    def read(self, line: int, row: Node) -> Iterator[Item]:
        """Yield the items of one action."""
        action = actions.action_in(row)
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
            yield from self._attempts(line, action, task_id)

    def _attempts(self, line: int, action: Node, task_id: str) -> Iterator[Item]:
        """A statement for each attempt of an action, and notes on what could not be counted."""
        template = actions.template_of(action)
        demand = resources.demand(template)
        listed = list(action["attempts"])
        if template["type"].text() == "actor":
            yield _REUSED_CONTAINER
        user = actions.user_of(action) or self._users_by_run.get(actions.run_id(action))

        # The short form counts as one attempt, of which nothing is known.
        for attempt, following in zip_longest(listed or [Node(None)], listed[1:]):
            description = actions.describe(action, attempt, demand.amounts, user)
            timeline = attempts.timeline(action, attempt, following, self._clock)
            allocation_id = f"{task_id}/{attempt['attempt'].whole_number() or 1}"
            if timeline.start is None and timeline.outcome is None:
                self.waiting_ids.append(allocation_id)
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


def _remove_unless_granted(attempt: Allocation) -> Allocation | None:
    return attempt if attempt.granted else None


def _without_gpus(attempt: Allocation) -> Allocation:
    """The attempt with no GPUs.

    Release 0001 stored every accelerator as a GPU, which must not stay beside its true name.
    """
    kept = {
        name: Fraction(amount, UNIT)
        for name, amount in decode_resources(attempt.description.resources or "{}")
        if name.partition(":")[0] != "gpu"
    }
    description = structs.replace(attempt.description, resources=encode_resources(kept))
    return structs.replace(attempt, description=description)


FORMAT = Format("flyte", recognises, read)
