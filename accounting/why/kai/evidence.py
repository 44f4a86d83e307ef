"""What a log has shown about one job. Its size does not grow with the log's."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from accounting.why.kai import messages

ACTIONS = ("allocate", "consolidation", "reclaim", "preempt")

_MAX_KINDS_OF_CYCLE = 20
_MAX_REASONS = 1000
_EXAMPLES = 5


@dataclass(slots=True)
class Attempt:
    action: str
    demand: str
    start: str
    end: str
    outcome: str = "unfinished"
    scenarios: int = 0
    first: str = ""
    last: str = ""
    placed: int = 0


@dataclass(slots=True)
class Cycle:
    """One job's part in one cycle."""

    attempts: list[Attempt] = field(default_factory=list)
    pods: set[str] = field(default_factory=set)
    causes: dict[str, str] = field(default_factory=dict)  # By verdict, in the log's words.
    victims: list[str] = field(default_factory=list)
    placed: int = 0
    gang: int = 0
    summary: str = ""
    shares: str = ""

    @property
    def verdict(self) -> str:
        outcomes = [it.outcome for it in self.attempts]
        holds = {
            **{word: word in outcomes for word in ("scheduled", "pipelined")},
            **{word: word in self.causes for word in ("over-limit", "over-quota", "topology")},
            "partial-gang": 0 < self.placed < self.gang,
            "no-fit": "no-fit" in self.causes,
        }
        return next((word for word, true in holds.items() if true), "unexplained")


class Details:
    """Counts over all cycles, kept only for the job that was asked about."""

    def __init__(self) -> None:
        self.lines = 0
        self.unopened = 0  # Attempts whose opening line the log lacks.
        self.pod_demand = ""
        self.tried: set[str] = set()
        self.scenarios: dict[str, dict[str, Any]] = {}
        self.nodes: dict[str, list[int]] = {}  # Visits, most victims, visits rolled back.
        self.evictions: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.examples: dict[str, list[str]] = {}  # Nodes, by reason.
        self.growth: dict[str, Attempt] = {}
        # Each run of like cycles, and its length.
        self.cycles: list[tuple[list[Attempt], int]] = []
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self.placed = self.gang = 0

    def of_action(self, action: str) -> dict[str, Any]:
        if action not in self.scenarios:
            blank = {"tried": 0, "fewest_victims": None, "most_victims": None, "solved": False}
            self.scenarios[action] = blank | {"filtered": Counter[str]()}
        return self.scenarios[action]

    def scenario(self, action: str, victims: int) -> None:
        own = self.of_action(action)
        fewest = victims if own["fewest_victims"] is None else min(victims, own["fewest_victims"])
        own.update(
            tried=own["tried"] + 1,
            fewest_victims=fewest,
            most_victims=max(victims, own["most_victims"] or 0),
        )

    def visit(self, node: str, victims: int, solved: bool) -> None:
        visits, most, rolled_back = self.nodes.get(node, (0, 0, 0))
        self.nodes[node] = [visits + 1, max(most, victims), rolled_back + (not solved)]

    def refusal(self, node: str, error: str) -> None:
        for reason in messages.reasons(error):
            known = reason in self.reasons or len(self.reasons) < _MAX_REASONS
            key = reason if known else "(other reasons)"
            self.reasons[key] += 1
            nodes = self.examples.setdefault(key, [])
            if len(nodes) < _EXAMPLES and node not in nodes:
                nodes.append(node)

    def cycle(self, ended: Cycle) -> None:
        def shape(attempts: list[Attempt]) -> list[tuple[str, ...]]:
            return [(it.action, it.demand, it.outcome) for it in attempts]

        self.outcomes.update((it.action, it.outcome) for it in ended.attempts)
        self.growth |= {it.action: it for it in ended.attempts if it.scenarios}
        self.placed, self.gang = max(self.placed, ended.placed), ended.gang or self.gang
        if self.cycles and shape(self.cycles[-1][0]) == shape(ended.attempts):
            attempts, number = self.cycles.pop()
            for earlier, later in zip(attempts, ended.attempts, strict=True):
                earlier.end = later.end
            self.cycles.append((attempts, number + 1))
        else:
            self.cycles = [*self.cycles[1 - _MAX_KINDS_OF_CYCLE :], (ended.attempts, 1)]


