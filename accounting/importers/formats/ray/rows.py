"""Reads what the rows of Ray's lists have in common: their kind, their ids and their resources."""

import re

from accounting.fileio.json_node import Node
from accounting.fileio.quantities import GIB
from accounting.importers.pod_resources.podspec import ExactAmounts, total
from accounting.model.text import checked_text

# A placement group lists each resource as NAME_group_ID, and again as NAME_group_BUNDLE_ID.
_IN_A_GROUP = re.compile(r"(?P<name>.+?)_group_(?P<bundle>\d+_)?[0-9a-f]{20,}")


def kind_of(row: Node) -> str:
    """Whether the row is a "task", an "actor" or a "node". A row also names those after it."""
    if row["result"].value is False:
        raise ValueError(f"Ray's reply is an error: {row['msg'].text()[:200]!r}")
    for kind in ("task", "actor", "node"):
        if row[f"{kind}_id"]:
            return kind
    raise ValueError("it has no task_id, actor_id or node_id")


def checked_id(row: Node, key: str) -> str:
    """One of the row's ids, or empty text if it has none."""
    return checked_text(row[key].text().strip(), key, 200, empty=True)


def amounts_in(resources: Node) -> ExactAmounts:
    """The amounts of a task or a node, in the ledger's names and units."""
    parts = []
    for given, value in resources.items():
        name = _ledger_name(given)
        if name is not None:
            amount = value.quantity()
            parts.append({name: amount / GIB if name == "memory" else amount})
    return total(*parts)


def _ledger_name(given: str) -> str | None:
    """The name under which a resource counts. `None` for duplicates and Ray's own bookkeeping."""
    name = given.lower()
    if in_a_group := _IN_A_GROUP.fullmatch(given[:300]):
        name = in_a_group["name"].lower()
        if in_a_group["bundle"] or name == "bundle":
            return None
    if name.startswith("node:") or name == "object_store_memory":
        return None
    return name
