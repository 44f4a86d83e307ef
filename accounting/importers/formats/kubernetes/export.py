"""One file of Kubernetes objects: the lists in it, and which list each object is in."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from accounting.fileio import jsonstream, yamlstream
from accounting.fileio.json_node import Node, Parser, each_object, survey
from accounting.fileio.textfile import pieces_of
from accounting.importers.formats.kubernetes.cluster import Cluster
from accounting.importers.formats.kubernetes.listing import Listing, join_parts
from accounting.importers.items import Context, Rejected

T = TypeVar("T")


class _WithoutLogs:
    """The text, less the logs that `kubectl cluster-info dump` puts between its lists."""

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
    """Making one surveys the file. `listing` is that of the object which was read last."""

    def __init__(self, lines: Iterable[str], context: Context) -> None:
        self._lines = _WithoutLogs(lines)
        self._parser: Parser = jsonstream.objects
        if yamlstream.is_yaml(lines):
            self._parser = yamlstream.objects
        self.listings: list[Listing] = []
        self._number = -1
        self._met_untyped = False
        self.cluster = Cluster(lines, context)
        survey(self._lines, self._look_at, self._begin, self._parser)
        if self._met_untyped and any(listing.item_type for listing in self.listings):
            # A list named its kind only after its items, which can now be understood.
            self.listings = [Listing(listing.wrapper) for listing in self.listings]
            self._number = -1
            survey(self._lines, self._look_at, self._begin, self._parser)
        join_parts(self.listings)

    @property
    def listing(self) -> Listing:
        return self.listings[self._number] if self._number >= 0 else Listing(None)

    def each_object(self, read: Callable[[int, Node], Iterable[T]]) -> Iterator[T | Rejected]:
        def typed(line: int, resource: Node) -> Iterable[T]:
            return read(line, self._typed(resource))

        self._number = -1
        return each_object(self._lines, typed, self._begin, self._parser)

    def _begin(self, wrapper: dict[str, Any] | None) -> None:
        """Move on to the next list. Objects that follow each other outside of any make one."""
        if self._number >= 0:
            if wrapper is None and self.listing.wrapper is None:
                return
            self.listing.nodes.clear()
        self._number += 1
        if self._number == len(self.listings):
            self.listings.append(Listing(wrapper))

    def _look_at(self, resource: Node) -> None:
        resource = self._typed(resource)
        self._met_untyped |= not (resource["kind"] and resource["apiVersion"])
        self.cluster.look_at(resource, self.listing)

    def _typed(self, resource: Node) -> Node:
        """The object with its kind and version, which a PodList gives only once for all."""
        if resource["kind"] and resource["apiVersion"]:
            return resource
        own = {key: member.value for key, member in resource.items() if member.value}
        return Node(self.listing.item_type | own)
