"""What refuses a close, what a force overrides, and that the database guards what is closed."""

import decimal

import pytest
from sqlalchemy.exc import DBAPIError

from accounting import LedgerError
from support.books import at, books_unlocked
from support.office import RATES, Office

MARCH = [("usage", "2024-03", "gpu", 100)]


@pytest.fixture
def office(books, tmp_path):
    office = Office(books, tmp_path)
    office.load(rates=RATES)
    office.job("a")
    return office


def refusal(office, month="2024-03", **options):
    """Why a close is refused. A dry run must be refused alike, and neither may store anything."""
    before = office.books.table("charges"), office.billing.history()
    messages = set()
    for dry_run in (True, False):
        with pytest.raises(LedgerError) as refused:
            office.billing.close(month, dry_run=dry_run, **options)
        messages.add(str(refused.value))
    assert (office.books.table("charges"), office.billing.history()) == before
    [message] = messages
    return message


def test_a_ledger_with_no_rates_is_told_to_load_them(books, tmp_path):
    office = Office(books, tmp_path)
    office.job("a")
    office.finish("2024-03")
    assert "no rates" in refusal(office, force="in a hurry")


def test_missing_days_and_a_stopped_feed_are_given_together(office):
    message = refusal(office)
    assert "The 22 days 2024-03-10 to 2024-03-31 were not rolled up" in message
    assert "'prod' has shown nothing since 2024-03-10 01:00" in message


def test_a_retired_source_is_not_waited_for(office):
    office.ledger.aggregate_day()
    assert "shown nothing" in refusal(office)
    office.ledger.retire("prod")
    assert office.billing.close("2024-03").total == 1


def test_a_stale_day_refuses_the_close_of_its_month_and_of_the_next(office):
    office.finish("2024-03")
    office.job("late", "2024-03-12 00:00")
    assert "2024-03-12 was rolled up too early, or from records" in refusal(office)
    office.close("2024-03")
    office.finish("2024-04")
    office.job("later", "2024-03-13 00:00")
    assert "2024-03-13 was rolled up" in refusal(office, "2024-04")


def test_a_day_that_differs_from_the_recount_refuses_the_close(office):
    office.finish("2024-03")
    office.books.sql("UPDATE usage_daily SET seconds = 1 WHERE resource = 'gpu'")
    assert "2024-03-10 was recounted, with other figures" in refusal(office)


def test_a_corrected_day_is_recounted_too(office):
    office.close("2024-03")
    office.job("late", "2024-03-12 00:00")
    office.finish("2024-04")
    office.books.sql("UPDATE usage_daily SET seconds = 1 WHERE date = '2024-03-12'")
    assert "2024-03-12 was recounted" in refusal(office, "2024-04")


def test_an_allocation_with_no_rate_at_all_refuses_the_close(office):
    office.job("partly", resources={"gpu": 1, "memory": 8})
    office.job("unrated", hours=2, resource_pool="new", resources={"tpu": 1})
    office.finish("2024-03")
    message = refusal(office)
    assert "2.00 hours in the pool 'new' of 'prod'" in message
    assert "tpu" in message

    office.load(rates=RATES + "tpu,0,\n")
    summary = office.billing.close("2024-03")
    assert [(line.resource, line.amount_minor) for line in summary.charges] == [
        ("gpu", 200),
        ("tpu", 0),
    ]
    assert summary.notes == ("Some usage of these has no rate, and is not billed: memory.",)


def test_what_a_force_accepted_does_not_refuse_later_closes_but_more_of_it_does(office):
    office.job("unrated", resources={"tpu": 1})
    office.close("2024-03", force="no price for TPUs yet")
    office.job("late", "2024-03-12 00:00")
    assert office.close("2024-04") == [("correction", "2024-03", "gpu", 100)]
    office.ledger.forget(ids=["unrated"])
    office.job("shorter and larger", hours=0.5, resources={"tpu": 500})
    office.finish("2024-05")
    assert "In 2024-03" in refusal(office, "2024-05")


