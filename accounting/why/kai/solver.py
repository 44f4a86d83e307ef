"""The messages inside one attempt: its scenarios, its visits to nodes, and its pods' refusals.

Most of them name no job, so they belong to whichever attempt is under way. To make room, an action
also places other jobs' pods again. So a pod counts as the job's only if allocate tried it, or if a
scenario listed it as pending.
"""

from collections.abc import Callable

from accounting.why.kai import values
from accounting.why.kai.evidence import JobCycle, LoggedAttempt, LoggedJob


class OpenAttempt:
    """The attempt that is under way. Each `on_` method takes in one kind of message."""

    __slots__ = ("_evictions_in_visit", "_visited_node", "attempt", "cycle", "details", "job")

    def __init__(self, job: LoggedJob, cycle: JobCycle, attempt: LoggedAttempt) -> None:
        self.job = job
        self.cycle = cycle
        self.attempt = attempt
        self.details = job.details
        self._visited_node: str | None = None
        self._evictions_in_visit = 0

    def close(self, time: str) -> None:
        self._end_visit()
        self.attempt.end = time

    def on_queue_refusal(self, reason: str | None) -> None:
        """The job's queue has no room for it. A quiet log gives no reason."""
        causes = self.cycle.causes
        if reason:
            is_a_limit = "allowable limit" in reason or "quota has reached" in reason
            causes["over-limit" if is_a_limit else "over-quota"] = reason
        elif "over-limit" not in causes:
            causes.setdefault("over-quota", "")

    def on_scenario(self, text: str) -> None:
        scenario = values.scenario(text)
        self.cycle.pods.update(scenario.pending)
        if self.details:
            self._end_visit()
            attempt = self.attempt
            attempt.scenarios += 1
            attempt.first_scenario = attempt.first_scenario or text
            attempt.last_scenario = text
            self.details.pods_tried.update(scenario.pending)
            self.details.add_scenario(attempt.action, len(scenario.victims))

    def on_filtered_scenario(self, filter_name: str, text: str) -> None:
        self.cycle.pods.update(values.scenario(text).pending)
        if self.details:
            self._end_visit()
            self.details.add_filtered_scenario(self.attempt.action, filter_name[:100])

    def on_node_visit(self, node: str) -> None:
        self._end_visit()
        self._visited_node = _without_domain(node)
        self._evictions_in_visit = 0

    def on_eviction(self, node: str) -> None:
        self._evictions_in_visit += 1
        if self.details:
            self.details.evictions[_without_domain(node)] += 1

    def on_pod(self, pod: str, demand: str | None) -> None:
        """The scheduler looks for a node for this pod."""
        if self.attempt.action == "allocate":
            self.cycle.pods.add(pod)
        if self.details and pod in self.cycle.pods:
            self.details.pods_tried.add(pod)
            self.details.pod_demand = demand or self.details.pod_demand

    def on_predicate_failure(self, pod: str, node: str, error: str) -> None:
        if self.details and pod in self.cycle.pods:
            self.details.add_predicate_failure(_without_domain(node), error)

    def on_no_node(self, pod: str, error: str = "") -> None:
        """No node takes this pod. With an error, it was refused before any node was tried."""
        if error:
            pod = pod.removesuffix(".")  # In that message, the pod's name ends a sentence.
        if pod in self.cycle.pods or self.attempt.action == "allocate":
            self.cycle.pods.add(pod)
            cause = f"{pod} was refused: {error}" if error else f"{pod} found no node"
            self.cycle.causes.setdefault("no-fit", cause)

    def on_solved(self, placed: str, gang: str | None) -> None:
        """So many of the gang's pods fitted. The message may leave out the gang's size."""
        self._end_visit(solved=True)
        self.attempt.placed = max(self.attempt.placed, int(placed))
        self.cycle.placed = max(self.cycle.placed, self.attempt.placed)
        self.cycle.gang = int(gang or placed)
        if self.details:
            self.details.scenarios[self.attempt.action].solved = True

    def on_no_solution(self, tried: str, gang: str | None) -> None:
        self._end_visit()
        self.cycle.gang = int(gang or tried)
        cause = f"no solution was found for {tried} of its {self.cycle.gang} pods"
        self.cycle.causes.setdefault("no-fit", cause)

    def _end_visit(self, solved: bool = False) -> None:
        if self.details and self._visited_node is not None:
            self.details.add_visit(self._visited_node, self._evictions_in_visit, solved=solved)
        self._visited_node = None


# By kind of message. Each takes the open attempt, and then the groups of the message's pattern.
HANDLERS: dict[str, Callable[..., None]] = {
    "scenario": OpenAttempt.on_scenario,
    "filtered scenario": OpenAttempt.on_filtered_scenario,
    "node visit": OpenAttempt.on_node_visit,
    "eviction": OpenAttempt.on_eviction,
    "pod": OpenAttempt.on_pod,
    "predicates": OpenAttempt.on_predicate_failure,
    "no node": OpenAttempt.on_no_node,
    "solved": OpenAttempt.on_solved,
    "no solution": OpenAttempt.on_no_solution,
}


def _without_domain(node: str) -> str:
    return node.partition(".")[0]
