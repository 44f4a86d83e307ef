"""`--format focus`, held to the rules of FOCUS 1.2 as its columns' pages state them."""

import re
from collections import defaultdict
from decimal import Decimal
from fractions import Fraction

import pytest

from support.university import ORG, close_march_and_april, csv_rows, university, walked

NEVER_NULL = {
    *("BilledCost", "BillingAccountId", "BillingCurrency", "BillingPeriodEnd"),
    *("BillingPeriodStart", "ChargeCategory", "ChargePeriodEnd", "ChargePeriodStart"),
    *("ContractedCost", "EffectiveCost", "InvoiceIssuerName", "ListCost", "ProviderName"),
    *("PublisherName", "ServiceCategory", "ServiceName"),
}
MANDATORY = NEVER_NULL | {
    *("BillingAccountName", "ChargeClass", "ChargeDescription", "PricingQuantity", "PricingUnit"),
}
# Those that measured usage, a price list, negotiated prices and sub accounts call for.
CONDITIONAL = {
    *("ConsumedQuantity", "ConsumedUnit", "ContractedUnitPrice", "ListUnitPrice", "SkuId"),
    *("SkuMeter", "SkuPriceDetails", "SkuPriceId", "SubAccountId", "SubAccountName"),
}
RECOMMENDED = {"ChargeFrequency", "InvoiceId", "ServiceSubcategory"}
NEEDED_FOR_USAGE = (
    *("ConsumedQuantity", "ContractedUnitPrice", "ListUnitPrice", "PricingQuantity"),
    *("SkuId", "SkuPriceId"),
)
NULL_TOGETHER = {
    "ConsumedQuantity": "ConsumedUnit",
    "PricingQuantity": "PricingUnit",
    "SkuId": "SkuMeter",
    "SubAccountId": "SubAccountName",
}


@pytest.fixture
def focus(cli, books):
    """A function that gives a month's rows, once it has checked them against the rules."""

    def focus(month, *options):
        result = cli("billing", "statement", month, "--db", books.url, "--format=focus", *options)
        rows = csv_rows(result.output)
        assert rows
        for row in rows:
            check_columns(list(row))
            check_formats(row)
            check_nulls_and_costs(row)
        return rows

    return focus


def check_columns(columns):
    defined = MANDATORY | CONDITIONAL | RECOMMENDED
    assert len(MANDATORY) == 21
    assert set(columns[: len(defined)]) == defined
    assert all(re.fullmatch("x_[A-Z][A-Za-z]+", column) for column in columns[len(defined) :])


def check_formats(row):
    for column, value in row.items():
        if value and column.endswith(("Cost", "UnitPrice", "Quantity")):
            assert re.fullmatch(r"-?\d+(\.\d+)?", value)
        if column.endswith(("PeriodStart", "PeriodEnd")):
            assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", value)
        if value and column.endswith("Unit"):
            assert re.fullmatch("[A-Z][A-Za-z]*-Hours", value)
    assert row["ChargeCategory"] in ("Usage", "Purchase", "Tax", "Credit", "Adjustment")
    assert row["ChargeFrequency"] in ("One-Time", "Recurring", "Usage-Based")
    assert (row["ServiceCategory"], row["ServiceSubcategory"]) == ("Compute", "Other (Compute)")


def check_nulls_and_costs(row):
    assert all(row[column] for column in NEVER_NULL)
    for column, other in NULL_TOGETHER.items():
        assert bool(row[column]) == bool(row[other])
    is_for_an_earlier_period = row["ChargePeriodEnd"] <= row["BillingPeriodStart"]
    assert row["ChargeClass"] == ("Correction" if is_for_an_earlier_period else "")

    if row["ChargeCategory"] == "Usage":
        assert all(row[column] for column in NEEDED_FOR_USAGE)
        for kind in ("List", "Contracted"):
            price = Fraction(row[f"{kind}UnitPrice"])
            assert price >= 0
            assert price * Fraction(row["PricingQuantity"]) == Fraction(row[f"{kind}Cost"])
    else:
        assert not row["ConsumedQuantity"]
        assert row["ListCost"] == row["ContractedCost"] == row["EffectiveCost"] == row["BilledCost"]


