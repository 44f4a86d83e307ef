"""Accounting logs of PBS Pro, OpenPBS and Torque."""

import json
from collections import Counter
from itertools import groupby, permutations
from random import Random
from zoneinfo import ZoneInfo

import pytest

from support.batch_logs import on_both_databases, sqlite_unless_asked, xdmod_file
from support.books import ROOT, at, ids, shared
from support.pbs_logs import DAY, about, ended, moment, queued, record, resized, started, unix

SAMPLE = ROOT / "tests" / "samples" / "pbs.txt"
DAYS = "2024-03-01", "2024-03-07"
NEW_YORK = ZoneInfo("America/New_York")  # Its clocks changed on 10 March and 3 November 2024.
LIMIT = "Resource_List.walltime=01:00:00"


books = sqlite_unless_asked


def loaded(value):
    return json.loads(value) if isinstance(value, str) else value


def minutes(time):
    return time and (time - at("00:00")).total_seconds() / 60


def course(books, job="1.s"):
    """A job's allocations in order, each as its request, start, end and outcome."""
    rows = books.sql("SELECT * FROM allocations WHERE task_id = :job", job=job)
    found = []
    for row in sorted(rows, key=lambda row: row.request_time or row.start_time):
        end = row.end_time if row.start_time else books.stats(row.allocation_id)["QUEUED"].end_time
        found.append((*map(minutes, (row.request_time, row.start_time, end)), row.outcome))
    return found


def cpu_minutes(books):
    return books.used(*DAYS).get("cpu", 0) / 60


def in_several_orders(books, bring, *files, **options):
    """Import the files as one, and then singly, forward and backward. Yield after each of those."""
    for order in (["".join(files)], files, files[::-1]):
        books.reset()
        for text in order:
            assert bring(text, **options).rejected == 0
        yield


@on_both_databases
def test_an_end_record_bills_its_cpus_from_start_to_end(books, bring):
    done = bring(shared("faults/files/format-pbs/20260302"))
    assert (done.format, done.new, done.warnings) == ("pbs", 1, ())
    assert books.used("2026-03-02", "2026-03-02")["cpu"] == 14400


def test_a_job_is_described_by_its_fields(books, bring):
    more = (
        'account="big lab" project=vision resvID=R7.s exec_host=n2/0*2+n1/0*2+n1/1*2 '
        f"Resource_List.note='say \"user=bo\" twice' {LIMIT} resources_used.cput=100:00:30 "
        "resources_used.mem=524288kb resources_used.energy=0.25"
    )
    bring(ended("7[2].s", 10, 30, 50, more, eligible=20))
    row = books.one("SELECT * FROM allocations")
    assert (row.source, row.allocation_id) == ("pbs", f"7[2].s@{unix(30)}")
    assert (row.task_id, row.parent_id, row.name) == ("7[2].s", "7[].s", "run")
    assert (row.username, row.resource_pool, row.project, row.slots) == (
        "ada",
        "main",
        "big lab",
        6,
    )
    assert loaded(row.labels) == {"group": "lab", "project": "vision", "reservation": "R7.s"}
    assert loaded(row.nodes) == ["n1", "n2"]
    assert (row.eligible_time, row.blocked_by) == (moment(20), None)
    assert (row.cpu_seconds_used, row.peak_memory) == (360_030, 0.5)
    assert (row.energy_joules, row.time_limit_seconds) == (900_000, 3600)


def brought_as_jobs(books, bring, lines):
    """Import one line for each of the jobs 0, 1, 2 and so on, and return their allocations."""
    done = bring("".join(lines))
    assert done.rejected == 0
    return done, sorted(books.table("allocations"), key=lambda row: int(row.task_id))


def test_the_project_is_the_account_or_else_a_project_that_was_set(books, bring):
    cases = {
        "account=big lab": "big lab",  # Torque uses no quotes.
        "project=vision": "vision",
        "project=_pbs_project_default": None,
        'account="a;b" project=_pbs_project_default': "a;b",
    }
    lines = [ended(job, 0, 1, 2, f"{more} exec_host=n/0") for job, more in enumerate(cases)]
    _, rows = brought_as_jobs(books, bring, lines)
    assert [row.project for row in rows] == list(cases.values())


