"""Refunds and adjustments. Each waits in the books for the next close, and none is made twice."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from difflib import get_close_matches
from fractions import Fraction
from typing import NamedTuple

from accounting.billing.books import Books
from accounting.billing.closing import MAX_AMOUNT
from accounting.billing.history import published
from accounting.errors import LedgerError, NotFoundError
from accounting.model.days import span_of
from accounting.model.money import in_major_units
from accounting.model.months import Month
from accounting.model.naming import Entry, Search, SourceTask
from accounting.model.text import counted
from accounting.model.times import END_OF_TIME
from accounting.results import Booking
from accounting.store.billing import adjustments, journal, refunds
from accounting.store.billing.adjustments import Adjustment
from accounting.store.billing.refunds import ANY, Refund
from accounting.store.engine.database import Transaction
from accounting.store.erasures import pseudonyms
from accounting.store.records import entry_lookup, lookup
from accounting.wording import option

_NAMED = 5  # How many ids or names a message lists.


class Signature(NamedTuple):
    """Who books something, when, and why."""

    actor: str
    now: int
    reason: str


class AdjustRequest(NamedTuple):
    """The checked arguments of an adjustment."""

    amount: Decimal
    usage_month: Month | None
    unit: str | None
    project: str | None
    username: str | None


def refund_allocations(
    ids: list[str], source: str | None, signature: Signature, tx: Transaction
) -> Booking:
    """Refund the allocations that these ids stand for, apart from those that already are."""
    books = Books(tx, signature.now)
    names = pseudonyms(tx)
    named = set(_allocations_named(tx, [names.apply(text) for text in ids], source))
    earlier = {
        (refund.allocation_id, refund.source): refund.entry
        for refund in refunds.of_allocations(tx, [stored.allocation_id for stored in named])
    }
    new = sorted(stored for stored in named if (stored.allocation_id, stored.source) not in earlier)
    if not new:
        entry = books.journal[max(earlier[stored.allocation_id, stored.source] for stored in named)]
        return Booking(published(entry), is_new=False, allocations=len(named), notes=())

    subject = ", ".join(stored.allocation_id for stored in new[:_NAMED])
    if len(new) > _NAMED:
        subject += f" and {len(new) - _NAMED:,} more"
    entry = _append(tx, "refund", subject, signature)
    # One that is still running may go on into any later month.
    refunds.add(
        tx,
        (
            Refund(
                stored.allocation_id,
                stored.source,
                entry.number,
                None,
                stored.first or 0,
                END_OF_TIME,
            )
            for stored in new
        ),
    )
    notes = []
    if already := len(named) - len(new):
        notes.append(f"An earlier refund covers {counted(already, 'other allocation')}.")
    return Booking(published(entry), is_new=True, allocations=len(new), notes=tuple(notes))


def refund_outcome(
    outcome: str,
    source: str | None,
    first: date | None,
    last: date | None,
    signature: Signature,
    tx: Transaction,
) -> Booking:
    """Refund all allocations that ended with an outcome on some days, by default up to today.

    That includes any whose records arrive later.
    """
    books = Books(tx, signature.now)
    outcome = pseudonyms(tx).apply(outcome, "outcome")
    last = last or max(books.today, first or books.today)
    ended = span_of(first, last, books.zone)
    refund = Refund(ANY, source or ANY, 0, outcome.lower(), ended.start, ended.end)
    days = f"from {first} to {last}" if first else f"up to {last}"
    subject = f"the outcome {refund.outcome} {days}" + (f" in {source}" if source else "")
    number = refunds.count_ended(tx, refund)

    for earlier in refunds.by_outcome(tx):
        if earlier.covers(refund):
            entry = books.journal[earlier.entry]
            return Booking(published(entry), is_new=False, allocations=number, notes=())
    if not number:
        known = ", ".join(sorted(lookup.distinct(tx, "outcome"))[:20]) or "none"
        raise NotFoundError(f"no hold ended with {subject}. The ledger's outcomes are: {known}.")
    entry = _append(tx, "refund", subject, signature)
    refunds.add(tx, [refund._replace(entry=entry.number)])
    return Booking(published(entry), is_new=True, allocations=number, notes=())


def adjust(request: AdjustRequest, signature: Signature, tx: Transaction) -> Booking:
    """Add an amount to the next bill. The same again, with the same reason, is taken as a retry."""
    books = Books(tx, signature.now)
    names = pseudonyms(tx)
    request = request._replace(
        unit=names.optional(request.unit),
        project=names.optional(request.project),
        username=request.username and names.username(request.username),
    )
    _check_payer(books, request)
    if request.usage_month and request.usage_month > _next_bill(books):
        raise LedgerError(
            f"an adjustment goes on the next bill that is closed, so it cannot be for "
            f"{request.usage_month}. Name {_next_bill(books)} or an earlier month."
        )
    adjustment = Adjustment(
        entry=0,
        usage_month=request.usage_month and str(request.usage_month),
        unit=request.unit,
        project=request.project,
        username=request.username,
        amount_minor=_in_minor_units(books, request.amount),
    )
    for earlier in adjustments.all_adjustments(tx):
        entry = books.journal[earlier.entry]
        if earlier._replace(entry=0) == adjustment and entry.reason == names.apply(
            signature.reason
        ):
            note = "To book the same amount a second time, give another reason."
            return Booking(published(entry), is_new=False, allocations=0, notes=(note,))

    amount = in_major_units(adjustment.amount_minor, books.currency)
    payer = ", ".join(filter(None, (request.unit, request.project, request.username)))
    entry = _append(tx, "adjust", f"{amount} {books.currency.code} for {payer}", signature)
    adjustments.add(tx, adjustment._replace(entry=entry.number))
    return Booking(published(entry), is_new=True, allocations=0, notes=())


def _append(
    tx: Transaction, action: journal.Action, subject: str, signature: Signature
) -> journal.Entry:
    return journal.append(tx, action, subject, signature.now, signature.actor, signature.reason)


def _allocations_named(tx: Transaction, ids: list[str], source: str | None) -> Iterator[Entry]:
    """The allocation with each id, or else the attempts of the one task or job that it names."""
    by_own_id: defaultdict[str, dict[SourceTask, list[Entry]]] = defaultdict(dict)
    for stored in entry_lookup.with_ids(tx, ids):
        if source in (None, stored.source):
            by_own_id[stored.allocation_id][SourceTask(stored.source, stored.task)] = [stored]
    others = {text for text in ids if text not in by_own_id}
    search = Search(others, earlier={}, whole_ids=others)
    if others:
        for stored in entry_lookup.beginning_like(tx, search.beginnings, source):
            search.see(stored)

    for text in ids:
        match = search.match(text)
        by_task = match.by_task if match else by_own_id.get(text)
        if not by_task:
            raise NotFoundError(f"no allocation or task is called {text!r}. Nothing was refunded.")
        if len(by_task) > 1:
            tasks = ", ".join(
                f"{task.id!r} in {task.source!r}" for task in sorted(by_task)[:_NAMED]
            )
            raise LedgerError(
                f"{text!r} is ambiguous: it matches {tasks}. Nothing was refunded. Give the whole "
                f"id of each allocation, or {option('source')}."
            )
        [attempts] = by_task.values()
        yield from attempts


def _next_bill(books: Books) -> Month:
    """The month that is the next to close. Before any close, it is at the latest this one."""
    return books.last_close.period.next if books.last_close else Month.of(books.today)


def _in_minor_units(books: Books, amount: Decimal) -> int:
    currency = books.currency
    # The size is looked at first, so that an absurd exponent is never written out.
    minor = Fraction(amount) * 10**currency.digits if abs(amount.adjusted()) < 100 else None
    if minor is None or minor.denominator > 1 or not 0 < abs(minor) <= MAX_AMOUNT:
        raise ValueError(
            f"an amount in {currency.code} has at most {currency.digits} decimals, is not 0, and "
            f"is at most {in_major_units(MAX_AMOUNT, currency):,}"
        )
    return int(minor)


def _check_payer(books: Books, request: AdjustRequest) -> None:
    """Raise if the adjustment names a unit, a project or a user that the ledger does not know."""
    organisation, aliases = books.policy.organisation, books.policy.aliases
    if request.unit and request.unit not in organisation.units:
        raise _unknown("unit", request.unit, sorted(organisation.units))
    project, username = request.project, request.username
    if project and project not in organisation.projects:
        spellings = aliases.spellings("project", [project])
        if not any(lookup.has(books.tx, "project", name) for name in spellings):
            raise _unknown("project", project, lookup.distinct(books.tx, "project"))
    if username:
        spellings = aliases.spellings("username", [username])
        if not any(lookup.has(books.tx, "username", name) for name in spellings):
            raise _unknown("user", username, lookup.distinct(books.tx, "username"))


def _unknown(noun: str, name: str, known: list[str]) -> NotFoundError:
    near = ", ".join(map(repr, get_close_matches(name, known, cutoff=0.5)))
    advice = f" The nearest are {near}." if near else ""
    return NotFoundError(f"the ledger has no {noun} {name!r}.{advice}")
