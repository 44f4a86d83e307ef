"""Snapshots of Pods, Nodes and Kueue Workloads, from kubectl or the API server."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from accounting.fileio.json_node import Node
from accounting.fileio.yamlstream import is_yaml
from accounting.importers.formats.kubernetes import attempts, pods, workloads
from accounting.importers.formats.kubernetes.cluster import Cluster, kind_of
from accounting.importers.formats.kubernetes.export import Export
from accounting.importers.items import (
    Context,
    Format,
    ImportOptions,
    Item,
    Note,
    Rejected,
    Skipped,
    SourceInfo,
    UnreadableError,
)

_CHUNK = 2000
_ONLY_LOOKED_UP = ("Node", "LocalQueue", "ClusterQueue", "ResourceFlavor")
_OTHER = Skipped("objects of other kinds")

_Found = pods.Pod | workloads.Workload | Skipped


def recognises(lines: list[str], options: ImportOptions) -> bool:
    head = "".join(lines)
    if is_yaml(lines):
        return bool(re.search(r"\b(apiVersion|creationTimestamp)[\"']?:", head))
    # A long list may name its version only after its items.
    is_a_list = re.search(r'"items"\s*:\s*\[', head) and '"creationTimestamp"' in head
    return bool(is_a_list or re.search(r'"apiVersion"\s*:\s*"(v1|kueue\.)', head))


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    if unknown := context.options.mapping.keys() - {"username", "project", "resource_pool"}:
        raise UnreadableError(
            f"--map takes username, project and resource_pool, not {min(unknown)}"
        )
    export = Export(lines, context)
    cluster = export.cluster

    def one(line: int, resource: Node) -> list[_Found | None]:
        match kind_of(resource):
            case "Pod":
                return [pods.read(line, resource, cluster)]
            case "Workload":
                return [workloads.read(line, resource, cluster)]
            case kind if kind in _ONLY_LOOKED_UP:
                cluster.check(resource)
                return [None]
        return [_OTHER]

    # Files that were joined hold a list for each snapshot.
    for listing, own in groupby(export.each_object(one), lambda _: export.listing):
        yield SourceInfo(None, listing.newest)
        yield from listing.capacity(context.as_of)
        while chunk := list(islice(own, _CHUNK)):
            yield from _settled(chunk, cluster, context)
        yield from listing.snapshots()
    if any(listing.kinds & {"Pod", "Workload"} for listing in export.listings):
        for key in sorted(set(context.options.mapping.values()) - cluster.keys_found):
            yield Note(f"No object has the label or annotation {key!r}, which --map names.")
    yield from cluster.clock.notes()


def _settled(
    chunk: list[_Found | Rejected | None], cluster: Cluster, context: Context
) -> Iterator[Item]:
    own_pods = [found for found in chunk if isinstance(found, pods.Pod)]
    own_workloads = [found for found in chunk if isinstance(found, workloads.Workload)]
    yield from attempts.settle(own_workloads, own_pods, context)
    yield from workloads.replace_pods(own_workloads, context)
    yield from pods.settle(own_pods, cluster, context)
    yield from (found for found in chunk if isinstance(found, Rejected | Skipped))


FORMAT = Format("kubernetes", recognises, read, frozenset({"mapping"}))