def test_amounts_are_read_in_each_spelling(books, bring):
    vnodes = "(a[0]:ncpus=2:mem=1gb+a[1]:ncpus=2:ngpus=1)+(b:ncpus=8:mem=1048576kb:ngpus=2)"
    cases = {
        f"exec_host=a/0*0+b/0*8 exec_vnode={vnodes} R.ncpus=1": {
            "cpu": 12,
            "memory": 2,
            "gpu": 3,
            "node": 2,
        },
        f"exec_vnode={vnodes}": {"cpu": 12, "memory": 2, "gpu": 3, "node": 2},
        "exec_host=a/0+a/1+b-1/0-3,7 R.ncpus=1": {"cpu": 7, "node": 2},
        "exec_host=a/0 exec_gpus=a-gpu/0+a-gpu/2-3 R.nodes=1:gpus=1": {
            "cpu": 1,
            "gpu": 3,
            "node": 1,
        },
        "exec_host=a/0-3 R.pmem=512mb": {"cpu": 4, "memory": 2, "node": 1},
        "exec_host=a/0-3 R.pmem=512mb R.mem=3GB": {"cpu": 4, "memory": 3, "node": 1},
        "R.select=2:ncpus=4:ngpus=1:mem=8gb+mem=1gb+3": {
            "cpu": 12,
            "memory": 17,
            "gpu": 2,
            "node": 6,
        },
        "R.select=2:mem=1gb R.ncpus=64 R.nodect=2": {"cpu": 64, "memory": 2, "node": 2},
        "R.nodes=2:ppn=4:gpus=2:fast+n9:ppn=2+3#excl R.ncpus=1": {"cpu": 13, "gpu": 4, "node": 6},
        "R.nodes=1:ppn=4 R.procs=8": {"cpu": 12, "node": 1},
        "R.procs=8": {"cpu": 8},
        "R.ncpus=2 R.ngpus=2 R.gpu_type=A100": {"cpu": 2, "gpu": 2, "gpu:a100": 2},
        "R.select=ngpus=1:gpu_model=t4+ngpus=1:gpu_model=l4": {"cpu": 2, "gpu": 2, "node": 2},
        "R.ncpus=1 R.mem=1073741824": {"cpu": 1, "memory": 1},
        "R.ncpus=1 R.mem=128mw": {"cpu": 1, "memory": 1},
        "R.ncpus=1 R.mem=134217728w": {"cpu": 1, "memory": 1},
        "R.ncpus=1 R.mem=1.5tb": {"cpu": 1, "memory": 1536},
    }
    lines = [
        ended(job, 0, 1, 2, more.replace("R.", "Resource_List.")) for job, more in enumerate(cases)
    ]
    done, rows = brought_as_jobs(books, bring, lines)
    assert dict(zip(cases, (loaded(row.resources) for row in rows), strict=True)) == cases
    assert done.warnings == ()


def test_exit_statuses_are_read_by_the_family_that_wrote_them(books, bring):
    pro, torque = "exec_vnode=(n:ncpus=1)", "exec_host=n/0"
    overdue = f"{torque} {LIMIT} resources_used.walltime=01:00:09"
    cases = {
        (pro, 0): "completed",
        (pro, 271): "failed",
        (pro, -10): "failed",
        (pro, -11): "failed",
        (pro, -14): "node_fail",
        (pro, -27): "out_of_memory",
        (pro, -29): "timeout",
        (torque, -10): "out_of_memory",
        (torque, -11): "timeout",
        (torque, ""): None,
        (overdue, -10): "timeout",
        (overdue, 271): "timeout",
        (overdue, 1): "failed",
        (overdue, 0): "completed",
    }
    lines = [ended(job, 0, 1, 2, more, status=status) for job, (more, status) in enumerate(cases)]
    _, rows = brought_as_jobs(books, bring, lines)
    assert [row.outcome for row in rows] == list(cases.values())


