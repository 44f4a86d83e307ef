"""The top of the report on one job: the verdict in words, advice, and the key figures."""

from collections.abc import Iterator

from accounting.model.text import counted
from accounting.why.kai.facts import JobFacts, JobVerdict, LoggedDemand, RackVisits, Statistics
from accounting.why.markdown import Document, name, names, number, text

_UNITS = {"gpu": "GPU", "cpu": "core", "memory_gb": "GB"}
_ADVICE: dict[JobVerdict, str] = {
    "pipelined": "It starts once those pods have left. Nothing needs changing.",
    "over-limit": "Ask for less, wait for the queue's other jobs to end, or have its limit raised.",
    "over-quota": "Make the job preemptible, ask for less, or have the queue's quota raised.",
    "topology": "Make the topology preferred, not required, use a wider level, or shrink the gang.",
    "partial-gang": "Shrink the gang or its pods, or raise its priority or its queue's share.",
    "no-fit": "Ask for less in each pod, relax what bars it from nodes, or wait for room.",
    "unexplained": "Look at the events of its pod group.",
}
# The kinds of message which show that a log has at least this verbosity.
_KINDS_AT_LEVEL_6 = {"pod", "eviction", "predicates", "pod summary"}
_KINDS_SHOWING_LEVEL = {5: _KINDS_AT_LEVEL_6 | {"scenario", "over capacity"}, 6: _KINDS_AT_LEVEL_6}


def add_verdict(page: Document, job: JobFacts, statistics: Statistics) -> None:
    """Add the sections "Verdict" and "Key figures"."""
    page.section(f"Verdict: {job.verdict}")
    page.say(_explanation(job))
    if job.last_cycle_is_cut:
        consequence = ", so this is from the one before" if job.cycles > 1 else ""
        page.say(f"The log stops inside the job's last cycle{consequence}.")
    if job.verdict != "scheduled":
        if job.cycles_since:
            later_cycles = counted(job.cycles_since, "later cycle")
            page.say(f"It was not tried in {later_cycles}, so it may be gone.")
        if job.summary:
            page.say(f"**KAI's own summary:** {text(job.summary)}")
        else:
            page.say(with_verbosity_hint("KAI logged no summary for it.", statistics, 6))
        page.say(f"**What could help:** {_advice(job, statistics)}")
    page.section("Key figures")
    page.bullets(_key_figures(job, statistics))


def with_verbosity_hint(sentence: str, statistics: Statistics, level: int) -> str:
    """A sentence on something that the log lacks, and why, if the log is too quiet to have it."""
    if _is_too_quiet(statistics, level):
        return f"{sentence} The log is too quiet to tell: that takes `--v={level}`."
    return sentence


def demand_in_words(demand: LoggedDemand) -> str:
    """Such as "4 GPUs, 16 cores, 64 GB"."""
    amounts = (_amount(demand[key], unit) for key, unit in _UNITS.items() if key in demand)
    return ", ".join(amounts) or "not logged"


def _is_too_quiet(statistics: Statistics, level: int) -> bool:
    return _KINDS_SHOWING_LEVEL[level].isdisjoint(statistics.kinds)


def _advice(job: JobFacts, statistics: Statistics) -> str:
    if job.verdict == "unexplained" and _is_too_quiet(statistics, 6):
        return "Run the scheduler with `--v=6`, which logs the causes."
    if job.verdict == "topology" and " does not exist" in job.causes["topology"]:
        return "Name a topology that exists, or have this one created."
    return _ADVICE[job.verdict]


def _amount(value: float, unit: str) -> str:
    plural = "" if value == 1 or unit == "GB" else "s"
    return f"{number(value)} {unit}{plural}"


def _explanation(job: JobFacts) -> str:
    """The job's verdict in a sentence or two, with the cause that the log gives."""
    cause = text(job.causes.get(job.verdict, "")).rstrip(".")
    match job.verdict:
        case "scheduled":
            times = [attempt.end for attempt in job.attempts if attempt.outcome == "scheduled"]
            if times and times[-1]:
                return f"KAI allocated its resources at {text(times[-1])}."
            return "KAI allocated its resources."
        case "pipelined":
            promised = "It is promised room that other pods have yet to leave."
            if job.victims:
                return f"{promised} These are evicted for it: {names(job.victims, 20)}."
            return promised
        case "over-limit":
            return f"Its queue's limit refused it: {cause}."
        case "over-quota":
            if cause:
                return f"Its queue's quota refused it: {cause}."
            return "Its queue's quota or limit refused it. Which, and the figures, take `--v=5`."
        case "topology":
            return "KAI refused it over its topology constraint, as its summary says."
        case "partial-gang":
            return f"In simulation {cause}, but never all at once, so nothing was evicted for it."
        case "no-fit":
            return f"There was no place for it: {cause}."
        case "unexplained":
            no_cause = "No attempt succeeded, and the log gives no cause."
            if "skipped" in job.causes:
                failed_job = name(job.causes["skipped"])
                return f"{no_cause} An action was skipped, as it had failed for {failed_job}."
            return no_cause


def _key_figures(job: JobFacts, statistics: Statistics) -> Iterator[str]:
    """Sentences on the job's size, its demand, and how far KAI got in placing it."""
    yield f"Gang: {counted(job.gang, 'pod')}." if job.gang else "Gang: its size is not logged."
    yield (
        f"Demand in all: {demand_in_words(job.demand)}. "
        f"For one pod: {demand_in_words(job.pod_demand)}."
    )
    tried = f"Pods tried: {job.pods_tried:,}."
    if not job.pods_tried:
        yield with_verbosity_hint(tried, statistics, 6)
    elif job.gang and job.pods_tried < job.gang:
        yield f"{tried} Only part of the gang was ever tried."
    else:
        yield tried
    if job.scenarios:
        yield f"Most pods placed together in simulation: {job.most_placed:,}."
    if job.nodes:
        yield f"Most victims in one visit: {max(node.most_victims for node in job.nodes):,}."
    if job.racks:
        yield _about_the_most_visited_rack(job.racks[0], job.demand)


def _about_the_most_visited_rack(rack: RackVisits, demand: LoggedDemand) -> str:
    """Compare the most that the solver could have evicted from one rack with what the job needs."""
    pods = counted(rack.nodes * rack.most_victims, "pod")
    comparison = f", beside the gang's {_amount(demand['gpu'], 'GPU')}" if "gpu" in demand else ""
    return (
        f"The rack with most nodes visited is {name(rack.rack)}: {counted(rack.nodes, 'node')} "
        f"times up to {counted(rack.most_victims, 'victim')} is {pods}{comparison}. "
        "That counts pods, and equals GPUs only at one GPU a victim."
    )
