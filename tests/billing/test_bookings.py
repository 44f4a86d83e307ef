"""Refunds and adjustments."""

import json

import pytest

from accounting import LedgerError, NotFoundError
from support.books import at
from support.office import RATES, Office


@pytest.fixture
def office(books, tmp_path):
    office = Office(books, tmp_path)
    office.load(rates=RATES, org="project,unit,parent\nphys,Physics,Science\n")
    return office


def test_a_refund_in_the_open_month_leaves_the_usage_on_the_bill(office):
    office.job("a", hours=50 / 60)
    office.job("b", hours=50 / 60)
    office.billing.refund(["a"], reason="a bad disk")
    # Both come to 1.67, and the one that is left to 0.83.
    assert office.close("2024-03") == [
        ("usage", "2024-03", "gpu", 167),
        ("refund", "2024-03", "gpu", -84),
    ]
    assert office.books.one("SELECT reason FROM charges WHERE kind = 'refund'") == "a bad disk"


def test_a_refund_is_made_once(office):
    office.job("a")
    office.job("b")
    office.close("2024-03")
    first = office.billing.refund(["a"], reason="once")
    again = office.billing.refund(["a"], reason="twice")
    assert (first.is_new, again.is_new, again.entry) == (True, False, first.entry)
    assert office.billing.refund(["a", "b"], reason="both").allocations == 1
    office.billing.refund(outcome="completed", reason="all")
    assert office.close("2024-04") == [("refund", "2024-03", "gpu", -200)]


def test_a_refund_follows_its_allocation_through_a_new_import_and_into_later_months(
    office, tmp_path
):
    office.job("a")
    office.close("2024-03")
    office.billing.refund(["a"], reason="a bad disk")
    office.close("2024-04")
    path = tmp_path / "jobs.csv"
    path.write_text(
        "allocation_id,username,project,resource_pool,gpu,start_time,end_time\n"
        "a,ada,phys,main,1,2024-03-31T22:00:00Z,2024-04-01T03:00:00Z\n"
    )
    office.ledger.import_file(path, source="prod", replace=True)
    assert office.close("2024-05") == [
        ("correction", "2024-03", "gpu", 100),
        ("correction", "2024-04", "gpu", 300),
        ("refund", "2024-03", "gpu", -100),
        ("refund", "2024-04", "gpu", -300),
    ]


def test_a_task_is_refunded_with_all_its_attempts(office):
    office.job("t.1", task_id="t")
    office.job("t.2", task_id="t")
    office.job("other")
    assert office.billing.refund(["t"], reason="retried in vain").allocations == 2
    assert ("refund", "2024-03", "gpu", -200) in office.close("2024-03")


def test_an_unknown_or_ambiguous_id_refuses_the_whole_refund(office):
    office.job("job-a")
    office.job("twice")
    office.ledger.recorder("other").allocated("twice", at=at("10:00"), username="bo")
    with pytest.raises(NotFoundError, match="'job'"):
        office.billing.refund(["job-a", "job"], reason="r")
    with pytest.raises(LedgerError, match="ambiguous"):
        office.billing.refund(["job-a", "twice"], reason="r")
    assert [entry.action for entry in office.billing.history()] == ["load"]
    assert office.billing.refund(["twice"], source="prod", reason="r").allocations == 1


def test_a_refund_by_outcome_is_of_whole_allocations_that_ended_on_its_days(office):
    office.job("across", "2024-02-29 23:00", hours=3, outcome="node_fail")
    office.job("ends in april", "2024-03-31 23:00", hours=2, outcome="node_fail")
    office.job("fine")
    office.close("2024-02")
    office.close("2024-03")
    booking = office.billing.refund(outcome="NODE_FAIL", month="2024-03", reason="a dead node")
    assert booking.allocations == 1
    assert not office.billing.refund(outcome="node_fail", month="2024-03", reason="again").is_new
    office.job("late", hours=5, outcome="NODE_FAIL")
    assert office.close("2024-04") == [
        ("usage", "2024-04", "gpu", 100),
        ("correction", "2024-03", "gpu", 500),
        ("refund", "2024-02", "gpu", -100),
        ("refund", "2024-03", "gpu", -700),
    ]


