"""What an action is and whose it is: its ids, its type, its user and its pool."""

from msgspec import structs

from accounting.fileio.json_node import Node
from accounting.importers.formats.flyte.protobuf import enum_name, member
from accounting.model.description import Description, checked_fields
from accounting.model.text import checked_text

# Each enum's names, by number.
_PHASES = (
    "unspecified",
    "queued",
    "waiting_for_resources",
    "initializing",
    "running",
    "succeeded",
    "failed",
    "aborted",
    "timed_out",
    "paused",
    "recovered",
)
_ACTION_TYPES = ("unspecified", "task", "trace", "condition")
_CACHE_STATUSES = ("disabled", "miss", "hit")

_KUEUE_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"


def action_in(row: Node) -> Node:
    """The row's action. The row of a run wraps that of its root."""
    return row["action"] or row


def run_id(action: Node) -> str:
    """The action's run as `ORG/PROJECT/DOMAIN/NAME`, less the parts that are absent."""
    run = action["id"]["run"]
    parts = [run[key].text().strip() for key in ("org", "project", "domain")]
    parts.append(run["name"].required_text())
    return "/".join(filter(None, parts))


def task_id(action: Node) -> str:
    """The id that all attempts of the action share. Its name is unique only within its run."""
    run, name = run_id(action), action["id"]["name"].required_text()
    return checked_text(f"{run}/{name}", "the action's id", 240)


def phase_of(holder: Node) -> str:
    """The phase of an action's status, of an attempt, or of a transition."""
    return enum_name(holder["phase"], _PHASES)


def is_task(action: Node) -> bool:
    """Whether it is of the type that gets a pod, which a trace and a condition do not."""
    action_type = enum_name(member(action, "metadata", "action_type"), _ACTION_TYPES)
    return action_type not in ("trace", "condition")


def is_cache_hit(action: Node) -> bool:
    return enum_name(member(action, "status", "cache_status"), _CACHE_STATUSES) == "hit"


def template_of(action: Node) -> Node:
    return member(action, "task", "task_template")


def user_of(action: Node) -> str:
    """The person or the application that ran the action. Empty if it names none."""
    executor = member(action, "metadata", "executed_by")
    user, application = executor["user"], executor["application"]
    return _first_text(
        user["spec"]["email"],
        user["id"]["subject"],
        application["spec"]["name"],
        application["id"]["subject"],
    )


def describe(action: Node, attempt: Node, size: Description, user: str | None) -> Description:
    """The description of one of the action's attempts. `size` has its slots and resources."""
    metadata, run = action["metadata"], action["id"]["run"]
    labels = {
        "domain": run["domain"].text(),
        "run": run["name"].text(),
        "group": metadata["group"].text(),
    }
    parent = metadata["parent"]
    fields = {
        "username": user,
        "resource_pool": _pool_of(action, attempt),
        "project": run["project"].text(),
        "labels": {key: value for key, value in labels.items() if value},
        "task_id": task_id(action),
        "parent_id": f"{run_id(action)}/{parent.text()}" if parent else None,
        "name": metadata["task"]["id"]["name"].text(),
    }
    return structs.replace(size, **checked_fields(fields))


def _pool_of(action: Node, attempt: Node) -> str:
    pod_labels = member(template_of(action), "k8s_pod", "metadata", "labels")
    return _first_text(
        action["metadata"]["task"]["queue"], pod_labels[_KUEUE_QUEUE_LABEL], attempt["cluster"]
    )


def _first_text(*candidates: Node) -> str:
    for candidate in candidates:
        if text := candidate.text():
            return text
    return ""
