"""What a log has shown about one job so far. Its size does not grow with the log's."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from accounting.why.kai import values
from accounting.why.kai.facts import JobVerdict, NodeVisits, PredicateFailure, ScenarioCounts

_MAX_RUNS_OF_CYCLES = 20
_MAX_REASONS = 1000
_MAX_EXAMPLE_NODES = 5

_SUCCESSES: tuple[JobVerdict, ...] = ("scheduled", "pipelined")
_REFUSALS: tuple[JobVerdict, ...] = ("over-limit", "over-quota", "topology")


@dataclass(slots=True)
class LoggedAttempt:
    """One action's attempt to place the job. Its texts are as logged, and are parsed at the end."""

    action: str
    demand: str
    start: str
    end: str
    outcome: str = "unfinished"  # Or scheduled, pipelined, failed or skipped.
    scenarios: int = 0
    first_scenario: str = ""
    last_scenario: str = ""
    placed: int = 0  # The most pods that fitted together in simulation.


@dataclass(slots=True)
class JobCycle:
    """One job's part in one scheduling cycle."""

    attempts: list[LoggedAttempt] = field(default_factory=list)
    pods: set[str] = field(default_factory=set)  # Those that are known to be the job's.
    causes: dict[str, str] = field(default_factory=dict)  # By verdict, in the log's words.
    victims: list[str] = field(default_factory=list)
    placed: int = 0
    gang: int = 0
    summary: str = ""
    shares: str = ""

    @property
    def verdict(self) -> JobVerdict:
        """The first verdict, in the order of precedence, that this cycle bears out."""
        outcomes = {attempt.outcome for attempt in self.attempts}
        for success in _SUCCESSES:
            if success in outcomes:
                return success
        for refusal in _REFUSALS:
            if refusal in self.causes:
                return refusal
        if 0 < self.placed < self.gang:
            return "partial-gang"
        return "no-fit" if "no-fit" in self.causes else "unexplained"


@dataclass(slots=True)
class RunOfCycles:
    """Consecutive cycles of a job whose attempts had the same actions, demands and outcomes."""

    attempts: list[LoggedAttempt]  # Those of the first cycle, with the end times of the last.
    cycles: int = 1

    def is_repeated_by(self, attempts: list[LoggedAttempt]) -> bool:
        return len(attempts) == len(self.attempts) and all(
            (old.action, old.demand, old.outcome) == (new.action, new.demand, new.outcome)
            for old, new in zip(self.attempts, attempts, strict=True)
        )

    def extend(self, attempts: list[LoggedAttempt]) -> None:
        for old, new in zip(self.attempts, attempts, strict=True):
            old.end = new.end
        self.cycles += 1


class ActionOutcome(NamedTuple):
    """An action, and how an attempt of it ended. Attempts are counted by this pair."""

    action: str
    outcome: str


class JobDetails:
    """Counts over all of a job's cycles. They are kept only for the job that was asked about."""

    def __init__(self) -> None:
        self.lines = 0  # Recognised messages in its attempts.
        self.attempts_without_opening = 0
        self.pod_demand = ""
        self.pods_tried: set[str] = set()
        self.most_placed = 0
        self.gang = 0
        self.scenarios: defaultdict[str, ScenarioCounts] = defaultdict(ScenarioCounts)  # By action.
        self.latest_with_scenarios: dict[str, LoggedAttempt] = {}  # By action.
        self.nodes: dict[str, NodeVisits] = {}
        self.evictions: Counter[str] = Counter()  # By node.
        self.predicate_failures: dict[str, PredicateFailure] = {}  # By reason.
        self.runs: deque[RunOfCycles] = deque(maxlen=_MAX_RUNS_OF_CYCLES)
        self.outcomes: Counter[ActionOutcome] = Counter()

    def add_scenario(self, action: str, victims: int) -> None:
        counts = self.scenarios[action]
        counts.tried += 1
        if counts.fewest_victims is None or victims < counts.fewest_victims:
            counts.fewest_victims = victims
        if counts.most_victims is None or victims > counts.most_victims:
            counts.most_victims = victims

    def add_filtered_scenario(self, action: str, filter_name: str) -> None:
        filtered = self.scenarios[action].filtered
        filtered[filter_name] = filtered.get(filter_name, 0) + 1

    def add_visit(self, node: str, victims: int, *, solved: bool) -> None:
        if node not in self.nodes:
            self.nodes[node] = NodeVisits(node=node, rack=values.rack_of(node))
        counts = self.nodes[node]
        counts.visits += 1
        counts.most_victims = max(counts.most_victims, victims)
        if not solved:
            counts.rolled_back += 1

    def add_predicate_failure(self, node: str, error: str) -> None:
        failures = self.predicate_failures
        for reason in values.failure_reasons(error):
            if reason not in failures and len(failures) >= _MAX_REASONS:
                reason = "(other reasons)"
            if reason not in failures:
                failures[reason] = PredicateFailure(reason=reason)
            failure = failures[reason]
            failure.count += 1
            if len(failure.nodes) < _MAX_EXAMPLE_NODES and node not in failure.nodes:
                failure.nodes.append(node)

    def add_cycle(self, cycle: JobCycle) -> None:
        for attempt in cycle.attempts:
            self.outcomes[ActionOutcome(attempt.action, attempt.outcome)] += 1
            if attempt.scenarios:
                self.latest_with_scenarios[attempt.action] = attempt
        self.most_placed = max(self.most_placed, cycle.placed)
        self.gang = cycle.gang or self.gang
        if self.runs and self.runs[-1].is_repeated_by(cycle.attempts):
            self.runs[-1].extend(cycle.attempts)
        else:
            self.runs.append(RunOfCycles(cycle.attempts))


@dataclass(slots=True)
class LoggedJob:
    """A job, and the verdict on it after the cycles that have been read."""

    name: str  # NAMESPACE/NAME.
    details: JobDetails | None
    queue: str | None = None
    priority: str | None = None
    demand: str = ""
    cycles: int = 0  # In which it was tried, and not only skipped.
    verdict: JobVerdict = "unexplained"
    verdict_cycle: JobCycle | None = None  # Kept only beside `details`.
    last_seen: str = ""  # Empty only until its first cycle ends.
    last_cycle_is_cut: bool = False
    whole_cycles_then: int = 0  # How many whole cycles the log had shown when its last one ended.

    @property
    def is_pending(self) -> bool:
        return self.verdict != "scheduled"

    def end_cycle(self, cycle: JobCycle, is_whole: bool) -> None:
        """Take in a cycle of this job.

        One that the log stops in gives the verdict only if it is a success, or the job's first.
        """
        verdict = cycle.verdict
        if verdict == "partial-gang":
            cycle.causes[verdict] = f"{cycle.placed:,} of its {cycle.gang:,} pods fitted"
        self.last_cycle_is_cut = not is_whole and verdict not in _SUCCESSES
        is_first = not self.last_seen
        if is_first or not self.last_cycle_is_cut:
            self.verdict = verdict
            self.verdict_cycle = cycle if self.details else None
        if any(attempt.outcome != "skipped" for attempt in cycle.attempts):
            self.cycles += 1
        self.last_seen = cycle.attempts[-1].end or " "  # A trimmed log may have no times.
        if self.details:
            self.details.add_cycle(cycle)
