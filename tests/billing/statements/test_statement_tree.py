"""Statements along the tree of units: their totals, their numbers, and what a draft says."""

from dataclasses import replace
from decimal import Context, Decimal, localcontext

import pytest

from accounting import LedgerError, NotFoundError
from support.books import at
from support.office import RATES, Office
from support.university import ORG, biology_job, university, walked

MOVED = ORG + "Physics,Arts,,,2024-03-20\n"


@pytest.fixture
def office(books, tmp_path):
    return university(books, tmp_path)


def outline(statement):
    return [
        (unit.number, unit.unit_path, str(unit.own_total), str(unit.total))
        for unit in walked(statement)
    ]


def test_a_closed_month_has_a_number_and_a_subtotal_for_each_unit_with_lines(office):
    office.close("2024-03", actor="finance")
    whole = office.billing.statement("2024-03")

    assert outline(whole) == [
        ("S-2024-03-000", None, "2.00", "48.61"),
        ("S-2024-03-001", "Arts", "3.00", "3.00"),
        ("S-2024-03-002", "Science", "0.40", "43.61"),
        ("S-2024-03-003", "Science/Biology", "0.93", "0.93"),
        ("S-2024-03-004", "Science/Physics", "42.28", "42.28"),
    ]
    lines = sorted(charge.line for unit in walked(whole) for charge in unit.charges)
    assert lines == list(range(1, 9))
    assert not any(unit.is_draft or unit.notes or unit.is_part for unit in walked(whole))
    assert (whole.close.actor, whole.close.time) == ("finance", at("2024-04-02 00:00"))
    for unit in walked(whole):
        assert office.billing.statement("2024-03", unit=unit.unit) == unit
        for charge in unit.charges:
            assert office.billing.explain("2024-03", charge.line).charge == charge


def test_a_closed_statement_outlasts_late_jobs_and_a_new_policy(office):
    office.close("2024-03")
    whole = office.billing.statement("2024-03")
    physics = office.billing.statement("2024-03", unit="Physics")

    biology_job(office, "J3", "2024-03-12 10:00")
    office.load(
        restate=True, rates=RATES.replace("0.04", "9"), org="unit,project\nAll of us,phys\n"
    )
    office.close("2024-04")
    office.ledger.migrate(timezone="Asia/Tokyo", change_timezone=True)

    assert office.billing.statement("2024-03") == whole
    assert office.billing.statement("2024-03", unit="Physics") == physics


def test_erasing_a_user_changes_no_number_line_or_total(office):
    def lines(statement):
        units = walked(statement)
        return [replace(charge, username=None) for unit in units for charge in unit.charges]

    office.close("2024-03")
    before = office.billing.statement("2024-03")
    office.ledger.erase("ada")
    after = office.billing.statement("2024-03")

    assert (outline(after), lines(after)) == (outline(before), lines(before))
    assert "'ada'" in repr(before)
    assert "'ada'" not in repr(after)


def test_a_unit_that_moved_is_at_both_places_and_has_one_whole_statement(books, tmp_path):
    office = university(books, tmp_path, org=MOVED)
    office.close("2024-03")
    whole = office.billing.statement("2024-03")

    assert outline(whole) == [
        ("S-2024-03-000", None, "2.00", "48.61"),
        ("S-2024-03-001", "Arts", "3.00", "44.28"),
        ("S-2024-03-002", "Arts/Physics", "41.28", "41.28"),
        ("S-2024-03-003", "Science", "0.40", "2.33"),
        ("S-2024-03-004", "Science/Biology", "0.93", "0.93"),
        ("S-2024-03-002", "Science/Physics", "1.00", "1.00"),
    ]
    assert [unit.unit for unit in walked(whole) if unit.is_part] == ["Physics", "Physics"]
    physics = office.billing.statement("2024-03", unit="Physics")
    assert outline(physics) == [("S-2024-03-002", "Arts/Physics", "42.28", "42.28")]
    assert not physics.is_part
    assert "Arts/Physics and Science/Physics" in physics.notes[0]


