"""Parts of a GPU, as KAI Scheduler and HAMi let a pod ask for them.

A *card* is one whole GPU, and its size is its memory in MiB.
"""

from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from accounting.fileio.json_node import Node

GPU = "nvidia.com/gpu"

_ONE_CARD = Fraction(1)
_RESERVATION_NAMES = ("kai-resource-reservation", "runai-reservation")
_NO_CARD_SIZE = (
    "Allocations that ask for GPU memory on a card of unknown size, and so are billed {outcome}: "
    "{{}}. Export the nodes in the same file, with their label nvidia.com/gpu.memory."
)
_NO_SHARE = "Allocations whose annotations give no valid share of a GPU, and which bill none: {}."


class GpuShare(NamedTuple):
    """The GPUs that a share comes to, if there is one, and warnings of why that is uncertain."""

    amounts: dict[str, Fraction]
    warnings: tuple[str, ...] = ()


def positive_number(text: Node) -> Fraction | None:
    """The number in a label or an annotation. `None` if it holds 0, or anything but a number."""
    if not text:
        return None
    try:
        return text.quantity() or None
    except ValueError:
        return None


def is_reservation(metadata: Node) -> bool:
    """Whether this is a pod by which KAI holds a whole card for those that share it."""
    namespace, app = metadata["namespace"].text(), metadata["labels"]["app"].text()
    return namespace in _RESERVATION_NAMES or app in _RESERVATION_NAMES


def kai_share(annotations: Node, card_size: Fraction | None) -> GpuShare:
    """The share that a pod's annotations ask of KAI.

    They give a fraction, or MiB of memory, of each of a number of cards.
    """
    if annotations["gpu-fraction"]:
        part = positive_number(annotations["gpu-fraction"])
    elif annotations["gpu-memory"]:
        memory = positive_number(annotations["gpu-memory"])
        if memory is None:
            return GpuShare({}, (_NO_SHARE,))
        if card_size is None:
            return GpuShare({}, (_NO_CARD_SIZE.format(outcome="no GPU"),))
        part = memory / card_size
    else:
        return GpuShare({})
    devices = annotations["gpu-fraction-num-devices"]
    cards = positive_number(devices) if devices else _ONE_CARD
    if part is None or cards is None or part > _ONE_CARD:
        return GpuShare({}, (_NO_SHARE,))
    return GpuShare({GPU: cards * part})


def hami_share(requests: Mapping[str, Fraction], card_size: Fraction | None) -> GpuShare:
    """The share that a container's requests ask of HAMi.

    They give a part of each card: of its cores, or else of its memory.
    """
    percent = requests.get("nvidia.com/gpucores") or requests.get("nvidia.com/gpumem-percentage")
    memory = requests.get("nvidia.com/gpumem")
    cards = requests.get(GPU, _ONE_CARD)  # HAMi's default, which a template still lacks.
    if percent:
        return GpuShare({GPU: cards * min(percent / 100, _ONE_CARD)})
    if not memory:
        return GpuShare({})
    if not card_size:
        return GpuShare({GPU: cards}, (_NO_CARD_SIZE.format(outcome="whole cards"),))
    return GpuShare({GPU: cards * min(memory / card_size, _ONE_CARD)})