def test_torque_gives_seconds_and_joules_and_no_energy_as_zero(books, bring):
    used = "exec_host=n/0 resources_used.cput=12722 resources_used.energy_used="
    _, rows = brought_as_jobs(books, bring, [ended(j, 0, 1, 2, used + str(j)) for j in (0, 75)])
    assert [(row.cpu_seconds_used, row.energy_joules) for row in rows] == [
        (12722, None),
        (12722, 75),
    ]
    assert rows[0].peak_memory is None


@pytest.mark.parametrize(
    "field",
    [
        "resources_used.cput=-5",
        "resources_used.mem=18446744073709551615kb",
        "resources_used.energy=nan",
        "Resource_List.walltime=soon",
        "Resource_List.mem=lots",
        "Resource_List.gpu=2",
    ],
)
def test_a_field_that_cannot_be_used_gets_a_warning_and_costs_no_cpu_time(books, bring, field):
    done = bring(ended("1.s", 0, 0, 10, f"exec_host=n/0*4 {field}"))
    assert len(done.warnings) == 1
    assert books.used(*DAYS) == {"slots": 2400, "cpu": 2400, "node": 600}


def test_a_run_that_ended_before_its_first_sample_has_no_peak_memory(books, bring):
    zeros = "resources_used.cput=00:00:00 resources_used.mem=0kb resources_used.energy_used=0"
    assert bring(ended("1.s", 0, 0, 1, f"exec_host=n/0 {zeros}")).warnings == ()
    used = books.sql("SELECT cpu_seconds_used, peak_memory, energy_joules FROM allocations")
    assert used == [(0, None, None)]


def test_a_run_with_no_cpus_gets_a_warning(bring):
    assert "give no CPUs" in bring(ended("1.s", 0, 0, 10, LIMIT)).warnings[0]


def test_a_bad_line_is_rejected_with_its_cause_and_the_others_load(books, bring):
    good = ended("1.s", 0, 5, 10)
    cases = {
        "some other text\n": "does not begin as a record",
        good.replace("03/01", "13/01"): "MM/DD/YYYY",
        good.replace("1.s", "x.s"): "not of a form that PBS uses",
        good.partition(" end=")[0] + "\n": "no field end",
        good.replace(f"start={unix(5)}", "start=17092"): "start is '17092'",
        good.replace("*4", "*many"): "count in exec_host is 'many'",
        ended("2.s", 0, 10, 5): "before its start",
        ended("3.s", 0, 5, 10, "account=x user=bo exec_host=n/0"): "gives user twice",
        ended("4.s", 0, 5, 5000 * DAY): "ahead of the clock",
        queued("5[].s", 0, "array_indices=0-999999999"): "over 100,000 subjobs",
        queued("6[].s", 0, "array_indices=9-1"): "not a range",
    }
    told = []
    done = bring(good + "".join(cases), on_reject=told.append)
    assert [row.line for row in told] == list(range(2, len(cases) + 2))
    for row, cause in zip(told, cases.values(), strict=True):
        assert cause in row.reason
    assert (done.new, cpu_minutes(books)) == (1, 20)


@pytest.mark.parametrize("filler", ["x", 'a="', 'a=" ', "a=' b ", "a= ", " ", "a=b c "])
def test_a_huge_line_takes_linear_time(bring, filler):
    """A pattern that backtracked would take hours over this."""
    assert bring(ended("1.s", 0, 5, 10, "exec_host=n/0 " + filler * 50_000)).new == 1


def test_lines_that_grep_has_picked_read_alike(books, bring):
    bring("logs/20240301:" + ended("1.s", 0, 5, 10) + "20240301:7:" + ended("2.s", 0, 5, 10))
    assert cpu_minutes(books) == 40


def test_a_log_that_a_spreadsheet_has_saved_reads_alike(books, bring):
    message = f'{about(0)} account=""big lab"" start={unix(5)} exec_host=n/0 end={unix(10)}'
    bring(record(10, "E", "1.s", f'"{message}";;'))
    assert books.one("SELECT username, project FROM allocations") == ("ada", "big lab")