def test_a_force_is_recorded_with_what_it_overrode(office):
    summary = office.billing.close("2024-03", force="the auditors are here", actor="finance")
    assert summary.total == 1
    assert len(summary.overridden) == 2
    assert office.billing.close("2024-03").overridden == summary.overridden
    *_, entry = office.billing.history()
    assert (entry.action, entry.subject, entry.actor) == ("close", "2024-03", "finance")
    assert (entry.reason, entry.time) == ("the auditors are here", at("2024-04-02 00:00"))
    assert office.close("2024-04") == []


def test_records_that_count_for_nothing_get_a_note(office):
    office.recorder.allocated("nameless", at=at("2024-03-11 00:00"))
    office.finish("2024-03")
    [note] = office.billing.close("2024-03").notes
    assert "1 fault in the month's records" in note


def test_a_hold_that_went_silent_gets_a_note(office):
    dead = office.ledger.recorder("prod")
    dead.allocated("silent", at=at("2024-03-11 00:00"), username="bo", resources={"gpu": 1})
    office.finish("2024-03")
    note = "1 open allocation went silent"
    assert note in " ".join(office.billing.statement("2024-03").notes)
    assert note in " ".join(office.billing.close("2024-03").notes)


def test_a_first_close_of_a_month_before_all_records_is_refused(office):
    office.finish("2024-03")
    assert "records begin on 2024-03-10" in refusal(office, "2014-03")


def test_no_force_closes_a_month_early_or_out_of_order(office):
    assert "not over" in refusal(office, "2024-04", force="please")
    office.finish("2024-05")
    assert "2024-03 has usage to bill" in refusal(office, "2024-04", force="please")
    office.close("2024-03")
    for month in ("2024-02", "2024-05"):
        assert "close 2024-04 next" in refusal(office, month, force="please")
    assert "without first=True" in refusal(office, "2024-04", first=True)


def test_after_first_no_earlier_usage_is_ever_billed(office):
    office.job("april", "2024-04-01 00:00")
    assert office.close("2024-04", first=True) == [("usage", "2024-04", "gpu", 100)]
    office.job("late", "2024-03-12 00:00")
    assert office.close("2024-05") == []


def test_late_usage_from_before_the_first_close_is_a_correction(office):
    office.close("2024-03")
    office.job("old", "2024-01-20 00:00")
    office.finish("2024-04")
    [note] = office.billing.close("2024-04", dry_run=True).notes
    assert "from 2024-01 on, before the first month" in note
    assert office.close("2024-04") == [("correction", "2024-01", "gpu", 100)]


def test_history_from_before_the_rates_needs_no_close(books, tmp_path):
    office = Office(books, tmp_path)
    office.load(rates="resource,price,currency,from\ngpu,1,USD,2024-03-01\n")
    office.job("old", "2024-01-20 00:00")
    office.job("a")
    assert office.close("2024-03") == MARCH
    assert office.close("2024-04") == []


def test_closing_again_changes_nothing(office):
    assert office.close("2024-03") == MARCH
    journal = office.billing.history()
    office.job("late", "2024-03-12 00:00")
    assert office.close("2024-03") == MARCH
    assert office.billing.close("2024-03").was_closed
    assert office.billing.history() == journal


def test_a_new_time_zone_moves_usage_between_months_by_corrections(office):
    office.job("midnight", "2024-03-31 20:00", hours=8)
    office.close("2024-03")
    office.ledger.migrate(timezone="Europe/Oslo", change_timezone=True)
    # In Oslo, March ends two hours earlier.
    assert office.close("2024-04") == [
        ("usage", "2024-04", "gpu", 600),
        ("correction", "2024-03", "gpu", -200),
    ]
    assert office.ledger.verify().findings == ()


@pytest.mark.parametrize(
    ("currency", "price", "minor"), [("JPY", "2.5", 3), ("USD", "0.005", 1), ("KWD", "0.0025", 3)]
)
def test_a_half_of_the_minor_unit_is_rounded_up(sqlite_books, tmp_path, currency, price, minor):
    office = Office(sqlite_books, tmp_path)
    office.load(rates=f"resource,price,currency\ngpu,{price},{currency}\n")
    office.job("a")
    assert office.close("2024-03") == [("usage", "2024-03", "gpu", minor)]


