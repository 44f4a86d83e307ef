"""The top of a KAI report: the verdict in words, and the key figures."""

from collections.abc import Iterator, Mapping
from typing import Any

from accounting.model.text import counted
from accounting.why.markdown import Document, name, names, number, text

Facts = Mapping[str, Any]

_UNITS = {"gpu": "GPU", "cpu": "core", "memory_gb": "GB"}
_ADVICE = {
    "pipelined": "It starts once those pods have left. Nothing needs changing.",
    "over-limit": "Ask for less, wait for the queue's other jobs to end, or have its limit raised.",
    "over-quota": "Make the job preemptible, ask for less, or have the queue's quota raised.",
    "topology": "Make the topology preferred, not required, use a wider level, or shrink the gang.",
    "partial-gang": "Shrink the gang or its pods, or raise its priority or its queue's share.",
    "no-fit": "Ask for less in each pod, relax what bars it from nodes, or wait for room.",
    "unexplained": "Look at the events of its pod group.",
}


def add_verdict(page: Document, facts: Facts) -> None:
    page.section(f"Verdict: {facts['verdict']}")
    page.say(_explanation(facts))
    if facts["last_cycle_is_cut"]:
        source = ", so this is from the one before" if facts["cycles"] > 1 else ""
        page.say(f"The log stops inside the job's last cycle{source}.")
    if facts["verdict"] != "scheduled":
        if later := facts["cycles_since"]:
            page.say(f"It was not tried in {counted(later, 'later cycle')}, so it may be gone.")
        if facts["summary"]:
            page.say(f"**KAI's own summary:** {text(facts['summary'])}")
        else:
            page.say(f"KAI logged no summary for it.{too_quiet(facts, 6)}")
        page.say(f"**What could help:** {_advice(facts)}")
    page.section("Key figures")
    page.bullets(_key_figures(facts))


def too_quiet(facts: Facts, level: int) -> str:
    """Advice, unless the log has messages that only this verbosity prints."""
    telling = {"pod", "eviction", "predicates", "pod summary"}
    if level == 5:
        telling |= {"scenario", "over capacity"}
    if telling & facts["statistics"]["kinds"].keys():
        return ""
    return f" The log is too quiet to tell: that takes `--v={level}`."


def demand(amounts: Mapping[str, float]) -> str:
    known = (_amount(amounts[key], unit) for key, unit in _UNITS.items() if key in amounts)
    return ", ".join(known) or "not logged"


def _advice(facts: Facts) -> str:
    if facts["verdict"] == "unexplained" and too_quiet(facts, 6):
        return "Run the scheduler with `--v=6`, which logs the causes."
    if facts["verdict"] == "topology" and " does not exist" in facts["causes"]["topology"]:
        return "Name a topology that exists, or have this one created."
    return _ADVICE[facts["verdict"]]


def _amount(value: float, unit: str) -> str:
    return f"{number(value)} {unit}{'' if value == 1 or unit == 'GB' else 's'}"


def _explanation(facts: Facts) -> str:
    verdict, causes = facts["verdict"], facts["causes"]
    cause = text(causes.get(verdict, "")).rstrip(".")
    match verdict:
        case "scheduled":
            end = [it["end"] for it in facts["attempts"] if it["outcome"] == verdict][-1:]
            return f"KAI allocated its resources{''.join(f' at {text(at)}' for at in end if at)}."
        case "pipelined":
            promised = "It is promised room that other pods have yet to leave."
            if facts["victims"]:
                return f"{promised} These are evicted for it: {names(facts['victims'], 20)}."
            return promised
        case "over-limit":
            return f"Its queue's limit refused it: {cause}."
        case "over-quota" if cause:
            return f"Its queue's quota refused it: {cause}."
        case "over-quota":
            return "Its queue's quota or limit refused it. Which, and the figures, take `--v=5`."
        case "topology":
            return "KAI refused it over its topology constraint, as its summary says."
        case "partial-gang":
            return f"In simulation {cause}, but never all at once, so nothing was evicted for it."
        case "no-fit":
            return f"There was no place for it: {cause}."
    none = "No attempt succeeded, and the log gives no cause."
    if "skipped" in causes:
        return f"{none} An action was skipped, as it had failed for {name(causes['skipped'])}."
    return none


def _key_figures(facts: Facts) -> Iterator[str]:
    gang, tried = facts["gang"], facts["pods_tried"]
    yield f"Gang: {counted(gang, 'pod')}." if gang else "Gang: its size is not logged."
    yield f"Demand in all: {demand(facts['demand'])}. For one pod: {demand(facts['pod_demand'])}."
    partly = " Only part of the gang was ever tried." if 0 < tried < (gang or 0) else ""
    yield f"Pods tried: {tried:,}.{partly}{'' if tried else too_quiet(facts, 6)}"
    if facts["scenarios"]:
        yield f"Most pods placed together in simulation: {facts['most_placed']:,}."
    if facts["nodes"]:
        yield f"Most victims in one visit: {max(it['most_victims'] for it in facts['nodes']):,}."
    for rack in facts["racks"][:1]:
        nodes, victims = rack["nodes"], rack["most_victims"]
        gpus = facts["demand"].get("gpu")
        beside = "" if gpus is None else f", beside the gang's {_amount(gpus, 'GPU')}"
        yield (
            f"The rack with most nodes visited is {name(rack['rack'])}: {counted(nodes, 'node')} "
            f"times up to {counted(victims, 'victim')} is {counted(nodes * victims, 'pod')}"
            f"{beside}. That counts pods, and equals GPUs only at one GPU a victim."
        )
