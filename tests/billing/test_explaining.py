"""`billing explain` goes from a line to its allocations, and from a correction to its cause."""

import pytest

from accounting import NotFoundError
from support.office import RATES, Office


@pytest.fixture
def office(books, tmp_path):
    office = Office(books, tmp_path)
    office.load(rates=RATES)
    office.job("short", hours=50 / 60)
    office.job("long", hours=2)
    return office


def shares(office, month, line):
    """Each allocation's hours on a line, and the cause."""
    explanation = office.billing.explain(month, line)
    total = sum(share.amount for share in explanation.shares) + explanation.rounding
    assert total == pytest.approx(float(explanation.charge.amount))
    return [
        (share.allocation_id, round(share.hours, 4), share.cause) for share in explanation.shares
    ]


def test_a_line_is_explained_alike_as_a_draft_and_after_its_records_are_gone(office):
    office.job("of another user", username="bo")
    expected = [("long", 2, None), ("short", 0.8333, None)]
    assert shares(office, "2024-03", 1) == expected
    office.close("2024-03")
    office.ledger.forget(source="prod")
    assert shares(office, "2024-03", 1) == expected
    entries = office.billing.explain("2024-03", 1).entries
    assert [entry.action for entry in entries] == ["load", "close"]


def test_a_correction_names_each_allocation_that_changed_and_no_other(office):
    office.job("untouched")
    office.close("2024-03")
    office.ledger.forget(ids=["short", "long"])
    office.job("long", hours=6)
    office.job("late", hours=3)
    expected = [
        ("long", 4, "its record changed: end"),
        ("late", 3, "new since the month was last billed"),
        ("short", -0.8333, "forgotten, or no longer in the month"),
    ]
    assert shares(office, "2024-04", 1) == expected
    office.close("2024-04")
    assert shares(office, "2024-04", 1) == expected


def test_an_allocation_that_changed_hands_is_on_both_lines(office):
    office.close("2024-03")
    office.ledger.forget(ids=["long"])
    office.job("long", hours=2, username="bo")
    office.close("2024-04")
    assert shares(office, "2024-04", 1) == [("long", -2, "its record changed: user")]
    assert shares(office, "2024-04", 2) == [("long", 2, "its record changed: user")]


def test_a_restated_price_leads_to_the_load_that_changed_it(office):
    office.close("2024-03")
    office.load(org="project,unit,from\nphys,Physics,2024-04-01\n")
    office.load(rates=RATES.replace("gpu,1.00", "gpu,3.00"), restate=True)
    office.close("2024-04")
    restated = "the policy was restated"
    assert shares(office, "2024-04", 1) == [("long", -2, restated), ("short", -0.8333, restated)]
    assert shares(office, "2024-04", 2) == [("long", 2, restated), ("short", 0.8333, restated)]
    entries = office.billing.explain("2024-04", 2).entries
    assert [(entry.number, entry.action) for entry in entries] == [(4, "load"), (5, "close")]


def test_refunds_and_adjustments_lead_to_their_entries(office):
    office.close("2024-03")
    office.billing.refund(["long"], reason="a bad disk")
    office.billing.adjust(1, project="phys", reason="one")
    office.billing.adjust(1, project="phys", reason="two")
    office.close("2024-04")
    assert shares(office, "2024-04", 1) == [("long", -2, "a bad disk")]
    for line, reason in enumerate(["a bad disk", "one", "two"], start=1):
        booked, _close = office.billing.explain("2024-04", line).entries
        assert booked.reason == reason


def test_a_line_or_a_bill_that_does_not_exist_is_not_found(office):
    office.close("2024-03")
    for month, line in (("2024-03", 0), ("2024-03", 2), ("2024-02", 1)):
        with pytest.raises(NotFoundError):
            office.billing.explain(month, line)


def test_the_command_prints_the_shares_and_the_rounding(office, cli):
    office.close("2024-03")
    explain = ("billing", "explain", "2024-03", "1", "--db", office.books.url)
    rows = [line.split() for line in cli(*explain).output.splitlines()]
    assert ["short", "0.833333", "0.833333"] in rows
    assert ["Rounding", "-0.003333"] in rows
    assert "prod,long,0,2,2," in cli(*explain, "--format", "csv").output.replace(".0", "")
    assert '"amount_minor": 283' in cli(*explain, "--format", "json").output
