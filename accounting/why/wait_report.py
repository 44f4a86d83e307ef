"""The diagnosis of one wait, in Markdown. What the ledger cannot know is marked as inference."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting.model.counting import GRANTED
from accounting.model.text import counted
from accounting.model.times import on_the_wall, spoken
from accounting.why.markdown import Document, name, names, number, text
from accounting.why.wait_facts import (
    Evidence,
    ListedRival,
    PoolAtMoment,
    UsualWait,
    WaitFacts,
    WholeWait,
)

_MAX_RIVALS_LISTED = 10
_MAX_RESOURCE_COLUMNS = 5
_ELSEWHERE = "cause lies elsewhere, such as in priority, quota or placement."
# What follows "it", for each of `eligibility.BLOCKERS`.
_WHILE_BLOCKED = {
    "dependency": "awaited a dependency",
    "hold": "was on hold, by its owner or an administrator",
    "delay": "awaited the start time that it had asked for",
    "gate": "awaited the lifting of a scheduling gate",
    "limit": "awaited its turn within its own array or workflow",
    "other": "was not eligible to start, for a cause that its source does not name",
}


class _VerdictWords(NamedTuple):
    """A verdict in words: what the ledger knows, and what may be inferred from that."""

    fact: str
    inference: str | None = None


def as_markdown(facts: WaitFacts) -> str:
    """The whole report: the verdict, and then the evidence if there is any."""
    request = facts.request
    page = Document(_title(facts))
    page.section(f"Verdict: {facts.verdict}")
    explanation = _explanation(facts)
    page.say(f"**Fact.** {explanation.fact}")
    if explanation.inference:
        page.say(f"**Inference.** {explanation.inference}")
    if request.blocked_by and facts.evidence is not None:
        page.say(_about_the_block(facts, request.blocked_by, facts.evidence.wait))
    if request.scheduler_reason:
        page.say(f"**The scheduler's own reason:** {text(request.scheduler_reason)}")
    if request.known_until:
        heard = _local(facts, request.known_until)
        page.say(f"The ledger last heard of this wait at {heard}. It may have ended since.")
    if request.silent:
        page.say("The allocation is silent, so `now` counts it as neither running nor pending.")
    if facts.evidence is not None:
        _add_evidence(page, facts, facts.evidence)
    return str(page)


def _title(facts: WaitFacts) -> str:
    id = name(facts.request.allocation_id)
    if facts.evidence is None:
        return f"The wait of {id}"
    if facts.request.outcome:
        return f"Why {id} waited"
    return f"Why {id} is waiting" if facts.verdict == "blocked" else f"Why {id} is pending"


def _explanation(facts: WaitFacts) -> _VerdictWords:
    """The words for the wait's verdict."""
    if facts.verdict == "unknown-wait":
        return _VerdictWords(
            "The ledger does not know when it was requested or granted, or what it asks for."
        )
    if facts.evidence is None:
        return _explain_not_waiting(facts)
    pool, wait = facts.evidence.pool, facts.evidence.wait
    if pool is None:
        while_blocked = _WHILE_BLOCKED[facts.request.blocked_by or "other"]
        return _VerdictWords(
            f"At {_local(facts, facts.at)} it {while_blocked}. "
            "The scheduler could not have started it, however much was free."
        )
    if facts.verdict == "unknown-capacity":
        return _VerdictWords(
            f"At {_local(facts, facts.at)} the ledger knows no capacity in "
            f"{name(facts.request.resource_pool)} for what it asks, so it cannot tell whether "
            "there was room. Have the master call `capacity()`, or import a table with `source`, "
            "`resource_pool`, `capacity_since` and a column for each resource."
        )
    if facts.verdict == "too-large":
        return _explain_too_large(facts, pool)
    if any(balance.short for balance in pool.resources.values()):
        return _explain_shortfall(facts, pool, wait)
    return _explain_room(facts, pool, wait)


def _about_the_block(facts: WaitFacts, blocker: str, wait: WholeWait) -> str:
    """Sentences on how much of a wait that began blocked is the cluster's doing."""
    request, words = facts.request, _WHILE_BLOCKED[blocker]
    until = _local(facts, request.blocked_until)
    if request.outcome == GRANTED and request.blocked_until is None:
        return (
            f"At first it {words}. The ledger does not know until when, so it judges all of the "
            "wait, of which less may have been the cluster's doing."
        )
    if wait.blocked_seconds < wait.waited_seconds:
        rest = wait.waited_seconds - wait.blocked_seconds
        return (
            f"For the first {spoken(wait.blocked_seconds)}, until {until}, it {words}. "
            f"The cluster kept it waiting only for the other {spoken(rest)}."
        )
    if request.outcome:
        return "None of its wait was the cluster's doing."
    none_so_far = "None of its wait so far is the cluster's doing."
    if request.blocked_until is None:
        return f"{none_so_far} It is blocked until further notice."
    return f"{none_so_far} It is eligible from {until}."


