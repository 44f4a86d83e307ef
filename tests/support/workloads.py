"""Generated workloads, and the recorder calls that masters would make for them."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction
from types import SimpleNamespace
from typing import NamedTuple

from hypothesis import strategies as st

from support.books import at
from support.oracle import Job


class Setting(NamedTuple):
    """Where and when a workload takes place."""

    zone: str
    first_day: str


# Each workload begins two days before something odd happens to the clocks.
SETTINGS = [
    Setting("UTC", "2024-02-27"),
    Setting("Europe/Stockholm", "2024-10-25"),
    Setting("Europe/Stockholm", "2024-03-29"),
    Setting("America/Santiago", "2024-09-06"),
    Setting("America/Santiago", "2024-04-05"),
    Setting("America/Havana", "2024-11-01"),
    Setting("Australia/Lord_Howe", "2024-10-04"),
    Setting("Asia/Kathmandu", "2023-12-30"),
    Setting("Pacific/Apia", "2011-12-28"),
]
# What programs pass for a time that they do not know.
ZEROS = [
    datetime.min,
    datetime(1, 1, 1, tzinfo=UTC),
    datetime(1970, 1, 1, tzinfo=UTC),
    datetime(1970, 1, 1, tzinfo=timezone(timedelta(hours=-8))),
    datetime(2106, 2, 7, tzinfo=UTC),
    datetime.max.replace(tzinfo=UTC),
]
LENGTH = timedelta(days=4)
HOUR = timedelta(hours=1)

picks = st.integers(0, 1000)  # For `picked`.
zeros = st.sampled_from(ZEROS)
# Whole hours make ties and midnights common. The rest has microseconds.
offsets = st.one_of(
    st.integers(0, LENGTH // HOUR).map(lambda hours: hours * HOUR),
    st.timedeltas(timedelta(0), LENGTH),
    st.integers(0, 3).map(lambda days: days * 24 * HOUR),
)
amounts = st.one_of(
    st.integers(1, 8).map(Fraction),
    st.integers(0, 10**14).map(lambda billionths: Fraction(billionths, 10**9)),
)
descriptions = st.fixed_dictionaries(
    {
        "username": st.sampled_from(["ada", "bo", "total"]),
        "resource_pool": st.sampled_from(["gpu", "cpu", "total"]),
        "slots": amounts,
        "project": st.sampled_from([None, "p", "q"]),
        "resources": st.dictionaries(st.sampled_from(["cpu", "gpu:a100", "gpu:t4"]), amounts),
        "labels": st.dictionaries(st.sampled_from(["team", "tier"]), st.sampled_from(["x", "y"])),
    }
)
FATES = ["completed", "completed", "running", "running", "abandoned", "waiting"]


def picked(choices, pick):
    """One of `choices`, whose number is not known when `pick` is drawn."""
    return list(choices)[pick % len(choices)]


@dataclass(frozen=True)
class Workload:
    """A few jobs as they really were, within `LENGTH` of the time `begins`."""

    zone: str
    begins: datetime
    jobs: list

    @property
    def now(self):
        """A time so late that every event's day is over."""
        return self.begins + LENGTH + 26 * HOUR


@dataclass(frozen=True)
class Call:
    """A call that the recorder made at `by` makes at the time `when`."""

    when: datetime
    by: datetime
    method: str
    id: str | None
    arguments: dict


class Run(NamedTuple):
    """The calls that masters made, and the jobs as the ledger must count them."""

    calls: list
    jobs: list


@st.composite
def workloads(draw, fates=FATES):
    """Workloads of one to five jobs, each of which has one of these fates."""
    setting = draw(st.sampled_from(SETTINGS))
    begins = at("00:00", setting.first_day)
    jobs = []
    for number in range(draw(st.integers(1, 5))):
        request, grant, start, end = sorted(begins + draw(offsets) for _ in range(4))
        start = draw(st.sampled_from([grant, min(start, grant + 20 * HOUR)]))
        fate = draw(st.sampled_from(fates))
        if fate in ("abandoned", "waiting"):
            grant = start = None
        if fate in ("running", "waiting"):
            end = None
        times = {"request": request, "grant": grant, "start": start, "end": end}
        jobs.append(Job(f"j{number}", **times, **draw(descriptions)))
    return Workload(setting.zone, begins, jobs)


def description(job):
    """The keywords with which a recorder call describes the job."""
    names = ("username", "resource_pool", "slots", "project", "resources", "labels")
    return {name: getattr(job, name) for name in names}


def plain_calls(job, by):
    """The calls that a master makes for a job if nothing goes wrong."""
    calls = [Call(job.request, by, "queued", job.id, description(job))]
    if job.grant:
        calls.append(Call(job.grant, by, "allocated", job.id, {"start_time": job.start}))
    if job.end:
        calls.append(Call(job.end, by, "released", job.id, {"outcome": "completed"}))
    return calls


