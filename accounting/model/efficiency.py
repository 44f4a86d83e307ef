"""How much of what an allocation held it used, and which outcomes are failures.

The definitions are those of Slurm's `seff` and of Jobstats. `store/measured.py` is the same in SQL.
"""

from functools import lru_cache
from typing import Final

from accounting.model.allocation import REPORTED, Allocation
from accounting.model.amounts import UNIT, decode_resources
from accounting.model.policy import folded_outcome

CPU: Final = "cpu"
MEMORY: Final = "memory"
GPU: Final = "gpu"
MEASURABLE: Final = (CPU, MEMORY, GPU)

# Outcomes are their sources' own words. These are as `folded_outcome` gives them.
SUCCESSES: Final = ("completed", "done", "finished", "succeeded", "success")
_FAILURES: Final = frozenset(
    (
        *("deadline", "timed_out", "timeout"),
        *("oom_killed", "oomkilled", "out_of_memory"),
        "out_of_me",  # As sacct cuts it short.
        "killed",  # Dask's worker died.
        *("retried", "up_for_retry"),  # In Celery and Airflow, the attempt raised an error.
    )
)
# Such as Slurm's `node_fail`, and Ray's `worker_died` and `execution_exception`.
_LAST_WORDS_OF_FAILURES: Final = ("died", "error", "exception", "fail", "failed", "failure")


@lru_cache(maxsize=1024)
def is_failure(outcome: str | None) -> bool:
    """Whether a job broke, or its node did. One that was cancelled, preempted or lost did not."""
    if outcome is None:
        return False
    folded = folded_outcome(outcome)
    _, _, last_word = folded.rpartition("_")
    return folded in _FAILURES or last_word in _LAST_WORDS_OF_FAILURES


def shares_used(allocation: Allocation) -> dict[str, float]:
    """The share that was used of each resource that was held and measured. It may exceed 1.

    There are none until the hold's end is reported: a measurement says nothing of the time after
    it, and the length of a hold with an inferred end is not known.
    """
    used, start, end = allocation.used, allocation.start, allocation.held_until
    if used is None or start is None or end is None or allocation.ending != REPORTED:
        return {}
    amounts = dict(decode_resources(allocation.description.resources or "{}"))
    running = end - start - allocation.suspended
    shares = {}
    if used.cpu_time is not None and amounts.get(CPU) and running > 0:
        shares[CPU] = used.cpu_time * UNIT / (amounts[CPU] * running)
    if used.peak_memory is not None and amounts.get(MEMORY):
        shares[MEMORY] = used.peak_memory / amounts[MEMORY]
    if used.gpu_utilisation is not None and amounts.get(GPU):
        shares[GPU] = used.gpu_utilisation / UNIT
    return shares
