"""An action's details in the JSON form that the importer reads.

Protobuf's own conversion takes longer than fetching an action. So it is used only for the parts
that the actions of a fan-out share, and of the rest only what the importer reads is converted.
"""

import json
from decimal import Decimal
from functools import lru_cache
from typing import Any

from flyteidl2.common import phase_pb2
from flyteidl2.workflow.run_definition_pb2 import Action, ActionAttempt, ActionDetails
from google.protobuf import json_format
from google.protobuf.message import Message

from accounting.fileio.json_node import Node

_FINAL_PHASES = (
    phase_pb2.ACTION_PHASE_SUCCEEDED,
    phase_pb2.ACTION_PHASE_FAILED,
    phase_pb2.ACTION_PHASE_ABORTED,
    phase_pb2.ACTION_PHASE_TIMED_OUT,
    phase_pb2.ACTION_PHASE_RECOVERED,
)


def has_ended(action: Action) -> bool:
    return action.status.phase in _FINAL_PHASES


def row_of(details: ActionDetails) -> Node:
    """The action as a file would give it. Raises `ValueError` if JSON cannot hold it."""
    run = details.id.run
    run_id = {"org": run.org, "project": run.project, "domain": run.domain, "name": run.name}
    row = {
        "id": {"run": run_id, "name": details.id.name},
        "metadata": _whole(details.metadata),
        "status": _phase_and_times(details.status) | {"cacheStatus": details.status.cache_status},
        "task": {"taskTemplate": _whole(details.task.task_template)},
        "attempts": [_attempt(attempt) for attempt in details.attempts],
    }
    return Node(row)


def _attempt(attempt: ActionAttempt) -> dict[str, Any]:
    return _phase_and_times(attempt) | {
        "attempt": attempt.attempt,
        "cluster": attempt.cluster,
        "phaseTransitions": [_phase_and_times(step) for step in attempt.phase_transitions],
    }


def _phase_and_times(holder: Any) -> dict[str, Any]:
    """The fields that an action's status, an attempt and a transition have in common."""
    fields = {"phase": holder.phase}
    if holder.HasField("start_time"):
        fields["startTime"] = holder.start_time.ToJsonString()
    if holder.HasField("end_time"):
        fields["endTime"] = holder.end_time.ToJsonString()
    return fields


def _whole(message: Message) -> Any:
    """A message as a JSON value, which equal messages share. It must not be changed."""
    message_type: type = type(message)
    return _converted(message_type, message.SerializeToString(deterministic=True))


@lru_cache(maxsize=128)
def _converted(message_type: type[Message], content: bytes) -> Any:
    try:
        text = json_format.MessageToJson(message_type.FromString(content), indent=None)
    except (json_format.Error, TypeError) as error:
        raise ValueError(str(error)) from None
    return json.loads(text, parse_float=Decimal)
