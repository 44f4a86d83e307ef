"""Grouping and filtering by unit, in the organisation as it was on each day."""

import csv
import json
from datetime import date, timedelta

import pytest

from accounting import NotFoundError
from support.books import at, hold
from support.policies import hours, load, record_university
from support.report_data import figures, tree_nodes


@pytest.fixture
def ledger(books, tmp_path):
    record_university(books, tmp_path)
    return books.ledger


def test_a_hold_is_divided_between_the_units_that_its_project_was_in(ledger):
    for _before_and_after_the_roll_up in range(2):
        by_unit = {"Science/Physics": 1 + 2, "Science/Biology": 4 + 8, "Arts": 16, None: 0.5}
        assert hours(ledger.usage(by="unit"), "unit") == by_unit
        assert hours(ledger.usage(by="unit:1,unit"), "unit") == by_unit
        assert hours(ledger.usage(by="unit:1"), "unit") == {"Science": 15, "Arts": 16, None: 0.5}
        assert hours(ledger.usage(by="user", unit="Science"), "username") == {"ada": 7, "bo": 8}
        assert hours(ledger.usage(by="user", unit="Science/Physics"), "username") == {"ada": 3}
        assert [row.hours for row in ledger.usage(unit=["Science", "Biology", "Arts"])] == [31]
        [waited] = ledger.waits(unit="Physics", by="unit")
        assert (waited.unit, waited.waits, waited.wait_seconds) == ("Science/Physics", 2, 3 * 3600)
        ledger.aggregate_day()


def test_units_are_read_from_the_sums_of_years_and_months_that_no_move_divides(books, tmp_path):
    rec = books.start("2024-04-01 12:00")
    for day in ("2023-05-05", "2024-02-05", "2024-03-05"):
        hold(rec, day, f"{day} 10:00", f"{day} 10:00", f"{day} 11:00", project="optics")
    load(books, tmp_path, org="project,unit,from\noptics,Old,\noptics,New,2024-03-04\n")
    books.ledger.aggregate_day()
    # A sum of a month is made 10 times too large, and that of a year 100 times.
    books.sql("UPDATE accounting_usage_sums SET seconds = seconds * (90 * level - 80)")
    assert hours(books.ledger.usage(by="unit", to_day="2024-03-31"), "unit") == {
        "Old": 110,
        "New": 1,
    }


def test_a_unit_has_no_capacity(books, tmp_path):
    record_university(books, tmp_path).capacity("unknown", slots=10, at=at("00:00"))
    assert books.ledger.usage()[0].utilisation
    assert [row.utilisation for row in books.ledger.usage(unit="Arts")] == [None]
    assert {row.utilisation for row in books.ledger.usage(by="unit")} == {None}


def test_every_command_refuses_a_mistyped_unit_with_suggestions(books, ledger, cli, tmp_path):
    for command in ("usage", "waits", "now", "export", "timeline", "report"):
        out = ["--out", tmp_path / "out.html"] if command in ("timeline", "report") else []
        result = cli(command, "--unit", "physcs", "--db", books.url, *out)
        assert result.status != 0
        assert "no unit 'physcs'. The nearest are 'Physics'" in result.messages
    with pytest.raises(NotFoundError, match="'Physics' has never been directly under 'Arts'"):
        ledger.usage(unit="Arts/Physics")
    for word in ("unit:0", "unit:", "unit:Physics", "unit:-1"):
        with pytest.raises(ValueError, match="A level is a number"):
            ledger.usage(by=word)


def test_with_no_organisation_a_filter_is_refused_and_a_grouping_says_so(books):
    hold(books.start("12:00"), "a", "10:00", "10:00", "11:00", project="optics")
    with pytest.raises(NotFoundError, match="Load an organisation"):
        books.ledger.waits(unit="Physics")
    rows = books.ledger.usage(by="unit")
    assert hours(rows, "unit") == {None: 1}
    assert any("Load an organisation" in note for note in rows.notes)


def test_now_goes_by_the_unit_of_its_moment(ledger):
    def open_ids(moment, unit):
        snapshot = ledger.now(at=at(moment), unit=unit)
        return [allocation.allocation_id for allocation in snapshot.allocations]

    assert (open_ids("23:00", "Physics"), open_ids("23:00", "Biology")) == (["moves"], [])
    later = "2024-03-02 01:00"
    assert (open_ids(later, "Physics"), open_ids(later, "Science")) == ([], ["moves"])


