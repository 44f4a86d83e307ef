"""The keyword arguments of `Ledger.collect_kubernetes`."""

import os
import threading
from collections.abc import Mapping
from typing import TypedDict


class KubernetesOptions(TypedDict, total=False):
    """Which cluster to watch, how to store it, and when to stop. Each may be left out."""

    source: str | None
    """The cluster's name in the ledger. The default is "kubernetes", as for an import."""
    kubeconfig: str | os.PathLike[str] | None
    """The default is `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account."""
    context: str | None
    """One of the kubeconfig's contexts, in place of its current one."""
    mapping: Mapping[str, str] | None
    """The label or annotation that gives `username`, `project` or `resource_pool`."""
    slots: str | None
    """The resource to bill. The default is `cpu`."""
    stop: threading.Event | None
    """Once this is set, the call stores what it has read, and returns."""
