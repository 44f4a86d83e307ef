"""The facts about one wait in the ledger, and what may be inferred from them."""

from collections import Counter
from statistics import quantiles
from typing import Any

from accounting.errors import LedgerError
from accounting.model import silence
from accounting.model.allocation import OPEN, Allocation
from accounting.model.amounts import UNIT
from accounting.model.record import Record
from accounting.model.times import END_OF_TIME, HOUR, SECOND, maybe_datetime
from accounting.queries import show
from accounting.queries.contention import Amounts, Contention, Rival, Stretch, like_waits, total
from accounting.queries.waits import size_of
from accounting.results import Diagnosis
from accounting.store import daily
from accounting.store.engine.database import Transaction
from accounting.store.records import clocks
from accounting.why import wait_report

_USUAL_DAYS = 30
_RELEASES = 5


def why(id: str, source: str | None, at: int | None, now: int, tx: Transaction) -> Diagnosis:
    source, id, record = _attempt(show.attempts_called(id, source, tx), id, at)
    it, said = record.allocation, record.allocation.description
    facts: dict[str, Any] = {
        "source": source,
        "allocation_id": id,
        "username": said.username,
        "resource_pool": said.resource_pool,
        "timezone": daily.settings(tx).timezone,
        "request_time": maybe_datetime(it.request),
        "wait_end": maybe_datetime(it.wait_end),
        "outcome": "granted" if it.granted else None if it.ending == OPEN else "abandoned",
        "scheduler_reason": record.imported
        and record.imported.extra
        and record.imported.extra.reason,
    }
    heartbeats, watchers = clocks.true_heartbeats(tx, now), record.watchers
    is_silent = it.ending == OPEN and silence.is_silent(source, it.seen, watchers, heartbeats, now)
    facts["silent"] = is_silent
    end, facts["known_until"] = it.wait_end, None
    if facts["outcome"] is None:
        end = max(silence.last_life(it.seen, watchers, heartbeats, now) or 0, it.request or 0)
        if watchers is not None and not is_silent:
            end = max(end, now)
        else:
            facts["known_until"], at = maybe_datetime(end or None), at and min(at, end)
    if it.request is None or end is None or end < it.request or said.slots is None:
        verdict = "unknown-wait"
    elif it.wait_end == it.request or (at and not it.request <= at < (it.wait_end or END_OF_TIME)):
        verdict = "not-waiting"
    else:
        contention = Contention(tx, source, id, it, (it.request, end), now)
        stretches = contention.stretches()
        at = at or (end if it.wait_end is None else _typical(stretches))
        verdict, found = _at_a_moment(contention, it.request, at)
        facts |= found | _over_the_wait(contention, stretches, it, it.request, end)
        facts["usual"] = _usual(source, it, at, tx)
    facts["at"] = maybe_datetime(at)
    return Diagnosis(id, verdict, facts, wait_report.written(verdict, facts))


def _attempt(
    found: list[tuple[str, str, Record]], id: str, at: int | None
) -> tuple[str, str, Record]:
    """The one with this id, else the task's last, or the last that had been requested by `at`."""
    tasks = sorted(
        {(source, it.allocation.description.task_id or own) for source, own, it in found}
    )
    if len(tasks) > 1:
        some = ", ".join(f"{task!r} in {source!r}" for source, task in tasks[:5])
        raise LedgerError(f"{len(tasks)} tasks match {id!r}: {some}. Give one's id, or --source.")
    exact = [each for each in found if each[1] == id != tasks[0][1]]
    begun = [each for each in found if (each[2].allocation.request or 0) <= (at or END_OF_TIME)]
    return (exact or begun or found[:1])[-1]


def _typical(stretches: list[Stretch]) -> int:
    """The middle of the longest stretch of the kind that lasted longest."""
    lengths = _lengths(stretches)
    longest = max(
        stretches, key=lambda it: (it.is_full is not None, lengths[it.is_full], it.end - it.start)
    )
    middle = (longest.start + longest.end) // 2
    return max(middle - middle % SECOND, longest.start)


def _lengths(stretches: list[Stretch]) -> Counter[bool | None]:
    lengths: Counter[bool | None] = Counter()
    for it in stretches:
        lengths[it.is_full] += it.end - it.start
    return lengths


