"""The facts about one wait, in words. What the ledger cannot know is marked as inference."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from accounting.model.text import counted
from accounting.model.times import on_the_wall, spoken
from accounting.why.markdown import Document, name, names, number, text

Facts = Mapping[str, Any]

_LISTED = 10
_ELSEWHERE = "cause lies elsewhere, such as in priority, quota or placement."
_STATES = {"full": "The pool was full", "room": "There was room", "unknown": "Capacity is unknown"}


def written(verdict: str, facts: Facts) -> str:
    id = name(facts["allocation_id"])
    if "resources" in facts:
        page = Document(f"Why {id} {'waited' if facts['outcome'] else 'is pending'}")
    else:
        page = Document(f"The wait of {id}")
    page.section(f"Verdict: {verdict}")
    fact, inference = _verdict(verdict, facts)
    page.say(f"**Fact.** {fact}")
    page.say(inference and f"**Inference.** {inference}")
    if facts["scheduler_reason"]:
        page.say(f"**The scheduler's own reason:** {text(facts['scheduler_reason'])}")
    if facts["known_until"]:
        heard = _when(facts, facts["known_until"])
        page.say(f"The ledger last heard of this wait at {heard}. It may have ended since.")
    if facts["silent"]:
        page.say("The allocation is silent, so `now` counts it as neither running nor pending.")
    if "resources" in facts:
        _evidence(page, facts)
    return str(page)


def _verdict(verdict: str, facts: Facts) -> tuple[str, str]:
    """A fact, and what may be inferred from it."""
    if verdict == "unknown-wait":
        return "The ledger does not know when it was requested or granted, or what it asks for.", ""
    if verdict == "not-waiting":
        return _not_waiting(facts), ""
    at = f"At {_when(facts, facts['at'])}"
    if verdict == "unknown-capacity":
        return (
            f"{at} the ledger knows no capacity in {name(facts['resource_pool'])} for what it "
            "asks, so it cannot tell whether there was room. Have the master call `capacity()`, or "
            "import a table with `source`, `resource_pool`, `capacity_since` and a column for each "
            "resource."
        ), ""
    if verdict == "too-large":
        return _too_large(at, facts)
    later = sum(it["time"] <= facts["at"] for it in facts["overtakers"])
    passed = f"{counted(later, 'later request')} had been granted."
    if any(it["short"] for it in facts["resources"].values()):
        it = facts["resources"][facts["resource"]]
        fact = (
            f"{at} it was {number(it['short'])} {name(facts['resource'])} short: it asks for "
            f"{number(it['asked'])}, with {number(it['free'])} of {number(it['capacity'])} free."
        )
        if verdict == "overtaken":
            first = "The scheduler put them first, as by priority or backfill."
            return f"{fact} {passed} Without those it would have fitted.", first
        besides = " The scheduler's reason may have held it back as well."
        return (
            fact,
            f"It could not start before a release.{besides * bool(facts['scheduler_reason'])}",
        )
    room = f"{at} there was room for it in {name(facts['resource_pool'])}"
    if unknown := [key for key, it in facts["resources"].items() if it["capacity"] is None]:
        room += f", as far as capacity tells: none is on record for {names(unknown)}"
    if verdict == "behind-others":
        return (
            f"{room}. {counted(len(facts['ahead']), 'earlier request')} had not been granted yet.",
            f"The room may have been kept for them. If not, the {_ELSEWHERE}",
        )
    if verdict == "overtaken":
        return f"{room}. {passed}", f"The scheduler put them first. The {_ELSEWHERE}"
    return f"{room}. No earlier request was waiting.", f"The {_ELSEWHERE}"


def _not_waiting(facts: Facts) -> str:
    life = f"It was requested at {_when(facts, facts['request_time'])}"
    if facts["outcome"]:
        life += f", and {facts['outcome']} at {_when(facts, facts['wait_end'])}"
    if facts["at"]:
        return f"It was not waiting at {_when(facts, facts['at'])}. {life}."
    return f"It did not wait. {life}."


def _too_large(at: str, facts: Facts) -> tuple[str, str]:
    sizes = "; ".join(
        f"{number(it['asked'])} {name(key)}, of which {name(facts['resource_pool'])} has "
        f"{number(it['capacity'])} in all"
        for key, it in facts["resources"].items()
        if it["capacity"] is not None and it["asked"] > it["capacity"]
    )
    inference = "It cannot start until it shrinks, or the pool grows."
    if facts["outcome"] == "granted":
        inference = "It was granted even so: the pool grew, or its capacity on record is too low."
    return f"{at} it asks for {sizes}.", inference


def _evidence(page: Document, facts: Facts) -> None:
    page.section("The request")
    page.bullets(_request(facts))
    page.section(f"The pool at {_when(facts, facts['at'])}")
    if facts["capacity_is_shared"]:
        page.say("The pool has no capacity of its own, so this is the whole source.")
    head = "Resource", ">Asked", ">Capacity", ">Held", ">Free", ">Short"
    rows = (
        [name(key), *("unknown" if n is None else n for n in it.values())]
        for key, it in facts["resources"].items()
    )
    page.table(head, rows, "It asks for nothing.")
    _others(page, facts, "holders", f"Who held {name(facts['resource'])} then", "Since")
    _others(page, facts, "ahead", "Earlier requests that were waiting then", "Requested")
    _others(page, facts, "overtakers", "Later requests that were granted first", "Granted")
    if facts["unknown_seconds"] < (whole := facts["waited_seconds"]):
        page.section("How the wait divides")
        parts = ((title, facts[f"{state}_seconds"]) for state, title in _STATES.items())
        shares = ((title, spoken(n), f"{n / whole:.0%}") for title, n in parts if n)
        page.table(("State", ">Time", ">Share"), shares)
    if facts["outcome"] == "granted":
        _others(page, facts, "releases", "The last releases before its grant", "Released")
    page.say(
        f"Times are in {facts['timezone']}.",
        "The ledger knows neither the scheduler's policy nor how free resources lie across nodes.",
    )


def _request(facts: Facts) -> Iterator[str]:
    asked = (f"{number(it['asked'])} {name(key)}" for key, it in facts["resources"].items())
    yield (
        f"{name(facts['username'])} asked {name(facts['resource_pool'])} in "
        f"{name(facts['source'])} for {', '.join(asked) or 'nothing'} at "
        f"{_when(facts, facts['request_time'])}."
    )
    usual, waited = facts["usual"], spoken(facts["waited_seconds"])
    if facts["outcome"]:
        yield f"It was {facts['outcome']} after {waited}, at {_when(facts, facts['wait_end'])}."
    else:
        yield f"It is known to have waited {waited} so far."
    most = usual["size"]
    size = f"{most // 2 + 1} to {most} slots" if most > 2 else counted(most, "slot")
    alike = f"for {size} in this pool in the {usual['days']} days up to then"
    if usual["waits"]:
        yield (
            f"The median of {counted(usual['waits'], 'wait')} {alike} is "
            f"{spoken(usual['median_seconds'])}, and the p90 {spoken(usual['p90_seconds'])}."
        )
    else:
        yield f"There is no wait {alike} to compare with."


def _others(page: Document, facts: Facts, key: str, heading: str, column: str) -> None:
    some = facts[key]
    page.section(heading)
    shown = list(some[0]["amounts"])[:5] if some else []
    rows = (
        (
            *(name(it["allocation_id"]), name(it["username"]), _when(facts, it["time"])),
            *(it["amounts"][resource] for resource in shown),
        )
        for it in some[:_LISTED]
    )
    page.table(["Allocation", "User", column, *(f">{name(it)}" for it in shown)], rows, "None.")
    page.more(len(some) - _LISTED)


def _when(facts: Facts, moment: datetime) -> str:
    return on_the_wall(moment, ZoneInfo(facts["timezone"]))