def test_export_and_timeline_take_what_was_in_the_unit_at_some_time(ledger, tmp_path):
    def exported(table, column, **selection):
        ledger.export(table, tmp_path / "out.csv", **selection)
        with (tmp_path / "out.csv").open() as file:
            return sorted(row[column] for row in csv.DictReader(file))

    for unit, ids in {"Physics": ["early", "moves"], "Biology": ["genes", "moves"]}.items():
        assert exported("allocations", "allocation_id", unit=unit) == ids
        trace = json.dumps(ledger.timeline(unit=unit).trace())
        assert [id for id in ("early", "genes", "moves", "poems", "stray") if id in trace] == ids
    assert exported("allocations", "allocation_id", unit="Biology", to_day="2024-03-01") == [
        "genes"
    ]
    assert exported("allocations", "allocation_id", unit="Biology", project="poems") == []

    ledger.aggregate_day()
    assert exported("usage_daily", "seconds", unit="Biology") == ["14400.0", "28800.0"]
    assert exported("queue_daily", "project", unit="Biology") == ["genes"]
    for table in ("capacity", "resource_aggregates"):
        with pytest.raises(ValueError, match="cannot be filtered by unit"):
            exported(table, "source", unit="Biology")


def test_the_table_names_the_unit_and_rates_price_it(books, ledger, cli, tmp_path):
    (rates := tmp_path / "rates.csv").write_text("resource,price\nslots,2\n")
    options = "--by", "unit", "--unit", "Science", "--rates", rates, "--db", books.url
    rows = csv.DictReader(cli("usage", *options, "--format", "csv").output.splitlines())
    costs = [(row["unit"], row["cost"]) for row in rows]
    assert costs == [("Science/Biology", "24.00"), ("Science/Physics", "6.00")]
    assert "ORG UNIT" in cli("usage", *options).output


def test_a_report_has_the_lengths_of_what_ended_in_its_unit(ledger):
    for unit, numbers in {"Physics": (2, 1), "Biology": (1, 2)}.items():
        of_waits, of_holds, _of_lives = figures(ledger.report(unit=unit))["lengths"]["counts"]
        assert (sum(of_waits), sum(of_holds)) == numbers


def test_a_report_finds_a_long_hold_that_moves_into_its_unit_after_a_quiet_time(books, tmp_path):
    rec = books.start("2024-03-20 00:00")
    hold(rec, "long", "00:00", "00:00", "2024-03-12 00:00", project="optics", nodes=["n1"])
    load(books, tmp_path, org="project,unit,from\noptics,Old,\noptics,New,2024-03-10\n")
    data = figures(books.ledger.report(unit="New"))
    assert data["days"]["periods"] == ["2024-03-10", "2024-03-11"]
    assert tree_nodes(data)[0].figures.slot_seconds == 48 * 3600
    # One slot is in use for 48 hours. The charts have steps of 4 hours and of 8.
    assert (sum(data["series"]["used"][0]), sum(data["heat"]["rows"][0])) == (48 / 4, 48 / 8)
    assert "Old" not in json.dumps(data)


def test_a_unit_that_gains_a_project_every_day_for_years_can_be_asked_about(books, tmp_path):
    days = [date(2021, 1, 1) + timedelta(number) for number in range(1100)]
    load(
        books, tmp_path, org="project,unit,from\n" + "".join(f"p{day},Lab,{day}\n" for day in days)
    )
    rec = books.start("2024-03-02 00:00")
    hold(
        rec,
        "joins",
        "2023-06-01 22:00",
        "2023-06-01 22:00",
        "2023-06-02 03:00",
        project="p2023-06-02",
    )
    hold(
        rec,
        "before",
        "2023-06-01 10:00",
        "2023-06-01 10:00",
        "2023-06-01 11:00",
        project="p2023-06-02",
    )
    data = figures(books.ledger.report(unit="Lab", from_day="2023-05-25", to_day="2023-06-10"))
    assert tree_nodes(data)[0].figures.slot_seconds == data["totals"][0]["seconds"] == 3 * 3600
    trace = json.dumps(books.ledger.timeline(unit="Lab").trace())
    assert ("joins" in trace, "before" in trace) == (True, False)
