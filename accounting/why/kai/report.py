"""A diagnosis from a KAI log, in Markdown. Every sentence follows from the facts."""

from accounting.model.text import counted
from accounting.why.kai.facts import JobFacts, JobListing, Statistics
from accounting.why.kai.messages import ACTIONS
from accounting.why.kai.verdict import add_verdict, demand_in_words, with_verbosity_hint
from accounting.why.markdown import Document, name, names, text
from accounting.wording import option

_MAX_NODES_LISTED = 50
_SHARE_HEADINGS = {
    "quota": ">Quota",
    "limit": ">Limit",
    "fair_share": ">Fair share",
    "allocated": ">Allocated",
    "requested": ">Requested",
}
_RESOURCE_TITLES = {"gpu": "GPUs", "cpu": "Cores", "memory_gb": "Memory, GB"}


def about_pending_jobs(listing: JobListing) -> str:
    """The report on a whole log: its pending jobs, with a verdict each."""
    page = Document(f"Pending jobs in {name(listing.log)}")
    head = "Job", "Verdict", "Queue", "Demand", ">Cycles", "Last tried", ">Cycles since"
    rows = (
        (
            name(job.job),
            job.verdict,
            name(job.queue or "?"),
            demand_in_words(job.demand),
            job.cycles,
            text(job.last_seen),
            job.cycles_since,
        )
        for job in listing.jobs
    )
    if listing.jobs_seen:
        if_empty = f"It shows {counted(listing.jobs_seen, 'job')}, and none is pending."
    else:
        if_empty = "It shows no attempt, which takes `--v=3` or more."
    page.table(head, rows, if_empty)
    if any(job.cycles_since for job in listing.jobs):
        page.say("A job that later cycles did not try may be gone.")
    if listing.last_cycle_is_cut:
        page.say("The log stops inside a cycle, so a job is judged by the one before, if any.")
    _add_statistics(page, listing.statistics, None)
    return str(page)


def about_job(log: str, job: JobFacts, statistics: Statistics, max_reasons: int) -> str:
    """The report on one job: the verdict, and then the evidence."""
    if job.verdict == "scheduled":
        page = Document(f"{name(job.job)} was scheduled")
    else:
        page = Document(f"Why {name(job.job)} is pending")
    page.say(
        f"From {name(log)}: queue {name(job.queue or '?')},",
        f"priority {text(job.priority or 'not logged')},",
        f"tried in {counted(job.cycles, 'cycle')}.",
    )
    add_verdict(page, job, statistics)
    _add_shares(page, job)
    _add_attempts(page, job)
    _add_scenarios(page, job, statistics)
    _add_nodes(page, job, statistics)
    _add_racks(page, job)
    _add_predicate_failures(page, job, statistics, max_reasons)
    _add_growth(page, job, statistics)
    _add_statistics(page, statistics, job)
    return str(page)


def _add_shares(page: Document, job: JobFacts) -> None:
    page.section("Quota and fair share")
    rows = []
    for resource, shares in job.queue_shares.items():
        figures = (shares.get(key, "") for key in _SHARE_HEADINGS)
        cells = ("unlimited" if figure is None else figure for figure in figures)
        rows.append([_RESOURCE_TITLES[resource], *cells])
    page.table(
        ["Resource", *_SHARE_HEADINGS.values()],
        rows,
        "The log has no resource division for its queue. KAI prints one as a cycle opens, from "
        "`--v=3`.",
    )


def _add_attempts(page: Document, job: JobFacts) -> None:
    """Add the table of the job's attempts, and say which attempts and actions it lacks."""
    page.section("Attempts")
    rows = (
        (
            attempt.action,
            demand_in_words(attempt.demand) if attempt.demand else "",
            attempt.outcome,
            text(attempt.start),
            text(attempt.end),
            attempt.cycles,
        )
        for attempt in job.attempts
    )
    page.table(("Action", "Demand", "Outcome", "First start", "Last end", ">Cycles"), rows)

    total = sum(count.attempts for count in job.outcomes)
    listed = sum(attempt.cycles for attempt in job.attempts)
    sentences = [f"{counted(total, 'attempt')} in all."]
    if listed < total:
        sentences.append(f"The table has the last {listed:,}.")
    if unopened := job.attempts_without_opening:
        sentences.append(f"The log lacks the opening line of {unopened:,}, so more may be missing.")
    attempted = {count.action for count in job.outcomes}
    absent = [action for action in ACTIONS if action not in attempted]
    if absent:
        heading = "Not in the log" if unopened else "Never attempted"
        sentences.append(f"{heading}: {', '.join(absent)}.")
    resource = _resource_past_fair_share(job)
    if resource and "reclaim" in absent and job.verdict != "scheduled":
        sentences.append(
            f"With this job the queue would pass its fair share ({_RESOURCE_TITLES[resource]}), "
            "and KAI then leaves reclaim out with no message."
        )
    page.say(*sentences)