def _explain_not_waiting(facts: WaitFacts) -> _VerdictWords:
    request = facts.request
    history = f"It was requested at {_local(facts, request.request_time)}"
    if request.outcome:
        history += f", and {request.outcome} at {_local(facts, request.wait_end)}"
    if facts.at:
        return _VerdictWords(f"It was not waiting at {_local(facts, facts.at)}. {history}.")
    return _VerdictWords(f"It did not wait. {history}.")


def _explain_too_large(facts: WaitFacts, pool: PoolAtMoment) -> _VerdictWords:
    excesses = "; ".join(
        f"{number(balance.asked)} {name(resource)}, of which {name(facts.request.resource_pool)} "
        f"has {number(balance.capacity)} in all"
        for resource, balance in pool.resources.items()
        if balance.capacity is not None and balance.asked > balance.capacity
    )
    if not excesses:
        return _explain_no_node_fits(facts, pool)
    if facts.request.outcome == GRANTED:
        inference = "It was granted even so: the pool grew, or its capacity on record is too low."
    else:
        inference = "It cannot start until it shrinks, or the pool grows."
    return _VerdictWords(f"At {_local(facts, facts.at)} it asks for {excesses}.", inference)


def _explain_no_node_fits(facts: WaitFacts, pool: PoolAtMoment) -> _VerdictWords:
    """Explain `too-large` for a pod that the nodes could hold only between them."""
    asked = {resource: pool.resources[resource].asked for resource in pool.most_on_a_node}
    excesses = "; ".join(
        f"{number(asked[resource])} {name(resource)}, of which no node has more than {number(most)}"
        for resource, most in pool.most_on_a_node.items()
        if asked[resource] > most
    )
    if not excesses:
        amounts = (f"{number(amount)} {name(resource)}" for resource, amount in asked.items())
        excesses = f"{', '.join(amounts)}, and no one node has all of that"
    if facts.request.outcome == GRANTED:
        inference = "It was granted even so: a larger node was added, or uncordoned."
    else:
        inference = "It cannot start until it shrinks, or a larger node is added or uncordoned."
    return _VerdictWords(f"At {_local(facts, facts.at)} it asks for {excesses}.", inference)


def _explain_shortfall(facts: WaitFacts, pool: PoolAtMoment, wait: WholeWait) -> _VerdictWords:
    """Explain a verdict for which too little was free: `pool-full`, or `overtaken`."""
    resource = pool.resource
    balance = pool.resources[resource]
    fact = (
        f"At {_local(facts, facts.at)} it was {_figure(balance.short)} {name(resource)} short: "
        f"it asks for {number(balance.asked)}, "
        f"with {_figure(balance.free)} of {_figure(balance.capacity)} free."
    )
    if facts.verdict == "overtaken":
        return _VerdictWords(
            f"{fact} {_overtaken_by(facts, wait)} Without those it would have fitted.",
            "The scheduler put them first, as by priority or backfill.",
        )
    inference = "It could not start before a release."
    if facts.request.scheduler_reason:
        inference += " The scheduler's reason may have held it back as well."
    return _VerdictWords(fact, inference)


def _explain_room(facts: WaitFacts, pool: PoolAtMoment, wait: WholeWait) -> _VerdictWords:
    """Explain a verdict for which enough was free: `behind-others`, `overtaken`, or `room`."""
    room = f"At {_local(facts, facts.at)} there was room for it in "
    room += name(facts.request.resource_pool)
    unknown = [resource for resource, balance in pool.resources.items() if balance.capacity is None]
    if unknown:
        room += f", as far as capacity tells: none is on record for {names(unknown)}"
    if facts.verdict == "behind-others":
        return _VerdictWords(
            f"{room}. {counted(len(pool.ahead), 'earlier request')} had not been granted yet.",
            f"The room may have been kept for them. If not, the {_ELSEWHERE}",
        )
    if facts.verdict == "overtaken":
        return _VerdictWords(
            f"{room}. {_overtaken_by(facts, wait)}",
            f"The scheduler put them first. The {_ELSEWHERE}",
        )
    return _VerdictWords(f"{room}. No earlier request was waiting.", f"The {_ELSEWHERE}")


def _overtaken_by(facts: WaitFacts, wait: WholeWait) -> str:
    """A sentence on how many later requests had been granted by the verdict's moment."""
    granted = sum(
        1 for rival in wait.overtakers if rival.time and facts.at and rival.time <= facts.at
    )
    return f"{counted(granted, 'later request')} had been granted."