def test_a_half_written_line_gives_way_to_the_whole_one(books, bring):
    whole = ended("1.s", 0, 5, 10).replace("\n", " resources_used.mem=1048576kb\n")
    for order in permutations([whole, whole.removesuffix("kb\n")]):
        books.reset()
        for text in order:
            bring(text)
        assert books.one("SELECT peak_memory FROM allocations") == 1


def test_a_wait_becomes_the_run_that_ends_it(books, bring):
    files = record(10, "Q", "1.s", "queue=in"), started("1.s", 10, 70), ended("1.s", 10, 70, 90)
    for _ in in_several_orders(books, bring, *files):
        assert course(books) == [(10, 70, 90, "completed")]


@pytest.mark.parametrize(
    ("type", "outcome"), [("D", "cancelled"), ("A", "aborted"), ("M", "moved")]
)
def test_a_job_that_leaves_before_it_starts_abandons_its_wait(books, bring, type, outcome):
    routed = record(10, "Q", "1.s", "queue=in"), record(12, "Q", "1.s", "queue=long")
    for _ in in_several_orders(books, bring, *routed, record(40, type, "1.s", "requestor=ada@s")):
        assert course(books) == [(10, None, 40, outcome)]
        assert books.one("SELECT resource_pool, username FROM allocations") == ("long", "unknown")


def test_an_end_record_with_no_start_is_an_abandoned_wait(books, bring):
    bring(record(40, "E", "1.s", f"{about(10)} start=0 Resource_List.ncpus=4 end={unix(40)}"))
    assert course(books) == [(10, None, 40, "cancelled")]


def test_a_deleted_run_ends_with_its_end_record_or_else_with_the_deletion(books, bring):
    files = started("1.s", 0, 10), record(20, "D", "1.s")
    for _ in in_several_orders(books, bring, *files):
        assert course(books) == [(0, 10, 20, "cancelled")]
        assert books.one("SELECT end_inferred FROM allocations")
    for _ in in_several_orders(books, bring, *files, ended("1.s", 0, 10, 21, status=271)):
        assert course(books) == [(0, 10, 21, "cancelled")]
        assert not books.one("SELECT end_inferred FROM allocations")


@pytest.mark.parametrize(
    "rerun",
    [
        ended("1.s", 0, 10, 30, type="R", status=-11) * 2,
        record(30, "R", "1.s"),
        record(30, "C", "1.s", "Checkpointed and held"),
    ],
    ids=["PBS Pro", "Torque", "checkpoint"],
)
def test_each_run_is_billed_and_waits_from_the_end_of_the_one_before(books, bring, rerun):
    first = started("1.s", 0, 10), rerun
    for _ in in_several_orders(books, bring, *first):
        assert course(books) == [(0, 10, 30, "requeued"), (30, None, None, None)]
    for _ in in_several_orders(books, bring, *first, ended("1.s", 0, 50, 60)):
        assert course(books) == [(0, 10, 30, "requeued"), (30, 50, 60, "completed")]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        pytest.param(
            [record(30, "R", "1.s"), record(45, "D", "1.s"), ended("1.s", 0, 10, 45, status=271)],
            [(0, 10, 30, "requeued"), (30, None, 45, "cancelled")],
            id="deleted while it waits again",
        ),
        pytest.param(
            [ended("1.s", 0, 10, 20, status=1), record(30, "R", "1.s"), ended("1.s", 0, 40, 50)],
            [(0, 10, 20, "failed"), (30, 40, 50, "completed")],
            id="run again after its end",
        ),
        pytest.param(
            [record(30, "R", "1.s"), started("1.s", 0, 30)],
            [(0, 10, 30, "requeued"), (30, 30, None, None)],
            id="started again in the same second",
        ),
        pytest.param(
            [record(20, "C", "1.s", "Checkpointed"), ended("1.s", 0, 10, 50)],
            [(0, 10, 50, "completed")],
            id="checkpointed while it runs on",
        ),
        pytest.param(
            [
                record(20, "C", "1.s") + record(30, "T", "1.s"),
                record(40, "C", "1.s") + record(50, "T", "1.s"),
                ended("1.s", 0, 50, 60),
            ],
            [(0, 10, 20, "requeued"), (20, 30, 40, "requeued"), (40, 50, 60, "completed")],
            id="restarted twice",
        ),
    ],
)
def test_an_odd_course_is_followed_in_either_direction(books, bring, lines, expected):
    files = [started("1.s", 0, 10), *lines]
    for order in (files, files[::-1]):
        books.reset()
        for text in order:
            bring(text)
        assert course(books) == expected


