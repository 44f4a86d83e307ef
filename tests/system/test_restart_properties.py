"""No restart, repeat, reordering or rerun changes a total. `oracle` says what the totals are."""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import oracle
from support.workloads import (
    HOUR,
    Call,
    calm_run,
    description,
    descriptions,
    plain_calls,
    play,
    scrambled,
    troubled_runs,
    workloads,
    zeros,
)


def counted(books, workload, calls):
    """The daily tables that an empty ledger makes of these calls."""
    books.reset(workload.zone)
    play(books, calls)
    books.roll_up(workload.now)
    return books.tables()


def truth(workload, jobs=None):
    """The daily tables that the oracle makes of these jobs, or else of the workload's own."""
    return oracle.tables(workload.jobs if jobs is None else jobs, workload.zone, workload.now)


@given(workload=workloads(), data=st.data())
def test_restarts_that_allocations_survive_change_nothing(books, workload, data):
    calls = data.draw(troubled_runs(workload, crashes=False)).calls
    assert counted(books, workload, calls) == truth(workload)


@given(workload=workloads(), data=st.data())
def test_repeats_and_reorderings_change_nothing(books, workload, data):
    calls = data.draw(troubled_runs(workload, crashes=False)).calls
    assert counted(books, workload, data.draw(scrambled(calls))) == truth(workload)


@given(workload=workloads(), data=st.data())
def test_a_lost_allocation_ends_at_its_last_sign_of_life(books, workload, data):
    run = data.draw(troubled_runs(workload, crashes=True))
    expected = truth(workload, run.jobs)
    assert counted(books, workload, run.calls) == expected
    assert counted(books, workload, data.draw(scrambled(run.calls))) == expected


@given(workload=workloads(), data=st.data())
def test_rolling_up_at_any_moments_equals_one_rebuild(books, workload, data):
    run = data.draw(troubled_runs(workload, crashes=True))
    calls, jobs = run.calls, run.jobs
    late = data.draw(st.booleans())
    if late:
        calls = data.draw(scrambled(calls))
    moments = data.draw(st.sets(st.integers(0, len(calls) - 1), min_size=1, max_size=8))

    def maybe_roll_up(number):
        if number not in moments:
            return
        if late:
            books.roll_up(workload.now)
            books.roll_up(workload.now)
        else:
            books.roll_up(books.now)
            books.roll_up(books.now, day=oracle.civil_day(books.now, workload.zone))

    books.reset(workload.zone)
    play(books, calls, maybe_roll_up)
    books.roll_up(workload.now)
    first_day = min(oracle.civil_day(job.request, workload.zone) for job in jobs)
    today = oracle.civil_day(workload.now, workload.zone)
    for table in (*books.tables(), "accounting_days"):  # Days that were only counted by name.
        books.sql(f"DELETE FROM {table} WHERE date < '{first_day}' OR date >= '{today}'")
    assert books.tables() == truth(workload, jobs)
    assert books.roll_up(workload.now).days == ()
    books.roll_up(workload.now, rebuild=True)
    assert books.tables() == truth(workload, jobs)


@given(workload=workloads(fates=["completed", "abandoned"]), data=st.data())
def test_the_figures_add_up(books, workload, data):
    calls = data.draw(troubled_runs(workload, crashes=False)).calls
    tables = counted(books, workload, calls)

    sums = defaultdict(lambda: defaultdict(float))
    for row in tables["resource_aggregates"]:
        sums[row.date][row.aggregation_type] += row.seconds
    for of_day in sums.values():
        assert of_day["username"] == pytest.approx(of_day["total"], rel=1e-12)
        assert of_day["resource_pool"] == pytest.approx(of_day["total"], rel=1e-12)
    held = sum(job.slots * oracle.seconds(job.start, job.end) for job in workload.jobs if job.start)
    assert sum(day["total"] for day in sums.values()) == pytest.approx(float(held), rel=1e-12)

    for job in workload.jobs:
        wait = books.stats(job.id)["QUEUED"]
        assert job.request <= wait.start_time <= wait.end_time <= job.end
    longest = oracle.seconds(min(job.request for job in workload.jobs), workload.now)
    assert all(row.max_wait_seconds <= longest for row in tables["queue_daily"])


@given(workload=workloads(), data=st.data())
def test_a_grant_beats_a_request_which_beats_a_restore(books, workload, data):
    calls = []
    for job in workload.jobs:
        true, other = description(job), data.draw(descriptions)
        if job.project is None:
            del other["project"]  # Nothing true would stand against it.
        queued, *later_calls = plain_calls(job, workload.begins - HOUR)
        calls.append(replace(queued, when=job.request + HOUR, arguments=other))
        restore = {"request_time": job.request, **other}
        calls.append(replace(queued, method="restored", arguments=restore))
        if job.grant:
            field = data.draw(st.sampled_from(sorted(other)))
            queued = replace(queued, arguments=true | {field: other[field]})
            allocated = later_calls.pop(0)
            arguments = {"start_time": job.start, field: true[field]}
            later_calls.insert(0, replace(allocated, arguments=arguments))
        calls += [queued, *later_calls]
    assert counted(books, workload, data.draw(scrambled(calls))) == truth(workload)


@given(workload=workloads(fates=["completed", "abandoned"]), data=st.data())
def test_nothing_recorded_after_the_reported_end_counts(books, workload, data):
    calls = calm_run(workload)
    for job in workload.jobs:
        later = job.end + HOUR
        stale = {"restored": {"request_time": job.request}, "allocated": {}}
        if data.draw(st.booleans()):  # The id is used again.
            stale = {method: data.draw(descriptions) for method in ("queued", "allocated")}
        for method, arguments in stale.items():
            calls.append(Call(later, later, method, job.id, arguments))
        calls.append(Call(later + HOUR, later, "released", job.id, {}))
    assert counted(books, workload, data.draw(scrambled(calls))) == truth(workload)


@given(workload=workloads(fates=["completed"]), data=st.data())
def test_zero_times_and_backward_intervals_cost_only_their_own_part(books, workload, data):
    calls, jobs = [], []
    for job in workload.jobs:
        queued, allocated, released = plain_calls(job, workload.begins - HOUR)
        zero = data.draw(zeros)
        match data.draw(st.sampled_from(["request", "grant", "start", "end", "wait", "hold"])):
            case "request":
                queued.arguments["at"] = zero
                job = replace(job, request=None)
            case "grant":
                allocated.arguments["at"] = zero
                job = replace(job, grant=job.start)
            case "start":
                allocated.arguments["start_time"] = zero
                job = replace(job, start=job.grant)
            case "end":
                released.arguments["at"] = zero
                job = replace(job, end=job.start)
            case "wait" if job.grant < job.end:
                queued = replace(queued, when=job.end)
                job = replace(job, request=None)
            case "hold" if job.request < job.start:
                end = job.start - timedelta(microseconds=1)
                released = replace(released, when=end)
                job = replace(job, end=end)
                if end < job.grant:  # It was cancelled before the grant.
                    job = replace(job, grant=None, start=None)
        calls += [queued, allocated, released]
        jobs.append(job)
    assert counted(books, workload, data.draw(scrambled(calls))) == truth(workload, jobs)
