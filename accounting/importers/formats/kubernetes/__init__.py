"""Snapshots of Pods, Nodes and Kueue Workloads, from `kubectl get -o json`."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from accounting.importers.formats.kubernetes import pods, workloads
from accounting.importers.formats.kubernetes.cluster import Cluster, kind_of
from accounting.importers.items import (
    Choices,
    Context,
    Format,
    Item,
    Origin,
    Skipped,
    Snapshot,
    Unreadable,
)
from accounting.importers.reading.node import Node, each_object, survey

_CHUNK = 2000
_ONLY_LOOKED_UP = ("Node", "LocalQueue", "ClusterQueue", "ResourceFlavor")


def recognises(lines: list[str], choices: Choices) -> bool:
    return bool(re.search(r'"apiVersion"\s*:\s*"(v1|kueue\.)', "".join(lines)))


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    if unknown := context.choices.mapping.keys() - {"username", "project", "resource_pool"}:
        raise Unreadable(f"--map takes username, project and resource_pool, not {min(unknown)}")
    cluster = Cluster(lines, context)
    survey(lines, cluster.look_at)
    yield Origin(None, cluster.newest)
    yield from cluster.capacity(context.as_of)

    def one(line: int, it: Node) -> Iterable[pods.Pod | workloads.Attempt | Item]:
        match kind_of(it):
            case "Pod":
                return [pods.read(line, it, cluster)]
            case "Workload":
                return [workloads.read(line, it, cluster)]
            case kind if kind in _ONLY_LOOKED_UP:
                cluster.check(it)
                return []
        return [Skipped("objects of other kinds")]

    found = each_object(lines, one)
    while chunk := list(islice(found, _CHUNK)):
        attempts = [it for it in chunk if isinstance(it, workloads.Attempt)]
        yield from workloads.settle(attempts, context)
        yield from pods.settle([it for it in chunk if isinstance(it, pods.Pod)], cluster, context)
        yield from (it for it in chunk if not isinstance(it, pods.Pod | workloads.Attempt))
    yield from _snapshots(cluster.scopes)
    yield from cluster.clock.notes()


def _snapshots(scopes: set[str]) -> Iterator[Snapshot]:
    """kubectl lists one namespace or all of them, so a file that shows two covers all."""
    if len({scope.partition("/")[2] for scope in scopes}) > 1:
        scopes = {scope.partition("/")[0] + "/" for scope in scopes}
    return map(Snapshot, sorted(scopes))


FORMAT = Format("kubernetes", recognises, read, frozenset({"map"}))