def test_a_start_that_is_only_followed_by_another_bills_nothing_with_a_warning(books, bring):
    done = bring(started("1.s", 0, 10) + started("1.s", 0, 50) + ended("1.s", 0, 50, 60))
    assert "Runs that have no end" in done.warnings[0]
    assert cpu_minutes(books) == 40


def test_jobs_that_share_a_number_stay_apart(books, bring):
    files = (
        started("1.s", 0, 10),
        record(2 * DAY, "Q", "1.s", "queue=main") + started("1.s", 2 * DAY, 2 * DAY + 5),
        record(2 * DAY + 9, "R", "1.s") + record(2 * DAY + 20, "D", "1.s"),
    )
    for _ in in_several_orders(books, bring, *files):
        assert course(books) == [
            (0, 10, None, None),
            (2 * DAY, 2 * DAY + 5, 2 * DAY + 9, "requeued"),
            (2 * DAY + 9, None, 2 * DAY + 20, "cancelled"),
        ]


@pytest.mark.parametrize("type", ["D", "E"])
def test_an_array_counts_as_its_subjobs_and_its_end_ends_their_waits(books, bring, type):
    indices = "array_indices=1-5:2 Resource_List.ncpus=4"
    files = (
        queued("1[].s", 0, indices),
        started("1[].s", 0, 10, indices) + ended("1[1].s", 0, 10, 30) + record(35, "D", "1[3].s"),
        ended("1[].s", 0, 10, 40, indices, type=type),
    )
    for _ in in_several_orders(books, bring, *files):
        assert len(ids(books)) == 3
        assert course(books, "1[1].s") == [(0, 10, 30, "completed")]
        assert course(books, "1[3].s") == [(0, None, 35, "cancelled")]
        assert course(books, "1[5].s") == [(0, None, 40, "cancelled")]


def test_an_array_in_the_old_spelling_does_not_double_its_subjobs(books, bring):
    files = (
        record(0, "Q", "1.s", "queue=main"),
        ended("1-0.s", 0, 10, 30) + ended("1-1.s", 0, 10, 40),
        ended("1.s", 0, 10, 40),
    )
    for _ in in_several_orders(books, bring, *files):
        rows = books.sql("SELECT task_id, parent_id FROM allocations")
        assert sorted(rows) == [("1-0.s", "1.s"), ("1-1.s", "1.s")]


def test_a_reservation_is_not_billed_and_its_jobs_are(books, bring):
    period = f"owner=ada@s start={unix(0)} end={unix(60)} Resource_List.ncpus=64"
    lines = [record(0, type, "R7.s", period) for type in "UYBFKkA"]
    done = bring("".join(lines) + ended("1.s", 0, 5, 10, queue="R7") + record(11, "X", "1.s"))
    assert done.skipped_by_rule == {"records of reservations": 7, "records of unknown types": 1}
    assert books.used(*DAYS, "resource_pool", "resource = 'cpu'") == {"R7": 1200}


def test_a_suspended_job_gives_up_its_cpus_and_keeps_the_rest(books, bring):
    files = (
        record(20, "z", "1.s", "resources_used.cput=00:01:00"),
        record(30, "r", "1.s") + record(55, "z", "1.s"),
        ended("1.s", 0, 10, 60, "exec_vnode=(n:ncpus=4:ngpus=1)"),
    )
    for _ in in_several_orders(books, bring, *files):
        assert books.used(*DAYS) == {"slots": 8400, "cpu": 8400, "gpu": 3000, "node": 3000}


