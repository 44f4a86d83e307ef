"""Reads snapshots and saved watches of Pods, Nodes and Kueue Workloads.

`export` finds the file's objects, and `pods`, `workloads` and `nodes` read one each. An object
shows only the present, so `claims`, `attempts`, `reclaimed` and `resizes` fit it together with what
its other sightings left in the import state. Files may be imported in any order.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby

from accounting.fileio.json_node import Node
from accounting.fileio.problems import Note, UnreadableError
from accounting.fileio.yamlstream import is_yaml
from accounting.importers.formats.kubernetes import batches
from accounting.importers.formats.kubernetes.api_objects import kind_of
from accounting.importers.formats.kubernetes.batches import Parsed
from accounting.importers.formats.kubernetes.cluster import Cluster
from accounting.importers.formats.kubernetes.export import Export
from accounting.importers.formats.kubernetes.nodes import offers_of_list, read_node
from accounting.importers.formats.kubernetes.pods import read_pod
from accounting.importers.formats.kubernetes.sightings import Sighting
from accounting.importers.formats.kubernetes.workloads import read_workload
from accounting.importers.items import Context, Format, ImportOptions, Item, Skipped, SourceInfo
from accounting.wording import option

_MAPPABLE_FIELDS = {"username", "project", "resource_pool"}
_KINDS_TO_LOOK_UP = ("LocalQueue", "ClusterQueue", "ResourceFlavor")
_OTHER_KIND = Skipped("objects of other kinds")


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
    """Yield the items of each list or watch in the file. Files that were joined hold several."""
    mapping = context.options.mapping
    if fault := fault_in_mapping(mapping):
        raise UnreadableError(fault)
    export = Export(lines, context)
    cluster = export.cluster
    items_of = partial(batches.items_of, cluster=cluster, context=context)

    parsed = export.each_object(partial(_parse, export))
    for listing, members in groupby(parsed, key=lambda _: export.current_listing):
        yield SourceInfo(None, listing.newest)
        if not listing.watch.is_evident:
            yield from items_of(offers_of_list(listing.nodes, context.as_of))
        yield from items_of(members)
        yield from items_of(listing.watch.nodes.end_opening(context.as_of))
        yield from listing.complete_scopes()

    if any(listing.kinds & {"Pod", "Workload"} for listing in export.listings):
        yield from notes_on_missing_keys(mapping, cluster)
    yield from cluster.clock.notes()


def fault_in_mapping(mapping: Mapping[str, str]) -> str | None:
    """Why the user's mapping cannot apply to Kubernetes objects, if it cannot."""
    if unknown := mapping.keys() - _MAPPABLE_FIELDS:
        return f"{option('mapping')} takes username, project and resource_pool, not {min(unknown)}"
    return None


def notes_on_missing_keys(mapping: Mapping[str, str], cluster: Cluster) -> Iterator[Note]:
    """A warning for each key of the mapping that none of the objects so far has had."""
    for key in sorted(set(mapping.values()) - cluster.keys_found):
        yield Note(
            f"No object has the label or annotation {key!r}, which {option('mapping')} names."
        )


def _parse(export: Export, line: int, api_object: Node, sighting: Sighting) -> Iterator[Parsed]:
    cluster, kind = export.cluster, kind_of(api_object)
    if kind == "Pod":
        yield read_pod(line, api_object, cluster, sighting)
    elif kind == "Workload":
        yield read_workload(line, api_object, cluster, sighting)
    elif kind == "Node":
        node = read_node(api_object, cluster.clock)  # The survey passed over its faults.
        yield None
        if sighting.is_watched:
            yield from export.current_listing.watch.nodes.take(node, sighting)
    elif kind in _KINDS_TO_LOOK_UP:
        cluster.register(api_object)  # This too reports its faults.
        yield None
    else:
        yield _OTHER_KIND


FORMAT = Format("kubernetes", recognises, read, frozenset({"mapping"}))
