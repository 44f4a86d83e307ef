"""Scheduling gates: whether a pod is blocked by one, and when its last one was lifted.

A pod gets its gates at its creation and can only lose them, so they block the first part of its
wait. A queue's own gates do not count as a block. Behind those a pod waits for quota, which is the
cluster's doing.
"""

from msgspec.structs import replace

from accounting.fileio.json_node import Node
from accounting.importers.formats.kubernetes import api_objects
from accounting.importers.formats.kubernetes.sightings import Sighting
from accounting.model.statements import Statement
from accounting.model.times import SECOND

# How the names of Kueue's and Volcano's gates begin. So does a label or an annotation of each pod
# that they gate, which outlasts the gate.
_OF_A_QUEUE = ("kueue.x-k8s.io/", "scheduling.volcano.sh/queue-allocation-gate")


def with_gates(statement: Statement, pod: Node, sighting: Sighting) -> Statement:
    """The statement of a pod, with what this version shows of its gates.

    If no version gives the time of their lifting, the merge takes the last sighting with a gate.
    """
    if statement.granted:
        return statement
    gates = [gate["name"].text() for gate in pod["spec"]["schedulingGates"]]
    if any(not gate.startswith(_OF_A_QUEUE) for gate in gates):
        return replace(statement, blocked_by="gate")
    is_event = bool(sighting.not_before)
    if is_event and not gates and not statement.ended and _is_just_lifted(pod):
        return replace(statement, blocked_by="gate", eligible=_time_of_lifting(sighting))
    return statement


def _is_just_lifted(pod: Node) -> bool:
    """Whether a pod with no gates has just lost one that blocked it.

    Its condition goes on saying that it is gated until the scheduler first tries it. If a queue
    manages it, the gate may have been the queue's.
    """
    reason = api_objects.condition(pod, "PodScheduled", "False")["reason"].text()
    if reason != "SchedulingGated":
        return False
    metadata = pod["metadata"]
    marks = (*metadata["labels"].items(), *metadata["annotations"].items())
    return not any(key.startswith(_OF_A_QUEUE) for key, _value in marks)


def _time_of_lifting(sighting: Sighting) -> int:
    """When the event came, or else the earliest that it can have.

    A write that only removes a field need leave no time in the pod, so `since` may be too early.
    """
    if sighting.is_live:
        return sighting.read_at - sighting.read_at % SECOND
    return max(sighting.since, sighting.not_before)
