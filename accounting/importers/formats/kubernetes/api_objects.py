"""Reads the members that all Kubernetes objects have: kind, namespace, owners and conditions."""

from collections.abc import Iterator
from typing import Any

from accounting.fileio.json_node import Node
from accounting.fileio.time_parser import TimeParser
from accounting.model.text import checked_text, optional_text
from accounting.model.times import latest

OTHER_KIND = "other"
MAX_CLAIM = 400

# The members that hold times of the past. `deletionTimestamp` is a deadline, and is not among them.
_TIME_KEYS = (
    "creationTimestamp",
    "lastTransitionTime",
    "startTime",
    "startedAt",
    "finishedAt",
    "lastHeartbeatTime",
    "lastProbeTime",
    "lastUpdateTime",
)
_MAX_VERSION_DIGITS = 18  # So that it fits a value of the import state.


def kind_of(api_object: Node) -> str:
    """The object's kind if it is a Pod, a Node or one of Kueue's, and otherwise `OTHER_KIND`."""
    kind = api_object["kind"].required_text()
    if kind in ("Pod", "Node") or api_object["apiVersion"].text().startswith("kueue."):
        return kind
    return OTHER_KIND


def uid_of(api_object: Node) -> str:
    return checked_text(api_object["metadata"]["uid"].required_text(), "metadata.uid", 100)


def namespace_of(api_object: Node) -> str:
    namespace = api_object["metadata"]["namespace"].text() or "default"
    return checked_text(namespace, "the namespace", 200)


def scope_of(api_object: Node) -> str:
    """The scope whose complete listings show the object for as long as it exists."""
    return f"{kind_of(api_object)}/{namespace_of(api_object)}"


def owner_uids(api_object: Node) -> list[str]:
    """The uids of the object's owners, with that of its controller first."""
    owners = api_object["metadata"]["ownerReferences"]
    controller_first = sorted(owners, key=lambda owner: not owner["controller"])
    return [owner["uid"].required_text()[:100] for owner in controller_first]


def claim_by_name(namespace: str, name: str) -> str:
    """The key by which a Workload claims the pods that name it."""
    return f"{namespace}/{name}"[:MAX_CLAIM]


def version_of(api_object: Node) -> int:
    """The object's `resourceVersion`, which grows with each change. 0 if it gives none."""
    text = api_object["metadata"]["resourceVersion"].text()
    if text.isascii() and text.isdigit() and len(text) <= _MAX_VERSION_DIGITS:
        return int(text)
    return 0


def last_write(api_object: Node, clock: TimeParser) -> int | None:
    """When a client last set one of the object's fields, by its `managedFields`."""
    writes = api_object["metadata"]["managedFields"]
    return latest(*(write["time"].time(clock) for write in writes))


def deletion_time(api_object: Node, clock: TimeParser) -> int | None:
    """When the object's deletion took effect. While a grace period runs, it has not."""
    metadata = api_object["metadata"]
    if metadata["deletionGracePeriodSeconds"].text() != "0":
        return None
    return metadata["deletionTimestamp"].time(clock)


def condition(api_object: Node, kind: str, status: str | None = "True") -> Node:
    """The object's condition of this type and status, or an empty node. `None` is any status."""
    for candidate in api_object["status"]["conditions"]:
        if candidate["type"].text() != kind:
            continue
        if status in (None, candidate["status"].text().title()):
            return candidate
    return Node(None)


def waiting_reason(api_object: Node, kind: str) -> str | None:
    """The reason and the message with which the condition of this type is false, if it is."""
    unmet = condition(api_object, kind, "False")
    text = ": ".join(filter(None, (unmet["reason"].text(), unmet["message"].text())))
    return optional_text(text[:1000], "the reason", 1000)


def past_times(api_object: Node, clock: TimeParser) -> Iterator[int]:
    """The times in the object that had come by when it was read."""
    for member in _time_members(api_object):
        if time := member.time(clock):
            yield time


def _time_members(api_object: Node) -> Iterator[Node]:
    """Every time at any depth of the object's status and metadata, but for users' own text."""
    unvisited: list[Any] = [api_object["status"].value, api_object["metadata"].value]
    while unvisited:
        value = unvisited.pop()
        if isinstance(value, list):
            unvisited += value
        elif isinstance(value, dict):
            yield from (Node(value)[key] for key in _TIME_KEYS if key in value)
            for key, member in value.items():
                if key not in ("labels", "annotations"):
                    unvisited.append(member)
