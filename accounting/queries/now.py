"""What is running and what is pending, now or at any instant in the past."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from accounting.model import silence
from accounting.model.allocation import OPEN, Allocation
from accounting.model.amounts import UNIT
from accounting.model.life import Heartbeats
from accounting.model.times import SECOND, maybe_datetime, to_datetime
from accounting.queries.names import check_names
from accounting.queries.offered import Place, amounts_of, supplies
from accounting.queries.scope import Scope
from accounting.results import Demand, OpenAllocation, Snapshot
from accounting.store import present
from accounting.store.engine.database import Transaction
from accounting.store.records import clocks

State = Literal["running", "pending", "silent"]
STATES: tuple[State, ...] = ("running", "pending", "silent")

Offered = Mapping[Place, Mapping[str, int]]
_Key = tuple[str, str | None, str | None, str]  # A source, a pool, a user and a resource.


class Live(NamedTuple):
    state: State
    since: int | None
    source: str
    id: str
    allocation: Allocation


class _Sum:
    def __init__(self) -> None:
        self.amounts = dict.fromkeys(STATES, 0)
        self.oldest: int | None = None


def live_at(tx: Transaction, at: int, now: int) -> Iterator[Live]:
    heartbeats = clocks.true_heartbeats(tx, now)
    for candidate in present.candidates(tx, at):
        if found := _state(candidate, heartbeats, at, now):
            yield Live(*found, candidate.source, candidate.id, candidate.allocation)


def snapshot(
    scope: Scope, resources: list[str], at: int | None, page: slice, now: int, tx: Transaction
) -> Snapshot:
    at = at or now
    live = [
        it
        for it in live_at(tx, at, now)
        if scope.admits(
            (it.source, *it.allocation.description[:3]), it.allocation.description.labels
        )
    ]
    offered = offered_at(tx, at)
    pools, users = _demand(live, offered, scope, at)
    found = {row.resource for row in pools}
    check_names(tx, scope, [it for it in resources if it not in found], not live)
    if resources:
        live = [it for it in live if any(map(_amounts(it, offered).get, resources))]
    numbers = Counter(it.state for it in live)
    live.sort(key=lambda it: (STATES.index(it.state), it.since or 0, it.source, it.id))
    return Snapshot(
        to_datetime(at),
        tuple(row for row in pools if not resources or row.resource in resources),
        tuple(row for row in users if not resources or row.resource in resources),
        *(numbers["running"], numbers["pending"], numbers["silent"]),
        tuple(map(listed, live[page])),
    )


def offered_at(tx: Transaction, at: int) -> Offered:
    """An import vouches for capacity as long as it does for an open hold."""
    each = supplies(tx, silence.LIMIT_WITHOUT_HEARTBEATS).items()
    return {place: amounts for place, supply in each if (amounts := supply.at(at))}


def listed(it: Live) -> OpenAllocation:
    said = it.allocation.description
    amounts = {name: n / UNIT for name, n in amounts_of(said.slots, said.resources).items()}
    since = maybe_datetime(it.since)
    return OpenAllocation(
        it.source,
        it.id,
        said.name,
        said.username,
        said.resource_pool,
        said.project,
        it.state,
        since,
        amounts.pop("slots"),
        amounts,
    )


def _state(
    candidate: present.Candidate, heartbeats: Heartbeats, at: int, now: int
) -> tuple[State, int | None] | None:
    it = candidate.allocation
    holds = it.granted and (it.start or it.request or 0) <= at
    state: State = "running" if holds else "pending"
    since = it.start if holds else it.request
    if it.ending != OPEN:
        over = it.end if holds else it.start or it.wait_end
        was_open = since and since <= at < (over or 0)
        return (state, since) if was_open else None
    # Where the wait is unknown, the ledger has known of it since its first sign of life.
    if (since or it.seen or 0) > at and (since or at < now):
        return None
    return "silent" if at >= silent_from(candidate, heartbeats, now) else state, since


def silent_from(candidate: present.Candidate, heartbeats: Heartbeats, now: int) -> int:
    """When an open allocation stops counting as running or pending, unless it shows more life."""
    seen = candidate.allocation.seen
    return silence.silent_from(candidate.source, seen, candidate.watchers, heartbeats, now)


def _demand(
    live: list[Live], offered: Offered, scope: Scope, at: int
) -> tuple[list[Demand], list[Demand]]:
    """By pool, and by user."""
    chosen = scope.filters.get("resource_pool")
    alike: defaultdict[tuple[object, ...], list[Live]] = defaultdict(list)
    for it in live:
        alike[it.state, it.source, it.allocation.description[:5]].append(it)
    sums: defaultdict[_Key, _Sum] = defaultdict(_Sum)
    for own in alike.values():
        state, _, source, _, allocation = own[0]
        user, pool = allocation.description[:2]
        oldest = min((it.since for it in own if it.since and state == "pending"), default=None)
        keys: list[tuple[str | None, str | None]] = [(pool, user), (pool, None)]
        if (source, None) in offered and not chosen:
            keys.append((None, None))
        for name, amount in _amounts(own[0], offered).items():
            for whose in keys:
                total = sums[source, *whose, name]
                total.amounts[state] += amount * len(own)
                if oldest and (amount or name == "slots"):
                    total.oldest = min(oldest, total.oldest or oldest)
    for (source, place), amounts in offered.items():
        if source in scope.filters.get("source", [source]) and (not chosen or place in chosen):
            for name in amounts:
                sums.setdefault((source, place, None, name), _Sum())

    pools: list[Demand] = []
    users: list[Demand] = []
    for key in sorted(sums, key=_order):
        total, supply = sums[key], None if key[2] else offered.get(key[:2], {}).get(key[3])
        running, pending, silent = (total.amounts[state] / UNIT for state in STATES)
        room = None if supply is None else supply / UNIT
        waited = None if total.oldest is None else (at - total.oldest) / SECOND
        (users if key[2] else pools).append(Demand(*key, running, pending, silent, room, waited))
    return pools, users


def _order(key: _Key) -> tuple[object, ...]:
    source, pool, user, resource = key
    return source, pool or "", resource != "slots", resource, user or ""


def _amounts(it: Live, offered: Offered) -> dict[str, int]:
    said = it.allocation.description
    there = offered.get((it.source, said.resource_pool)) or offered.get((it.source, None), {})
    return with_sole_models(amounts_of(said.slots, said.resources), there)


def with_sole_models(amounts: dict[str, int], offered: Mapping[str, int]) -> dict[str, int]:
    """Where capacity names one model of a resource, a request for any model is for that one."""
    for parent in [name for name in amounts if ":" not in name]:
        models = [name for name in offered if name.startswith(f"{parent}:")]
        if len(models) == 1:
            named = sum(n for name, n in amounts.items() if name.startswith(f"{parent}:"))
            amounts[models[0]] = amounts.get(models[0], 0) + amounts[parent] - named
    return amounts
