"""Reads snapshots of Pods, Nodes and Kueue Workloads, from kubectl or the API server.

`export` finds the file's objects, and `pods` and `workloads` read one each. A snapshot shows only
the present, so `claims`, `attempts` and `reclaimed` fit it together with what the source's other
snapshots left in the import state. Snapshots may be imported in any order.
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby, islice

from accounting.fileio.json_node import Node
from accounting.fileio.problems import Note, Rejected, UnreadableError
from accounting.fileio.yamlstream import is_yaml
from accounting.importers.formats.kubernetes import attempts, claims
from accounting.importers.formats.kubernetes.api_objects import kind_of
from accounting.importers.formats.kubernetes.cluster import Cluster
from accounting.importers.formats.kubernetes.export import Export
from accounting.importers.formats.kubernetes.pods import Pod, read_pod
from accounting.importers.formats.kubernetes.workloads import Workload, read_workload
from accounting.importers.items import Context, Format, ImportOptions, Item, Skipped, SourceInfo
from accounting.wording import option

_BATCH = 2000  # How many objects share one look-up of the import state.
_MAPPABLE_FIELDS = {"username", "project", "resource_pool"}
_KINDS_TO_LOOK_UP = ("Node", "LocalQueue", "ClusterQueue", "ResourceFlavor")
_OTHER_KIND = Skipped("objects of other kinds")

# What one object comes to. `None` stands for one that others only look up, such as a Node.
_Parsed = Pod | Workload | Skipped | None


def recognises(lines: list[str], options: ImportOptions) -> bool:
    """Whether a file that begins with these lines holds Kubernetes objects."""
    head = "".join(lines)
    if is_yaml(lines):
        return re.search(r"\b(apiVersion|creationTimestamp)[\"']?:", head) is not None
    if re.search(r'"apiVersion"\s*:\s*"(v1|kueue\.)', head):
        return True
    # A long list may name its version only after its items.
    return re.search(r'"items"\s*:\s*\[', head) is not None and '"creationTimestamp"' in head


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    """Yield the items of each list in the file. Files that were joined hold several."""
    mapping = context.options.mapping
    if unknown := mapping.keys() - _MAPPABLE_FIELDS:
        raise UnreadableError(
            f"{option('mapping')} takes username, project and resource_pool, not {min(unknown)}"
        )
    export = Export(lines, context)
    cluster = export.cluster

    parsed = export.each_object(partial(_parse, cluster))
    for listing, members in groupby(parsed, key=lambda _: export.current_listing):
        yield SourceInfo(None, listing.newest)
        yield from listing.capacity(context.as_of)
        while batch := list(islice(members, _BATCH)):
            yield from _items_of(batch, cluster, context)
        yield from listing.complete_scopes()

    if any(listing.kinds & {"Pod", "Workload"} for listing in export.listings):
        for key in sorted(set(mapping.values()) - cluster.keys_found):
            yield Note(
                f"No object has the label or annotation {key!r}, which {option('mapping')} names."
            )
    yield from cluster.clock.notes()


def _parse(cluster: Cluster, line: int, api_object: Node) -> list[_Parsed]:
    kind = kind_of(api_object)
    if kind == "Pod":
        return [read_pod(line, api_object, cluster)]
    if kind == "Workload":
        return [read_workload(line, api_object, cluster)]
    if kind in _KINDS_TO_LOOK_UP:
        cluster.register(api_object)  # The survey passed over its faults, and this reports them.
        return [None]
    return [_OTHER_KIND]


def _items_of(
    batch: list[_Parsed | Rejected], cluster: Cluster, context: Context
) -> Iterator[Item]:
    pods = [parsed for parsed in batch if isinstance(parsed, Pod)]
    workloads = [parsed for parsed in batch if isinstance(parsed, Workload)]
    yield from attempts.items_of(workloads, pods, context)
    yield from claims.claim_pods(workloads, context)
    yield from claims.unclaimed_pods(pods, cluster, context)
    yield from (parsed for parsed in batch if isinstance(parsed, Rejected | Skipped))


FORMAT = Format("kubernetes", recognises, read, frozenset({"mapping"}))