@pytest.mark.parametrize("last_type", ["E", "R"])
def test_released_nodes_are_billed_until_their_release(books, bring, last_type):
    both, one = (
        "exec_vnode=(a:ncpus=4:ngpus=1)+(b:ncpus=4:ngpus=1)",
        "exec_vnode=(a:ncpus=4:ngpus=1)",
    )
    at_the_end = both if last_type == "E" else one  # Only an E record gives the first size.
    files = (
        started("1.s", 0, 10, both),
        resized("1.s", 0, 10, 20, both, type="u") + resized("1.s", 0, 10, 20, one),
        resized("1.s", 0, 10, 50, one, type="e")
        + ended("1.s", 0, 10, 50, f"{at_the_end} resources_used.cput=1000", type=last_type),
    )
    for _ in in_several_orders(books, bring, *files, slots="gpu"):
        assert books.used(*DAYS) == {"slots": 3000, "gpu": 3000, "cpu": 12000, "node": 3000}
        parts = books.sql(
            "SELECT request_time, cpu_seconds_used, outcome = 'resizing' FROM allocations "
            "WHERE start_time IS NOT NULL ORDER BY start_time"
        )
        assert parts == [(moment(0), 400, True), (None, 600, False)]


def test_a_dependency_blocks_a_wait_until_its_etime(books, bring):
    submitted = queued("1.s", 0, "depend=afterok:9.s@s Resource_List.ncpus=4", eligible=False)
    others = queued("2.s", 0, eligible=False) + queued("3.s", 0, "depend=beforeok:9.s@s")
    query = "SELECT eligible_time, blocked_by FROM allocations ORDER BY task_id"
    bring(submitted + others)
    assert books.sql(query) == [(None, "dependency"), (None, "other"), (moment(0), None)]
    for _ in in_several_orders(books, bring, submitted, ended("1.s", 0, 30, 40, eligible=25)):
        assert books.sql(query) == [(moment(25), "dependency")]


def test_stamps_are_read_by_the_offset_that_the_file_shows(books, bring):
    done = bring(started("1.s", 0, 10, zone=NEW_YORK) + record(30, "R", "1.s", zone=NEW_YORK))
    assert course(books)[0] == (0, 10, 30, "requeued")
    assert any("The server's zone is not UTC" in note for note in done.notes)


@pytest.mark.parametrize("change", [9 * DAY + 7 * 60, 247 * DAY + 6 * 60], ids=["spring", "autumn"])
def test_a_stamp_after_a_clock_change_has_the_new_offset(books, bring, change):
    lines = [
        started("1.s", 0, change - 10, zone=NEW_YORK),
        record(change + 20, "R", "1.s", zone=NEW_YORK),
    ]
    bring("".join(lines), timezone="America/New_York")
    assert course(books)[0] == (0, change - 10, change + 20, "requeued")


def test_a_stamp_that_was_read_in_the_wrong_zone_can_be_corrected(books, bring):
    submitted, deleted = queued("1.s", 0, zone=NEW_YORK), record(600, "D", "1.s", zone=NEW_YORK)
    for text, options in (
        (submitted + deleted, {}),
        (deleted, {"timezone": "America/New_York", "replace": True}),
    ):
        books.reset()
        bring(submitted)
        assert "were read in Etc/GMT+9" in bring(deleted, timezone="Etc/GMT+9").notes[0]
        assert course(books) == [(0, None, 600 + 4 * 60, "cancelled")]
        bring(text, **options)
        assert course(books) == [(0, None, 600, "cancelled")]


