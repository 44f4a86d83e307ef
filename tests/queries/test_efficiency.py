"""What `efficiency` counts as measured, used, wasted and failed, and which jobs it lists."""

from datetime import date

import pytest

from accounting import NotFoundError
from accounting.errors import ExpiredError
from accounting.queries import wasteful_jobs
from accounting.store.archive import pieces
from support.measured_jobs import HOUR, record_sweep, run
from support.policies import load


@pytest.fixture
def rec(sqlite_books):
    return sqlite_books.start("2024-03-03 00:00")


@pytest.fixture
def ledger(sqlite_books):
    return sqlite_books.ledger


def cpu_row(ledger, **selection):
    [row] = ledger.efficiency(resource="cpu", **selection)
    return row


def test_cpus_and_memory_go_by_seffs_definitions_and_gpus_by_their_mean(rec, ledger):
    used = {"cpu_seconds": 2 * HOUR, "peak_memory": 12, "gpu_utilisation": 0.1}
    run(rec, "a", used, hours=2, resources={"cpu": 4, "memory": 16, "gpu:a100": 2})
    rows = ledger.efficiency()
    assert [(row.resource, row.held_hours, row.used_hours, row.efficiency) for row in rows] == [
        ("cpu", 8, 2, 0.25),
        ("gpu", 4, 0.4, 0.1),
        ("memory", 32, 24, 0.75),
    ]
    [attempt] = ledger.show("a")
    assert (attempt.used, attempt.efficiency) == (used, {"cpu": 0.25, "memory": 0.75, "gpu": 0.1})


def test_unmeasured_time_is_neither_used_nor_wasted(rec, ledger):
    run(rec, "measured", {"cpu_seconds": HOUR})
    run(rec, "not", hours=3)
    answer = ledger.efficiency()
    cpu, memory = answer
    assert (cpu.held_hours, cpu.measured_share) == (16, 0.25)
    assert (cpu.used_hours, cpu.wasted_hours) == (1, 3)
    assert (memory.held_hours, memory.measured_share) == (64, 0)
    assert (memory.used_hours, memory.wasted_hours, memory.efficiency) == (None, None, None)
    assert any("No use of memory was measured" in note and "used=" in note for note in answer.notes)


def test_one_jobs_overuse_does_not_hide_anothers_waste(rec, ledger):
    run(rec, "greedy", {"cpu_seconds": 7 * HOUR})
    run(rec, "lazy", {"cpu_seconds": HOUR})
    row = cpu_row(ledger)
    assert (row.used_hours, row.wasted_hours, row.overused_hours) == (5, 3, 3)
    assert [job.allocation_id for job in ledger.efficiency().worst] == ["lazy"]
    assert ledger.show("greedy")[0].efficiency == {"cpu": 1.75}


def test_a_hold_that_is_open_or_lost_counts_as_unmeasured(sqlite_books, rec, ledger):
    run(rec, "a", {"cpu_seconds": HOUR}, hours=None)
    rec.heartbeat()

    def figures():
        row, [attempt] = cpu_row(ledger), ledger.show("a")
        assert (attempt.used, attempt.efficiency) == ({"cpu_seconds": HOUR}, {})
        return row.held_hours, row.measured_hours, row.wasted_hours, row.failed_hours

    assert figures() == (4 * 47, 0, None, 0)
    sqlite_books.start("2024-03-03 01:00").recover()
    assert ledger.show("a")[0].outcome == "lost"
    assert figures() == (4 * 47, 0, None, 0)


def test_cpu_time_with_no_amount_of_cpus_gets_a_note(rec, ledger):
    run(rec, "a", {"cpu_seconds": HOUR}, hours=2, slots=4, resources=None)
    rows = ledger.efficiency()
    assert rows == []
    assert "2.00 h have a measured CPU time, but no amount of cpu" in rows.notes[-1]


def test_failures_are_told_from_other_endings_in_every_sources_words(rec, ledger):
    failures = ["FAILED", "timeout", "out_of_memory", "node_fail", "timed_out", "worker_died"]
    failures += ["execution_exception", "killed", "retried"]
    others = ["completed", "succeeded", "cancelled", "preempted", "revoked", "resized", None]
    for outcome in failures + others:
        run(rec, str(outcome), outcome=outcome)
    rows = ledger.efficiency(by="outcome", resource="cpu")
    assert {row.outcome: row.failed_hours for row in rows} == (
        dict.fromkeys(failures, 4) | dict.fromkeys(others, 0)
    )


def test_sums_beyond_64_bits_are_right(books):
    rec = books.start("2024-03-03 00:00")
    for id in "abc":
        used = {"cpu_seconds": 8.64e12, "energy_joules": 9e14}
        run(rec, id, used, hours=24, resources={"cpu": 4 * 10**8})
    row = cpu_row(books.ledger)
    assert (row.used_hours, row.efficiency, row.energy_kwh) == (7.2e9, 0.25, 7.5e8)


