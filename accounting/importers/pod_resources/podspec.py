"""What a Kubernetes pod asks for, and the ledger's names for those resources."""

from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.fileio.quantities import GIB
from accounting.importers.pod_resources import gpu_shares

Amounts = dict[str, Fraction]

_DEVICES = {"nvidia.com/gpu": "gpu", "amd.com/gpu": "gpu", "google.com/tpu": "tpu"}
_MODEL_LABELS = {
    "gpu": ("nvidia.com/gpu.product", "cloud.google.com/gke-accelerator"),
    "tpu": ("cloud.google.com/gke-tpu-accelerator",),
}
MIG = "nvidia.com/mig-"
_CLAIMS = "Allocations that claim devices through resourceClaims, which are not counted: {}."


class Hardware(NamedTuple):
    """What is known of the devices where a pod runs."""

    models: Mapping[str, str] = {}  # By the kind of device.
    card_size: Fraction | None = None  # The memory of one GPU, in MiB.


class Demand(NamedTuple):
    """What a pod asks for, by Kubernetes' names, and a warning for what could not be counted."""

    amounts: Amounts
    warnings: list[str]


def amounts_in(node: Node) -> Amounts:
    return {name: value.quantity() for name, value in node.items()}


def added(*parts: Amounts) -> Amounts:
    total: defaultdict[str, Fraction] = defaultdict(Fraction)
    for part in parts:
        for name, amount in part.items():
            total[name] += amount
    return dict(total)


def times(amounts: Amounts, factor: int | Fraction) -> Amounts:
    return {name: amount * factor for name, amount in amounts.items()}


def demand(pod: Node, card_size: Fraction | None, aliases: Mapping[str, str] = {}) -> Demand:
    """The effective request of a pod or its template, which is what the scheduler reserves.

    `card_size` is the memory of one GPU where it runs, in MiB. `aliases` renames resources.
    """
    spec = pod["spec"]
    warnings = {_CLAIMS} if spec["resourceClaims"] else set()

    def own(container: Node) -> Amounts:
        resources = container["resources"]
        given = amounts_in(resources["limits"]) | amounts_in(resources["requests"])
        amounts = {aliases.get(name, name): amount for name, amount in given.items()}
        share = gpu_shares.under_hami(amounts, card_size)
        warnings.update(share.warnings)
        return amounts | share.amounts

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
    amounts = added(peak | amounts_in(spec["resources"]["requests"]), amounts_in(spec["overhead"]))
    if not amounts.get(gpu_shares.GPU):
        share = gpu_shares.under_kai(pod["metadata"]["annotations"], card_size)
        warnings.update(share.warnings)
        amounts |= share.amounts
    return Demand(amounts, sorted(warnings))


def hardware_in(labels: Node) -> Hardware:
    """What these labels of a node, or a selector of them, say about its devices."""
    found = {
        device: next(filter(None, (labels[key].text() for key in keys)), "").lower()
        for device, keys in _MODEL_LABELS.items()
    }
    models = {device: model for device, model in found.items() if model}
    return Hardware(models, gpu_shares.positive(labels["nvidia.com/gpu.memory"]))


def first_known(*guesses: Hardware) -> Hardware:
    """Each fact from the first of these that has it."""
    models: dict[str, str] = {}
    for guess in reversed(guesses):
        models |= guess.models
    return Hardware(models, next((guess.card_size for guess in guesses if guess.card_size), None))


def named(amounts: Amounts, hardware: Hardware) -> Amounts:
    """The amounts in the ledger's names and units, with the models of their devices."""
    parts = []
    for name, amount in amounts.items():
        if device := _DEVICES.get(name):
            model = hardware.models.get(device)
            names = [device, f"{device}:{model}"] if model else [device]
        elif name.startswith(MIG):
            names = ["mig", f"mig:{name.removeprefix(MIG)}"]
        else:
            names = [name.lower()]
        in_bytes = name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")
        parts.append(dict.fromkeys(names, amount / GIB if in_bytes else amount) if amount else {})
    return added(*parts)
