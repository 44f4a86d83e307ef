"""Reads the members that all Kubernetes objects have: kind, namespace, owners and conditions."""

from accounting.fileio.json_node import Node
from accounting.model.text import checked_text, optional_text

OTHER_KIND = "other"
MAX_CLAIM = 400


def kind_of(api_object: Node) -> str:
    """The object's kind if it is a Pod, a Node or one of Kueue's, and otherwise `OTHER_KIND`."""
    kind = api_object["kind"].required_text()
    if kind in ("Pod", "Node") or api_object["apiVersion"].text().startswith("kueue."):
        return kind
    return OTHER_KIND


def uid_of(api_object: Node) -> str:
    return checked_text(api_object["metadata"]["uid"].required_text(), "metadata.uid", 100)


def namespace_of(api_object: Node) -> str:
    namespace = api_object["metadata"]["namespace"].text() or "default"
    return checked_text(namespace, "the namespace", 200)


def scope_of(api_object: Node) -> str:
    """The scope whose complete listings show the object for as long as it exists."""
    return f"{kind_of(api_object)}/{namespace_of(api_object)}"


def owner_uids(api_object: Node) -> list[str]:
    """The uids of the object's owners, with that of its controller first."""
    owners = api_object["metadata"]["ownerReferences"]
    controller_first = sorted(owners, key=lambda owner: not owner["controller"])
    return [owner["uid"].required_text()[:100] for owner in controller_first]


def claim_by_name(namespace: str, name: str) -> str:
    """The key by which a Workload claims the pods that name it."""
    return f"{namespace}/{name}"[:MAX_CLAIM]


def condition(api_object: Node, kind: str, status: str | None = "True") -> Node:
    """The object's condition of this type and status, or an empty node. `None` is any status."""
    for candidate in api_object["status"]["conditions"]:
        if candidate["type"].text() != kind:
            continue
        if status in (None, candidate["status"].text().title()):
            return candidate
    return Node(None)


def waiting_reason(api_object: Node, kind: str) -> str | None:
    """The reason and the message with which the condition of this type is false, if it is."""
    unmet = condition(api_object, kind, "False")
    text = ": ".join(filter(None, (unmet["reason"].text(), unmet["message"].text())))
    return optional_text(text[:1000], "the reason", 1000)