def picked(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def test_corrections_refunds_and_adjustments_are_marked_as_the_specification_says(
    books, tmp_path, focus
):
    office = university(books, tmp_path)
    close_march_and_april(office)
    assert picked(focus("2024-04"), "ChargeCategory", "ChargeClass", "BilledCost") == [
        ("Adjustment", "", "-12.50"),
        ("Usage", "Correction", "0.10"),
        ("Usage", "Correction", "0.84"),
        ("Usage", "Correction", "-1.00"),
        ("Usage", "", "1.92"),
        ("Usage", "", "60.00"),
    ]

    office.job("crash", "2024-05-01 00:00")
    office.billing.refund(["crash"], reason="it crashed")
    office.billing.adjust(5, unit="Arts", month="2024-03", reason="storage")
    office.close("2024-05")
    assert picked(focus("2024-05"), "ChargeCategory", "ChargeClass", "PricingQuantity") == [
        ("Adjustment", "Correction", ""),
        ("Usage", "", "1.000000000"),
        ("Usage", "", "-1.000000000"),  # A refund inside its own period is no correction.
    ]


def test_the_billed_cost_of_an_invoice_is_its_statements_own_total(books, tmp_path, focus):
    office = university(books, tmp_path, org=ORG + "Physics,Arts,,,2024-03-20\n")
    assert set(picked(focus("2024-03"), "InvoiceId", "x_Status")) == {("", "draft")}
    office.close("2024-03")
    rows = focus("2024-03")

    billed = defaultdict(Decimal)
    for row in rows:
        billed[row["InvoiceId"], row["BillingAccountId"]] += Decimal(row["BilledCost"])
    assert sum(billed.values()) == Decimal("48.61")
    units = {unit.unit for unit in walked(office.billing.statement("2024-03"))}
    statements = [office.billing.statement("2024-03", unit=unit) for unit in units]
    assert billed == {(each.number, each.unit or "/"): each.own_total for each in statements}
    physics = [row for row in rows if row["BillingAccountId"] == "Physics"]
    assert focus("2024-03", "--unit", "Physics") == physics


def test_only_the_billed_and_effective_costs_are_rounded(books, tmp_path, focus):
    university(books, tmp_path).close("2024-03")
    _cpu, gpu = focus("2024-03", "--unit", "Biology")

    costs = picked([gpu], "BilledCost", "EffectiveCost", "ListCost", "PricingUnit", "SkuPriceId")
    assert costs == [("0.83", "0.83", "0.833333333", "GPU-Hours", "prod/main/gpu@1")]


def test_periods_are_in_utc_for_the_zone_that_the_close_used(books, tmp_path, focus):
    books.ledger.migrate(timezone="Europe/Oslo", change_timezone=True)
    close_march_and_april(university(books, tmp_path))
    books.ledger.migrate(timezone="UTC", change_timezone=True)
    rows = focus("2024-04", "--unit", "Biology")

    # Summer time began on 31 March.
    assert set(picked(rows, "ChargePeriodStart", "ChargePeriodEnd", "BillingPeriodEnd")) == {
        ("2024-02-29T23:00:00Z", "2024-03-31T22:00:00Z", "2024-04-30T22:00:00Z")
    }


def test_one_option_names_the_issuer_the_provider_and_the_publisher(books, tmp_path, focus):
    university(books, tmp_path)
    names = ("InvoiceIssuerName", "ProviderName", "PublisherName")
    assert set(picked(focus("2024-03"), *names)) == {("Computing centre",) * 3}
    assert set(picked(focus("2024-03", "--issuer", "HPC, Inc."), *names)) == {("HPC, Inc.",) * 3}
