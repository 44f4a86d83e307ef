"""A job's course, worked out from its events: its runs, and the wait that no run has ended.

It depends only on the set of events, and not on their order.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import zip_longest
from operator import attrgetter

from accounting.importers.formats.pbs import job_ids
from accounting.importers.formats.pbs.clock import DAY
from accounting.importers.formats.pbs.events import Event, Kind
from accounting.importers.formats.pbs.outcomes import REQUEUED
from accounting.model.times import END_OF_TIME, SECOND, Window

_DELAY = 5 * SECOND  # By which two records of one moment may differ.
_DELETIONS = (Kind.DELETED, Kind.ABORTED)
_OUTCOMES = {
    Kind.DELETED: "cancelled",
    Kind.ARRAY_OVER: "cancelled",
    Kind.ABORTED: "aborted",
    Kind.MOVED: "moved",
}
_time_of = attrgetter("time")


@dataclass
class Run:
    """One hold of a job, with the wait before it."""

    id: str
    start: int
    original: str  # The allocation that describes it. That is its own, unless it is a restart.
    resources: str | None = None  # What it began with, if an S record says.
    request: int | None = None  # When the job was queued again. `None` for its first run.
    end: int | None = None
    is_final: bool = False  # An E record has ended it.
    end_is_inferred: bool = False
    outcome: str | None = None  # In place of the one that its own records give.
    killed_as: str | None = None  # Its outcome, if its own records say only that it failed.
    requeued: int | None = None  # When the job began to wait again after it.
    suspensions: list[Window] = field(default_factory=list)
    resizes: list[Event] = field(default_factory=list)

    @property
    def lacks_end(self) -> bool:
        """Whether only the job's next start shows that it is over."""
        return self.end_is_inferred and self.outcome == REQUEUED


@dataclass
class Wait:
    """A wait that is open, or was abandoned."""

    id: str
    original: str  # The allocation that describes it. That is its own, unless it follows a run.
    request: int
    is_described: bool  # By a record that would show if it were eligible.
    end: int | None = None
    outcome: str | None = None


@dataclass
class History:
    """The course of one job."""

    last_record: int
    depends: bool  # It was submitted to run after other jobs.
    runs: list[Run] = field(default_factory=list)
    wait: Wait | None = None
    dropped: list[str] = field(default_factory=list)  # Allocations that must not exist.

    @property
    def is_open(self) -> bool:
        return any(part is not None and part.end is None for part in (*self.runs, self.wait))


class _JobEvents:
    """The events of one job, apart from those of other jobs that had its number."""

    def __init__(self, created: int) -> None:
        self.created = created
        self.last_record = created
        self._by_kind: defaultdict[Kind, list[Event]] = defaultdict(list)

    def add(self, event: Event) -> None:
        insort(self._by_kind[event.kind], event, key=_time_of)
        self.last_record = max(self.last_record, event.time)

    def of(self, *kinds: Kind, since: int = 0, until: int = END_OF_TIME) -> list[Event]:
        """Its events of these kinds in a stretch of time, both ends included, earliest first."""
        found: list[Event] = []
        for kind in kinds:
            if events := self._by_kind.get(kind):
                first = bisect_left(events, since, key=_time_of)
                found += events[first : bisect_right(events, until, key=_time_of)]
        return sorted(found, key=_time_of)

    def is_over_at(self, time: int) -> bool:
        ends = self.of(Kind.ENDED, Kind.ARRAY_OVER, *_DELETIONS, until=time - 1)
        return bool(ends) and not self.of(Kind.STARTED, Kind.REQUEUED, Kind.ENDED, since=time)


def is_plain(events: Iterable[Event]) -> bool:
    """Whether the job only ran once and ended, so that its E record says all there is to say."""
    starts = set()
    for event in events:
        if event.kind in (Kind.STARTED, Kind.ENDED):
            starts.add(event.start)
        elif event.kind not in (Kind.QUEUED, Kind.ARRAY_OVER):
            return False
    return len(starts) == 1


def histories_of(job: str, events: list[Event]) -> list[History]:
    """The courses of all the jobs that have had this id."""
    # A further log may show that a requeue was another job's, so this goes by all of their events.
    any_requeue = any(event.kind in (Kind.REQUEUED, Kind.STOPPED) for event in events)
    return [_history(job, own_events, any_requeue) for own_events in _by_job(events)]


