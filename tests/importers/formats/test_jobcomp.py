"""Slurm's job completion log, alone and beside sacct."""

from itertools import permutations

import pytest

from accounting.errors import InputError
from accounting.importers.writer import Writer
from support.batch_logs import on_both_databases, sqlite_unless_asked
from support.books import ROOT, at, ids, shared
from support.slurm_controller import (
    LENGTH,
    exported,
    id_of,
    listing,
    local,
    logged,
    logged_before_17_11,
    resources,
    rows,
    running,
    unix,
    used,
)

SAMPLES = ROOT / "tests" / "samples"
NEVER_RAN = {"start": "09:30", "end": "09:30", "JobState": "CANCELLED", "NodeList": "(null)"}


books = sqlite_unless_asked


def test_the_reported_log_gives_its_cpu_seconds(books, bring):
    done = bring(shared("faults/files/format-slurm-jobcomp/jobcomp.log"))
    assert done.format == "jobcomp"
    assert books.used("2026-03-02", "2026-03-02")["cpu"] == 14400


def test_a_line_gives_the_wait_the_hold_and_the_description(books, bring):
    done = bring(logged(EligibleTime=local("09:20"), NodeList="n[1-2]", NodeCnt=2))
    row = rows(books)[id_of(7)]
    assert (done.rejected, done.warnings) == (0, ())
    assert (row.source, row.username, row.project, row.resource_pool) == (
        "c1",
        "ada",
        "lab",
        "main",
    )
    assert (row.request_time, row.eligible_time) == (at("09:00"), at("09:20"))
    assert (row.start_time, row.end_time, row.outcome) == (at("10:00"), at("11:00:30"), "completed")
    assert (row.name, row.time_limit_seconds, row.cpu_seconds_used) == ("run", 7200, None)
    assert resources(row) == {"cpu": 4, "memory": 8, "node": 2}
    assert (row.nodes, row.labels) == ('["n1","n2"]', '{"qos":"normal"}')


@on_both_databases
def test_the_sample_gives_its_totals_whole_twice_and_line_by_line_backwards(books, bring):
    text = (SAMPLES / "jobcomp.txt").read_text()
    # In hours: 4 + 1 + 1 + 2 + 8 + 2 + 4 + 8 + 4 + 2 + 8 + 1 CPUs, and 2 + 4 GPUs.
    expected = (45 * 3600, 6 * 3600)
    assert bring(text, source="c1").rejected == 0
    assert (bring(text, source="c1").new, (used(books)["cpu"], used(books)["gpu"])) == (0, expected)
    whole = books.records()
    books.reset()
    for record in reversed(text.split("\nJobId=")):
        bring("JobId=" + record.removeprefix("JobId=").rstrip("\n") + "\n", source="c1")
    assert books.records() == whole


def test_a_real_log_gives_the_run_times_that_scontrol_showed(books, bring):
    done = bring(SAMPLES / "slurm-22.05-jobcomp.log", timezone="Europe/Berlin")
    held = {
        row.task_id: (row.end_time - row.start_time).total_seconds() * row.slots
        for row in books.table("allocations")
        if row.start_time and row.task_id not in ("3", "4", "8")  # Requeued, suspended, resized.
    }
    assert done.rejected == 0
    jobs = {"1": 2 * 2, "5": 2 * 2, "7": 1 * 2, "14": 3 * 2, "17": 0, "15+0": 5 * 2, "15+1": 5 * 4}
    assert held == jobs | {f"2_{task}": 6 * 2 for task in range(4)}
    assert "1@1798709289" in ids(books)  # The submit time that squeue gave.


@pytest.mark.parametrize(
    "text",
    ["my run", "a=b c=d", "x JobState=FAILED ProcCnt=99", "x Account=other", "two\n\nlines", ""],
)
@pytest.mark.parametrize("line", [logged, logged_before_17_11])
def test_a_name_is_only_text(books, bring, line, text):
    assert bring(line(Name=text) + line(8)).rejected == 0
    assert {row.name for row in books.table("allocations")} == {text or None, "run"}
    assert used(books)["cpu"] == 2 * 4 * LENGTH


@pytest.mark.parametrize(
    "folder", ["/my work", "/a Account=other Tres=cpu=1", "/a ReservationName=x QOS=y", "/a\nb"]
)
def test_a_folder_is_only_text(books, bring, folder):
    assert bring(logged(WorkDir=folder, GroupId="domain users(513)")).rejected == 0
    row = rows(books)[id_of(7)]
    assert (row.project, resources(row)["memory"], row.labels) == ("lab", 8, '{"qos":"normal"}')


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (logged(Name=logged(ProcCnt=1).partition("Name=")[2].strip()), "ProcCnt twice"),
        (logged(WcKey="x Account=other"), "Account= twice"),
        (logged(ProcCnt=None), "no ProcCnt="),
        (logged(ProcCnt="many"), "not as Slurm writes them"),
        (logged(StartTime="soon"), "StartTime is 'soon'"),
        (logged(EndTime="Unknown"), "no EndTime"),
        (logged(Tres="mem=lots"), "'mem=lots' is not a resource"),
        ("slurmctld: error\n", "does not begin with JobId="),
    ],
)
def test_a_bad_line_is_rejected_with_its_cause_and_the_others_load(books, bring, line, reason):
    told = []
    bring(logged(1) + line + logged(2), on_reject=told.append)
    assert [(row.line, reason in row.reason) for row in told] == [(2, True)]
    assert ids(books) == {id_of(1), id_of(2)}