def calm_run(workload):
    """The calls of one master that never restarts, in the order of time."""
    by = workload.begins - HOUR
    calls = [call for job in workload.jobs for call in plain_calls(job, by)]
    return sorted(calls, key=lambda call: call.when)


def restore(draw, job, now):
    """The calls that a master, careful or not, makes at a restart for a job that survived."""
    request = draw(st.one_of(st.sampled_from([job.request, now, None]), zeros))
    arguments = {"request_time": request, **draw(st.sampled_from([description(job), {}]))}
    calls = [Call(now, now, "restored", job.id, arguments)]
    if draw(st.booleans()):
        calls.append(Call(now, now, "queued", job.id, description(job)))
    if job.grant and job.grant <= now:
        options = [{}, {"running": True}, {"start_time": draw(zeros), "running": True}]
        if job.start <= now:
            options += [{"start_time": job.start}, {"start_time": now}]
        arguments.update(draw(st.sampled_from(options)))
        # In the instant of the first grant, a second could not be told from it.
        if job.grant < now and draw(st.booleans()):
            calls.append(Call(now, now, "allocated", job.id, {}))
    return calls


@st.composite
def troubled_runs(draw, workload, crashes):
    """A `Run` of the workload under masters that restart.

    With `crashes`, some jobs do not survive a restart, and end at their last sign of life.
    """
    moments = st.sets(offsets.map(lambda offset: workload.begins + offset), max_size=4)
    restarts = sorted(draw(moments.filter(bool)))
    sends_heartbeats = draw(st.booleans())
    master = workload.begins - HOUR
    heartbeats, calls = set(), []
    if sends_heartbeats:
        heartbeats = draw(moments) | {workload.now}
        calls.append(Call(master, master, "heartbeat", None, {}))
    jobs = {job.id: job for job in workload.jobs}
    alive = list(workload.jobs)
    for until in [*restarts, workload.now]:
        calls += _calls_of_one_master(master, until, alive, heartbeats)
        if until == workload.now:
            break
        restores = []
        for job in list(alive):
            if job.request > until or (job.end and job.end <= until):
                continue
            starting = job.grant and job.grant <= until < job.start
            if crashes and not starting and draw(st.booleans()):
                alive.remove(job)
                jobs[job.id] = _lost(job, calls, master, until, sends_heartbeats)
            else:
                restores += restore(draw, job, until)
        calls += [*restores, Call(until, until, "recover", None, {})]
        master = until
    return Run(calls, list(jobs.values()))


def _calls_of_one_master(master, until, jobs, heartbeats):
    """The ordinary calls that fall between a master's start and its end, in the order of time."""
    calls = [call for job in jobs for call in plain_calls(job, master)]
    calls += [Call(heartbeat, master, "heartbeat", None, {}) for heartbeat in heartbeats]
    own = [call for call in calls if master < call.when <= until]
    return sorted(own, key=lambda call: call.when)


def _lost(job, calls, master, crash, sends_heartbeats):
    """The job as it counts if it does not survive its master's crash."""
    if sends_heartbeats:
        signs = [call.when for call in calls if call.id == job.id]
        signs += [call.when for call in calls if call.method == "heartbeat" and call.by == master]
    else:
        signs = [call.when for call in calls if call.id]
    if job.grant and job.grant <= crash:
        return replace(job, end=max([*signs, job.start]))
    return replace(job, grant=None, start=None, end=max(signs))


@st.composite
def scrambled(draw, calls):
    """The calls in any order, with some repeated. Only the first keeps its place."""
    first, *rest = calls
    repeats = draw(st.lists(st.sampled_from(calls), max_size=6))
    return [first, *draw(st.permutations(rest + repeats))]


def play(books, calls, after_each=lambda number: None):
    """Make each call at its own time, and deliver them in the order given, as spools might.

    `after_each` is called with the number of each call that has been delivered.
    """
    recorders = {by: books.start(by) for by in sorted({call.by for call in calls})}
    stamped = {}
    for number in sorted(range(len(calls)), key=lambda number: calls[number].when):
        call = calls[number]
        books.set(call.when)
        ids = [call.id] if call.id else []
        stamped[number] = []
        held_back = recorders[call.by]._through(SimpleNamespace(send=stamped[number].append))
        getattr(held_back, call.method)(*ids, **call.arguments)
    for number, call in enumerate(calls):
        books.set(max(books.now, call.when) if number else call.when)
        for held in stamped[number]:
            recorders[call.by]._deliver(held)
        after_each(number)