def _by_job(events: list[Event]) -> list[_JobEvents]:
    """Divide the events of one id among its jobs.

    An event that does not say when its job was created belongs to the last job that was created
    before it. If there is none, it is left out, until an earlier log is imported.
    """
    by_creation: dict[int, _JobEvents] = {}
    for event in events:
        if event.created:
            by_creation.setdefault(event.created, _JobEvents(event.created)).add(event)
    creation = attrgetter("created")
    jobs = sorted(by_creation.values(), key=creation)

    bare = (event for event in events if not event.created)
    for event in sorted(bare, key=lambda event: (event.time, event.kind is not Kind.QUEUED)):
        doubt = DAY if event.is_assumed else _DELAY  # A wrong zone must not make a second job.
        earlier_jobs = bisect_right(jobs, event.time + doubt, key=creation)
        job = jobs[earlier_jobs - 1] if earlier_jobs else None
        if event.kind is Kind.QUEUED and (job is None or job.is_over_at(event.time)):
            job = _JobEvents(event.time)
            insort(jobs, job, key=creation)
        if job is not None:
            job.add(event)
    return jobs


def _history(job: str, events: _JobEvents, any_requeue: bool) -> History:
    history = History(events.last_record, depends=bool(events.of(Kind.DEPENDS)))
    queued = {
        job_ids.queued_id(job, event.created or event.stamp): event
        for event in events.of(Kind.QUEUED)
    }
    restarts = {
        job_ids.restarted_id(job, event.stamp): event for event in events.of(Kind.RESTARTED)
    }
    described = _described_runs(job, events)

    if not events.of(Kind.HAS_SUBJOBS):
        history.runs = _with_restarts(described, restarts)
        if history.runs:
            _follow(history.runs, events)
            history.wait = _wait_after(history.runs[-1], events)
        elif queued:
            history.wait = _first_wait(queued, events)

    run_ids = [*(run.id for run in described), *restarts]
    kept = {run.id for run in history.runs}
    if history.wait:
        kept.add(history.wait.id)
    possible = [*queued, *run_ids]
    if any_requeue:
        possible += map(job_ids.requeued_id, run_ids)
    history.dropped = [allocation_id for allocation_id in possible if allocation_id not in kept]
    return history


def _described_runs(job: str, events: _JobEvents) -> list[Run]:
    """The runs that records describe, first to last, with the ends that those give."""
    runs: dict[int, Run] = {}
    for event in events.of(Kind.STARTED, Kind.REQUEUED, Kind.ENDED):
        run_id = job_ids.run_id(job, event.start)
        run = runs.setdefault(event.start, Run(run_id, event.start, original=run_id))
        if event.kind is Kind.STARTED:
            run.resources = max(run.resources or "", event.resources or "") or None
        else:
            run.end, run.is_final = event.time, event.kind is Kind.ENDED
    for event in events.of(Kind.RESIZED):
        if event.start in runs:
            runs[event.start].resizes.append(event)
    return sorted(runs.values(), key=attrgetter("start"))


def _with_restarts(described: list[Run], restarts: dict[str, Event]) -> list[Run]:
    """Add the restarts that no record describes, each as a copy of the run before it."""
    runs = list(described)
    for run_id, restart in restarts.items():
        earlier_runs = bisect_right(described, restart.time + _DELAY, key=attrgetter("start"))
        if not earlier_runs:
            continue
        before = described[earlier_runs - 1]
        is_that_run = restart.time <= before.start + _DELAY or restart.time < (before.end or 0)
        if not (is_that_run or before.is_final):
            runs.append(Run(run_id, restart.time, original=before.id))
    return sorted(runs, key=attrgetter("start"))


