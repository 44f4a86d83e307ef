"""What a task's template asks for, under the names that its pods would have in Kubernetes."""

from accounting.fileio.json_node import Node
from accounting.importers.formats.flyte.protobuf import enum_name, member
from accounting.importers.pod_resources import podspec
from accounting.importers.pod_resources.gpu_shares import GPU
from accounting.importers.pod_resources.podspec import ExactAmounts, Hardware, PodDemand

_RESOURCE_NAMES = ("unknown", "cpu", "gpu", "memory", "storage", "ephemeral_storage")  # By number.
# The Kubernetes resource of each class of accelerator, in the order of the classes' numbers.
_DEVICES = {
    "nvidia_gpu": GPU,
    "google_tpu": "google.com/tpu",
    "amazon_neuron": "aws.amazon.com/neuron",
    "amd_gpu": "amd.com/gpu",
    "habana_gaudi": "habana.ai/gaudi",
}
_TYPES_WITH_WORKERS = ("ray", "spark", "dask", "pytorch", "tensorflow", "mpi")
_NO_NUMBER = "Allocations that name an accelerator but no number, and bill none: {}."


def demand(template: Node) -> PodDemand:
    """What all the pods of a task ask for, in the ledger's names and units."""
    pod = member(template, "k8s_pod")
    spec = member(pod, "pod_spec")
    accelerator = _accelerator(template)
    device = _device_of(accelerator)
    hardware = podspec.first_known(
        _hardware_of(accelerator), podspec.hardware_in(spec["nodeSelector"])
    )
    # Flyte calls every accelerator a GPU, until it makes the pod.
    aliases = {"gpu": device, GPU: device, "ephemeral_storage": "ephemeral-storage"}

    as_kubernetes_pod = Node({"metadata": pod["metadata"].value, "spec": spec.value})
    pod_demand = podspec.demand(as_kubernetes_pod, hardware.card_size, aliases)
    amounts, warnings = pod_demand.amounts, pod_demand.warnings
    if not spec["containers"] or not amounts:
        amounts |= _container_amounts(template["container"], aliases)

    task_type = template["type"].text()
    if is_clustered(template):
        amounts = podspec.multiplied(amounts, template["custom"]["replicas"].whole_number() or 1)
    elif task_type in _TYPES_WITH_WORKERS:
        warnings.append(
            f"Allocations of {task_type} tasks, whose further pods are not counted: {{}}."
        )
    ledger_amounts = podspec.in_ledger_terms(amounts, hardware)
    has_devices = amounts.get(device) or amounts.get("amd.com/gpu")
    if accelerator and ledger_amounts and not has_devices:
        warnings.append(_NO_NUMBER)
    return PodDemand(ledger_amounts, warnings)


def is_clustered(template: Node) -> bool:
    """Whether the task runs as several pods that are all alike."""
    return template["type"].text() == "clustered-task"


def renames_gpus(template: Node) -> bool:
    """Whether what Flyte calls the task's GPUs is something else than whole NVIDIA cards."""
    return _device_of(_accelerator(template)) != GPU


def _container_amounts(container: Node, aliases: dict[str, str]) -> ExactAmounts:
    """What a task with no pod template asks for. A limit counts only where there is no request."""
    amounts = {}
    for section in ("limits", "requests"):
        for entry in container["resources"][section]:
            name = enum_name(entry["name"], _RESOURCE_NAMES)
            amounts[aliases.get(name, name)] = entry["value"].quantity()
    return amounts


def _accelerator(template: Node) -> Node:
    return member(template, "extended_resources", "gpu_accelerator")


def _hardware_of(accelerator: Node) -> Hardware:
    model = accelerator["device"].text().lower()
    return Hardware(models={"gpu": model, "tpu": model}) if model else Hardware()


def _device_of(accelerator: Node) -> str:
    """The Kubernetes resource that a task's GPUs stand for."""
    device_class = enum_name(member(accelerator, "device_class"), tuple(_DEVICES)) or "nvidia_gpu"
    partition = member(accelerator, "partition_size").text()
    if device_class == "nvidia_gpu" and partition:  # The partition of a TPU is its topology.
        return podspec.MIG_PREFIX + partition
    return _DEVICES.get(device_class, GPU)