@pytest.mark.parametrize("cut_before", ["ada ReservationName", "Cluster", ":00 Eligible"])
def test_a_last_line_that_is_still_being_written_waits_for_the_next_import(
    books, bring, cut_before
):
    assert bring(logged(1) + logged(2).partition(cut_before)[0]).rejected == 1
    bring(logged(1) + logged(2).rstrip())
    assert ids(books) == {id_of(1), id_of(2)}


@pytest.mark.parametrize("letter", ["x", "é"])
def test_a_line_that_slurm_cut_off_costs_neither_its_job_nor_the_next(books, bring, letter):
    cut = logged(1, Name=letter * 50, WorkDir="/" + "w" * 1000).encode()[:1023].decode()
    done = bring(cut + logged(2), source="c1")
    assert (done.rejected, "cut off at 1,023 bytes" in done.warnings[0]) == (0, True)
    bring(exported(1))
    assert (len(ids(books)), used(books)["cpu"]) == (2, 2 * 4 * LENGTH)


def test_array_tasks_and_heterogeneous_parts_have_sacct_s_ids(books, bring):
    bring(
        logged(21, ArrayJobId=20, ArrayTaskId=0)
        + logged(31, HetJobId=30, HetJobOffset=1)
        + logged(40, PackJobId=40, PackJobOffset=0)
    )
    parents = {id: row.parent_id for id, row in rows(books).items()}
    assert parents == {id_of("20_0"): "20", id_of("30+1"): "30", id_of("40+0"): "40"}


def test_a_requeued_run_is_an_attempt_of_its_own(books, bring):
    bring(logged(end="10:10", JobState="PENDING") + logged(submit="10:10:05", start="10:30:30"))
    outcomes = {id: (row.task_id, row.outcome) for id, row in rows(books).items()}
    assert outcomes == {id_of(7): ("7", "requeued"), id_of(7, "10:10:05"): ("7", "completed")}
    assert used(books)["cpu"] == 4 * (600 + 1800)


def test_a_job_that_never_ran_is_an_abandoned_wait_for_its_request(books, bring):
    never_eligible = logged(8, **NEVER_RAN, StartTime="Unknown", EligibleTime="unknown")
    bring(logged(**NEVER_RAN, NodeCnt=0, ProcCnt=64) + never_eligible)
    row = rows(books)[id_of(7)]
    assert (row.start_time, row.slots, row.outcome, row.blocked_by) == (None, 4, "cancelled", None)
    assert books.stats(id_of(7))["QUEUED"].end_time == at("09:30")
    assert rows(books)[id_of(8)].blocked_by == "other"
    assert used(books) == {}


def test_an_old_log_has_holds_but_no_waits(books, bring):
    done = bring(logged_before_17_11() + logged_before_17_11(8, **NEVER_RAN))
    [row] = books.table("allocations")
    assert (row.source, row.allocation_id, row.request_time) == ("jobcomp", id_of(7, "10:00"), None)
    assert (resources(row), done.skipped) == ({"cpu": 4, "node": 1}, 1)
    assert "name no cluster" in done.notes[-1]


def test_the_cpus_are_those_held_and_a_smaller_request_gets_a_warning(books, bring):
    done = bring(logged(ProcCnt=8))
    assert resources(rows(books)[id_of(7)]) == {"cpu": 8, "memory": 8, "node": 1}
    assert "may have held more memory" in done.warnings[0]


@pytest.mark.parametrize(
    ("changes", "gpus"),
    [
        ({"Tres": "cpu=4,gres/gpu=2,gres/gpu:a100=2"}, {"gpu": 2, "gpu:a100": 2}),
        ({"Gres": "gpu:6,mic:1"}, {"gpu": 6}),
        ({"Gres": "PER_NODE:gpu:v100:2"}, {"gpu": 6, "gpu:v100": 6}),
        ({"Gres": "PER_JOB:gpu:9 PER_NODE:gpu"}, {"gpu": 9}),
        ({"Gres": "NONE"}, {}),
    ],
)
def test_gpus_come_from_tres_or_from_gres(books, bring, changes, gpus):
    bring(logged(**{"NodeCnt": 3, "Tres": None} | changes))
    assert resources(rows(books)[id_of(7)]) == {"cpu": 4, "node": 3, **gpus}