def _at_a_moment(contention: Contention, request: int, at: int) -> tuple[str, dict[str, Any]]:
    asked, offered = contention.asked, contention.offered(at)
    holders = [it for it in contention.rivals if it.holds_at(at)]
    ahead = [
        it for it in contention.rivals if it.waits_at(at) and (it.allocation.request or 0) < request
    ]
    later = _overtakers(contention, request, at + 1)
    held = total(holders)
    short = contention.short_of(held, at)
    if not contention.is_known(at):
        verdict = "unknown-capacity"
    elif contention.short_of({}, at):
        verdict = "too-large"
    elif short:
        passed = {it.id for it in later}
        earlier = total([it for it in holders if it.id not in passed])
        verdict = "pool-full" if contention.short_of(earlier, at) else "overtaken"
    elif ahead and (not later or contention.short_of(held + total(ahead), at)):
        verdict = "behind-others"
    else:
        verdict = "overtaken" if later else "room"
    scarce = max(short, key=lambda name: (short[name] / asked[name], name != "slots"), default=None)
    scarce = scarce or next(iter(offered or asked), "slots")
    holders = sorted(
        (it for it in holders if scarce in it.amounts),
        key=lambda it: (-it.amounts[scarce], it.since, it.id),
    )
    return verdict, {
        "capacity_is_shared": contention.is_shared,
        "resources": {
            name: {
                "asked": n / UNIT,
                "capacity": offered[name] / UNIT if name in offered else None,
                "held": held[name] / UNIT,
                "free": max(offered[name] - held[name], 0) / UNIT if name in offered else None,
                "short": short.get(name, 0) / UNIT if name in offered else None,
            }
            for name, n in asked.items()
        },
        "resource": scarce,
        "holders": [_listed(it, it.since, asked) for it in holders],
        "ahead": [
            _listed(it, it.allocation.request, asked)
            for it in sorted(ahead, key=lambda it: (it.allocation.request, it.id))
        ],
    }


def _over_the_wait(
    contention: Contention, stretches: list[Stretch], own: Allocation, request: int, end: int
) -> dict[str, Any]:
    lengths, asked = _lengths(stretches), contention.asked
    ended = [
        it
        for it in contention.rivals
        if it.allocation.start and it.amounts and request < (it.allocation.end or 0) <= end
    ]
    later = _overtakers(contention, request, end + (own.wait_end is None))
    last = sorted(ended, key=lambda it: (-it.until, it.id))[: _RELEASES * own.granted]
    return {
        "waited_seconds": (end - request) / SECOND,
        "full_seconds": lengths[True] / SECOND,
        "room_seconds": lengths[False] / SECOND,
        "unknown_seconds": lengths[None] / SECOND,
        "overtakers": [_listed(it, it.allocation.grant, asked) for it in later],
        "releases": [_listed(it, it.until, asked) for it in last],
    }


def _overtakers(contention: Contention, request: int, before: int) -> list[Rival]:
    later = (it for it in contention.rivals if (it.allocation.request or 0) > request)
    return sorted(
        (it for it in later if (it.allocation.grant or before) < before),
        key=lambda it: (it.allocation.grant, it.id),
    )


def _usual(source: str, own: Allocation, at: int, tx: Transaction) -> dict[str, Any]:
    """Its own wait had not ended by `at`, so it is not among these."""
    lengths = like_waits(tx, source, own, at - _USUAL_DAYS * 24 * HOUR, at)
    # One length is its own percentile, and `quantiles` wants two.
    tenths = lengths and quantiles(lengths * (1 + (len(lengths) == 1)), n=10, method="inclusive")
    return {
        "size": size_of(own.description.slots or 0),
        "days": _USUAL_DAYS,
        "waits": len(lengths),
        "median_seconds": tenths[4] / SECOND if tenths else None,
        "p90_seconds": tenths[8] / SECOND if tenths else None,
    }


def _listed(it: Rival, at: int | None, asked: Amounts) -> dict[str, Any]:
    amounts = {name: it.amounts.get(name, 0) / UNIT for name in asked or ["slots"]}
    return {
        "allocation_id": it.id,
        "username": it.allocation.description.username,
        "time": maybe_datetime(at),
        "amounts": amounts,
    }
