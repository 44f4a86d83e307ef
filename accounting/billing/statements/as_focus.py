"""A statement as a dataset of FOCUS 1.2, the FinOps Open Cost and Usage Specification.

A unit is a billing account, a project a sub account, and a source a service. A line's invoice is
the statement of the unit that it is directly in.
"""

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from accounting.billing.statements import phrases
from accounting.billing.statements.outline import Project, outline
from accounting.model.amounts import parent_resource
from accounting.model.days import span_of, zone_named
from accounting.model.money import exact_decimal
from accounting.model.months import Month
from accounting.model.organisation import PATH_SEPARATOR
from accounting.model.times import to_datetime
from accounting.results import Charge, Statement

DEFAULT_ISSUER = "Computing centre"

_ACCOUNT_OF_NO_UNIT = PATH_SEPARATOR  # The top of the tree. No unit can have this name.
_PRICING_UNITS = {
    "cpu": "Core-Hours",
    "gpu": "GPU-Hours",
    "memory": "GiB-Hours",
    "slots": "Slot-Hours",
    "tpu": "TPU-Hours",
}


class Row(NamedTuple):
    """A row of the dataset. The fields are its columns, and `None` is the specification's null."""

    BilledCost: Decimal
    BillingAccountId: str
    BillingAccountName: str
    BillingCurrency: str
    BillingPeriodEnd: str
    BillingPeriodStart: str
    ChargeCategory: str
    ChargeClass: str | None
    ChargeDescription: str
    ChargeFrequency: str
    ChargePeriodEnd: str
    ChargePeriodStart: str
    ConsumedQuantity: Decimal | None
    ConsumedUnit: str | None
    ContractedCost: Decimal
    ContractedUnitPrice: Decimal | None
    EffectiveCost: Decimal
    InvoiceId: str | None
    InvoiceIssuerName: str
    ListCost: Decimal
    ListUnitPrice: Decimal | None
    PricingQuantity: Decimal | None
    PricingUnit: str | None
    ProviderName: str
    PublisherName: str
    ServiceCategory: str
    ServiceName: str
    ServiceSubcategory: str
    SkuId: str | None
    SkuMeter: str | None
    SkuPriceDetails: None
    SkuPriceId: str | None
    SubAccountId: str | None
    SubAccountName: str | None
    x_Status: str
    x_Line: int
    x_Kind: str
    x_UnitPath: str | None
    x_Username: str | None
    x_ResourcePool: str | None


class _Bounds(NamedTuple):
    """A month's first instant, and the first after it, as FOCUS writes them."""

    start: str
    end: str


def rows(statement: Statement, issuer: str) -> Iterator[Row]:
    """A row for each line of a statement. `issuer` is also the provider and the publisher."""
    for entry in outline(statement):
        if isinstance(entry, Project):
            for charge in entry.lines.charges:
                yield _row(entry.statement, charge, issuer)


def _row(invoice: Statement, charge: Charge, issuer: str) -> Row:
    billed_in = _bounds(charge.period, invoice.timezone)
    arose_in = _bounds(charge.usage_month, invoice.timezone)
    adjustment = Row(
        BilledCost=charge.amount,
        BillingAccountId=charge.unit or _ACCOUNT_OF_NO_UNIT,
        BillingAccountName=charge.unit or phrases.NO_UNIT,
        BillingCurrency=charge.currency,
        BillingPeriodEnd=billed_in.end,
        BillingPeriodStart=billed_in.start,
        ChargeCategory="Adjustment",
        ChargeClass="Correction" if charge.usage_month < charge.period else None,
        ChargeDescription=_description(charge),
        ChargeFrequency="One-Time",
        ChargePeriodEnd=arose_in.end,
        ChargePeriodStart=arose_in.start,
        ConsumedQuantity=None,
        ConsumedUnit=None,
        ContractedCost=charge.amount,
        ContractedUnitPrice=None,
        EffectiveCost=charge.amount,
        InvoiceId=invoice.number,
        InvoiceIssuerName=issuer,
        ListCost=charge.amount,
        ListUnitPrice=None,
        PricingQuantity=None,
        PricingUnit=None,
        ProviderName=issuer,
        PublisherName=issuer,
        ServiceCategory="Compute",
        ServiceName=charge.source or "Adjustments",
        ServiceSubcategory="Other (Compute)",
        SkuId=None,
        SkuMeter=None,
        SkuPriceDetails=None,
        SkuPriceId=None,
        SubAccountId=charge.project,
        SubAccountName=charge.project,
        x_Status=phrases.status(invoice),
        x_Line=charge.line,
        x_Kind=charge.kind,
        x_UnitPath=charge.unit_path,
        x_Username=charge.username,
        x_ResourcePool=charge.resource_pool,
    )
    if charge.resource is None or charge.hours is None or charge.unit_price is None:
        return adjustment

    # Price times quantity must match the list and contracted costs, so those are not rounded.
    unrounded = exact_decimal(Fraction(charge.unit_price) * Fraction(charge.hours))
    unit = _PRICING_UNITS.get(parent_resource(charge.resource), "Unit-Hours")
    names = (charge.source or "", charge.resource_pool or "", charge.resource)
    sku = "/".join(quote(name, safe=":") for name in names)
    # A refund is usage too, with a negative quantity. FOCUS keeps `Credit` for promotions.
    return adjustment._replace(
        ChargeCategory="Usage",
        ChargeFrequency="Usage-Based",
        ConsumedQuantity=charge.hours,
        ConsumedUnit=unit,
        ContractedCost=unrounded,
        ContractedUnitPrice=charge.unit_price,
        ListCost=unrounded,
        ListUnitPrice=charge.unit_price,
        PricingQuantity=charge.hours,
        PricingUnit=unit,
        SkuId=sku,
        SkuMeter=charge.resource,
        SkuPriceId=f"{sku}@{exact_decimal(Fraction(charge.unit_price)):f}",
    )


def _description(charge: Charge) -> str:
    purpose = phrases.purpose(charge) or f"Usage in {charge.usage_month}"
    if charge.resource is None:
        return purpose
    return f"{purpose} ({', '.join(filter(None, (charge.resource, charge.resource_pool)))})"


@lru_cache(maxsize=64)
def _bounds(month_name: str, timezone: str) -> _Bounds:
    month = Month.named(month_name)
    window = span_of(month.first, month.last, zone_named(timezone))
    start, end = (f"{to_datetime(time):%Y-%m-%dT%H:%M:%SZ}" for time in (window.start, window.end))
    return _Bounds(start, end)