def test_a_running_job_counts_as_far_as_the_logs_go_on_without_a_gap(books, bring):
    days = [record(day * DAY + 600, "L", "license") for day in (1, 2, 4)]
    for _ in in_several_orders(books, bring, started("1.s", 0, 0) + days[0], *days[1:]):
        assert cpu_minutes(books) == 4 * (2 * DAY + 600)
    bring(record(3 * DAY, "L", "license"))
    assert cpu_minutes(books) == 4 * (4 * DAY + 600)
    bring(days[-1], as_of=moment(4 * DAY + 700))
    assert cpu_minutes(books) == 4 * (4 * DAY + 700)


def test_a_run_whose_end_is_lost_stops_counting_at_its_limit_or_after_30_days(books, bring):
    days = [record(day * DAY, "L", "license") for day in range(1, 40)]
    bring(started("1.s", 0, 0, f"exec_host=n/0 {LIMIT}") + started("2.s", 0, 0) + "".join(days))
    assert books.used("2024-03-01", "2024-04-10")["cpu"] == 3600 + 4 * 30 * 86400


def simulated_cluster(dice, is_torque):
    """The lines of a few days' log, and the CPU minutes and waits that they stand for."""
    lines, cpu_by_day, waits = [], Counter(), Counter()
    zone = {"zone": NEW_YORK}
    for number in range(30):
        job, cpus = f"{number}.s", dice.randrange(2, 9)
        now = created = dice.randrange(2 * DAY)
        if is_torque:
            lines.append((now, record(now, "Q", job, "queue=main", **zone)))
        else:
            lines.append((now, queued(job, now, f"Resource_List.ncpus={cpus}", **zone)))
        while True:
            wait = dice.randrange(1, 900)
            now += wait
            if dice.random() < 0.15:
                lines.append((now, record(now, "D", job, **zone)))
                waits["abandoned"] += wait
                break
            waits["granted"] += wait
            start, held = now, cpus
            first = hosts = f"exec_host=n/0-{cpus - 1}" if is_torque else f"exec_host=n/0*{cpus}"
            lines.append((now, started(job, created, start, hosts, **zone)))
            while True:
                length = dice.randrange(1, 600)
                for minute in range(now, now + length):
                    cpu_by_day[moment(minute).date().isoformat()] += held * 60
                now += length
                if is_torque or held == 1 or dice.random() < 0.7:
                    break
                held -= 1
                hosts = f"exec_host=n/0*{held}"
                lines.append((now, resized(job, created, start, now, hosts, **zone)))
            if dice.random() < 0.6:
                lines.append((now, ended(job, created, start, now, first, **zone)))
                break
            rerun = ended(job, created, start, now, hosts, type="R", **zone)
            lines.append((now, record(now, "R", job, **zone) if is_torque else rerun))
    return [line for _time, line in sorted(lines)], cpu_by_day, waits


@on_both_databases
@pytest.mark.parametrize("is_torque", [False, True], ids=["PBS Pro", "Torque"])
def test_daily_files_in_any_order_give_a_count_by_the_minute(books, bring, is_torque):
    dice = Random(1)
    lines, cpu_by_day, waits = simulated_cluster(dice, is_torque)
    days = ["".join(day) for _date, day in groupby(lines, key=lambda line: line[:10])]
    for text in days:
        bring(text, timezone="America/New_York")
    in_order = books.records()

    books.reset()
    for text in dice.sample(days * 2, k=2 * len(days)):
        bring(text, timezone="America/New_York")
    assert books.records() == in_order
    assert books.used(*DAYS, "date", "resource = 'cpu'") == cpu_by_day
    sums = books.one("SELECT sum(wait_seconds), sum(abandoned_seconds) FROM queue_daily")
    assert sums == (waits["granted"] * 60, waits["abandoned"] * 60)


@on_both_databases
def test_the_sample_reads_alike_whole_again_in_small_batches_and_backward(
    books, bring, monkeypatch
):
    done = bring(SAMPLE)
    assert (done.rejected, done.warnings) == (0, ())
    whole = books.records()
    assert bring(SAMPLE).new == 0
    assert books.records() == whole
    books.ledger.aggregate_day(from_day=DAYS[0], to_day=DAYS[1])
    assert not books.ledger.verify(from_day=DAYS[0], to_day=DAYS[1]).errors

    books.reset()
    monkeypatch.setattr("accounting.importers.formats.pbs.batches._BATCH", 4)
    bring("".join(reversed(SAMPLE.read_text().splitlines(keepends=True))))
    assert books.records() == whole