def _resource_past_fair_share(job: JobFacts) -> str | None:
    """The first resource of which the queue would have more than its fair share, with this job."""
    for resource, shares in job.queue_shares.items():
        allocated, fair_share = shares.get("allocated"), shares.get("fair_share")
        if allocated is None or fair_share is None:
            continue
        if allocated + job.demand.get(resource, 0) > fair_share:
            return resource
    return None


def _add_scenarios(page: Document, job: JobFacts, statistics: Statistics) -> None:
    page.section("Scenarios")
    head = "Action", ">Tried", ">Fewest victims", ">Most victims", "Any solved", "Filtered out"
    rows = (
        (
            action,
            counts.tried,
            counts.fewest_victims,
            counts.most_victims,
            "yes" if counts.solved else "no",
            ", ".join(f"{name(by)} {count:,}" for by, count in counts.filtered.items()),
        )
        for action, counts in job.scenarios.items()
    )
    page.table(head, rows, with_verbosity_hint("None.", statistics, 5))


def _add_nodes(page: Document, job: JobFacts, statistics: Statistics) -> None:
    """Add the table of the visited nodes, or the simulated evictions if there are none."""
    page.section("Nodes")
    if not job.nodes:
        _add_evictions(page, job.simulated_evictions, statistics)
        return
    page.say(f"{counted(len(job.nodes), 'node')} visited. Evictions in a visit are only simulated.")
    rows = (
        (
            name(node.node),
            name(node.rack) if node.rack else "",
            node.visits,
            node.most_victims,
            node.rolled_back,
        )
        for node in job.nodes[:_MAX_NODES_LISTED]
    )
    page.table(("Node", "Rack", ">Visits", ">Most victims", ">Rolled back"), rows)
    page.more(len(job.nodes) - _MAX_NODES_LISTED)


def _add_evictions(page: Document, evictions: dict[str, int], statistics: Statistics) -> None:
    """Show the simulated evictions on each node, for a log that has no visits."""
    no_visits = "No visits. KAI logs them only before 0.14.3." if evictions else "No visits."
    page.say(with_verbosity_hint(no_visits, statistics, 6))
    rows = [(name(node), evictions[node]) for node in list(evictions)[:_MAX_NODES_LISTED]]
    page.table(("Node", ">Simulated evictions"), rows)
    page.more(len(evictions) - _MAX_NODES_LISTED)


def _add_racks(page: Document, job: JobFacts) -> None:
    page.section("Racks")
    rows = ((name(rack.rack), rack.nodes, rack.visits, rack.rolled_back) for rack in job.racks)
    if_empty = "No visited node has a part like `r02` in its name." if job.nodes else "No visits."
    page.table(("Rack", ">Nodes", ">Visits", ">Rolled back"), rows, if_empty)


def _add_predicate_failures(
    page: Document, job: JobFacts, statistics: Statistics, max_reasons: int
) -> None:
    page.section("Predicate failures")
    rows = (
        (text(failure.reason), failure.count, names(failure.nodes))
        for failure in job.predicate_failures[:max_reasons]
    )
    if_empty = with_verbosity_hint("None for its pods.", statistics, 6)
    page.table(("Reason", ">Count", "For example on"), rows, if_empty)
    page.more(len(job.predicate_failures) - max_reasons, option("reasons"))


def _add_growth(page: Document, job: JobFacts, statistics: Statistics) -> None:
    page.section("Scenario growth")
    if not job.growth:
        page.say(with_verbosity_hint("No scenario is logged for it.", statistics, 5))
    for action, growth in job.growth.items():
        page.say(
            f"The latest {action} attempt with scenarios tried {growth.scenarios:,},",
            f"placed {counted(growth.placed, 'pod')} together, and ended as {growth.outcome}.",
        )
        rows = (
            (which, names(scenario.pending, 3), len(scenario.victims), names(scenario.victims, 3))
            for which, scenario in (("first", growth.first), ("last", growth.last))
        )
        page.table(("Scenario", "Pending pods", ">Victims", "Potential victims"), rows)


def _add_statistics(page: Document, statistics: Statistics, job: JobFacts | None) -> None:
    """Add the section on how much of the log was read and recognised."""
    page.section("Parse statistics")
    read = f"Lines read: {statistics.lines:,}. Messages recognised: {statistics.recognised:,}."
    if job is not None:
        read += f" Of those, in this job's attempts: {job.lines_attributed:,}."
    kinds = ", ".join(f"{kind} {count:,}" for kind, count in statistics.kinds.items())
    bullets = [
        read,
        f"Other messages: {statistics.other_messages:,}. "
        f"Unknown lines: {statistics.unknown_lines:,}.",
        f"Attempts found, for all jobs: {statistics.attempts:,}.",
        f"Kinds: {kinds or 'none'}.",
    ]
    if statistics.damage:
        bullets.append(f"The reading stopped early: {text(statistics.damage)}.")
    page.bullets(bullets)
