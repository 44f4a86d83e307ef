"""What a sweep leaves in the ledger's import state, for itself if it is killed and for the next.

For each server and domain there are three kinds of topic:

    coverage    when its runs were last listed, and how far back
    runs        the runs that are still to fetch, each with the time since which it may have changed
    one run     how far a visit to the run has come, and which actions could not be fetched

A run leaves the list once all of its actions have ended and are stored. So the state is small
between sweeps, however long the history is.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from accounting.model.naming import digest
from accounting.store.engine.database import Database, Transaction
from accounting.store.records import import_state, work_lists
from accounting.store.records.import_state import StateKey

_RUNS_AT_ONCE = 500
_PLACE, _MISSED = "place ", "missed "  # How the names in the topic of one run begin.


class Domain(NamedTuple):
    """One domain of one project."""

    project: str
    name: str

    def __str__(self) -> str:
        return f"{self.project}/{self.name}"


class Run(NamedTuple):
    """One run, whose name is unique only within its domain."""

    domain: Domain
    name: str

    def __str__(self) -> str:
        return f"{self.domain}/{self.name}"


class Coverage(NamedTuple):
    """Which of a domain's runs have been put on the list."""

    ended_since: int  # Runs that ended before this time were left out.
    changed_until: int  # Runs that have changed since this time may be missing.


class Place(NamedTuple):
    """The page at which a visit to a run goes on."""

    stage: str
    token: str
    visit_began: int


class Remainder(NamedTuple):
    """What is still to fetch of a run."""

    changed_since: int  # Actions that had ended before this time are stored. 0 if none is.
    place: Place | None = None
    missed: frozenset[str] = frozenset()  # The names of actions whose details could not be had.


class Checkpoints:
    """The state of one source's sweeps of one server."""

    def __init__(self, database: Database, source: str, server: str) -> None:
        self._database = database
        self._source = source
        self._server = server

    def coverage(self, domain: Domain) -> Coverage | None:
        """`None` until the domain's runs have been listed to their end."""
        topic = self._topic("coverage", domain)
        stored = self._database.read(lambda tx: import_state.recall(tx, self._source, [topic]))
        return Coverage(**stored[topic]) if stored else None

    def set_coverage(self, domain: Domain, coverage: Coverage) -> None:
        topic = self._topic("coverage", domain)
        values = {StateKey(topic, name): time for name, time in coverage._asdict().items()}
        self._database.write(lambda tx: import_state.put(tx, self._source, values, values.keys()))

    def add_runs(self, domain: Domain, changed_since: Mapping[str, int]) -> None:
        """Put runs on the list, by name. One that is there already keeps its progress."""
        topic = self._topic("runs", domain)
        values = {StateKey(topic, name): time for name, time in changed_since.items()}
        if values:
            self._database.write(lambda tx: work_lists.add(tx, self._source, values))

    def count_runs(self, domains: Iterable[Domain]) -> int:
        topics = [self._topic("runs", domain) for domain in domains]
        return self._database.read(lambda tx: work_lists.count(tx, self._source, topics))

    def runs(self, domain: Domain) -> Iterator[tuple[Run, Remainder]]:
        """The runs on the list, read a few at a time."""
        after = ""
        while some := self._database.read(partial(self._runs_after, domain, after)):
            yield from some.items()
            after = next(reversed(some)).name

    def save(self, remainders: Mapping[Run, Remainder | None]) -> None:
        """Store what is left of these runs. `None` takes a run off the list."""
        finished: defaultdict[Domain, list[str]] = defaultdict(list)
        values: dict[StateKey, int] = {}
        for run, remainder in remainders.items():
            if remainder is None:
                finished[run.domain].append(run.name)
            else:
                values |= self._encoded(run, remainder)

        def write(tx: Transaction) -> None:
            topics = [self._topic("run", run) for run in remainders]
            work_lists.remove_topics(tx, self._source, topics)
            for domain, names in sorted(finished.items()):
                work_lists.remove_names(tx, self._source, self._topic("runs", domain), names)
            import_state.put(tx, self._source, values, overriding=values.keys())

        self._database.write(write)

    def _runs_after(self, domain: Domain, after: str, tx: Transaction) -> dict[Run, Remainder]:
        topic = self._topic("runs", domain)
        listed = work_lists.page(tx, self._source, topic, after, _RUNS_AT_ONCE)
        topics = {name: self._topic("run", Run(domain, name)) for name in listed}
        progress = import_state.recall(tx, self._source, list(topics.values()))
        return {
            Run(domain, name): _decoded(changed_since, progress.get(topics[name], {}))
            for name, changed_since in listed.items()
        }

    def _encoded(self, run: Run, remainder: Remainder) -> dict[StateKey, int]:
        topic = self._topic("run", run)
        values = {StateKey(topic, _MISSED + action): 0 for action in remainder.missed}
        values[StateKey(self._topic("runs", run.domain), run.name)] = remainder.changed_since
        if place := remainder.place:
            page = json.dumps({"stage": place.stage, "token": place.token})
            values[StateKey(topic, _PLACE + page)] = place.visit_began
        return values

    def _topic(self, kind: str, subject: Domain | Run) -> str:
        return f"flyte {kind} {digest(f'{self._server} {subject}')}"


def _decoded(changed_since: int, progress: Mapping[str, int]) -> Remainder:
    place = None
    missed = set()
    for name, value in progress.items():
        if name.startswith(_PLACE):
            place = Place(**json.loads(name.removeprefix(_PLACE)), visit_began=value)
        else:
            missed.add(name.removeprefix(_MISSED))
    return Remainder(changed_since, place, frozenset(missed))