def test_two_units_that_swap_places_count_no_line_twice(books, tmp_path):
    org = "unit,parent,project,from\nA,Top,phys,\nB,A,astro,\nB,Top,,2024-03-20\nA,B,,2024-03-20\n"
    office = university(books, tmp_path, org=org)
    office.close("2024-03")

    totals = {name: office.billing.statement("2024-03", unit=name).total for name in "AB"}
    assert totals == {"A": Decimal("42.28"), "B": Decimal("42.28")}
    assert office.billing.statement("2024-03", unit="Top").total == Decimal("42.28")


def test_an_open_month_is_a_draft_with_the_same_lines_and_no_numbers(office):
    office.finish("2024-03")
    draft = office.billing.statement("2024-03")
    office.close("2024-03")
    closed = office.billing.statement("2024-03")

    assert {(unit.is_draft, unit.number, unit.close, unit.notes) for unit in walked(draft)} == {
        (True, None, None, ())
    }
    assert [unit.charges for unit in walked(draft)] == [unit.charges for unit in walked(closed)]


def test_a_draft_tells_of_missing_days_a_stopped_feed_and_usage_with_no_rate(office):
    office.job("odd", resources={"fpga": 1, "cpu": 1})
    office.books.start("2024-03-20 00:00", "old").heartbeat()
    office.books.set("2024-04-02 00:00")

    notes = "\n".join(office.billing.statement("2024-03", unit="Arts").notes)
    assert "no rate, and is not billed: fpga" in notes
    assert "22 of the month's days are not rolled up" in notes  # From the first job, on the 10th.
    assert "'old' has shown nothing since 2024-03-20" in notes
    assert "'prod'" not in notes

    office.ledger.retire("old")
    office.finish("2024-03")
    assert len(office.billing.statement("2024-03").notes) == 1


def test_the_draft_of_a_running_month_minds_only_past_days_and_long_silence(office):
    office.close("2024-03")
    office.books.set("2024-04-02 00:30")
    assert office.billing.statement("2024-04").notes == (
        "The month is not over: these are its charges up to 2024-04-02.",
    )

    office.books.set("2024-04-09 12:00")
    notes = "\n".join(office.billing.statement("2024-04").notes)
    assert "7 of the month's days are not rolled up" in notes
    assert "'prod' has shown nothing since 2024-04-02" in notes


def test_a_draft_beyond_the_next_month_says_where_the_corrections_are(office):
    office.close("2024-03")
    office.finish("2024-05")
    assert "2024-04 is not closed yet" in office.billing.statement("2024-05").notes[0]


def test_a_unit_or_a_month_with_no_lines_has_an_empty_statement(office):
    for month in ("2024-03", "2024-04", "2024-05"):
        office.close(month)

    music = office.billing.statement("2024-03", unit="Music")
    assert outline(music) == [(None, "Arts/Music", "0.00", "0.00")]
    assert not music.is_draft
    assert outline(office.billing.statement("2024-05")) == [("S-2024-05-000", None, "0.00", "0.00")]


def test_a_month_or_a_unit_that_has_no_statement_is_refused_with_advice(office):
    office.close("2024-03")
    statement = office.billing.statement
    with pytest.raises(LedgerError, match=r"2024-05 has not begun.* statement is 2024-04"):
        statement("2024-05")
    with pytest.raises(NotFoundError, match=r"2024-02 has no bill.* 2024-03"):
        statement("2024-02")
    with pytest.raises(ValueError, match="YYYY-MM"):
        statement("March")
    for mistyped in ("Phisics", "PHYSICS"):
        with pytest.raises(NotFoundError, match=f"no unit '{mistyped}'. The nearest are 'Physics'"):
            statement("2024-03", unit=mistyped)


def test_a_ledger_without_rates_or_units_says_what_it_lacks(books, tmp_path):
    office = Office(books, tmp_path)
    with pytest.raises(LedgerError, match="has no rates"):
        office.billing.statement("2024-03")
    office.load(rates=RATES)
    with pytest.raises(NotFoundError, match="no organisation is loaded"):
        office.billing.statement("2024-03", unit="Physics")


def test_totals_do_not_depend_on_the_hosts_decimal_context(office):
    office.close("2024-03")
    page = office.billing.statement_page("2024-03").html
    with localcontext(Context(prec=2)):
        assert str(office.billing.statement("2024-03").total) == "48.61"
        assert office.billing.statement_page("2024-03").html == page
