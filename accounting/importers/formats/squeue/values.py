"""The numbers and the states in the controller's JSON, which each release spells differently."""

from enum import Enum
from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.model.times import SECOND, known

_UNSET = (2**32 - 2, 2**32 - 1, 2**64 - 2, 2**64 - 1, -1, -2)  # NO_VAL and INFINITE, of any width.

_ENDS = (
    *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL"),
    *("DEADLINE", "OUT_OF_MEMORY"),
)
# Up to Slurm 23.02, a job with one of these flags shows it in place of its state.
_FLAGS_WHILE_PENDING = ("REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD")
_FLAGS_WHILE_RUNNING = ("CONFIGURING", "RESIZING", "SIGNALING", "STOPPED")
_FLAGS_AFTER_A_RUN = ("COMPLETING", "STAGE_OUT")


class Stage(Enum):
    """How far a job has come, which tells which of its times are true."""

    PENDING = "pending"  # Its start and its end are only expected.
    RUNNING = "running"  # Its end is only expected.
    SUSPENDED = "suspended"
    ENDED = "ended"
    REQUEUING = "requeuing"  # It has the submit time of one run, and the other times of the next.
    REVOKED = "revoked"  # It is a copy of a federated job that another cluster took.


class State(NamedTuple):
    """A job's `job_state`."""

    stage: Stage
    outcome: str = ""  # Of a job that has ended, unless a flag hides it.
    is_completing: bool = False  # Its nodes are then only those that it has not yet left.


def state_of(job: Node) -> State:
    """Read a job's state, which is one word or a list. Raises `ValueError` if it is unknown."""
    given = job["job_state"]
    texts = [word.text() for word in given] if isinstance(given.value, list) else [given.text()]
    words = {text.strip().upper() for text in texts}
    is_completing = "COMPLETING" in words
    if "REVOKED" in words:
        return State(Stage.REVOKED)
    if outcomes := words.intersection(_ENDS):
        return State(Stage.ENDED, min(outcomes), is_completing)
    if "PENDING" in words:
        return State(Stage.REQUEUING if is_completing else Stage.PENDING)
    if "SUSPENDED" in words:
        return State(Stage.SUSPENDED)
    if not words.isdisjoint(("RUNNING", *_FLAGS_WHILE_RUNNING)):
        return State(Stage.RUNNING)
    if not words.isdisjoint(_FLAGS_WHILE_PENDING):
        return State(Stage.PENDING)
    if not words.isdisjoint(_FLAGS_AFTER_A_RUN):
        # The flag hides whether it has ended or is pending again, which only a restart allows.
        stage = Stage.REQUEUING if number(job["restart_cnt"]) else Stage.ENDED
        return State(stage, is_completing=is_completing)
    if not any(words):
        raise ValueError("job_state is missing")
    raise ValueError(f"job_state is {' '.join(texts)[:40]!r}, which is not a state of Slurm's")


def number(node: Node) -> int | None:
    """A whole number, bare or as `{"set": true, "number": 4}`. `None` if unset or infinite."""
    if isinstance(node.value, dict):
        if node["infinite"] or node["set"].value is False:
            return None
        node = node["number"]
    if node.value is None or node.value in _UNSET:
        return None
    return node.whole_number()


def instant(node: Node) -> int | None:
    """A time in Unix seconds. `None` if it is unset, which 0 also stands for."""
    seconds = number(node)
    if not seconds:
        return None
    if known(seconds * SECOND) is None:
        raise ValueError(f"{node.path} is {seconds}, which is not a time in Unix seconds")
    return seconds * SECOND