def test_logs_that_come_in_order_or_again_give_no_warning(bring):
    lines, _cpu_by_day, _waits = simulated_cluster(Random(1), is_torque=False)
    days = ["".join(day) for _date, day in groupby(lines, key=lambda line: line[:10])]
    for text in days * 2:
        assert bring(text, timezone="America/New_York").warnings == ()


def in_xdmods_terms(row):
    """An allocation's fields, under XDMoD's names and in its units."""
    resources = loaded(row.resources)
    return {
        "job_id": row.task_id.partition(".")[0],
        "user": row.username,
        "groupname": loaded(row.labels)["group"],
        "account": row.project,
        "queue": row.resource_pool,
        "jobname": row.name,
        "ctime": row.request_time.timestamp(),
        "etime": row.eligible_time and row.eligible_time.timestamp(),
        "start": row.start_time.timestamp(),
        "end": row.end_time.timestamp(),
        "node_list": loaded(row.nodes),
        "resources_used_nodes": resources.get("node"),
        "resources_used_cpus": resources["cpu"],
        "resources_used_gpus": resources.get("gpu", 0),
        "resources_used_cput": row.cpu_seconds_used,
        "resources_used_mem": row.peak_memory and row.peak_memory * 2**30,
        "resource_list_mem": resources.get("memory") and resources["memory"] * 2**30,
        "resource_list_walltime": row.time_limit_seconds,
        "succeeded": row.outcome == "completed",
    }


def test_the_samples_of_xdmod_give_its_own_parsed_values(books, bring):
    parsed = json.loads(xdmod_file("shredder/pbs/output/accounting-logs.json").read_text())
    assert bring(xdmod_file("shredder/pbs/input/accounting-logs.log")).new == len(parsed)
    rows = list(map(in_xdmods_terms, books.table("allocations")))

    differences, compared = {}, 0
    for theirs in parsed.values():
        theirs["succeeded"] = theirs["exit_status"] == "0"
        if "node_list" in theirs:
            theirs["node_list"] = sorted(theirs["node_list"].split(","))
        ours = next(row for row in rows if row["job_id"] == theirs["job_id"])
        rows.remove(ours)
        for field, value in ours.items():
            expected = theirs.get(field)
            compared += 1
            if expected is not None and type(value) in (int, float):
                # The ledger keeps memory to a billionth of a GiB, which is about a byte.
                expected = pytest.approx(int(expected), rel=0, abs=int(field.endswith("_mem")))
            if value != expected:
                differences[ours["job_id"], field] = value
    assert compared == 171
    assert differences == {
        # With no exec_host XDMoD has no counts, and we take those of `nodes=1:ppn=28`.
        ("7904", "resources_used_cpus"): 28,
        ("7904", "resources_used_nodes"): 1,
        # XDMoD cannot read the size `12.27M`.
        ("10711", "resources_used_mem"): pytest.approx(12.27 * 2**20, abs=1),
        # XDMoD counts 2 CPUs in `exec_host=n/0*0`, and exec_vnode has 48. It keeps no `project`.
        ("3073070", "resources_used_cpus"): 48,
        ("3073070", "account"): "[project1]",
    }


def test_the_node_lists_of_xdmod_give_its_own_gpu_counts(books, bring):
    path = xdmod_file("pbs-resource-parser/resource-list-nodes-gpu-count.json")
    cases = dict(json.loads(path.read_text()))
    lines = [
        ended(job, 0, 1, 2, f"exec_host=n/0 Resource_List.nodes={nodes}")
        for job, nodes in enumerate(cases)
    ]
    _, rows = brought_as_jobs(books, bring, lines)
    assert [loaded(row.resources).get("gpu", 0) for row in rows] == list(cases.values())