def _add_evidence(page: Document, facts: WaitFacts, evidence: Evidence) -> None:
    """Add the sections that back the verdict: the request, the pool, and the other allocations."""
    pool, wait = evidence.pool, evidence.wait
    page.section("The request")
    page.bullets(_about_the_request(facts, evidence))
    if pool is not None:
        page.section(f"The pool at {_local(facts, facts.at)}")
        _add_balances(page, pool)
        page.section(f"Who held {name(pool.resource)} then")
        _add_rivals(page, facts, pool.holders, time_heading="Since")
        page.section("Earlier requests that were waiting then")
        _add_rivals(page, facts, pool.ahead, time_heading="Requested")
    was_eligible = pool is not None or wait.blocked_seconds < wait.waited_seconds
    if was_eligible:
        page.section("Later requests that were granted first")
        _add_rivals(page, facts, wait.overtakers, time_heading="Granted")
    if wait.unknown_seconds < wait.waited_seconds:
        page.section("How the wait divides")
        _add_time_in_each_state(page, wait)
    if was_eligible and facts.request.outcome == GRANTED:
        page.section("The last releases before its grant")
        _add_rivals(page, facts, wait.releases, time_heading="Released")
    page.say(
        f"Times are in {facts.request.timezone}.",
        "The ledger knows neither the scheduler's policy nor how free resources lie across nodes.",
    )


def _about_the_request(facts: WaitFacts, evidence: Evidence) -> Iterator[str]:
    """Sentences on who asked for what, how long it waited, and how long is usual."""
    request = facts.request
    asked = ", ".join(
        f"{number(amount)} {name(resource)}" for resource, amount in evidence.asked.items()
    )
    yield (
        f"{name(request.username)} asked {name(request.resource_pool)} in {name(request.source)} "
        f"for {asked or 'nothing'} at {_local(facts, request.request_time)}."
    )
    waited = spoken(evidence.wait.waited_seconds)
    if request.outcome:
        yield f"It was {request.outcome} after {waited}, at {_local(facts, request.wait_end)}."
    else:
        yield f"It is known to have waited {waited} so far."
    usual = evidence.wait.usual
    yield _about_the_usual_wait(usual)
    if usual.expired_until is not None:
        until = _local(facts, usual.expired_until)
        yield f"That leaves out the waits that ended before {until}, which have expired."


def _about_the_usual_wait(usual: UsualWait) -> str:
    if usual.size > 2:
        size = f"{usual.size // 2 + 1} to {usual.size} slots"
    else:
        size = counted(usual.size, "slot")
    alike = f"for {size} in this pool in the {usual.days} days up to then"
    if usual.median_seconds is None or usual.p90_seconds is None:
        return f"There is no wait {alike} to compare with."
    return (
        f"The median of {counted(usual.waits, 'wait')} {alike} is "
        f"{spoken(usual.median_seconds)}, and the p90 {spoken(usual.p90_seconds)}, "
        "without any time in which they were blocked."
    )


def _add_balances(page: Document, pool: PoolAtMoment) -> None:
    if pool.capacity_is_shared:
        page.say("The pool has no capacity of its own, so this is the whole source.")
    head = "Resource", ">Asked", ">Capacity", ">Held", ">Free", ">Short"
    rows = []
    for resource, balance in pool.resources.items():
        figures = balance.asked, balance.capacity, balance.held, balance.free, balance.short
        rows.append([name(resource), *map(_figure, figures)])
    page.table(head, rows, "It asks for nothing.")


def _add_rivals(
    page: Document, facts: WaitFacts, rivals: list[ListedRival], time_heading: str
) -> None:
    """Add a table of the first few rivals, with a time and the amounts of each."""
    if not rivals:
        page.say("None.")
        return
    resources = list(rivals[0].amounts)[:_MAX_RESOURCE_COLUMNS]  # All list the same ones.
    head = ["Allocation", "User", time_heading, *(f">{name(resource)}" for resource in resources)]
    rows = (
        [
            *_whose(rival),
            _local(facts, rival.time),
            *(rival.amounts[resource] for resource in resources),
        ]
        for rival in rivals[:_MAX_RIVALS_LISTED]
    )
    page.table(head, rows)
    page.more(len(rivals) - _MAX_RIVALS_LISTED)


def _whose(rival: ListedRival) -> tuple[str, str]:
    """What stands in a table for a rival's id and for its user."""
    if rival.allocation_id is None or rival.username is None:
        return "(hidden)", "someone else"
    return name(rival.allocation_id), name(rival.username)


def _add_time_in_each_state(page: Document, wait: WholeWait) -> None:
    seconds_by_state = {
        "It was blocked": wait.blocked_seconds,
        "The pool was full": wait.full_seconds,
        "There was room": wait.room_seconds,
        "Capacity is unknown": wait.unknown_seconds,
    }
    rows = (
        [state, spoken(seconds), f"{seconds / wait.waited_seconds:.0%}"]
        for state, seconds in seconds_by_state.items()
        if seconds
    )
    page.table(("State", ">Time", ">Share"), rows)


def _figure(amount: float | None) -> str:
    return "unknown" if amount is None else number(amount)


def _local(facts: WaitFacts, moment: datetime | None) -> str:
    """A moment in the ledger's time zone."""
    if moment is None:
        return "an unknown time"
    return on_the_wall(moment, ZoneInfo(facts.request.timezone))
