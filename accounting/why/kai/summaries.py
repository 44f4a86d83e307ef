"""Matching the scheduler's own summaries of failures to their jobs.

At the end of a cycle KAI logs, for each job that stays pending: a summary for each of its pods,
perhaps one for the job, and then the update of the job's condition. Only that last line is sure to
name the job. The pods' names come without their namespace, so two jobs may share one.
"""

from collections.abc import Mapping
from itertools import dropwhile

from accounting.why.kai import messages, values
from accounting.why.kai.evidence import JobCycle

_MAX_PODS = 100_000
_MAX_SUMMARY = 5000


class Summaries:
    """The summaries of one scheduling cycle. `cycles` has each job's part in it, by name."""

    def __init__(self, cycles: Mapping[str, JobCycle]) -> None:
        self._cycles = cycles
        # The summaries of pods, by their bare names.
        self._since_last_condition: dict[str, str] = {}
        self._unclaimed: dict[str, str] = {}
        # It counts only for a condition that follows at once, so the reader empties it otherwise.
        self.job_summary = ""

    def add_pod_summary(self, pod: str, text: str) -> None:
        if len(self._since_last_condition) < _MAX_PODS:
            self._since_last_condition[pod] = text[:_MAX_SUMMARY]
        self._give_to_the_job_it_names(text)

    def add_job_summary(self, text: str) -> None:
        self.job_summary = text
        self._give_to_the_job_it_names(text)

    def add_condition(self, job: str) -> None:
        """Give a job the summaries of its pods, among those logged since the last condition."""
        by_pod, self._since_last_condition = self._since_last_condition, {}
        cycle = self._cycles.get(job) or JobCycle()
        if cycle.pods:
            namespace, _, _name = job.partition("/")
            pods = [pod for pod in by_pod if f"{namespace}/{pod}" in cycle.pods]
        else:
            pods = list(by_pod)[-1:]  # None is known by name, but the last one must be its own.
        texts = dict.fromkeys(by_pod[pod] for pod in pods)
        for text in (*texts, self.job_summary):
            _offer(cycle, text)

        # Its pods that were never tried say the same as those that were. What comes before all of
        # these is of jobs that logged no condition.
        if len(self._unclaimed) < _MAX_PODS:
            for pod in dropwhile(lambda pod: by_pod[pod] in texts, reversed(by_pod)):
                self._unclaimed[pod] = by_pod[pod]

    def give_out_the_rest(self) -> None:
        """At the cycle's end, let each job that has no summary claim those of its pods.

        KAI logs no condition for a job whose condition is unchanged.
        """
        by_pod = self._unclaimed | self._since_last_condition
        if not by_pod:
            return
        for cycle in self._cycles.values():
            if not cycle.summary:
                for pod in sorted(cycle.pods):
                    _offer(cycle, by_pod.get(values.bare_name(pod), ""))

    def _give_to_the_job_it_names(self, text: str) -> None:
        _, _, from_the_name = text.partition("couldn't be satisfied for job <")
        job, _, _ = from_the_name.partition(">")
        if job in self._cycles:
            _offer(self._cycles[job], text)


def _offer(cycle: JobCycle, text: str) -> None:
    """Make this the job's summary if it is the best: one about topology, or else the longest."""
    text = text.strip()[:_MAX_SUMMARY]
    if messages.is_about_topology(text):
        cycle.summary = cycle.causes["topology"] = text
    elif len(text) > len(cycle.summary) and "topology" not in cycle.causes:
        cycle.summary = text
