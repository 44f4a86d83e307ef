"""Generated workloads, and the recorder calls that masters would make for them."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction
from types import SimpleNamespace

from hypothesis import strategies as st

from support.books import at
from support.oracle import Job

# Each workload begins two days before something odd happens to the clocks.
SETTINGS = [
    ("UTC", "2024-02-27"),
    ("Europe/Stockholm", "2024-10-25"),
    ("Europe/Stockholm", "2024-03-29"),
    ("America/Santiago", "2024-09-06"),
    ("America/Santiago", "2024-04-05"),
    ("America/Havana", "2024-11-01"),
    ("Australia/Lord_Howe", "2024-10-04"),
    ("Asia/Kathmandu", "2023-12-30"),
    ("Pacific/Apia", "2011-12-28"),
]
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

zeros = st.sampled_from(ZEROS)
# Whole hours make ties and midnights common. The rest has microseconds.
offsets = st.one_of(
    st.integers(0, LENGTH // HOUR).map(lambda n: n * HOUR),
    st.timedeltas(timedelta(0), LENGTH),
    st.integers(0, 3).map(lambda n: n * 24 * HOUR),
)
amounts = st.one_of(
    st.integers(1, 8).map(Fraction), st.integers(0, 10**14).map(lambda n: Fraction(n, 10**9))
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


@dataclass(frozen=True)
class Workload:
    zone: str
    begins: datetime
    jobs: list

    @property
    def now(self):
        """Late enough that every event's day is over."""
        return self.begins + LENGTH + 26 * HOUR


@dataclass(frozen=True)
class Call:
    """A call that the recorder made at `by` makes at the time `when`."""

    when: datetime
    by: datetime
    method: str
    id: str | None
    arguments: dict


@st.composite
def workloads(draw, fates=FATES):
    zone, day = draw(st.sampled_from(SETTINGS))
    begins = at("00:00", day)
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
    return Workload(zone, begins, jobs)


def description(job):
    names = ("username", "resource_pool", "slots", "project", "resources", "labels")
    return {name: getattr(job, name) for name in names}


def plain_calls(job, by):
    """What a master says about a job if nothing goes wrong."""
    calls = [Call(job.request, by, "queued", job.id, description(job))]
    if job.grant:
        calls.append(Call(job.grant, by, "allocated", job.id, {"start_time": job.start}))
    if job.end:
        calls.append(Call(job.end, by, "released", job.id, {"outcome": "completed"}))
    return calls


def calm_run(workload):
    by = workload.begins - HOUR
    calls = [call for job in workload.jobs for call in plain_calls(job, by)]
    return sorted(calls, key=lambda call: call.when)


def restore(draw, job, now):
    """What a master, careful or not, says at a restart about a job that survived."""
    request = draw(st.one_of(st.sampled_from([job.request, now, None]), zeros))
    arguments = {"request_time": request, **draw(st.sampled_from([description(job), {}]))}
    said = [("restored", arguments)]
    if draw(st.booleans()):
        said.append(("queued", description(job)))
    if job.grant and job.grant <= now:
        options = [{}, {"running": True}, {"start_time": draw(zeros), "running": True}]
        if job.start <= now:
            options += [{"start_time": job.start}, {"start_time": now}]
        arguments |= draw(st.sampled_from(options))
        # In the instant of the first grant, a second could not be told from it.
        if job.grant < now and draw(st.booleans()):
            said.append(("allocated", {}))
    return [Call(now, now, method, job.id, arguments) for method, arguments in said]


@st.composite
def troubled_runs(draw, workload, crashes):
    """Calls from masters that restart, and the jobs as the ledger must count them.

    With `crashes`, some jobs do not survive a restart, and end at their last sign of life.
    """
    moments = st.sets(offsets.map(lambda offset: workload.begins + offset), max_size=4)
    restarts = sorted(draw(moments.filter(bool)))
    beating = draw(st.booleans())
    beats = draw(moments) | {workload.now} if beating else set()
    by = workload.begins - HOUR
    calls = [Call(by, by, "heartbeat", None, {})] if beating else []
    jobs, alive = {job.id: job for job in workload.jobs}, list(workload.jobs)
    for until in [*restarts, workload.now]:
        era = [call for job in alive for call in plain_calls(job, by)]
        era += [Call(beat, by, "heartbeat", None, {}) for beat in beats]
        calls += sorted((c for c in era if by < c.when <= until), key=lambda call: call.when)
        if until == workload.now:
            break
        restores = []
        for job in list(alive):
            if job.request > until or (job.end and job.end <= until):
                continue
            starting = job.grant and job.grant <= until < job.start
            if crashes and not starting and draw(st.booleans()):
                alive.remove(job)
                jobs[job.id] = _lost(job, calls, by, until, beating)
            else:
                restores += restore(draw, job, until)
        calls += [*restores, Call(until, until, "recover", None, {})]
        by = until
    return calls, list(jobs.values())


def _lost(job, calls, by, crash, beating):
    granted = job.grant and job.grant <= crash
    events = [call for call in calls if call.id and (call.id == job.id or not beating)]
    signs = [call.when for call in events] + ([job.start] if granted else [])
    signs += [call.when for call in calls if call.method == "heartbeat" and call.by == by]
    job = replace(job, end=max(signs))
    return job if granted else replace(job, grant=None, start=None)


@st.composite
def scrambled(draw, calls):
    """The calls repeated and in any order, but that the first call stays first."""
    mixed = draw(st.permutations(calls[1:] + draw(st.lists(st.sampled_from(calls), max_size=6))))
    return calls[:1] + mixed


def play(books, calls, after_each=lambda number: None):
    """Make each call at its own time, and deliver them in the order given, as spools might."""
    recorders = {by: books.start(by) for by in sorted({call.by for call in calls})}
    stamped = {}
    for number, call in sorted(enumerate(calls), key=lambda pair: pair[1].when):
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
