"""What an allocation is: whose, where and how large."""

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from typing import final

from accounting.model.amounts import MAX_SLOTS, UNIT, billionths, encode_resources
from accounting.model.owner import Owner
from accounting.model.text import checked_text, optional_text
from accounting.model.tuple_like import TupleLike

UNKNOWN = "unknown"
MAX_NAME = 4096
MAX_LABELS = 256
MAX_LABEL_KEY = 320  # Kubernetes allows 317.
MAX_NODES = 100_000


@final
class Description(TupleLike, frozen=True):
    """`resources`, `labels` and `nodes` are canonical JSON, so equal values have equal text."""

    username: str = UNKNOWN
    resource_pool: str = UNKNOWN
    project: str | None = None
    slots: int | None = UNIT  # In billionths. `None` only while nothing has been described.
    resources: str | None = None
    labels: str | None = None
    task_id: str | None = None
    parent_id: str | None = None
    name: str | None = None
    nodes: str | None = None

    def owner(self, source: str) -> Owner:
        """Who it counts for, in this source."""
        return Owner(source, self.username, self.resource_pool, self.project)


UNDESCRIBED = Description(slots=None)


def checked_fields(given: Mapping[str, object]) -> dict[str, str | int]:
    """Check a caller's description, and return the fields about which it says something."""
    fields: dict[str, str | int] = {}
    for field, value in given.items():
        if field not in Description.__struct_fields__:
            names = ", ".join(Description.__struct_fields__)
            raise TypeError(f"unexpected argument {field!r}. A description has: {names}.")
        if value is not None and (checked := _checked(field, value)) is not None:
            fields[field] = checked
    return fields


@lru_cache(maxsize=4096)
def label_keys(labels: str) -> tuple[str, ...]:
    """Each label as `key=value`."""
    return tuple(f"{key}={value}" for key, value in json.loads(labels).items())


def _checked(field: str, value: object) -> str | int | None:
    match field:
        case "slots":
            return billionths(value, field, MAX_SLOTS)
        case "resources":
            return encode_resources(value)
        case "labels":
            return _encode_labels(value)
        case "nodes":
            return encode_nodes(value)
        case "name":
            return optional_text(value, field, MAX_NAME)
    return optional_text(value, field)


def _encode_labels(labels: object) -> str:
    if not isinstance(labels, Mapping):
        raise TypeError(f"labels must map keys to values, not be {type(labels).__name__}")
    if len(labels) > MAX_LABELS:
        raise ValueError(f"there are {len(labels):,} labels; the limit is {MAX_LABELS}")
    checked = {}
    for given, value in labels.items():
        key = checked_text(given, "a label's key", MAX_LABEL_KEY)
        if "=" in key:
            raise ValueError(f"the label key {key!r} holds '=', which parts a key from its value")
        checked[key] = checked_text(value, f"the label {key!r}", empty=True)
    return json.dumps(checked, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def encode_nodes(nodes: object) -> str:
    if isinstance(nodes, str | bytes) or not isinstance(nodes, Iterable):
        raise TypeError(f"nodes must be a list of names, not {type(nodes).__name__}")
    names = [checked_text(node, "a node's name") for node in islice(nodes, MAX_NODES + 1)]
    if len(names) > MAX_NODES:
        raise ValueError(f"there are too many nodes; the limit is {MAX_NODES:,}")
    return encode_checked_nodes(names)


def encode_checked_nodes(names: Iterable[str]) -> str:
    """The canonical JSON of names that are known to be within the limits."""
    # Unlike a set, this keeps names in the order given, which is often sorted already.
    return json.dumps(sorted(dict.fromkeys(names)), separators=(",", ":"), ensure_ascii=False)
