"""An allocation's description: whose it is, where it runs and how large it is."""

import json
import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from numbers import Integral, Real
from typing import final

from msgspec import Struct

from accounting.model.amounts import MAX_SLOTS, UNIT, billionths, encode_resources
from accounting.model.owner import Owner
from accounting.model.text import checked_text, optional_text

UNKNOWN = "unknown"  # The user or the pool of an allocation that names none.
MAX_NAME = 4096
MAX_LABELS = 256
MAX_LABEL_KEY = 320  # Kubernetes allows 317.
MAX_NODES = 100_000


@final
class Description(Struct, frozen=True, gc=False):
    """All that is said about an allocation apart from its times and its ending.

    `resources`, `labels` and `nodes` are canonical JSON, so equal values have equal text.

    Events and files are merged field by field, so a new field needs no merge rule of its own.
    Give it the default `None`. It is checked as short text, unless `_checked` has a case for it.
    If the daily figures depend on it, add it to `changes._BILLED_FIELDS` too.
    """

    username: str = UNKNOWN
    resource_pool: str = UNKNOWN
    project: str | None = None
    # How much it has of the unit that its source bills, such as GPUs, in billionths. This is
    # `None` only while nothing has described the allocation, and then it is not counted.
    slots: int | None = UNIT
    resources: str | None = None  # An object of amounts, such as {"cpu":4,"gpu":1}.
    labels: str | None = None  # An object of texts, such as {"team":"vision"}.
    task_id: str | None = None  # The task that this is an attempt of. `None` means its own id.
    parent_id: str | None = None  # The task that started that task.
    name: str | None = None  # For people. It need not be unique.
    nodes: str | None = None  # A sorted list of the names of the machines that it ran on.

    def owner(self, source: str) -> Owner:
        """Who it counts for, in this source."""
        return Owner(source, self.username, self.resource_pool, self.project)


UNDESCRIBED = Description(slots=None)


def checked_fields(given: Mapping[str, object]) -> dict[str, str | int]:
    """Check a caller's description, and return its fields in the form in which they are stored.

    A field that is `None` or empty text says nothing, and is left out.
    """
    fields: dict[str, str | int] = {}
    for field, value in given.items():
        if field not in Description.__struct_fields__:
            names = ", ".join(Description.__struct_fields__)
            raise TypeError(f"unexpected argument {field!r}. A description has: {names}.")
        if value is None:
            continue
        checked = _checked(field, value)
        if checked is not None:
            fields[field] = checked
    return fields


@lru_cache(maxsize=4096)
def label_keys(labels: str) -> tuple[str, ...]:
    """Each label of a description as `key=value`, which is its key in `resource_aggregates`."""
    return tuple(f"{key}={value}" for key, value in json.loads(labels).items())


def key_of_label(label: str) -> str:
    """The key of a label that is written `key=value`."""
    key, _equals, _value = label.partition("=")
    return key


def _checked(field: str, value: object) -> str | int | None:
    """One field's value in the form in which it is stored, or `None` if it says nothing."""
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
    """Check a caller's labels, and return their canonical JSON."""
    if not isinstance(labels, Mapping):
        raise TypeError(f"labels must map keys to values, not be {type(labels).__name__}")
    if len(labels) > MAX_LABELS:
        raise ValueError(f"there are {len(labels):,} labels; the limit is {MAX_LABELS}")
    checked = {}
    for given, value in labels.items():
        key = checked_text(given, "a label's key", MAX_LABEL_KEY)
        if "=" in key:
            raise ValueError(f"the label key {key!r} holds '=', which parts a key from its value")
        checked[key] = checked_text(_label_text(key, value), f"the label {key!r}", empty=True)
    return json.dumps(checked, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def _label_text(key: str, value: object) -> object:
    """A label's value as text if it is a number, and otherwise as it is.

    A whole number reads the same whatever its type, since JSON does not tell 3 from 3.0.
    """
    if isinstance(value, str | bool) or not isinstance(value, Real | Decimal):
        return value
    if isinstance(value, Integral):
        return str(int(value))
    if not math.isfinite(value):
        raise ValueError(f"the label {key!r} must be finite, not {value}")
    whole = math.floor(value)
    return str(whole) if whole == value else repr(float(value))


def encode_nodes(nodes: object) -> str:
    """Check a caller's names of nodes, and return their canonical JSON."""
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
