"""One file of Kubernetes objects: the lists in it, and which list each object is in."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from accounting.fileio import jsonstream, yamlstream
from accounting.fileio.json_node import Node, Parser, each_object, survey
from accounting.fileio.problems import Rejected
from accounting.fileio.textfile import pieces_of
from accounting.importers.formats.kubernetes import api_objects, saved_watch
from accounting.importers.formats.kubernetes.cluster import Cluster
from accounting.importers.formats.kubernetes.listing import (
    Listing,
    mark_pages_incomplete,
    share_snapshot_times,
)
from accounting.importers.formats.kubernetes.nodes import read_node
from accounting.importers.formats.kubernetes.saved_watch import Entry
from accounting.importers.formats.kubernetes.sightings import Sighting, in_snapshot
from accounting.importers.items import Context
from accounting.model.times import latest

T = TypeVar("T")


class _WithoutLogs:
    """The text, less the logs that `kubectl cluster-info dump` puts between its lists.

    A log is replaced by white space, so that the lines keep their numbers.
    """

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = lines

    def __iter__(self) -> Iterator[str]:
        in_a_log = False
        for piece in pieces_of(self._lines):
            if in_a_log or piece.startswith("==== START logs for "):
                in_a_log = "==== END logs for " not in piece  # A log may lack its last newline.
                yield "\n" if piece.endswith("\n") else " "
            else:
                yield piece


class Export:
    """A file of objects, in JSON or YAML.

    The constructor makes a first pass over the file, which fills in `listings` and `cluster`.
    """

    def __init__(self, lines: Iterable[str], context: Context) -> None:
        self.listings: list[Listing] = []
        self.cluster = Cluster(lines, context.options)
        self._clock = self.cluster.clock
        self._context = context
        self._lines = _WithoutLogs(lines)
        self._parser: Parser = jsonstream.objects
        if yamlstream.is_yaml(lines):
            self._parser = yamlstream.objects
        self._position = -1  # Of the current list in `listings`, during a pass.
        self._entries = 0  # How many objects and events the pass has read.
        self._has_untyped_object = False

        self._survey()
        if self._has_untyped_object and any(listing.item_type for listing in self.listings):
            # A list named its kind only after its items, which can be understood at a second try.
            self.listings = [Listing(listing.wrapper) for listing in self.listings]
            self._survey()
        mark_pages_incomplete(self.listings)
        share_snapshot_times(self.listings)

    @property
    def current_listing(self) -> Listing:
        """The list of the object that was read last."""
        return self.listings[self._position] if self._position >= 0 else Listing(None)

    def as_of(self, listing: Listing) -> int:
        """When a list was taken, or a watch ended. 0 if that is unknown."""
        return self._context.options.as_of or listing.newest or 0

    def each_object(
        self, read: Callable[[int, Node, Sighting], Iterable[T]]
    ) -> Iterator[T | Rejected]:
        """What `read` makes of each object, its line and its sighting, or a rejection of it."""

        def read_entry(line: int, found: Node) -> Iterable[T]:
            entry = self._entry(found)
            if entry.is_bookmark:
                return ()
            listing = self.current_listing
            sighting = in_snapshot(self.as_of(listing))
            if listing.watch.is_evident:
                newest = self._newest_in_watch(entry.api_object)
                written = self._plausible(api_objects.last_write(entry.api_object, self._clock))
                sighting = listing.watch.sighting(entry, newest, written, end=sighting.as_of)
            return read(line, entry.api_object, sighting)

        self._position, self._entries = -1, 0
        return each_object(self._lines, read_entry, self._begin_list, self._parser)

    def _survey(self) -> None:
        self._position, self._entries = -1, 0
        survey(self._lines, self._survey_object, self._begin_list, self._parser)
        for listing in self.listings:
            if listing.watch.is_evident:
                listing.newest = latest(listing.newest, listing.watch.newest)

    def _survey_object(self, found: Node) -> None:
        """Register the object, and add its kind, namespace and times to the list that it is in."""
        entry, listing = self._entry(found), self.current_listing
        if entry.is_bookmark:
            return
        api_object = entry.api_object
        if not _has_type(api_object):
            self._has_untyped_object = True
        kind = api_objects.kind_of(api_object)
        listing.kinds.add(kind)
        if kind in ("Pod", "Workload", "LocalQueue"):
            listing.namespaces.add(api_objects.namespace_of(api_object))
        self.cluster.register(api_object)
        if kind == "Node":
            listing.nodes.put(read_node(api_object, self._clock))
        times = api_objects.past_times(api_object, self._clock)
        listing.newest = latest(listing.newest, *map(self._plausible, times))
        if listing.wrapper is None or entry.event_type:
            listing.is_complete = False
            listing.watch.survey(entry, self._newest_in_watch(api_object))

    def _entry(self, found: Node) -> Entry:
        self._entries += 1
        entry = saved_watch.unwrapped(found, self._entries)
        return entry._replace(api_object=self._with_type(entry.api_object))

    def _newest_in_watch(self, api_object: Node) -> int | None:
        return latest(*map(self._plausible, saved_watch.times_in(api_object, self._clock)))

    def _plausible(self, time: int | None) -> int | None:
        return time if time and self._context.is_plausible(time) else None

    def _begin_list(self, wrapper: dict[str, Any] | None) -> None:
        """Move on to the next list. Objects that follow each other outside of any make one."""
        if self._position >= 0:
            if wrapper is None and self.current_listing.wrapper is None:
                return
            self.current_listing.nodes.forget_names()
        self._position += 1
        if self._position == len(self.listings):
            self.listings.append(Listing(wrapper))

    def _with_type(self, api_object: Node) -> Node:
        """The object with its kind and version, which a PodList gives only once for all."""
        if _has_type(api_object):
            return api_object
        members = {key: member.value for key, member in api_object.items() if member.value}
        return Node(self.current_listing.item_type | members)


def _has_type(api_object: Node) -> bool:
    return bool(api_object["kind"] and api_object["apiVersion"])
