"""Ray's nodes, and the capacity that they add up to over time."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.ray.rows import amounts_in
from accounting.importers.items import checked_description
from accounting.importers.pod_resources.podspec import ExactAmounts, multiplied, total
from accounting.model.allocation import Capacity


class RayNode(NamedTuple):
    """One machine of the cluster."""

    start: int  # 0 if it is unknown.
    end: int | None
    amounts: ExactAmounts


class _CapacityChange(NamedTuple):
    """What a node adds to the cluster's capacity as it joins, or takes away as it leaves."""

    time: int
    amounts: ExactAmounts  # They are negative where a node leaves.


def read_node(row: Node, clock: TimeParser) -> RayNode:
    start = row["start_time_ms"].time(clock)
    end = row["end_time_ms"].time(clock)
    amounts = amounts_in(row["resources_total"])
    checked_description(amounts)  # Rejects a node whose amounts could not be stored.
    return RayNode(start=start or 0, end=end, amounts=amounts)


def capacity(nodes: list[RayNode]) -> Iterator[Capacity]:
    """The cluster's capacity from each time at which a node joined or left."""
    changes = [_CapacityChange(node.start, node.amounts) for node in nodes]
    for node in nodes:
        if node.end and node.end >= node.start:
            changes.append(_CapacityChange(node.end, multiplied(node.amounts, -1)))
    changes.sort(key=lambda change: change.time)

    amounts: ExactAmounts = {}
    for time, simultaneous in groupby(changes, key=lambda change: change.time):
        amounts = total(amounts, *(change.amounts for change in simultaneous))
        checked = checked_description(amounts)
        yield Capacity(
            resource_pool=None,
            since=time or None,
            slots=checked.slots or 0,
            resources=checked.resources,
        )
