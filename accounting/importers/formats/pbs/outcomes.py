"""How a run ended, in the words that Slurm's jobs get."""

import re

from accounting.fileio.time_parser import duration
from accounting.importers.formats.pbs.records import Fields

FAILED = "failed"
REQUEUED = "requeued"
RESIZING = "resizing"

_STATUS = re.compile(r"-?[0-9]{1,10}")
_FIRST_OF_A_SIGNAL = 129  # A signal's number is added to 128, 256 or 10,000.

# A negative status is the scheduler's own, and the two families number theirs differently.
_IN_PBS_PRO = {
    -4: "node_fail",  # The node's daemon was restarted.
    -14: "node_fail",  # Another of its nodes failed.
    -20: "node_fail",  # Its first node failed.
    -26: "out_of_memory",  # Over `vmem`.
    -27: "out_of_memory",  # Over `mem`.
    -28: "timeout",  # Over `cput`.
    -29: "timeout",  # Over `walltime`.
}
_IN_TORQUE = {
    -4: "node_fail",
    -10: "out_of_memory",
    -11: "timeout",  # Over `walltime`.
    -12: "timeout",  # Over `cput`.
}


def outcome_of(fields: Fields) -> str | None:
    """The outcome that an E record gives by itself. It cannot show that the job was deleted."""
    text = fields.get("Exit_status", "")
    if not _STATUS.fullmatch(text):
        return None
    status = int(text)
    if status == 0:
        return "completed"
    was_killed = status < 0 or status >= _FIRST_OF_A_SIGNAL
    if was_killed and _reached_its_limit(fields):
        return "timeout"  # Older releases have no status for this.
    is_pbs_pro = "exec_vnode" in fields or "run_count" in fields
    return (_IN_PBS_PRO if is_pbs_pro else _IN_TORQUE).get(status, FAILED)


def _reached_its_limit(fields: Fields) -> bool:
    try:
        limit = duration(fields.get("Resource_List.walltime", ""), "the limit")
        used = duration(fields.get("resources_used.walltime", ""), "the time used")
    except ValueError:
        return False
    return bool(limit and used and used >= limit)
