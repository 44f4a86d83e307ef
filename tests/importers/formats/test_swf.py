"""Logs in the Standard Workload Format that depart from its plain form, and measured use."""

import gzip
from collections import Counter
from datetime import timedelta
from itertools import islice
from random import Random

import pytest

from accounting import LedgerError
from support.books import at, shared

DAY = "2024-03-01", "2024-03-01"
START = int(at("00:00").timestamp())
HEADER = f"; UnixStartTime: {START}\n"


def job(number, submit, wait=60, run=100, processors=2, user=7, extra=""):
    return (
        f"{number} {submit} {wait} {run} {processors} 1 9 99 -1 -1 1 {user} 1 -1 1 1 -1 -1{extra}\n"
    )


@pytest.mark.parametrize("extra", [" {7,7} short 1:ppn=4", " 5", "\tnœud", " ; note", " 1" * 30])
def test_fields_after_the_18th_are_passed_over(books, bring, extra):
    for header, origin in ((HEADER, 0), ("", START)):
        books.reset()
        done = bring(header + job(0, origin, extra=extra) + job(1, origin + 9, run=7, extra=extra))
        assert (done.format, done.new, done.rejected, done.warnings) == ("swf", 2, 0, ())
        assert books.used(*DAY)["cpu"] == 2 * 100 + 2 * 7


def test_a_longer_line_among_standard_ones_is_remarked_on_and_two_joined_are_rejected(bring):
    told = []
    text = HEADER + job(1, 0) + job(2, 0, extra=" 5") + job(3, 0).rstrip() + job(4, 0)
    done = bring(text, on_reject=told.append)
    assert (done.new, [row.line for row in told]) == (2, [4])
    assert "two jobs on one line" in told[0].reason
    assert "more fields than the log's first job" in done.warnings[0]


@pytest.mark.parametrize("header", ["", "; UnixStartTime: 0\n", HEADER, "; MaxProcs: 8\n"])
def test_unix_submit_times_need_no_start_of_the_log(books, bring, header):
    told = []
    bring(header + job(1, START + 3600) + job(2, 500), on_reject=told.append)
    times = books.one("SELECT request_time, start_time, end_time FROM allocations")
    assert times == (at("01:00"), at("01:01"), at("01:02:40"))
    assert ["no Unix time" in row.reason for row in told] == [True]


def test_an_excerpt_from_the_second_year_of_a_log_is_not_dated_1971(bring):
    with pytest.raises(LedgerError, match="no UnixStartTime"):
        bring(job(1, 400 * 86400))


def test_a_wide_table_of_numbers_is_no_such_log(books, bring):
    names = ["allocation_id", "start_time", "end_time", "slots", *(f"x{n}" for n in range(20))]
    row = "\t".join(map(str, [1, START, START + 10, 3, *range(20)])) + "\n"
    assert bring("\t".join(names) + "\n" + row).format == "csv"
    assert bring(row, columns=names).format == "csv"
    assert books.used(*DAY) == {"slots": 30}


def test_a_log_gives_the_daily_totals_of_a_count_by_the_minute(books, bring):
    dice, lines, expected = Random(1), [], Counter()
    for number in range(200):
        submit, wait, run = (dice.randrange(limit) for limit in (3000, 300, 2000))
        processors, user = dice.randrange(1, 65), dice.randrange(4)
        lines.append(job(number, submit * 60, wait * 60, run * 60, processors, user))
        for minute in range(submit + wait, submit + wait + run):
            day = (at("00:00") + timedelta(minutes=minute)).date()
            expected[day.isoformat(), str(user)] += processors * 60
    bring(HEADER + "".join(lines))
    assert books.used("2024-03-01", "2024-03-05", "date, username", "resource = 'cpu'") == expected


def measured(number, cpu=-1, memory=-1, limit=-1, processors=4, submit=0, wait=0, after=-1):
    """A job that runs for 100 seconds."""
    return (
        f"{number} {submit} {wait} 100 {processors} {cpu} {memory} 99 {limit} 77 1 7 1 -1 1 1 "
        f"{after} -1\n"
    )


