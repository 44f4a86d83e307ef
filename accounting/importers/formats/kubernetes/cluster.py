"""What a file's Pods and Workloads look up in its other objects: hardware, queues and claims."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from accounting.fileio.json_node import Node
from accounting.importers.formats.kubernetes.api_objects import (
    claim_by_name,
    kind_of,
    namespace_of,
    owner_uids,
)
from accounting.importers.items import ImportOptions, checked_description
from accounting.importers.pod_resources import podspec
from accounting.importers.pod_resources.podspec import ExactAmounts, Hardware
from accounting.model.description import Description

_GENERATED_LABEL = re.compile(r"[/.-](uid|hash|index|pod-name|job-name)$")


class Cluster:
    """What one file, or a collector's watches, say about a cluster.

    Objects come in no order, so `register` is shown every one of them before any is read.
    """

    def __init__(self, lines: Iterable[str], options: ImportOptions) -> None:
        self.clock = options.time_parser(lines)
        self.keys_found: set[str] = set()  # Of the labels and annotations that gave a field.
        self.has_described_any = False
        self.claims: set[str] = set()  # The keys by which the file's Workloads claim pods.
        self._mapping = options.mapping
        self._node_hardware: dict[str, Hardware] = {}
        self._flavor_hardware: dict[str, Hardware] = {}
        # By namespace and then by LocalQueue, the ClusterQueue to which that leads.
        self._cluster_queues: defaultdict[str, dict[str, str]] = defaultdict(dict)
        # By ClusterQueue and then by resource, the flavors that can give it.
        self._flavors: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)

    def register(self, api_object: Node) -> None:
        """Keep what other objects look up in this one."""
        metadata, spec = api_object["metadata"], api_object["spec"]
        name, namespace = metadata["name"].text(), metadata["namespace"].text()
        match kind_of(api_object):
            case "Node":
                self._node_hardware[name] = podspec.hardware_in(metadata["labels"])
            case "Workload":
                self.claims.update(owner_uids(api_object), [claim_by_name(namespace, name)])
            case "LocalQueue":
                self._cluster_queues[namespace][name] = spec["clusterQueue"].text()
            case "ResourceFlavor":
                self._flavor_hardware[name] = podspec.hardware_in(spec["nodeLabels"])
            case "ClusterQueue":
                for group in spec["resourceGroups"]:
                    flavors = [flavor["name"].text() for flavor in group["flavors"]]
                    for resource in group["coveredResources"]:
                        self._flavors[name][resource.text()] = flavors

    def forget(self, kind: str, namespace: str, name: str) -> None:
        """Drop what `register` has kept of a Node, a queue or a flavor."""
        match kind:
            case "Node":
                self._node_hardware.pop(name, None)
            case "LocalQueue":
                self._cluster_queues[namespace].pop(name, None)
                if not self._cluster_queues[namespace]:
                    del self._cluster_queues[namespace]
            case "ResourceFlavor":
                self._flavor_hardware.pop(name, None)
            case "ClusterQueue":
                self._flavors.pop(name, None)

    def node_hardware(self, node: str) -> Hardware:
        return self._node_hardware.get(node, Hardware())

    def flavor_hardware(self, flavor: str) -> Hardware:
        return self._flavor_hardware.get(flavor, Hardware())

    def queue_hardware(self, cluster_queue: str, resource: str) -> Hardware:
        """The hardware that a ClusterQueue gives for a resource, if it has only one such flavor."""
        match self._flavors.get(cluster_queue, {}).get(resource):
            case [flavor]:
                return self.flavor_hardware(flavor)
        return Hardware()

    def cluster_queue(self, namespace: str, local_queue: str) -> str:
        """The ClusterQueue behind a LocalQueue. Empty if the file does not show it."""
        return self._cluster_queues.get(namespace, {}).get(local_queue, "")

    def describe(
        self,
        api_object: Node,
        amounts: ExactAmounts,
        *,
        pool: str,
        task_id: str | None,
        nodes: list[str] | None = None,
        templates: Sequence[Node] = (),
    ) -> Description:
        """The description of a Pod or a Workload.

        Its user, pool and project come from the labels or annotations that the user's mapping
        names, on the object or else on its pod `templates`. Failing that, they are the label
        `user`, `pool` and the namespace.
        """
        metadata, mapping = api_object["metadata"], self._mapping
        namespace = namespace_of(api_object)
        places = [metadata, *(template["metadata"] for template in templates)]
        labels = metadata["labels"].items()
        self.has_described_any = True
        return checked_description(
            amounts,
            task_id=task_id,
            nodes=nodes,
            username=self._label_or_annotation(places, mapping.get("username", "user")),
            resource_pool=self._label_or_annotation(places, mapping.get("resource_pool")) or pool,
            project=self._label_or_annotation(places, mapping.get("project")) or namespace,
            name=f"{namespace}/{metadata['name'].text()}",
            labels={key: value.text() for key, value in labels if not _is_generated(key)} or None,
        )

    def _label_or_annotation(self, places: list[Node], key: str | None) -> str | None:
        """The first value that one of these `metadata` members has for the key."""
        if not key:
            return None
        for metadata in places:
            for section in ("labels", "annotations"):
                if value := metadata[section][key].text():
                    self.keys_found.add(key)
                    return value
        return None


def _is_generated(label: str) -> bool:
    """Whether a controller makes this label's value up, so that nobody would group by it."""
    return _GENERATED_LABEL.search(f"/{label}") is not None
