"""What a Kubernetes pod asks for, and the ledger's names for those resources."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from fractions import Fraction

from accounting.importers.reading.node import Node
from accounting.importers.reading.quantities import GIB

Amounts = dict[str, Fraction]

_DEVICES = {"nvidia.com/gpu": "gpu", "amd.com/gpu": "gpu", "google.com/tpu": "tpu"}
_MODEL_LABELS = {
    "gpu": ("nvidia.com/gpu.product", "cloud.google.com/gke-accelerator"),
    "tpu": ("cloud.google.com/gke-tpu-accelerator",),
}
_MIG = "nvidia.com/mig-"


def amounts_in(node: Node) -> Amounts:
    return {name: value.quantity() for name, value in node.items()}


def added(*parts: Amounts) -> Amounts:
    total: defaultdict[str, Fraction] = defaultdict(Fraction)
    for part in parts:
        for name, amount in part.items():
            total[name] += amount
    return dict(total)


def requests(spec: Node) -> Amounts:
    """The effective request, which is what the scheduler reserves."""

    def own(container: Node) -> Amounts:
        resources = container["resources"]
        return amounts_in(resources["limits"]) | amounts_in(resources["requests"])

    sidecars: Amounts = {}
    stages = []
    for container in spec["initContainers"]:
        if container["restartPolicy"].text() == "Always":
            sidecars = added(sidecars, own(container))
        else:
            stages.append(added(sidecars, own(container)))
    peak = added(sidecars, *map(own, spec["containers"]))
    for stage in stages:
        peak |= {name: amount for name, amount in stage.items() if amount > peak.get(name, 0)}
    return added(peak | amounts_in(spec["resources"]["requests"]), amounts_in(spec["overhead"]))


def models_in(labels: Node) -> dict[str, str]:
    """The model of each kind of device that these node labels name."""
    found = {
        device: next(filter(None, (labels[key].text() for key in keys)), "").lower()
        for device, keys in _MODEL_LABELS.items()
    }
    return {device: model for device, model in found.items() if model}


def named(amounts: Amounts, models: Iterable[Mapping[str, str]] = ()) -> Amounts:
    """In the ledger's names and units. The first of `models` to know a device gives its model."""
    models, parts = list(models), []
    for name, amount in amounts.items():
        if device := _DEVICES.get(name):
            model = next((it[device] for it in models if device in it), None)
            names = [device, f"{device}:{model}"] if model else [device]
        elif name.startswith(_MIG):
            names = ["mig", f"mig:{name.removeprefix(_MIG)}"]
        else:
            names = [name.lower()]
        in_bytes = name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")
        parts.append(dict.fromkeys(names, amount / GIB if in_bytes else amount) if amount else {})
    return added(*parts)
