"""Parts of a GPU, as KAI Scheduler and HAMi let a pod ask for them."""

from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from accounting.fileio.json_node import Node

GPU = "nvidia.com/gpu"

_WHOLE = Fraction(1)
_RESERVATIONS = ("kai-resource-reservation", "runai-reservation")
_NO_CARD_SIZE = (
    "Allocations that ask for GPU memory on a card of unknown size, and so are billed {outcome}: "
    "{{}}. Export the nodes in the same file, with their label nvidia.com/gpu.memory."
)
_NO_SHARE = "Allocations whose annotations give no valid share of a GPU, and which bill none: {}."


class Share(NamedTuple):
    """The GPUs that a share comes to, if there is one, or a warning of why that is unknown."""

    amounts: dict[str, Fraction]
    warnings: tuple[str, ...] = ()


def positive(text: Node) -> Fraction | None:
    """The number in a label or annotation, which anybody may have filled with anything."""
    try:
        return (text.quantity() or None) if text else None
    except ValueError:
        return None


def is_reservation(metadata: Node) -> bool:
    """Whether this is a pod by which KAI holds a whole card for those that share it."""
    names = metadata["namespace"].text(), metadata["labels"]["app"].text()
    return any(name in _RESERVATIONS for name in names)


def under_kai(annotations: Node, card_size: Fraction | None) -> Share:
    """A pod's annotations give a fraction, or MiB of memory, of each of a number of cards."""
    fraction, memory = annotations["gpu-fraction"], annotations["gpu-memory"]
    if not (fraction or memory):
        return Share({})
    devices = annotations["gpu-fraction-num-devices"]
    cards = positive(devices) if devices else _WHOLE
    part = positive(fraction or memory)
    if part and not fraction:
        if card_size is None:
            return Share({}, (_NO_CARD_SIZE.format(outcome="no GPU"),))
        part /= card_size
    if part is None or cards is None or part > _WHOLE:
        return Share({}, (_NO_SHARE,))
    return Share({GPU: cards * part})


def under_hami(container: Mapping[str, Fraction], card_size: Fraction | None) -> Share:
    """A container's requests give a part of each card: of its cores, else of its memory."""
    percent = container.get("nvidia.com/gpucores") or container.get("nvidia.com/gpumem-percentage")
    memory = container.get("nvidia.com/gpumem")
    if not (percent or memory):
        return Share({})
    cards = container.get(GPU, _WHOLE)  # HAMi's default, which a template still lacks.
    if percent:
        return Share({GPU: cards * min(percent / 100, _WHOLE)})
    if memory and card_size:
        return Share({GPU: cards * min(memory / card_size, _WHOLE)})
    return Share({GPU: cards}, (_NO_CARD_SIZE.format(outcome="whole cards"),))
