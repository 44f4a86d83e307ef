"""One list of objects, as from one `kubectl get`: its time, what it covers, and its capacity."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from accounting.importers.formats.kubernetes.api_objects import OTHER_KIND
from accounting.importers.formats.kubernetes.nodes import NodeSet
from accounting.importers.formats.kubernetes.saved_watch import SavedWatch
from accounting.importers.items import CompleteListing
from accounting.model.times import latest

_QUEUE_KINDS = {"LocalQueue", "ClusterQueue"}


class Listing:
    """One list of objects. Those that are in no list make one that is not complete."""

    def __init__(self, wrapper: dict[str, Any] | None) -> None:
        self.wrapper = wrapper  # The list's members other than its items.
        self.is_complete = wrapper is not None  # An object that it does not show is gone.
        self.newest: int | None = None  # Its latest time, which stands for when it was taken.
        self.kinds: set[str] = set()
        self.namespaces: set[str] = set()
        self.nodes = NodeSet()
        self.watch = SavedWatch()  # Objects that are in no list may turn out to be one.

    @property
    def item_type(self) -> dict[str, Any]:
        """The kind and version of its items, if it is a typed list such as a PodList."""
        wrapper = self.wrapper or {}
        kind = wrapper.get("kind")
        if not isinstance(kind, str) or not kind.endswith("List") or kind == "List":
            return {}
        return {"kind": kind.removesuffix("List"), "apiVersion": wrapper.get("apiVersion")}

    @property
    def is_continued(self) -> bool:
        """Whether it is a page of the API server's answer, and not the last."""
        metadata = (self.wrapper or {}).get("metadata")
        return isinstance(metadata, dict) and bool(metadata.get("continue"))

    def complete_scopes(self) -> Iterator[CompleteListing]:
        """The kinds and namespaces of which the list shows every object."""
        if not self.is_complete:
            return
        kinds = self.kinds & {"Pod", "Workload"}
        if self.kinds & _QUEUE_KINDS and self.kinds & {"Pod", "Node"}:
            kinds.add("Workload")  # Whoever asks for queues beside pods asks for Workloads too.
        # kubectl lists one namespace or all of them, so a list that shows two covers all.
        namespaces = self.namespaces if len(self.namespaces) < 2 else {""}
        for kind in sorted(kinds):
            for namespace in namespaces:
                yield CompleteListing(f"{kind}/{namespace}")


def mark_pages_incomplete(listings: list[Listing]) -> None:
    """Mark the pages of an answer that came in several, since none of them shows all objects."""
    for page, following in pairwise([*listings, Listing(None)]):
        if page.is_continued:
            page.is_complete = False
            following.is_complete = False


def share_snapshot_times(listings: list[Listing]) -> None:
    """Give one time to the typed lists of one snapshot, such as a dump's nodes and pods."""
    for snapshot in _snapshots([listing for listing in listings if listing.item_type]):
        newest = latest(*(listing.newest for listing in snapshot))
        for listing in snapshot:
            listing.newest = newest


def _snapshots(listings: list[Listing]) -> Iterator[list[Listing]]:
    """Group consecutive lists by snapshot.

    The next snapshot begins with a list that shows a kind and a namespace for the second time.
    """
    snapshot: list[Listing] = []
    already_shown: set[tuple[str, str]] = set()
    for listing in listings:
        shown = {
            (kind, namespace)
            for kind in listing.kinds - {OTHER_KIND}
            for namespace in listing.namespaces or {""}
        }
        if shown & already_shown and not snapshot[-1].is_continued:
            yield snapshot
            snapshot, already_shown = [], set()
        snapshot.append(listing)
        already_shown |= shown
    yield snapshot
