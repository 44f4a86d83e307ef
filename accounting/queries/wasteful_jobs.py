"""The jobs that wasted most, and those that recur and could ask for less."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from datetime import date

from accounting.model.days import day_of
from accounting.model.owner import Owner
from accounting.model.right_sizing import (
    FEWEST_RUNS,
    Runs,
    enough_cpus,
    enough_memory,
    enough_seconds,
)
from accounting.model.times import Window
from accounting.queries.attribution import Attribution
from accounting.queries.calendar import Calendar
from accounting.queries.waste import Waste, WasteCounter, in_hours, rounded
from accounting.results import RecurringJob, WastefulJob
from accounting.store import wasteful_jobs
from accounting.store.archive.pieces import Pieces
from accounting.store.measured import Amounts
from accounting.store.records.record_filter import RecordFilter
from accounting.store.wasteful_jobs import JobName, MeasuredHold

_MOST_NAMES_FOLLOWED = 10_000  # Bounds the memory where each run has a name of its own.


class JobLists:
    """Both lists, each with up to `limit` jobs, and the worst for each of the `resources`.

    The range is gone through once, since that may bring rows in from the archive.
    """

    def __init__(
        self,
        calendar: Calendar,
        counter: WasteCounter,
        amounts: Amounts,
        resources: list[str],
        limit: int,
    ) -> None:
        self._calendar, self._counter, self._amounts = calendar, counter, amounts
        self._limit = limit
        scope = calendar.scope.ungrouped()._replace(by=frozenset(Owner._fields))
        self._attribution = Attribution(scope, calendar.policy)
        price_changes = counter.prices.cuts if counter.prices else set()
        self._priced_alike = calendar.spans(self._attribution.cuts | price_changes)
        self._worst: dict[str, list[WastefulJob]] = {resource: [] for resource in resources}
        self._runs: dict[JobName, Runs] = {}

        pieces = Pieces(calendar.tx)
        for span in calendar.spans(self._attribution.cuts):
            day = day_of(span.start, calendar.zone)
            record_filter = self._filter_on(day)
            for piece in pieces.of(span):
                for resource in resources:
                    self._add_worst(resource, record_filter, piece)
                self._add_runs(day, record_filter, piece)

    def worst(self) -> tuple[WastefulJob, ...]:
        return tuple(job for jobs in self._worst.values() for job in jobs)

    def recurring(self) -> tuple[RecurringJob, ...]:
        def order(job: RecurringJob) -> tuple[float, float, int, str, str, str]:
            savings = -job.cpu_hours_saved, -job.memory_hours_saved, -job.runs
            return *savings, job.source, job.username, job.name

        return tuple(heapq.nsmallest(self._limit, self._could_ask_for_less(), key=order))

    def _filter_on(self, day: date) -> RecordFilter:
        """Just the records that the scope admits on a day."""
        calendar, attribution = self._calendar, self._attribution
        return RecordFilter(
            calendar.tx,
            attribution.recorded_filters,
            attribution.scope.labels,
            calendar.heartbeats,
            calendar.now,
            attribution.dated_filters(calendar.zone, day, day),
        )

    def _add_worst(self, resource: str, record_filter: RecordFilter, window: Window) -> None:
        holds = wasteful_jobs.most_wasteful(
            record_filter,
            self._amounts,
            window,
            resource=resource,
            kind=self._counter.resources.kind_of(resource) or resource,
            during=self._calendar.span(self._calendar.first, self._calendar.last),
            limit=self._limit,
        )
        # A hold that reaches into several windows may be found in each.
        found = filter(None, (self._wasteful_job(resource, hold) for hold in holds))
        self._worst[resource] = heapq.nsmallest(
            self._limit,
            {*self._worst[resource], *found},
            key=lambda job: (-job.wasted_hours, job.source, job.allocation_id),
        )

    def _wasteful_job(self, resource: str, hold: MeasuredHold) -> WastefulJob | None:
        """A hold's figures on the days on which the scope admits it, and its last owner on them."""
        tallies: defaultdict[str, Waste] = defaultdict(Waste)
        owner = None
        for span in self._priced_alike:
            if span.end <= hold.start or span.start >= hold.end:
                continue
            day = day_of(span.start, self._calendar.zone)
            if admitted := self._attribution.owner_on(day, hold.owner):
                owner = admitted
                self._counter.add(tallies, day, hold.inside(span))
        if owner is None:
            return None
        waste = tallies[resource]
        return WastefulJob(
            resource=resource,
            source=owner.source,
            allocation_id=hold.id,
            name=hold.name,
            username=owner.username,
            resource_pool=owner.resource_pool,
            project=owner.project,
            outcome=hold.outcome,
            amount=rounded(hold.amount),
            held_hours=in_hours(waste.measured),
            wasted_hours=in_hours(waste.wasted),
            efficiency=rounded(hold.share),
            wasted_cost=self._counter.money(waste.cost),
            currency=self._counter.currency,
        )

    def _add_runs(self, day: date, record_filter: RecordFilter, window: Window) -> None:
        aliases, known = self._attribution.aliases, self._runs
        found = wasteful_jobs.completed_runs(
            record_filter, self._amounts, window, _MOST_NAMES_FOLLOWED
        )
        for recorded, runs in found:
            username = aliases.name("username", recorded.username, recorded.source, day)
            job = recorded._replace(username=username)
            known[job] = known[job].plus(runs) if job in known else runs

        def weight(job: JobName) -> tuple[bool, float]:
            return known[job].number >= FEWEST_RUNS, known[job].cpu.held

        if len(known) > _MOST_NAMES_FOLLOWED:
            kept = heapq.nlargest(_MOST_NAMES_FOLLOWED, known, key=weight)
            self._runs = {job: known[job] for job in kept}

    def _could_ask_for_less(self) -> Iterator[RecurringJob]:
        for job, runs in self._runs.items():
            if runs.number < FEWEST_RUNS:
                continue
            cpus, memory = enough_cpus(runs.cpu), enough_memory(runs.memory)
            seconds = enough_seconds(runs)
            asked_and_enough = [
                (runs.cpu.asked, cpus),
                (runs.memory.asked, memory),
                (runs.time_limit, seconds),
            ]
            if any(enough is not None and enough < asked for asked, enough in asked_and_enough):
                yield RecurringJob(
                    source=job.source,
                    username=job.username,
                    name=job.name,
                    runs=runs.number,
                    cpus=runs.cpu.asked or None,
                    enough_cpus=cpus,
                    memory=runs.memory.asked or None,
                    enough_memory=memory,
                    time_limit_seconds=runs.time_limit or None,
                    enough_seconds=seconds,
                    cpu_hours_saved=round(runs.cpu.hours_saved(cpus), 6),
                    memory_hours_saved=round(runs.memory.hours_saved(memory), 6),
                )
