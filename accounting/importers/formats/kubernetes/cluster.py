"""What one file says about its cluster, and what its pods and workloads have in common."""

import re
from collections.abc import Iterable
from typing import Any

from accounting.fileio.json_node import Node
from accounting.importers.formats.kubernetes.listing import Listing
from accounting.importers.items import Context, checked_description
from accounting.importers.pod_resources import podspec
from accounting.importers.pod_resources.podspec import Hardware
from accounting.model.text import checked_text, optional_text

_TIME_KEYS = (
    *("creationTimestamp", "lastTransitionTime", "startTime", "startedAt", "finishedAt"),
    *("lastHeartbeatTime", "lastProbeTime", "lastUpdateTime"),
)
_GENERATED = re.compile(r"[/.-](uid|hash|index|pod-name|job-name)$")


def kind_of(it: Node) -> str:
    kind = it["kind"].required_text()
    ours = kind in ("Pod", "Node") or it["apiVersion"].text().startswith("kueue.")
    return kind if ours else "other"


def namespace_of(it: Node) -> str:
    return checked_text(it["metadata"]["namespace"].text() or "default", "the namespace", 200)


def scope_of(it: Node) -> str:
    return f"{kind_of(it)}/{namespace_of(it)}"


def condition(it: Node, kind: str, status: str | None = "True") -> Node:
    for each in it["status"]["conditions"]:
        if each["type"].text() == kind and status in (None, each["status"].text().title()):
            return each
    return Node(None)


def reason_in(found: Node) -> str | None:
    text = ": ".join(filter(None, (found["reason"].text(), found["message"].text())))
    return optional_text(text[:1000], "the reason", 1000)


def owners_of(it: Node) -> list[str]:
    """Their uids, with that of the controller first."""
    owners = sorted(it["metadata"]["ownerReferences"], key=lambda each: not each["controller"])
    return [each["uid"].required_text()[:100] for each in owners]


def claim_by_name(namespace: str, name: str) -> str:
    return f"{namespace}/{name}"[:400]


class Cluster:
    """`look_at` is shown every object before any is read, as they come in no order."""

    def __init__(self, lines: Iterable[str], context: Context) -> None:
        self.clock = context.options.time_parser(lines)
        self.keys_found: set[str] = set()  # Those of labels and annotations that gave a field.
        self.claims: set[str] = set()
        self.node_hardware: dict[str, Hardware] = {}
        self.flavor_hardware: dict[str, Hardware] = {}
        self.cluster_queues: dict[tuple[str, str], str] = {}
        self.queue_flavors: dict[tuple[str, str], list[str]] = {}
        self._context = context

    def look_at(self, it: Node, listing: Listing) -> None:
        kind = kind_of(it)
        listing.kinds.add(kind)
        if kind in ("Pod", "Workload", "LocalQueue"):
            listing.namespaces.add(namespace_of(it))
        self.check(it, listing)
        stack: list[Any] = [it["status"].value, it["metadata"].value]
        while stack:
            value = stack.pop()
            if isinstance(value, dict):
                for at in (Node(value)[key].time(self.clock) for key in _TIME_KEYS if key in value):
                    if at and self._context.is_plausible(at):
                        listing.newest = max(at, listing.newest or 0)
                value = [own for key, own in value.items() if key not in ("labels", "annotations")]
            stack += value if isinstance(value, list) else ()

    def check(self, it: Node, listing: Listing | None = None) -> None:
        """Take in what other objects look up."""
        metadata, spec = it["metadata"], it["spec"]
        name, namespace = metadata["name"].text(), metadata["namespace"].text()
        match kind_of(it):
            case "Node":
                hardware = self.node_hardware[name] = podspec.hardware_in(metadata["labels"])
                offered = podspec.amounts_in(it["status"]["allocatable"])
                offered.pop("pods", None)
                amounts = podspec.named(offered, hardware)
                checked_description(amounts)
                since = metadata["creationTimestamp"].time(self.clock) or 0
                if listing:
                    listing.add_node(name, since, amounts)
            case "Workload":
                self.claims.update(owners_of(it), [claim_by_name(namespace, name)])
            case "LocalQueue":
                self.cluster_queues[namespace, name] = spec["clusterQueue"].text()
            case "ResourceFlavor":
                self.flavor_hardware[name] = podspec.hardware_in(spec["nodeLabels"])
            case "ClusterQueue":
                for group in spec["resourceGroups"]:
                    flavors = [flavor["name"].text() for flavor in group["flavors"]]
                    for resource in group["coveredResources"]:
                        self.queue_flavors[name, resource.text()] = flavors

    def owner(self, it: Node, pool: str, templates: Iterable[Node] = ()) -> dict[str, object]:
        """The fields of a description that come from an object's metadata."""
        metadata, mapping = it["metadata"], self._context.options.mapping
        namespace = namespace_of(it)
        places = [metadata, *(template["metadata"] for template in templates)]

        def marked(key: str | None) -> str | None:
            found = (
                at[kind][key].text() for at in places for kind in ("labels", "annotations") if key
            )
            value = next(filter(None, found), None)
            self.keys_found.update([key] if key and value else ())
            return value

        labels = metadata["labels"].items()
        return {
            "username": marked(mapping.get("username", "user")),
            "resource_pool": marked(mapping.get("resource_pool")) or pool,
            "project": marked(mapping.get("project")) or namespace,
            "name": f"{namespace}/{metadata['name'].text()}",
            "labels": {k: v.text() for k, v in labels if not _GENERATED.search(f"/{k}")} or None,
        }
