"""When an object was seen, and how: in a snapshot, or by a watch that reports each change."""

from typing import NamedTuple

from msgspec.structs import replace

from accounting.fileio.json_node import Node
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.kubernetes import api_objects
from accounting.importers.items import Stated
from accounting.model.statements import NO_EXTRA, Statement


class Sighting(NamedTuple):
    """The times that go with one version of an object. In a snapshot they are all the same.

    A watch's events carry no time, and may be read long after they happened. So an event is known
    only to lie between `not_before` and `read_at`.
    """

    as_of: int  # The object is known to have lasted until then.
    read_at: int  # When this version was read, or at the latest could have been.
    since: int  # When the object came to be as it is, as nearly as can be told.
    since_is_exact: bool = False
    not_before: int = 0  # The event came no earlier than this.
    is_watched: bool = False  # Every change to the object is reported, and so is its deletion.
    is_gone: bool = False  # The event is its deletion.
    is_live: bool = False  # The event was read as it happened.

    def stated(self, line: int, statement: Statement) -> Stated:
        """The row for a statement of this version.

        An open allocation counts up to its as-of time, so that must not be too late. One that has
        ended must outrank every sighting that showed it open, so its time must not be too early.
        """
        return Stated(line, statement, self.read_at if statement.ended else self.as_of)


def in_snapshot(as_of: int) -> Sighting:
    return Sighting(as_of=as_of, read_at=as_of, since=as_of)


def with_deletion(
    statement: Statement, api_object: Node, sighting: Sighting, clock: TimeParser
) -> Statement:
    """The statement of an object, ended by its deletion if a watch has seen that.

    The object's own time is preferred, since it is the same whenever the event is read.
    """
    if statement.ended or not sighting.is_watched:
        return statement
    end = api_objects.deletion_time(api_object, clock)
    if end is None and sighting.is_gone and sighting.is_live:
        end = sighting.read_at
    if end is not None:
        return replace(statement, end=max(end, statement.last_event), ended=True, outcome="deleted")
    if sighting.is_gone:
        extra = replace(statement.extra or NO_EXTRA, alive_until=sighting.as_of)
        return replace(statement, ended=True, outcome="deleted", extra=extra)
    return statement