USE = "SELECT cpu_seconds_used, peak_memory, time_limit_seconds FROM allocations ORDER BY task_id"
ELIGIBLE = "SELECT task_id, eligible_time, blocked_by FROM allocations WHERE blocked_by IS NOT NULL"


def test_use_is_multiplied_by_the_allocated_processors_and_minus_one_is_unknown(books, bring):
    lines = [
        measured(1, cpu=90, memory=262_144, limit=3600),
        measured(2, cpu=12.25, memory="1.31072e5"),
        measured(3),
        measured(4, cpu=0, memory=0, limit=0),
        measured(5, cpu=90, memory=1024, limit=60, processors=-1),
        measured(6, cpu="-1.00", memory=-7, limit=0.5),
    ]
    assert bring(HEADER + "".join(lines)).warnings == ()
    assert books.sql(USE) == [
        (360, 1, 3600),
        (49, 0.5, None),
        (None, None, None),
        (0, None, None),
        (None, None, 60),
        (None, None, 0.5),
    ]


def test_a_faulty_measurement_costs_its_job_nothing_else(books, bring):
    lines = [
        measured(1, cpu=10**17, memory="1-2", limit=60),
        measured(2, cpu=1, memory="NaN", limit="1e99"),
    ]
    done = bring(HEADER + "".join(lines))
    assert books.sql(USE) == [(None, None, 60), (4, None, None)]
    assert books.used(*DAY)["cpu"] == 800
    counts = {warning.split()[2]: warning.split()[-1] for warning in done.warnings}
    assert counts == {"cpu_seconds": "1.", "peak_memory": "2.", "time_limit_seconds": "1."}


def test_a_line_that_is_repeated_with_other_measurements_is_no_second_run(books, bring):
    bring(HEADER + measured(1) + measured(1, cpu=5, after=9))
    assert (books.used(*DAY)["cpu"], books.sql(USE)) == (400, [(20, None, None)])


def test_a_job_is_eligible_once_its_preceding_job_has_ended(books, bring):
    lines = [
        measured(1, wait=20),
        measured(2, submit=10, wait=200, after=1),
        measured(3, submit=10, wait=50, after=1),  # It did not wait for that job after all.
        measured(4, submit=10, wait=200, after=99),
        measured(5, submit=120, wait=200, after=1),
        HEADER,  # In another log, job 1 is another job.
        measured(6, submit=10, wait=200, after=1),
    ]
    bring(HEADER + "".join(lines))
    assert books.sql(ELIGIBLE) == [("2", at("00:02"), "dependency")]


def test_a_preceding_job_is_found_behind_very_many_others(sqlite_books, tmp_path):
    lines = [measured(1, wait=35_900), *(measured(n, submit=n) for n in range(2, 10_100))]
    lines.append(measured(10_100, submit=10_100, wait=30_000, after=1))
    (log := tmp_path / "log").write_text(HEADER + "".join(lines))
    sqlite_books.ledger.import_file(log)
    assert sqlite_books.sql(ELIGIBLE) == [("10100", at("10:00"), "dependency")]


@pytest.mark.parametrize(("name", "lines"), [("KTH-SP2", None), ("RICC-2010-2", 5000)])
def test_a_real_logs_measured_fields_equal_a_plain_recount(sqlite_books, tmp_path, name, lines):
    with gzip.open(shared(f"data/swf/{name}.swf.gz"), "rt") as file:
        text = "".join(islice(file, lines))
    expected = {}
    for line in text.splitlines():
        if line.strip() and not line.startswith(";"):
            number, _, _, _, processors, cpu, memory, _, limit, *_ = map(int, line.split())
            expected[str(number)] = (
                None if cpu == -1 else cpu * processors,
                None if memory == -1 else memory * processors / 2**20,
                None if limit == -1 else limit,
            )
    (log := tmp_path / "log").write_text(text)
    sqlite_books.ledger.import_file(log)
    rows = sqlite_books.sql(USE.replace("SELECT", "SELECT task_id,"))
    assert {task: tuple(use) for task, *use in rows} == expected
    assert sum(row.time_limit_seconds is not None for row in rows) > 4900
