"""Grouping by outcome, quarter, year, weekday and hour."""

import csv
import json
from datetime import date

import pytest

from support.books import at, hold
from support.policies import hours

EVERY_HOUR = dict.fromkeys(range(24), 1)


@pytest.mark.parametrize(
    ("zone", "day", "unusual"),
    [
        ("Europe/Oslo", "2023-03-26", {2: 0}),
        ("Europe/Oslo", "2023-10-29", {2: 2}),
        ("Australia/Lord_Howe", "2023-10-01", {2: 0.5}),
        ("Australia/Lord_Howe", "2023-04-02", {1: 1.5}),
        ("America/Santiago", "2023-09-03", {0: 0}),
        ("America/Santiago", "2023-04-01", {23: 2}),
    ],
)
def test_a_skipped_hour_has_no_time_and_a_repeated_one_has_twice(books, zone, day, unusual):
    books.reset(zone)
    rec = books.start("2023-12-01 00:00")
    rec.capacity("gpu", slots=4, at=at("2023-01-01 00:00"))
    hold(rec, "always", "2023-01-01 00:00", "2023-01-01 00:00", resource_pool="gpu")
    rows = books.ledger.usage(by="hour", from_day=day, to_day=day)
    assert hours(rows, "hour") == {hour: n for hour, n in (EVERY_HOUR | unusual).items() if n}
    assert {row.utilisation for row in rows} == {0.25}


def test_hours_are_those_of_a_zone_that_is_half_an_hour_off(books):
    books.reset("Asia/Kolkata")
    hold(books.start("23:00"), "a", "09:00", "10:00", "11:15")  # It holds from 15:30 to 16:45.
    assert hours(books.ledger.usage(by="hour"), "hour") == {15: 0.5, 16: 0.75}
    assert [(row.hour, row.wait_seconds) for row in books.ledger.waits(by="hour")] == [(15, 3600)]


def test_suspension_is_spread_over_the_hours_of_a_hold(books, bring):
    bring(
        "JobID|User|State|Submit|Start|End|Suspended|AllocTRES\n"
        "1|ada|COMPLETED|2024-03-01T10:00:00|2024-03-01T10:00:00|2024-03-01T12:00:00|01:00:00|cpu=4\n",
        timezone="UTC",
    )
    assert hours(books.ledger.usage(by="hour", resource="cpu"), "hour") == {10: 2, 11: 2}


def test_utilisation_by_weekday_and_hour_covers_the_time_with_a_known_capacity(books):
    rec = books.start("2024-03-09 00:00")
    rec.capacity("gpu", slots=2, at=at("10:30"))
    hold(rec, "a", "09:00", "09:00", "11:00", resource_pool="gpu")
    rows = books.ledger.usage(by="weekday,hour", to_day="2024-03-08")
    fridays = {
        row.hour: (row.hours, row.capacity_hours, row.idle_hours)
        for row in rows
        if row.weekday == 5
    }
    assert (fridays[9], fridays[10], fridays[11]) == ((1, 2, 2), (1, 3, 2.5), (0, 4, 4))
    assert len(rows) == 7 * 24


def test_an_allocation_with_no_outcome_is_grouped_by_how_it_stands(books):
    rec = books.start("12:00")
    hold(rec, "silent", "09:00", "09:00")
    rec.heartbeat()
    rec = books.start("2024-03-02 12:00")
    hold(rec, "running", "20:00", "20:00")
    hold(rec, "plain", "10:00", "10:00", "11:00")
    hold(rec, "abandoned", "10:00", None, "11:00")
    hold(rec, "failed", "10:00", "10:00")
    rec.released("failed", at=at("12:00"), outcome="NODE_FAIL")
    rec.heartbeat()
    books.ledger.aggregate_day()
    rows = books.ledger.usage(by="outcome", to_day="2024-03-01")
    assert [(row.outcome, row.hours, row.provisional) for row in rows] == [
        ("running", 4, True),
        ("silent", 3, True),
        ("NODE_FAIL", 2, False),
        (None, 1, False),
    ]
    abandoned = {row.outcome: row.abandoned for row in books.ledger.waits(by="outcome")}
    assert abandoned == {"running": 0, "silent": 0, "NODE_FAIL": 0, None: 0, "abandoned": 1}


@pytest.fixture
def ledger(books):
    """A Sunday in 2023, and a Monday in the second quarter of 2024, which is today."""
    rec = books.start("2024-04-01 23:00")
    for day, start, end, username, slots in [
        ("2023-12-31", "09:00", "11:00", "ada", 1),
        ("2023-12-31", "10:00", "11:00", "bo", 4),
        ("2024-04-01", "02:00", "03:00", "ada", 2),
    ]:
        start, end = f"{day} {start}", f"{day} {end}"
        hold(rec, start, f"{day} 00:00", start, end, username=username, slots=slots)
    rec.heartbeat()
    books.ledger.aggregate_day()
    return books.ledger


def test_rows_come_in_the_order_of_time_and_only_todays_are_provisional(ledger):
    for ask in (ledger.usage, ledger.waits):
        assert [row.hour for row in ask(by="hour")] == [2, 9, 10]
        assert [(row.weekday, row.provisional) for row in ask(by="weekday")] == [
            (1, True),
            (7, False),
        ]
        assert [(row.period, row.provisional) for row in ask(by="year,quarter")] == [
            (date(2023, 10, 1), False),
            (date(2024, 4, 1), True),
        ]
    with pytest.raises(ValueError, match="a week may lie in two years"):
        ledger.usage(by="week,year")


def test_top_keeps_the_busiest_hours_or_the_largest_groups_of_each(ledger):
    rows = ledger.usage(by="hour", top=2)
    assert [(row.hour, row.hours) for row in rows] == [(2, 2), (10, 5)]
    assert [total.hours for total in rows.totals] == [8]
    assert [(row.period.year, row.hour) for row in ledger.usage(by="year,hour", top=1)] == [
        (2023, 10),
        (2024, 2),
    ]
    largest = [(row.hour, row.username) for row in ledger.usage(by="hour,user", top=1)]
    assert largest == [(2, "ada"), (9, "ada"), (10, "bo")]
    assert [row.hour for row in ledger.waits(by="hour", top=1)] == [10]


def test_a_price_that_changes_applies_inside_a_group(ledger, tmp_path):
    (rates := tmp_path / "rates.csv").write_text(
        "resource,from,price\nslots,,1\nslots,2024-02-01,10\n"
    )
    for by in ("hour", "weekday", "outcome", "quarter", "year"):
        assert sum(row.cost for row in ledger.usage(by=by, rates=rates)) == 6 * 1 + 2 * 10


def test_a_table_has_names_for_times_and_csv_and_json_have_numbers(books, ledger, cli):
    for command in ("usage", "waits"):
        options = command, "--by", "hour,weekday,quarter,outcome", "--db", books.url
        _range, headings, first, *_ = cli(*options).output.splitlines()
        assert headings.split()[:4] == ["QUARTER", "WEEKDAY", "HOUR", "OUTCOME"]
        assert first.split()[:4] == ["2023-Q4", "Sun", "09:00", "(none)"]
        _header, first, *_ = csv.reader(cli(*options, "--format", "csv").output.splitlines())
        assert first[:4] == ["2023-10-01", "7", "9", ""]
        first, *_ = json.loads(cli(*options, "--format", "json").output)
        assert first.items() >= {"period": "2023-10-01", "weekday": 7, "hour": 9}.items()
        assert "\n2023 " in cli(command, "--by", "year", "--db", books.url).output