def test_top_keeps_the_groups_that_wasted_most_and_not_those_that_held_most(rec, ledger):
    run(rec, "busy", {"cpu_seconds": 39 * HOUR}, hours=10, username="busy")
    run(rec, "idle", {"cpu_seconds": HOUR}, username="idle")
    run(rec, "small", username="small")
    run(rec, "vast", hours=20, username="vast")
    rows = ledger.efficiency(by="user", resource="cpu", top=3)
    assert [row.username for row in rows] == ["idle", "busy", "vast"]
    assert rows.totals[0].held_hours == 128


def test_wrong_questions_are_refused(rec, ledger):
    run(rec, "a")
    with pytest.raises(ValueError, match="use of 'slots' is not measured"):
        ledger.efficiency(resource="slots")
    with pytest.raises(ValueError, match="jobs must be from 0"):
        ledger.efficiency(jobs=-1)
    with pytest.raises(NotFoundError, match="nearest are 'ada'"):
        ledger.efficiency(username="adda")


def test_expired_days_are_refused_or_left_out_with_a_note(sqlite_books, rec, ledger):
    run(rec, "old", {"cpu_seconds": 0}, start="2024-02-10 00:00")
    run(rec, "new", {"cpu_seconds": HOUR})
    ledger.aggregate_day()
    ledger.expire(before="2024-03")
    rows = ledger.efficiency(resource="cpu")
    assert (rows.first_day, rows[0].held_hours, rows[0].efficiency) == (date(2024, 3, 1), 4, 0.25)
    assert "have expired" in rows.notes[0]
    with pytest.raises(ExpiredError, match="from 2024-03-01 on"):
        ledger.efficiency(month="2024-02")


def request_of(job):
    return job.runs, job.enough_cpus, job.enough_memory, job.enough_seconds


def test_a_job_that_recurs_gets_the_most_that_a_completed_run_needed_and_a_fifth_more(books):
    rec = books.start("2024-03-03 00:00")
    record_sweep(rec)
    run(rec, "crashed", {"peak_memory": 15}, hours=5, name="sweep", outcome="failed")
    run(rec, "bo's", {"peak_memory": 15}, name="sweep", username="bo")
    [job] = books.ledger.efficiency().recurring
    assert (job.username, job.name, job.cpus, job.memory) == ("ada", "sweep", 16, 64)
    assert request_of(job) == (3, 4, 12, 75 * 60)
    assert (job.cpu_hours_saved, job.memory_hours_saved) == (3 * 12, 3 * 52)


def test_no_advice_is_given_on_too_few_runs_or_to_ask_for_more(rec, ledger):
    for number in range(3):
        tight = {"cpu_seconds": 4 * HOUR, "peak_memory": 15, "time_limit_seconds": HOUR}
        run(rec, f"tight-{number}", tight, name="tight")
        only_once = {"cpu_seconds": 60, "peak_memory": None if number else 1}
        run(rec, f"patchy-{number}", only_once, name="patchy")
    for number in range(2):
        run(rec, f"twice-{number}", {"cpu_seconds": 0}, name="twice")
    [job] = ledger.efficiency().recurring
    assert (job.name, job.enough_cpus, job.enough_memory) == ("patchy", 1, None)


def test_runs_are_joined_across_logins_and_pieces_of_the_archive(
    sqlite_books, rec, ledger, tmp_path, monkeypatch
):
    for day, login, peak in [(2, "ada", 1), (12, "ada2", 2), (22, "ada", 1)]:
        start = f"2024-02-{day:02} 23:30"
        run(rec, f"run-{day}", {"peak_memory": peak}, start=start, name="fit", username=login)
    load(sqlite_books, tmp_path, aliases="kind,alias,name\nuser,ada2,ada\n")
    ledger.aggregate_day()
    ledger.archive(before="2024-03", to=tmp_path / "archive")
    monkeypatch.setattr(pieces, "_MOST_STAGED", 1)
    monkeypatch.setattr(pieces, "_SHORTEST_PIECE", 3 * pieces._SHORTEST_PIECE)
    assert list(map(request_of, ledger.efficiency().recurring)) == [(3, None, 2.5, 75 * 60)]


def test_large_jobs_with_names_of_their_own_do_not_crowd_out_one_that_recurs(
    rec, ledger, monkeypatch
):
    monkeypatch.setattr(wasteful_jobs, "_MOST_NAMES_FOLLOWED", 2)
    record_sweep(rec)
    for name in "abc":
        run(rec, name, {"cpu_seconds": 0}, hours=30, name=name)
    assert [job.name for job in ledger.efficiency().recurring] == ["sweep"]
