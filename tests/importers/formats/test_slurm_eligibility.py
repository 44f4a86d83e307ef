"""When a job of sacct's became eligible, and what blocked it until then."""

from collections import Counter
from datetime import timedelta
from itertools import permutations

import pytest

from support.books import at, shared

SUBMIT = at("10:00:01")


@pytest.fixture
def books(sqlite_books):
    """What a file says does not depend on the database."""
    return sqlite_books


def unix(seconds):
    return int(SUBMIT.timestamp()) + seconds


def as_text(state, eligible, start, end, reason):
    times = ("Unknown" if time is None else str(unix(time)) for time in (0, eligible, start, end))
    header = "JobID|User|State|Submit|Eligible|Start|End|AllocTRES|Reason\n"
    return f"{header}1|ada|{state}|{'|'.join(times)}|cpu=1|{reason}\n"


def as_json(state, eligible, start, end, reason):
    times = {"submission": 0, "eligible": eligible, "start": start, "end": end}
    job = {
        "job_id": 1,
        "user": "ada",
        "state": {"current": state, "reason": reason},
        "time": {name: 0 if time is None else unix(time) for name, time in times.items()},
        "tres": {"allocated": [{"type": "cpu", "count": 1}]},
    }
    return {"jobs": [job]}


def eligibility(books):
    """The seconds from `SUBMIT` to the only job's eligibility, and its blocker."""
    eligible, blocker = books.one("SELECT eligible_time, blocked_by FROM allocations")
    return eligible and (eligible - SUBMIT).total_seconds(), blocker


CASES = {
    "at once": (("COMPLETED", 0, 900, 950, "None"), (0, None)),
    "the scheduler's lag": (("COMPLETED", 2, 900, 950, "None"), (0, None)),
    "a short dependency": (("COMPLETED", 2, 900, 950, "Dependency"), (2, "dependency")),
    "a dependency that was met": (("COMPLETED", 0, 900, 950, "Dependency"), (0, None)),
    "held and released": (("COMPLETED", 600, 900, 950, "JobHeldAdmin"), (600, "hold")),
    "requeued": (("COMPLETED", 121, 900, 950, "BeginTime"), (121, "delay")),
    "throttled": (("RUNNING", 600, 900, None, "JobArrayTaskLimit"), (600, "limit")),
    "a later reason hides the cause": (("COMPLETED", 600, 900, 950, "QOSGrpCpuLimit"), (600, None)),
    "a begin time in the past": (("COMPLETED", -500, 900, 950, "None"), (0, None)),
    "a begin time ahead": (("PENDING", 10**8, None, None, "BeginTime"), (10**8, "delay")),
    "pending with an old reason": (("PENDING", 60, None, None, "JobHeldUser"), (60, "hold")),
    "held": (("PENDING", None, None, None, "JobHoldMaxRequeue"), (None, "hold")),
    "doomed": (("CANCELLED", None, None, 50, "DependencyNeverSatisfied"), (None, "dependency")),
    "blocked by something else": (("PENDING", None, None, None, "Reservation"), (None, "other")),
    "ran with no time": (("COMPLETED", None, 900, 950, "None"), (None, None)),
}


@pytest.mark.parametrize("printed", [as_text, as_json])
@pytest.mark.parametrize("case", CASES)
def test_eligible_says_whether_a_job_was_blocked_and_reason_says_by_what(
    books, bring, printed, case
):
    job, expected = CASES[case]
    done = bring(printed(*job))
    assert (done.warnings, eligibility(books)) == ((), expected)
    assert done.as_of <= SUBMIT + timedelta(seconds=950)


def test_a_reason_alone_blocks_nothing(books, bring):
    bring(f"JobID|State|Submit|Start|End|NCPUS|Reason\n1|PENDING|{unix(0)}|||1|Dependency\n")
    assert eligibility(books) == (None, None)


def test_the_cause_outlasts_a_later_reason_in_any_order_of_exports(books, bring):
    blocked = as_text("PENDING", None, None, None, "Dependency")
    ended = as_text("COMPLETED", 600, 900, 950, "AssocGrpGRES")
    for order in permutations([blocked, ended]):
        books.reset()
        for export in order:
            bring(export)
        assert eligibility(books) == (600, "dependency")


@pytest.mark.parametrize(
    ("eligible", "warning"),
    [(unix(960), "Eligible is after their Start"), ("soon", "line 2: Eligible is 'soon'")],
)
def test_a_bad_eligible_is_left_out_and_costs_no_usage(books, bring, eligible, warning):
    text = as_text("COMPLETED", 7, 900, 950, "BeginTime").replace(str(unix(7)), str(eligible))
    assert warning in bring(text).warnings[0]
    assert eligibility(books) == (None, None)
    assert books.used("2024-03-01", "2024-03-01")["cpu"] == 50


def test_in_the_hour_that_repeats_a_job_is_not_eligible_before_its_submission(books, bring):
    times = "|".join(f"2024-10-27T{time}:07" for time in ("02:50", "02:10", "02:20", "03:30"))
    text = f"JobID|Submit|Eligible|Start|End|NCPUS\n1|{times}|1\n"
    bring(text, timezone="Europe/Oslo")
    assert books.one("SELECT eligible_time FROM allocations") == at("2024-10-27 01:10:07")


@pytest.mark.parametrize("name", ["sacct-epoch.txt", "sacct-P.txt", "sacct-ALL.txt", "sacct.json"])
def test_waits_from_eligibility_are_those_in_a_real_cluster_s_notes(books, bring, name):
    bring(shared(f"slurm/{name}"))
    waited = Counter()
    started = "start_time IS NOT NULL AND request_time IS NOT NULL"
    for job in books.sql(f"SELECT * FROM allocations WHERE {started}"):
        waited[job.start_time.day, job.username] += (job.start_time - job.eligible_time).seconds
    assert dict(waited) == {
        (10, "alice"): 4,
        (10, "bob"): 4,
        (10, "carol"): 27,
        (11, "alice"): 95,
        (11, "bob"): 0,
        (11, "carol"): 141,
        (11, "gwen"): 0,
    }


def test_a_real_cluster_s_blocked_jobs_are_named(books, bring):
    bring(shared("slurm/sacct-X-by-id.txt"))
    blocked = "SELECT task_id, blocked_by FROM allocations WHERE blocked_by IS NOT NULL"
    assert dict(books.sql(f"{blocked} AND eligible_time IS NOT NULL")) == {
        "7": "delay",
        "11": "hold",
        "12": "dependency",
        "20_2": "limit",
        "20_3": "limit",
    }
    assert dict(books.sql(f"{blocked} AND eligible_time IS NULL")) == {
        "15": "hold",
        "16": "hold",
        "34": "dependency",
        **{f"20_{task}": "limit" for task in range(4, 10)},
    }


def test_three_days_on_a_dependency_leave_five_seconds_to_the_cluster(books, bring):
    bring(shared("faults/files/sacct-dependency-counted-as-queueing/sacct.txt"))
    job = books.one("SELECT * FROM allocations")
    assert job.start_time - job.request_time == timedelta(days=3, seconds=5)
    assert job.start_time - job.eligible_time == timedelta(seconds=5)
    assert job.blocked_by == "dependency"