def test_an_outcome_that_comes_after_the_close_reaches_back_into_it(office):
    office.load(rates="resource,price,currency,outcome,factor\ngpu,1,USD,,\n,,,node_fail,0\n")
    office.job("long", "2024-03-31 22:00", hours=None)
    assert office.close("2024-03") == [("usage", "2024-03", "gpu", 200)]
    office.books.set("2024-04-03 00:00")
    office.recorder.released("long", outcome="node_fail")
    assert sorted(office.close("2024-04")) == [
        ("correction", "2024-03", "gpu", -200),
        ("correction", "2024-03", "gpu", 0),
        ("usage", "2024-04", "gpu", 0),
    ]


def test_an_outcome_with_other_capitals_is_priced_and_refunded_on_both_databases(office):
    office.load(rates="resource,price,currency,outcome,factor\ngpu,1,USD,,\n,,,Échec,0.5\n")
    office.job("long", "2024-03-31 22:00", hours=None)
    office.close("2024-03")
    office.recorder.released("long", outcome="ÉCHEC")
    assert ("correction", "2024-03", "gpu", -200) in office.close("2024-04")
    assert office.billing.refund(outcome="ÉCHEC", reason="r").allocations == 1
    assert ("refund", "2024-03", "gpu", -100) in office.close("2024-05")


def test_a_dry_run_of_a_refund_says_what_it_takes_off_each_month(office, cli):
    office.job("across", "2024-03-31 22:00", hours=5)
    office.job("refunded before")
    office.billing.refund(["refunded before"], reason="r")
    journal = office.billing.history()
    booking = office.billing.refund(outcome="completed", reason="r", dry_run=True)
    assert (booking.entry, booking.amounts) == (None, {"2024-03": -2, "2024-04": -3})
    printed = cli(
        "billing", "refund", "across", "--reason=r", "--dry-run", "--db", office.books.url
    )
    assert ["2024-04", "-3.00"] in map(str.split, printed.output.splitlines())
    assert office.billing.history() == journal


def test_a_refund_by_outcome_cannot_reach_into_later_months(office):
    office.job("a")
    with pytest.raises(LedgerError, match="factor 0"):
        office.billing.refund(outcome="completed", to_day="2024-05-01", reason="r")


def test_an_adjustment_waits_for_the_bill_of_its_month(office):
    office.job("a", "2024-02-10 00:00")
    booking = office.billing.adjust(
        1, unit="Science/Physics", project="phys", month="2024-04", reason="r"
    )
    assert booking.notes == ()
    assert office.close("2024-02") == [("usage", "2024-02", "gpu", 100)]
    assert office.close("2024-03") == []
    assert office.close("2024-04") == [("adjustment", "2024-04", None, 100)]
    assert office.close("2024-05") == []
    assert office.billing.statement("2024-04", unit="Science/Physics").total == 1
    assert office.ledger.verify().findings == ()


def test_a_budget_leaves_out_refunded_hours_that_move_into_an_earlier_month(office):
    office.load(budgets="project,hours,resource,from,to\nphys,10,gpu,2024-02-01,2024-02-29\n")
    office.job("a")
    office.billing.refund(["a"], reason="r")
    office.ledger.forget(ids=["a"])
    office.job("a", "2024-02-10 00:00")
    office.job("b", "2024-02-10 00:00", hours=2)
    office.finish("2024-03")
    assert [status.used for status in office.ledger.budgets()] == [2]


def test_a_budget_for_a_mistyped_name_says_so(office):
    office.job("a")
    year = "1,2024-01-01,2024-12-31"
    office.load(budgets=f"unit,project,user,amount,from,to\nSience,,,{year}\n,phsy,adda,{year}\n")
    assert [status.notes for status in office.ledger.budgets()] == [
        ("The organisation has no unit 'Sience'.",),
        ("No record has the project 'phsy'.", "No record has the user 'adda'."),
    ]


