"""What a Kubernetes pod asks for, and the ledger's names and units for those resources."""

from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.fileio.quantities import GIB
from accounting.importers.pod_resources import gpu_shares

ExactAmounts = dict[str, Fraction]  # By the name of the resource.

MIG_PREFIX = "nvidia.com/mig-"  # A slice of a GPU is this and its profile.
RESIZABLE = ("cpu", "memory")  # What can change while a pod runs.

_DEVICES = {"nvidia.com/gpu": "gpu", "amd.com/gpu": "gpu", "google.com/tpu": "tpu"}
# For each kind of device, the labels of a node that may name its model, best first.
_MODEL_LABELS = {
    "gpu": ("nvidia.com/gpu.product", "cloud.google.com/gke-accelerator"),
    "tpu": ("cloud.google.com/gke-tpu-accelerator",),
}
_CLAIMS = "Allocations that claim devices through resourceClaims, which are not counted: {}."


class Hardware(NamedTuple):
    """What is known of the devices where a pod runs."""

    models: Mapping[str, str] = {}  # By the kind of device.
    card_size: Fraction | None = None  # The memory of one GPU, in MiB.


class PodDemand(NamedTuple):
    """What a pod asks for, and warnings of what could not be counted."""

    amounts: ExactAmounts
    warnings: list[str]


def amounts_in(quantities: Node) -> ExactAmounts:
    """The amounts of an object such as a container's `requests`."""
    return {name: value.quantity() for name, value in quantities.items()}


def total(*parts: ExactAmounts) -> ExactAmounts:
    """The sum, resource by resource."""
    sums: defaultdict[str, Fraction] = defaultdict(Fraction)
    for part in parts:
        for name, amount in part.items():
            sums[name] += amount
    return dict(sums)


def multiplied(amounts: ExactAmounts, factor: int | Fraction) -> ExactAmounts:
    return {name: amount * factor for name, amount in amounts.items()}


def demand(pod: Node, card_size: Fraction | None, aliases: Mapping[str, str] = {}) -> PodDemand:
    """The effective request of a pod or its template, which is what the scheduler reserves.

    The amounts have Kubernetes' names and units. `card_size` is the memory of one GPU where the pod
    runs, in MiB. `aliases` renames the resources of its containers.
    """
    spec = pod["spec"]
    warnings = {_CLAIMS} if spec["resourceClaims"] else set()
    held_by_container = _held_by_container(pod["status"])

    def request_of(container: Node) -> ExactAmounts:
        resources = container["resources"]
        given = amounts_in(resources["limits"]) | amounts_in(resources["requests"])
        amounts = {aliases.get(name, name): amount for name, amount in given.items()}
        if held := held_by_container.get(container["name"].text()):
            amounts = _during_resize(amounts, held, is_infeasible=_is_resize_infeasible(pod))
        share = gpu_shares.hami_share(amounts, card_size)
        warnings.update(share.warnings)
        return amounts | share.amounts

    # Init containers run one at a time, each beside the sidecars that are listed before it.
    # Then the ordinary containers run, beside all of the sidecars.
    sidecars: ExactAmounts = {}
    init_stages = []
    for container in spec["initContainers"]:
        if container["restartPolicy"].text() == "Always":
            sidecars = total(sidecars, request_of(container))
        else:
            init_stages.append(total(sidecars, request_of(container)))
    peak = total(sidecars, *map(request_of, spec["containers"]))
    for stage in init_stages:
        peak |= {name: amount for name, amount in stage.items() if amount > peak.get(name, 0)}

    pod_level_requests = amounts_in(spec["resources"]["requests"])
    amounts = total(peak | pod_level_requests, amounts_in(spec["overhead"]))
    if not amounts.get(gpu_shares.GPU):
        share = gpu_shares.kai_share(pod["metadata"]["annotations"], card_size)
        warnings.update(share.warnings)
        amounts |= share.amounts
    return PodDemand(amounts, sorted(warnings))


def _held_by_container(status: Node) -> dict[str, ExactAmounts]:
    """The CPU and memory that the node says it has given to each container, by its name."""
    held = {}
    for container in (*status["initContainerStatuses"], *status["containerStatuses"]):
        if not container["resources"]:
            continue
        reports = container["resources"]["requests"], container["allocatedResources"]
        held[container["name"].text()] = {
            name: max(report[name].quantity() for report in reports if report[name])
            for name in RESIZABLE
            if any(report[name] for report in reports)
        }
    return held


def _during_resize(asked: ExactAmounts, held: ExactAmounts, *, is_infeasible: bool) -> ExactAmounts:
    """What the scheduler reserves for a container, which may not yet have the size that it asks."""
    if is_infeasible:
        return asked | held
    return asked | {name: max(amount, asked.get(name, amount)) for name, amount in held.items()}


def _is_resize_infeasible(pod: Node) -> bool:
    return any(
        condition["type"].text() == "PodResizePending"
        and condition["reason"].text() == "Infeasible"
        for condition in pod["status"]["conditions"]
    )


def hardware_in(labels: Node) -> Hardware:
    """What these labels of a node, or a selector of them, say about its devices."""
    models = {}
    for device, keys in _MODEL_LABELS.items():
        for key in keys:
            if model := labels[key].text():
                models[device] = model.lower()
                break
    return Hardware(models, gpu_shares.positive_number(labels["nvidia.com/gpu.memory"]))


def first_known(*guesses: Hardware) -> Hardware:
    """The hardware with each fact from the first of these that has it."""
    models: dict[str, str] = {}
    card_size = None
    for guess in reversed(guesses):
        models |= guess.models
        card_size = guess.card_size or card_size
    return Hardware(models, card_size)


def in_ledger_terms(amounts: ExactAmounts, hardware: Hardware) -> ExactAmounts:
    """Kubernetes' amounts in the ledger's names and units. Amounts of 0 are left out."""
    parts = []
    for name, amount in amounts.items():
        if not amount:
            continue
        if name in ("memory", "ephemeral-storage") or name.startswith("hugepages-"):
            amount /= GIB
        parts.append(dict.fromkeys(_ledger_names(name, hardware), amount))
    return total(*parts)


def _ledger_names(name: str, hardware: Hardware) -> list[str]:
    """The names under which a resource counts. A device counts under its model's name too."""
    if device := _DEVICES.get(name):
        model = hardware.models.get(device)
        return [device, f"{device}:{model}"] if model else [device]
    if name.startswith(MIG_PREFIX):
        return ["mig", f"mig:{name.removeprefix(MIG_PREFIX)}"]
    return [name.lower()]
