"""Snapshots of Pods, Nodes and Kueue Workloads, from `kubectl get -o json`."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

from accounting.importers.formats.kubernetes import pods, workloads
from accounting.importers.formats.kubernetes.cluster import Cluster, kind_of
from accounting.importers.formats.kubernetes.listing import Listing
from accounting.importers.items import (
    Choices,
    Context,
    Format,
    Item,
    Note,
    Origin,
    Rejected,
    Skipped,
    Unreadable,
)
from accounting.importers.reading.node import Node, each_object, survey

_CHUNK = 2000
_ONLY_LOOKED_UP = ("Node", "LocalQueue", "ClusterQueue", "ResourceFlavor")
_OTHER = Skipped("objects of other kinds")


class _Aside(NamedTuple):
    """An object that is no allocation."""

    line: int
    skipped: bool


_Found = pods.Pod | workloads.Attempt | _Aside


def recognises(lines: list[str], choices: Choices) -> bool:
    return bool(re.search(r'"apiVersion"\s*:\s*"(v1|kueue\.)', "".join(lines)))


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    if unknown := context.choices.mapping.keys() - {"username", "project", "resource_pool"}:
        raise Unreadable(f"--map takes username, project and resource_pool, not {min(unknown)}")
    cluster = Cluster(lines, context)
    survey(lines, cluster.look_at, cluster.begin)

    def one(line: int, it: Node) -> list[_Found]:
        match kind_of(it):
            case "Pod":
                return [pods.read(line, it, cluster)]
            case "Workload":
                return [workloads.read(line, it, cluster)]
            case kind if kind in _ONLY_LOOKED_UP:
                cluster.check(it)
                return [_Aside(line, skipped=False)]
        return [_Aside(line, skipped=True)]

    # Files that were joined hold a list for each snapshot.
    listings, found = cluster.listings, each_object(lines, one)
    starts = [listing.line for listing in listings]
    for number, own in groupby(found, lambda it: bisect_right(starts, it.line) - 1):
        listing = listings[number] if number >= 0 else Listing(0, complete=False)
        yield Origin(None, listing.newest)
        yield from listing.capacity(context.as_of)
        while chunk := list(islice(own, _CHUNK)):
            yield from _settled(chunk, cluster, context)
        yield from listing.snapshots()
    if any(listing.kinds & {"Pod", "Workload"} for listing in listings):
        for key in sorted(set(context.choices.mapping.values()) - cluster.keys_found):
            yield Note(f"No object has the label or annotation {key!r}, which --map names.")
    yield from cluster.clock.notes()


def _settled(chunk: list[_Found | Rejected], cluster: Cluster, context: Context) -> Iterator[Item]:
    attempts = [it for it in chunk if isinstance(it, workloads.Attempt)]
    yield from workloads.settle(attempts, context)
    yield from pods.settle([it for it in chunk if isinstance(it, pods.Pod)], cluster, context)
    yield from (it for it in chunk if isinstance(it, Rejected))
    yield from (_OTHER for it in chunk if isinstance(it, _Aside) and it.skipped)


FORMAT = Format("kubernetes", recognises, read, frozenset({"map"}))
