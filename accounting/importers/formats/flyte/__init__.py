"""Reads Flyte 2 actions, as protobuf JSON: one allocation for each attempt of a task.

An action comes in one of two forms. Its *details* list its attempts and its resources. Its *short
form* has neither, and gives way to the details whichever is imported first.
"""

import re
from collections.abc import Iterable, Iterator

from accounting.fileio.json_node import Node, each_object, survey
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.flyte import actions, attempts
from accounting.importers.formats.flyte.reader import ActionReader
from accounting.importers.items import Context, Format, ImportOptions, Item, SourceInfo
from accounting.model.times import latest

_FLYTE_JSON = re.compile(r'"ACTION_(PHASE|TYPE)_|"id"\s*:\s*\{\s*"run"\s*:')


def recognises(lines: list[str], options: ImportOptions) -> bool:
    """Whether a file that begins with these lines holds Flyte's actions."""
    return _FLYTE_JSON.search("".join(lines)) is not None


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    """Yield the items of the file's actions."""
    clock = context.options.time_parser(lines)
    overview = _Overview(clock, context)
    survey(lines, overview.note)
    reader = ActionReader(clock)

    def read_row(line: int, row: Node) -> Iterator[Item]:
        action = actions.action_in(row)
        return reader.read(line, action, overview.users_by_run.get(actions.run_id(action)))

    yield SourceInfo(None, overview.newest)
    yield from each_object(lines, read_row)
    yield from reader.withdraw_cache_hits(context)
    yield from clock.notes()


class _Overview:
    """What must be known of a whole file before any of its actions is read."""

    def __init__(self, clock: TimeParser, context: Context) -> None:
        self.newest: int | None = None  # The file's latest time, which stands for when it was made.
        self.users_by_run: dict[str, str] = {}
        self._clock = clock
        self._context = context

    def note(self, row: Node) -> None:
        """Note the action's times, and the user of its run if it is the run's root."""
        action = actions.action_in(row)
        if not action["metadata"]["parent"] and (user := actions.user_of(action)):
            self.users_by_run[actions.run_id(action)] = user
        last_event = attempts.last_event(action, self._clock)
        if last_event and self._context.is_plausible(last_event):
            self.newest = latest(self.newest, last_event)


FORMAT = Format("flyte", recognises, read)