@dataclass(slots=True)
class Job:
    name: str
    details: Details | None
    queue: str | None = None
    priority: str | None = None
    demand: str = ""
    cycles: int = 0
    verdict: str = "unexplained"
    last_seen: str = ""
    judged: Cycle | None = None
    last_is_cut: bool = False
    last_cycle: int = 0  # How many whole cycles the log had shown when its own last one ended.

    @property
    def is_pending(self) -> bool:
        return self.verdict != "scheduled"

    def end_cycle(self, cycle: Cycle, is_whole: bool) -> None:
        """A cycle that the log stops in gives the verdict only if it is a success, or the first."""
        if (verdict := cycle.verdict) == "partial-gang":
            cycle.causes[verdict] = f"{cycle.placed:,} of its {cycle.gang:,} pods fitted"
        self.last_is_cut = not (is_whole or verdict in ("scheduled", "pipelined"))
        if not (self.last_is_cut and self.last_seen):
            self.verdict, self.judged = verdict, cycle if self.details else None
        self.cycles += any(it.outcome != "skipped" for it in cycle.attempts)
        self.last_seen = cycle.attempts[-1].end or " "
        if self.details:
            self.details.cycle(cycle)

    def overview(self, whole_cycles: int) -> dict[str, Any]:
        return {
            "job": self.name,
            "verdict": self.verdict,
            "queue": self.queue,
            "demand": messages.demand(self.demand),
            "cycles": self.cycles,
            "last_seen": self.last_seen,
            "cycles_since": whole_cycles - self.last_cycle,
            "last_cycle_is_cut": self.last_is_cut,
        }

    def facts(self, whole_cycles: int) -> dict[str, Any]:
        own, cycle = self.details or Details(), self.judged or Cycle()
        # Ties keep the order of the log, so that names decide nothing.
        nodes = [
            {
                "node": node,
                "rack": messages.rack_of(node),
                "visits": visits,
                "most_victims": most,
                "rolled_back": back,
            }
            for node, (visits, most, back) in sorted(own.nodes.items(), key=lambda it: -it[1][0])
        ]
        return self.overview(whole_cycles) | {
            "priority": self.priority,
            "causes": cycle.causes,
            "summary": cycle.summary or None,
            "victims": cycle.victims,
            "queue_shares": messages.shares(cycle.shares),
            "gang": own.gang or int(messages.demand(self.demand).get("pods", 0)) or None,
            "pod_demand": messages.demand(own.pod_demand),
            "pods_tried": len(own.tried),
            "most_placed": own.placed,
            "outcomes": [
                {"action": action, "outcome": outcome, "attempts": n}
                for (action, outcome), n in own.outcomes.items()
            ],
            "attempts": [
                {
                    "action": it.action,
                    "demand": messages.demand(it.demand),
                    "outcome": it.outcome,
                    "start": it.start,
                    "end": it.end,
                    "cycles": number,
                }
                for attempts, number in own.cycles
                for it in attempts
            ],
            "scenarios": {
                action: it | {"filtered": dict(it["filtered"])}
                for action, it in own.scenarios.items()
            },
            "nodes": nodes,
            "racks": _racks(nodes),
            "simulated_evictions": dict(own.evictions.most_common()),
            "predicate_failures": [
                {"reason": reason, "count": n, "nodes": own.examples[reason]}
                for reason, n in own.reasons.most_common()
            ],
            "growth": {action: _growth(it) for action, it in own.growth.items()},
            "attempts_without_opening": own.unopened,
            "lines_attributed": own.lines,
        }


def _racks(nodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    racks: dict[str, list[dict[str, Any]]] = {}
    for node in nodes:
        if node["rack"]:
            racks.setdefault(node["rack"], []).append(node)
    return [
        {
            "rack": rack,
            "nodes": len(own),
            **{name: sum(it[name] for it in own) for name in ("visits", "rolled_back")},
            "most_victims": max(it["most_victims"] for it in own),
        }
        for rack, own in sorted(racks.items(), key=lambda it: -len(it[1]))
    ]


def _growth(attempt: Attempt) -> dict[str, Any]:
    ends = {
        end: dict(
            zip(("pending", "victims"), messages.scenario(getattr(attempt, end)), strict=True)
        )
        for end in ("first", "last")
    }
    return {
        "scenarios": attempt.scenarios,
        **ends,
        "placed": attempt.placed,
        "outcome": attempt.outcome,
    }
