"""Turning the evidence about a job into the facts of a diagnosis, once the log has been read."""

from collections import defaultdict

from msgspec import structs

from accounting.why.kai import values
from accounting.why.kai.evidence import JobCycle, JobDetails, LoggedAttempt, LoggedJob
from accounting.why.kai.facts import (
    JobFacts,
    JobOverview,
    NodeVisits,
    OutcomeCount,
    RackVisits,
    RepeatedAttempt,
    ScenarioGrowth,
)


def overview(job: LoggedJob, whole_cycles: int) -> JobOverview:
    """What is known of any job. `whole_cycles` is how many the whole log has."""
    return JobOverview(
        job=job.name,
        verdict=job.verdict,
        queue=job.queue,
        demand=values.demand(job.demand),
        cycles=job.cycles,
        last_seen=job.last_seen,
        cycles_since=whole_cycles - job.whole_cycles_then,
        last_cycle_is_cut=job.last_cycle_is_cut,
    )


def in_detail(job: LoggedJob, whole_cycles: int) -> JobFacts:
    """All that is known of the job that was asked about.

    Where a list is sorted by a count, ties keep the order of the log, so that names decide nothing.
    """
    details = job.details or JobDetails()
    cycle = job.verdict_cycle or JobCycle()
    nodes = sorted(details.nodes.values(), key=lambda node: -node.visits)
    failures = sorted(details.predicate_failures.values(), key=lambda failure: -failure.count)
    pods_in_demand = int(values.demand(job.demand).get("pods", 0))
    return JobFacts(
        **structs.asdict(overview(job, whole_cycles)),
        priority=job.priority,
        causes=cycle.causes,
        summary=cycle.summary or None,
        victims=cycle.victims,
        queue_shares=values.queue_shares(cycle.shares),
        gang=details.gang or pods_in_demand or None,
        pod_demand=values.demand(details.pod_demand),
        pods_tried=len(details.pods_tried),
        most_placed=details.most_placed,
        outcomes=[
            OutcomeCount(action=key.action, outcome=key.outcome, attempts=count)
            for key, count in details.outcomes.items()
        ],
        attempts=[
            _repeated(attempt, run.cycles) for run in details.runs for attempt in run.attempts
        ],
        scenarios=dict(details.scenarios),
        nodes=nodes,
        racks=_racks(nodes),
        simulated_evictions=dict(details.evictions.most_common()),
        predicate_failures=failures,
        growth={
            action: _growth(attempt) for action, attempt in details.latest_with_scenarios.items()
        },
        attempts_without_opening=details.attempts_without_opening,
        lines_attributed=details.lines,
    )


def _repeated(attempt: LoggedAttempt, cycles: int) -> RepeatedAttempt:
    return RepeatedAttempt(
        action=attempt.action,
        demand=values.demand(attempt.demand),
        outcome=attempt.outcome,
        start=attempt.start,
        end=attempt.end,
        cycles=cycles,
    )


def _racks(all_nodes: list[NodeVisits]) -> list[RackVisits]:
    """The nodes' visits summed by rack, with the rack that has the most visited nodes first."""
    nodes_by_rack = defaultdict(list)
    for node in all_nodes:
        if node.rack:
            nodes_by_rack[node.rack].append(node)
    racks = [
        RackVisits(
            rack=rack,
            nodes=len(nodes),
            visits=sum(node.visits for node in nodes),
            rolled_back=sum(node.rolled_back for node in nodes),
            most_victims=max(node.most_victims for node in nodes),
        )
        for rack, nodes in nodes_by_rack.items()
    ]
    return sorted(racks, key=lambda rack: -rack.nodes)


def _growth(attempt: LoggedAttempt) -> ScenarioGrowth:
    return ScenarioGrowth(
        scenarios=attempt.scenarios,
        first=values.scenario(attempt.first_scenario),
        last=values.scenario(attempt.last_scenario),
        placed=attempt.placed,
        outcome=attempt.outcome,
    )
