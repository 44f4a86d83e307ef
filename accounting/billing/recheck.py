"""The part of `verify` that checks the money."""

from collections.abc import Iterator, Mapping

from accounting.audit.checks import Audit
from accounting.audit.findings import Found
from accounting.billing.books import Books, added_up
from accounting.billing.draft import adjustments_on
from accounting.billing.pricing import Figures, LineKey, differences
from accounting.model.checks import Kind
from accounting.model.money import in_major_units
from accounting.model.months import Month
from accounting.model.text import counted
from accounting.store.billing import closes

WRONG_CHARGE = Kind(
    "wrong-charge",
    "error",
    "Find out what wrote to the ledger's tables, and compare them with a backup.",
)
UNCORRECTED = Kind(
    "uncorrected",
    "warning",
    "The next month that is closed will have the difference. Its draft statement shows it.",
)


def charges_are_right(audit: Audit) -> Iterator[Found]:
    """Check each closed month that reaches into the audit's days."""
    if not closes.all_closes(audit.tx):
        return
    books = Books(audit.tx, audit.now)
    last_closed = max(books.closes)
    for month in books.billable_months(last_closed):
        day = max(month.first, audit.first or month.first)
        if day <= month.last and audit.covers(day):
            for kind, message in _findings_on(books, month):
                yield Found(kind, day, message)


def _findings_on(books: Books, month: Month) -> Iterator[tuple[Kind, str]]:
    charges = books.charges(usage_month=month)

    # Each close's lines must follow from the holds and the policy that it stored.
    periods_with_lines = {charge.period for charge in charges if charge.kind != "adjustment"}
    for close in books.closes.values():
        period, mark = str(close.period), close.marks.get(month)
        if period in periods_with_lines or (mark and mark.priced_in == period):
            booked = added_up(charge for charge in charges if charge.period <= period)
            due = books.cost_as_billed(month, close).lines(books.currency)
            if wrong := differences(due, booked):
                yield (
                    WRONG_CHARGE,
                    (
                        f"The charges for {month} up to the bill of {period} differ from the holds "
                        f"that were billed, {_by_how_much(books, wrong)}."
                    ),
                )

    if month in books.closes:
        made = sorted(adjustment.amount_minor for adjustment in adjustments_on(books, month))
        lines = books.charges(period=month, kind="adjustment")
        if made != sorted(charge.amount_minor for charge in lines):
            yield WRONG_CHARGE, f"The bill of {month} has other adjustments than were made."

    if pending := differences(books.cost_now(month).lines(books.currency), added_up(charges)):
        # No close looks at a settled month again, so there a difference would never be corrected.
        kind = WRONG_CHARGE if books.is_settled(month) else UNCORRECTED
        yield kind, f"{month} now differs from its charges, {_by_how_much(books, pending)}."


def _by_how_much(books: Books, by_line: Mapping[LineKey, Figures]) -> str:
    total = in_major_units(sum(figures.amount for figures in by_line.values()), books.currency)
    return f"on {counted(len(by_line), 'line')} and by {total:+,} {books.currency.code} in all"
