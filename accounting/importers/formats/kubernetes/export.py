"""One file of Kubernetes objects: the lists in it, and which list each object is in."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from accounting.fileio import jsonstream, yamlstream
from accounting.fileio.json_node import Node, Parser, each_object, survey
from accounting.fileio.problems import Rejected
from accounting.fileio.textfile import pieces_of
from accounting.importers.formats.kubernetes.cluster import Cluster
from accounting.importers.formats.kubernetes.listing import (
    Listing,
    mark_pages_incomplete,
    share_snapshot_times,
)
from accounting.importers.items import Context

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
        self.cluster = Cluster(lines, context)
        self._lines = _WithoutLogs(lines)
        self._parser: Parser = jsonstream.objects
        if yamlstream.is_yaml(lines):
            self._parser = yamlstream.objects
        self._position = -1  # Of the current list in `listings`, during a pass.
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

    def each_object(self, read: Callable[[int, Node], Iterable[T]]) -> Iterator[T | Rejected]:
        """What `read` makes of each object and its line, or a rejection of the object."""

        def read_with_type(line: int, api_object: Node) -> Iterable[T]:
            return read(line, self._with_type(api_object))

        self._position = -1
        return each_object(self._lines, read_with_type, self._begin_list, self._parser)

    def _survey(self) -> None:
        self._position = -1
        survey(self._lines, self._survey_object, self._begin_list, self._parser)

    def _survey_object(self, api_object: Node) -> None:
        api_object = self._with_type(api_object)
        if not _has_type(api_object):
            self._has_untyped_object = True
        self.cluster.survey(api_object, self.current_listing)

    def _begin_list(self, wrapper: dict[str, Any] | None) -> None:
        """Move on to the next list. Objects that follow each other outside of any make one."""
        if self._position >= 0:
            if wrapper is None and self.current_listing.wrapper is None:
                return
            self.current_listing.forget_node_names()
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