def test_the_hosts_decimal_context_has_no_effect(office):
    office.job("large", hours=100, resources={"gpu": 123_456})
    office.finish("2024-03")
    with decimal.localcontext(prec=3):
        assert str(office.billing.close("2024-03").total) == "12345601.00"


def test_an_amount_that_no_column_holds_is_refused(office):
    office.job("absurd", resources={"gpu": 10**18})
    office.finish("2024-03")
    assert "more than a line can hold" in refusal(office, force="please")


def test_the_database_refuses_changes_to_the_books(office):
    office.billing.refund(["a"], reason="a test")
    office.billing.adjust(5, project="phys", reason="a fee")
    office.close("2024-03")
    before = office.books.table("charges")
    tables = ("charges", "billed_holds", "closes", "journal", "policy", "refunds", "adjustments")
    statements = [
        *(f"DELETE FROM accounting_{table}" for table in tables),
        "UPDATE accounting_charges SET amount_minor = 0",
        "UPDATE accounting_charges SET username = 'bo'",
        "UPDATE accounting_policy SET content = '[]'",
        "INSERT INTO accounting_charges (period, line, usage_month, kind, amount_minor, currency) "
        "VALUES ('2024-03', 9, '2024-03', 'usage', 1, 'USD')",
    ]
    if not office.books.is_sqlite:
        statements.append("TRUNCATE accounting_charges")
    for statement in statements:
        with pytest.raises(DBAPIError, match="never changes"):
            office.books.sql(statement)
    for statement in ("UPDATE charges SET amount_minor = 0", "DELETE FROM charges"):
        with pytest.raises(DBAPIError):
            office.books.sql(statement)
    assert office.books.table("charges") == before


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE accounting_charges SET amount_minor = 99 WHERE kind = 'usage'",
        "UPDATE accounting_charges SET project = 'bio' WHERE kind = 'usage'",
        "DELETE FROM accounting_charges WHERE kind = 'correction'",
        "UPDATE accounting_charges SET amount_minor = 1 WHERE kind = 'adjustment'",
        "UPDATE accounting_billed_holds SET end_us = end_us - 60000000",
        # This moves a correction into the month that it corrects, and keeps the total.
        "UPDATE accounting_charges SET period = '2024-03', line = 9 WHERE kind = 'correction'",
    ],
)
def test_verify_finds_charges_that_were_tampered_with(office, tampering):
    office.billing.adjust(5, project="phys", reason="a fee")
    office.close("2024-03")
    office.job("late", "2024-03-12 00:00")
    office.close("2024-04")
    assert office.ledger.verify().findings == ()

    with office.books.engine.begin() as connection, books_unlocked(connection):
        connection.exec_driver_sql(tampering)
    assert set(office.ledger.verify().counts) == {"wrong-charge"}
    assert office.ledger.verify(from_day="2024-03-20", to_day="2024-03-20").errors
    assert not office.ledger.verify(from_day="2024-04-01").errors


def test_verify_warns_of_a_correction_that_is_waiting(office):
    office.close("2024-03")
    office.job("late", "2024-03-12 00:00")
    office.ledger.aggregate_day()
    [finding] = office.ledger.verify().findings
    assert (finding.severity, finding.kind) == ("warning", "uncorrected")
    assert "+1.00 USD" in finding.message


def test_the_command_tells_what_it_closed_and_why_it_would_not(office, cli):
    close = ("billing", "close", "2024-03", "--db", office.books.url)
    refused = cli(*close)
    assert (refused.status, refused.output) == (1, "")
    assert "`aggregate-day`" in refused.messages
    assert "--force REASON" in refused.messages

    office.finish("2024-03")
    assert "1 line, 1.00 USD. Nothing was stored" in cli(*close, "--dry-run").output
    assert "2024-03 is closed: 1 line, 1.00 USD." in cli(*close).output
    again = cli(*close)
    assert again.status == 0
    assert "closed already" in again.output
    assert cli("billing", "close", "March", "--db", office.books.url).status == 2
