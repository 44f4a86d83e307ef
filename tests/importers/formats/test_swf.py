"""Logs in the Standard Workload Format that depart from its plain form."""

from collections import Counter
from datetime import timedelta
from random import Random

import pytest

from accounting import LedgerError
from support.books import at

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