@pytest.mark.parametrize(
    ("changes", "warnings"),
    [
        ({"TimeLimit": "UNLIMITED"}, 0),
        ({"TimeLimit": 525600}, 0),
        ({"TimeLimit": "9" * 11}, 1),
        ({"TimeLimit": "long", "EligibleTime": "soon"}, 2),
    ],
)
def test_a_missing_or_bad_limit_costs_no_usage(books, bring, changes, warnings):
    assert len(bring(logged(**changes)).warnings) == warnings
    assert (rows(books)[id_of(7)].time_limit_seconds, used(books)["cpu"]) == (None, 4 * LENGTH)


def test_a_job_across_the_repeated_hour_runs_forward(books, bring):
    day = "2024-10-27 "
    line = logged(submit=day + "01:00", start=day + "02:50", end=day + "02:10")
    bring(line, timezone="Europe/Berlin")
    [row] = books.table("allocations")
    assert (row.start_time, row.end_time) == (at(day + "00:50"), at(day + "01:10"))


def test_a_log_in_the_wrong_zone_is_refused_beside_sacct(bring):
    bring(exported())
    with pytest.raises(InputError, match="another zone"):
        bring(logged(), timezone="Europe/Berlin")


@pytest.mark.parametrize("line", [logged, logged_before_17_11])
@pytest.mark.parametrize("step", [1, -1])
def test_sacct_s_row_wins_and_nothing_is_doubled(books, bring, line, step):
    suspended = exported(ElapsedRaw=3000, AllocTRES="cpu=4,mem=16G,node=1")
    for text in [line(), suspended][::step]:
        bring(text, source="c1")
    [row] = books.table("allocations")
    assert (row.request_time, row.time_limit_seconds) == (at("09:00"), 7200)
    assert (used(books)["cpu"], used(books)["memory"]) == (4 * 3000, 16 * LENGTH)


def resized_twice(keeps_starts):
    """The lines of a job that had 8 CPUs until 10:10, 4 until 10:30, and then 2."""
    first, second = ("10:00", "10:10") if keeps_starts else ("10:10", "10:30")
    return [
        logged(start=first, end="10:10", JobState="RESIZING", ProcCnt=8, Tres="cpu=8"),
        logged(start=second, end="10:30", JobState="RESIZING", ProcCnt=4, Tres="cpu=4"),
        logged(start="10:30", ProcCnt=2, Tres="cpu=2"),
    ]


@pytest.mark.parametrize("keeps_starts", [True, False])
def test_the_parts_of_a_resized_job_come_out_alike_from_files_in_any_order(
    books, bring, keeps_starts
):
    lines = resized_twice(keeps_starts)
    done = bring("".join(lines))
    assert any("is not counted" in warning for warning in done.warnings) != keeps_starts
    assert ids(books) == {id_of(7), id_of(7, "10:10"), id_of(7, "10:30")}
    assert used(books)["cpu"] == 8 * 600 * keeps_starts + 4 * 1200 + 2 * 1830
    whole = books.records()
    for order in permutations(lines):
        books.reset()
        warnings = [warning for line in order for warning in bring(line).warnings]
        assert books.records() == whole
        assert not any("went down" in warning for warning in warnings)


@on_both_databases
def test_a_listing_supplies_the_start_that_a_resize_lost(books, bring):
    first, second, last = resized_twice(keeps_starts=False)
    before = listing("10:05", running(tres_alloc_str="cpu=8"))
    between = listing("10:20", running(tres_alloc_str="cpu=4", resize_time=unix("10:10")))
    for order in ([before, first + second, last], [last, between, second, first]):
        books.reset()
        for content in order:
            bring(content)
        assert used(books)["cpu"] == 8 * 600 + 4 * 1200 + 2 * 1830


def test_sacct_s_rows_replace_each_part_of_a_resized_job(books, bring):
    first, second, last = resized_twice(keeps_starts=False)
    bring(last)
    bring(
        exported(end="10:10", State="RESIZING", AllocTRES="cpu=8")
        + exported(submit="10:10", end="10:30", State="RESIZING", AllocTRES="cpu=4")
        + exported(submit="10:30", AllocTRES="cpu=2")
    )
    bring(first + second)
    assert (len(ids(books)), used(books)["cpu"]) == (3, 8 * 600 + 4 * 1200 + 2 * 1830)


def test_an_import_that_dies_while_it_moves_a_part_is_mended_by_a_rerun(books, bring, monkeypatch):
    first, second, last = resized_twice(keeps_starts=True)
    bring(last)
    store_amendments = Writer.store_amendments

    def die_at_the_removal(writer, source, amendments):
        if any(amendment.split_off for amendment in amendments):
            raise KeyboardInterrupt
        store_amendments(writer, source, amendments)

    with monkeypatch.context() as patch:
        patch.setattr(Writer, "store_amendments", die_at_the_removal)
        with pytest.raises(KeyboardInterrupt):
            bring(first + second)
    bring(first + second)
    assert used(books)["cpu"] == 8 * 600 + 4 * 1200 + 2 * 1830


def test_scontrol_s_text_is_not_taken_for_the_log(bring):
    with pytest.raises(InputError, match="cannot tell the format"):
        bring("JobId=7 JobName=run UserId=ada(1000) GroupId=lab(100) JobState=RUNNING\n")
