"""The figures in a diagnosis from a KAI log.

The fields' names and order are public: they are the keys of `Diagnosis.facts`. Times are text, as
the log has them.
"""

from typing import Literal

from msgspec import Struct

# docs/why.md says what each means.
JobVerdict = Literal[
    "scheduled",
    "pipelined",
    "over-limit",
    "over-quota",
    "topology",
    "partial-gang",
    "no-fit",
    "unexplained",
]
LoggedDemand = dict[str, float]  # Whichever of `cpu`, `memory_gb`, `gpu` and `pods` the log gives.
# By resource, whichever of `quota`, `limit`, `fair_share`, `allocated` and `requested` the log
# gives. `None` is unlimited.
QueueShares = dict[str, dict[str, float | None]]


class Statistics(Struct):
    """How much of the log was understood."""

    lines: int
    recognised: int
    other_messages: int
    unknown_lines: int
    attempts: int  # For all jobs.
    kinds: dict[str, int]  # The number of recognised messages of each kind.
    damage: str | None  # Why the reading stopped early, if it did.


class JobOverview(Struct):
    """A job, as the list of pending jobs shows it."""

    job: str
    verdict: JobVerdict
    queue: str | None
    demand: LoggedDemand
    cycles: int  # In which it was tried.
    last_seen: str
    cycles_since: int  # Whole cycles after its last one.
    last_cycle_is_cut: bool


class JobListing(Struct):
    """The pending jobs of a log."""

    log: str
    jobs: list[JobOverview]
    last_cycle_is_cut: bool
    jobs_seen: int
    statistics: Statistics


class OutcomeCount(Struct):
    """How many of one action's attempts ended in one way."""

    action: str
    outcome: str
    attempts: int


class RepeatedAttempt(Struct):
    """An attempt that went the same way in some consecutive cycles."""

    action: str
    demand: LoggedDemand
    outcome: str
    start: str  # In the first of the cycles.
    end: str  # In the last.
    cycles: int


class ScenarioCounts(Struct):
    """The scenarios that one action tried for the job."""

    tried: int = 0
    fewest_victims: int | None = None
    most_victims: int | None = None
    solved: bool = False
    filtered: dict[str, int] = {}  # Those that were ruled out untried, by the filter's name.


class NodeVisits(Struct):
    """The solver's visits to one node. In a visit it simulates evicting victims from there."""

    node: str
    rack: str | None
    visits: int = 0
    most_victims: int = 0  # In any one visit.
    rolled_back: int = 0  # Visits that solved nothing.


class RackVisits(Struct):
    """The visits to the nodes of one rack, together."""

    rack: str
    nodes: int
    visits: int
    rolled_back: int
    most_victims: int


class PredicateFailure(Struct):
    """One reason for which nodes refused the job's pods."""

    reason: str
    count: int = 0
    nodes: list[str] = []  # The first few.


class Scenario(Struct):
    """The job's pods that the solver tries to place, and the running pods that it may evict."""

    pending: list[str]
    victims: list[str]


class ScenarioGrowth(Struct):
    """How the scenarios grew in the course of one attempt."""

    scenarios: int
    first: Scenario
    last: Scenario
    placed: int
    outcome: str


class JobFacts(JobOverview):
    """All that the log shows about one job."""

    priority: str | None

    # From the cycle that gives the verdict.
    causes: dict[str, str]  # The log's words, by verdict. `skipped` names a like job that failed.
    summary: str | None  # The scheduler's own.
    victims: list[str]
    queue_shares: QueueShares

    # From all cycles.
    gang: int | None  # Its number of pods.
    pod_demand: LoggedDemand
    pods_tried: int
    most_placed: int
    outcomes: list[OutcomeCount]
    attempts: list[RepeatedAttempt]  # The latest.
    scenarios: dict[str, ScenarioCounts]  # By action.
    nodes: list[NodeVisits]  # The most visited first.
    racks: list[RackVisits]  # The one with most nodes visited first.
    simulated_evictions: dict[str, int]  # By node.
    predicate_failures: list[PredicateFailure]  # The most frequent first.
    growth: dict[str, ScenarioGrowth]  # Of each action's latest attempt with scenarios.
    attempts_without_opening: int
    lines_attributed: int
