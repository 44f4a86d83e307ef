"""How each pool stands in a snapshot: what is free, and who has the rest."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import fsum, isclose
from typing import NamedTuple

from accounting.results import Demand, Snapshot


class Place(NamedTuple):
    """A pool, or with no `resource_pool`, a whole source that has a capacity of its own."""

    source: str
    resource_pool: str | None


@dataclass(frozen=True)
class Part:
    """How much of a resource someone holds and asks for."""

    username: str | None  # `None` is all those whom the snapshot does not name, together.
    running: float
    pending: float
    blocked: float
    silent: float


@dataclass(frozen=True)
class Room:
    """How much of one resource a place has left."""

    resource: str
    capacity: float | None
    running: float
    free: float | None  # `None` if the capacity is unknown.
    is_at_most: bool  # Whether silent jobs, or jobs that name no model, may hold some of `free`.


@dataclass(frozen=True)
class Standing:
    """One place's demand for the chosen resource."""

    demand: Demand
    room: Room
    source_room: Room | None  # That of its whole source, if that has a capacity of its own.
    parts: list[Part]  # The largest is first, and the unnamed are last.
    other_rooms: list[Room]  # Those of its other resources that have a capacity.


class Pools:
    """The rows of a snapshot, by place and resource."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._user_rows: defaultdict[Place, list[Demand]] = defaultdict(list)
        for row in snapshot.users:
            self._user_rows[Place(row.source, row.resource_pool)].append(row)
            self._user_rows[Place(row.source, None)].append(row)
        self._totals: dict[Place, dict[str, Demand]] = {}
        for row in snapshot.pools:
            self._totals.setdefault(Place(row.source, row.resource_pool), {})[row.resource] = row
        self.places = list(self._totals)

    def resources_of(self, places: Iterable[Place]) -> list[str]:
        """The resources that any of these places offers, or is asked for."""
        return sorted({resource for place in places for resource in self._totals[place]})

    def standing(self, place: Place, resource: str) -> Standing | None:
        """`None` if the place neither offers the resource nor is asked for it."""
        totals = self._totals[place]
        if resource not in totals:
            return None
        user_rows = [row for row in self._user_rows[place] if row.resource == resource]
        whole_source = Place(place.source, None)
        source_room = None
        if resource in self._totals.get(whole_source, {}):
            source_room = self._room(whole_source, resource)
        return Standing(
            demand=totals[resource],
            room=self._room(place, resource),
            source_room=source_room,
            parts=_parts(totals[resource], user_rows),
            other_rooms=[
                self._room(place, other.resource)
                for other in totals.values()
                if other.capacity and other.resource != resource
            ],
        )

    def _room(self, place: Place, resource: str) -> Room:
        """No more of a model is free than of its parent, and no more of a pool than its source."""
        totals = self._totals[place]
        own = totals[resource]
        if own.capacity is None:
            return Room(resource, None, own.running, free=None, is_at_most=False)

        parent, _, model = resource.partition(":")
        of_source = self._totals.get(Place(place.source, None), {})
        limits = [
            rows[name]
            for rows in (totals, of_source)
            for name in (resource, parent)
            if name in rows
        ]
        of_no_model = 0.0
        if model and parent in totals:
            models = [row for name, row in totals.items() if name.startswith(f"{parent}:")]
            of_no_model = _less(totals[parent].running, [row.running for row in models])

        most = least = _less(own.capacity, [own.running])
        for limit in limits:
            if limit.capacity is not None:
                most = min(most, _less(limit.capacity, [limit.running]))
                least = min(least, _less(limit.capacity, [limit.running, limit.silent]))
        least = min(least, _less(own.capacity, [own.running, own.silent, of_no_model]))
        return Room(resource, own.capacity, own.running, free=most, is_at_most=least < most)


def _parts(total: Demand, user_rows: Sequence[Demand]) -> list[Part]:
    """Each user's part of a total, and what remains of it. Those with nothing are left out."""
    rows_by_user: defaultdict[str | None, list[Demand]] = defaultdict(list)
    for row in user_rows:
        rows_by_user[row.username].append(row)
    parts = [
        Part(
            username=username,
            running=fsum(row.running for row in rows),
            pending=fsum(row.pending for row in rows),
            blocked=fsum(row.blocked for row in rows),
            silent=fsum(row.silent for row in rows),
        )
        for username, rows in rows_by_user.items()
    ]
    parts.sort(key=lambda part: (-part.running, -part.pending, -part.blocked, -part.silent))
    unnamed = Part(
        username=None,
        running=_less(total.running, [part.running for part in parts]),
        pending=_less(total.pending, [part.pending for part in parts]),
        blocked=_less(total.blocked, [part.blocked for part in parts]),
        silent=_less(total.silent, [part.silent for part in parts]),
    )
    return [
        part
        for part in (*parts, unnamed)
        if part.running or part.pending or part.blocked or part.silent
    ]


def _less(whole: float, amounts: Iterable[float]) -> float:
    """What some amounts leave of a whole, and never less than zero. A float's error is no rest."""
    taken = fsum(amounts)
    if taken >= whole or isclose(taken, whole, rel_tol=1e-12):
        return 0.0
    return whole - taken