def test_a_mistyped_outcome_is_refused(office):
    office.job("a", outcome="node_fail")
    with pytest.raises(NotFoundError, match="outcomes are: node_fail"):
        office.billing.refund(outcome="nodefail", reason="r")


@pytest.mark.parametrize(
    "arguments",
    [{}, {"ids": ["a"], "outcome": "failed"}, {"ids": ["a"], "month": "2024-03"}, {"ids": [" "]}],
)
def test_a_refund_that_does_not_say_what_it_is_for_is_refused(sqlite_books, arguments):
    with pytest.raises(ValueError, match=r"refund|empty"):
        sqlite_books.ledger.billing.refund(**arguments, reason="r")


def test_an_adjustment_is_on_one_bill_under_its_unit_and_a_retry_adds_nothing(office):
    office.job("a")
    office.close("2024-03")
    credit = {"project": "phys", "month": "2024-03", "reason": "an outage"}
    assert office.billing.adjust("-12.50", **credit).is_new
    assert not office.billing.adjust(-12.5, **credit).is_new
    office.billing.adjust(80, unit="Science", reason="storage")
    office.close("2024-04")
    assert not office.billing.adjust("-12.50", **credit).is_new
    assert office.close("2024-05") == []
    assert office.books.sql(
        "SELECT period, usage_month, unit_path, project, amount_minor, reason FROM charges "
        "WHERE kind = 'adjustment' ORDER BY line"
    ) == [
        ("2024-04", "2024-04", "Science", None, 8000, "storage"),
        ("2024-04", "2024-03", "Science/Physics", "phys", -1250, "an outage"),
    ]


@pytest.mark.parametrize("amount", ["0", "0.001", "1,50", "NaN", "1e999999999", "1e17", True])
def test_an_amount_that_is_not_money_is_refused(sqlite_books, tmp_path, amount):
    office = Office(sqlite_books, tmp_path)
    office.load(rates=RATES)
    office.job("a")
    with pytest.raises(ValueError, match="amount"):
        office.billing.adjust(amount, project="phys", reason="r")


def test_an_adjustment_for_nobody_known_or_for_a_later_month_is_refused(office):
    office.job("a")
    for payer in ({"unit": "Physic"}, {"project": "phy"}, {"username": "adaa"}):
        with pytest.raises(NotFoundError, match="The nearest are"):
            office.billing.adjust(1, **payer, reason="r")
    with pytest.raises(LedgerError, match="cannot be for 2024-05"):
        office.billing.adjust(1, project="phys", month="2024-05", reason="r")


def test_the_commands_book_and_the_journal_lists_them(office, cli):
    office.job("a")
    signed = ("--db", office.books.url, "--actor", "finance", "--reason")
    assert "a refund of 1 allocation" in cli("billing", "refund", "a", *signed, "r\x1b1").output
    adjust = ("billing", "adjust", "-2.50", "--project", "phys", *signed, "r2")
    assert "-2.50 USD for phys" in cli(*adjust).output
    assert "on record already" in cli(*adjust).output
    assert cli("billing", "refund", "a", "--db", office.books.url).status == 2

    history = ("billing", "history", "--db", office.books.url)
    assert "\x1b" not in cli(*history).output
    _load, *entries = json.loads(cli(*history, "--format", "json").output)
    assert [(entry["action"], entry["actor"], entry["reason"]) for entry in entries] == [
        ("refund", "finance", "r\x1b1"),
        ("adjust", "finance", "r2"),
    ]


def test_a_retry_after_an_erasure_books_nothing_twice(office):
    office.job("ada/train")
    credit = {"username": "ada", "reason": "ada lost a night"}
    office.billing.adjust(-5, **credit)
    office.billing.refund(["ada/train"], reason="a bad disk")
    office.ledger.erase("ada")
    assert not office.billing.adjust(-5, **credit).is_new
    assert not office.billing.refund(["ada/train"], reason="a bad disk").is_new