def _follow(runs: list[Run], events: _JobEvents) -> None:
    """Give each run its request, its end and its suspensions."""
    earlier_stops = events.of(Kind.STOPPED, until=runs[0].start - 1)
    request = earlier_stops[-1].time if earlier_stops else None  # Its run is in a missing log.
    used_stop = None
    for run, following in zip_longest(runs, runs[1:]):
        until = following.start if following else END_OF_TIME
        # A stop in the very second of a start may be that of the run before.
        stops = [
            stop.time
            for stop in events.of(Kind.STOPPED, since=run.start, until=until)
            if stop.time != used_stop
        ]
        deletions = events.of(*_DELETIONS, since=run.start, until=until)
        if run.end is None:
            _end_unreported(run, stops, deletions, is_last=following is None)
        elif run.is_final:
            _follow_final(run, run.end, stops, deletions)
        else:
            run.requeued = run.end
        run.request = None if request is None else min(request, run.start)
        run.suspensions = _suspensions(events, run.start, run.end or until)
        used_stop = run.requeued
        request = run.requeued or run.end


def _end_unreported(run: Run, stops: list[int], deletions: list[Event], *, is_last: bool) -> None:
    """End a run of which no record gives the end itself, if other records show one."""
    if stops:
        run.end = run.requeued = stops[0]
        run.outcome = REQUEUED
    elif deletions:
        # The E record is still to come, or never will, as when the job's node is down.
        run.end, run.end_is_inferred = deletions[-1].time, True
        run.outcome = _OUTCOMES[deletions[-1].kind]
    elif not is_last:
        run.end, run.end_is_inferred = run.start, True  # Most likely it failed to start.
        run.outcome = REQUEUED


def _follow_final(run: Run, end: int, stops: list[int], deletions: list[Event]) -> None:
    """Apply the records around a run's E record."""
    in_time = [deletion for deletion in deletions if deletion.time <= end + _DELAY]
    if stops and in_time and stops[0] < min(in_time[-1].time, end):
        # A job that is deleted while it waits to run again gets an E record with its old start.
        run.end = run.requeued = stops[0]
        run.outcome = REQUEUED
        return
    if in_time:
        run.killed_as = _OUTCOMES[in_time[0].kind]
    # Torque can run a job again that has ended.
    run.requeued = next((stop for stop in stops if stop >= end and stop > run.start), None)


def _suspensions(events: _JobEvents, start: int, end: int) -> list[Window]:
    """When a run was suspended. One that was never resumed stays so until `end`."""
    suspensions = []
    since = None
    for time, changes in _by_time(events.of(Kind.SUSPENDED, Kind.RESUMED, since=start, until=end)):
        if len(changes) > 1:
            continue  # Both in one second, in whichever order, leave it as it was.
        if Kind.SUSPENDED in changes:
            since = since or time
        elif since is not None:
            suspensions.append(Window(since, time))
            since = None
    if since is not None:
        suspensions.append(Window(since, end))
    return suspensions


def _by_time(events: list[Event]) -> Iterable[tuple[int, set[Kind]]]:
    kinds: defaultdict[int, set[Kind]] = defaultdict(set)
    for event in events:
        kinds[event.time].add(event.kind)
    return kinds.items()


def _first_wait(queued: dict[str, Event], events: _JobEvents) -> Wait:
    """The wait of a job that has never run. It counts for the last queue that the job entered."""
    wait_id = max(queued, key=lambda id: (bool(queued[id].created), queued[id].time))
    last = queued[wait_id]
    wait = Wait(wait_id, wait_id, events.created, is_described=bool(last.created))
    _abandon(wait, events, since=0)
    return wait


def _wait_after(run: Run, events: _JobEvents) -> Wait | None:
    """The wait after a job's last known run, if that was not the end of the job."""
    if run.requeued is None:
        return None
    wait = Wait(job_ids.requeued_id(run.id), run.original, run.requeued, is_described=False)
    _abandon(wait, events, since=run.start)
    return wait


def _abandon(wait: Wait, events: _JobEvents, since: int) -> None:
    """End a wait, if the job has left the queue at some time `since`."""
    # A job that was moved waits on, if the log of its new server is in this source too.
    last_queued = max((event.time for event in events.of(Kind.QUEUED)), default=0)
    departures = [
        *events.of(*_DELETIONS, Kind.ARRAY_OVER, since=since),
        *events.of(Kind.MOVED, since=max(last_queued, wait.request)),
    ]
    if departures:
        first = min(departures, key=_time_of)
        wait.end, wait.outcome = max(first.time, wait.request), _OUTCOMES[first.kind]
