"""The output of `kubectl get --watch`: each object once, and again whenever it changes.

With `--output-watch-events`, or from the API server, each is wrapped in an event that gives the
type of the change. Neither form says when a change came. But they come in order, so each came no
earlier than the newest time in the objects up to it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.kubernetes import api_objects
from accounting.importers.formats.kubernetes.nodes import SavedNodeWatch
from accounting.importers.formats.kubernetes.sightings import Sighting
from accounting.model.times import latest

_EVENT_TYPES = ("ADDED", "MODIFIED", "DELETED", "BOOKMARK")


class Entry(NamedTuple):
    """One object of a file, taken out of its event if it came in one."""

    api_object: Node
    event_type: str  # Empty for a bare object.
    number: int  # Its place in the file.

    @property
    def is_bookmark(self) -> bool:
        """Whether it only tells how far the watch has come, and has no real object."""
        return self.event_type == "BOOKMARK"

    @property
    def is_deletion(self) -> bool:
        return self.event_type == "DELETED"


def unwrapped(found: Node, number: int) -> Entry:
    """The entry for one of a file's values. An event that is an error raises `ValueError`."""
    if found["object"].value is None or found["metadata"]:
        return Entry(found, event_type="", number=number)
    event_type = found["type"].required_text()
    if event_type == "ERROR":
        reason = found["object"]["message"].text()[:200]
        raise ValueError(f"the watch broke off here, and may have missed changes: {reason}")
    if event_type not in _EVENT_TYPES:
        raise ValueError(f"type is {event_type[:40]!r}, which is no type of a watch's event")
    return Entry(found["object"], event_type, number)


def times_in(api_object: Node, clock: TimeParser) -> Iterator[int]:
    """The times in an object that had come by when a watch reported it."""
    yield from api_objects.past_times(api_object, clock)
    if written := api_objects.last_write(api_object, clock):
        yield written
    if deleted := api_objects.deletion_time(api_object, clock):
        yield deleted


class SavedWatch:
    """A file's objects that are in no list. `survey` is shown them all, and then `sighting`."""

    def __init__(self) -> None:
        self.is_evident = (
            False  # It has an event, or shows an object twice. If not, it is no watch.
        )
        self.newest: int | None = None
        self.nodes = SavedNodeWatch()
        self._last_entries: dict[str, int] = {}  # The number, by uid, of those that may still last.
        self._reached: dict[str, int] = {}  # By kind, as each has a watch of its own.

    def survey(self, entry: Entry, newest: int | None) -> None:
        """Note an entry, with the newest time in it."""
        api_object = entry.api_object
        uid = api_object["metadata"]["uid"].text()
        self.newest = latest(self.newest, newest)
        if entry.event_type or uid in self._last_entries:
            self.is_evident = True
        is_over = api_object["status"]["phase"].text() in ("Succeeded", "Failed")
        if (
            entry.is_deletion
            or is_over
            or api_object["metadata"]["deletionGracePeriodSeconds"].value == 0
        ):
            self._last_entries.pop(uid, None)
        elif uid:
            self._last_entries[uid] = entry.number

    def sighting(self, entry: Entry, newest: int | None, written: int | None, end: int) -> Sighting:
        """The times of the next entry, given the `newest` in it, and when it was last `written`.

        An object that does not change again lasts until the `end` of the watch.
        """
        kind = api_objects.kind_of(entry.api_object)
        reached = self._reached[kind] = max(self._reached.get(kind, 0), newest or 0)
        uid = entry.api_object["metadata"]["uid"].text()
        is_last = self._last_entries.get(uid) == entry.number
        return Sighting(
            as_of=max(reached, end) if is_last else reached,
            read_at=max(reached, end),
            since=written or reached,
            since_is_exact=written is not None,
            not_before=reached,
            is_watched=True,
            is_gone=entry.is_deletion,
        )
