"""The kinds of object that the collector watches."""

from typing import NamedTuple

KUEUE_GROUP = "kueue.x-k8s.io"
KUEUE_VERSIONS = ("v1beta2", "v1beta1")  # The first that a cluster serves is used.


class Kind(NamedTuple):
    """One kind of object."""

    name: str
    plural: str
    is_kueues: bool  # If so, a cluster need not have it.

    @property
    def scope(self) -> str:
        """The scope of all its allocations, in any namespace."""
        return f"{self.name}/"


PODS = Kind("Pod", "pods", is_kueues=False)
NODES = Kind("Node", "nodes", is_kueues=False)
WORKLOADS = Kind("Workload", "workloads", is_kueues=True)
# What a Workload looks up, to find its pool and the models of its devices.
QUEUES_AND_FLAVORS = (
    Kind("LocalQueue", "localqueues", is_kueues=True),
    Kind("ClusterQueue", "clusterqueues", is_kueues=True),
    Kind("ResourceFlavor", "resourceflavors", is_kueues=True),
)
