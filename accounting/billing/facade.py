"""`Billing`, through which a program loads the policy, closes months and reads their bills.

It checks arguments and hands them on.
"""

import os
from collections.abc import Iterable
from datetime import date
from decimal import Decimal, InvalidOperation
from functools import partial

from accounting.billing import adjusting, closing, explaining, history, loading, refunding
from accounting.billing.adjusting import AdjustRequest
from accounting.billing.closing import CloseRequest
from accounting.billing.history import Signature, checked_actor
from accounting.billing.loading import LoadRequest
from accounting.billing.refunding import RefundRequest
from accounting.billing.statements.page import StatementPage, statement_page
from accounting.billing.statements.tree import statement
from accounting.model.months import Month
from accounting.model.policy import PolicyKind
from accounting.model.text import checked_text
from accounting.model.times import Clock, read_clock
from accounting.queries.selection import checked_scope
from accounting.results import (
    Booking,
    ChargeExplanation,
    CloseSummary,
    JournalEntry,
    LoadSummary,
    Statement,
)
from accounting.store.engine.database import Database
from accounting.wording import argument, option

_LONGEST_REASON = 1000


class Billing:
    """The bills of one ledger. Get it as `Ledger.billing`.

    Months are written `YYYY-MM`. `actor` is whom the journal names, by default the user that the
    process runs as.
    """

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    def load(
        self,
        *,
        rates: str | os.PathLike[str] | None = None,
        org: str | os.PathLike[str] | None = None,
        aliases: str | os.PathLike[str] | None = None,
        budgets: str | os.PathLike[str] | None = None,
        restate: bool = False,
        dry_run: bool = False,
        actor: str | None = None,
    ) -> LoadSummary:
        """Store these CSV files as the policy. Each replaces its own part, and leaves the others.

        A load that would change a closed month is refused, unless `restate` is set. The difference
        then goes on the next bill, as corrections.
        """
        given: dict[PolicyKind, str | os.PathLike[str] | None]
        given = {"rates": rates, "org": org, "aliases": aliases, "budgets": budgets}
        request = LoadRequest(
            paths={kind: os.fspath(path) for kind, path in given.items() if path is not None},
            restate=restate,
            dry_run=dry_run,
            actor=checked_actor(actor),
            now=read_clock(self._clock),
        )
        return loading.load(self._database, request)

    def close(
        self,
        month: str,
        *,
        force: str | None = None,
        first: bool = False,
        dry_run: bool = False,
        actor: str | None = None,
    ) -> CloseSummary:
        """Store a month's charges for good, with the corrections for earlier months.

        It raises `LedgerError`, with all its reasons, if the bill may be incomplete or wrong.
        `force` is a reason to close it all the same. With `first`, the books begin with this month,
        and no earlier usage is ever billed. Closing a month again changes nothing.
        """
        request = CloseRequest(
            period=Month.named(month),
            force=None if force is None else _checked_reason(force, "force"),
            first=first,
            dry_run=dry_run,
            actor=checked_actor(actor),
            now=read_clock(self._clock),
        )
        return closing.close(self._database, request)

    def refund(
        self,
        ids: Iterable[str] | None = None,
        *,
        reason: str,
        outcome: str | None = None,
        source: str | None = None,
        from_day: date | str | None = None,
        to_day: date | str | None = None,
        month: str | None = None,
        dry_run: bool = False,
        actor: str | None = None,
    ) -> Booking:
        """Give back what some allocations cost, on the next bill. Their usage stays on record.

        Each of `ids` is an allocation's id, or names one task or job. Or give an `outcome`, to
        refund all that ended with it in a `month` or a range of days, by default up to today. A
        refund cannot be taken back, and `dry_run` says what it would come to.
        """
        days = checked_scope({"from_day": from_day, "to_day": to_day, "month": month})
        if isinstance(ids, str):
            raise TypeError("ids must be a list of ids, not one str")
        texts = list(dict.fromkeys(checked_text(text, "an id") for text in ids or ()))
        if bool(texts) == (outcome is not None):
            raise ValueError(f"say what to refund: either ids, or {option('outcome')}")
        if texts and (days.first or days.last):
            raise ValueError(f"an allocation is refunded whole. Days go with {option('outcome')}")
        request = RefundRequest(
            ids=texts,
            outcome=_checked_name(outcome, "outcome"),
            source=_checked_name(source, "source"),
            first=days.first,
            last=days.last,
            dry_run=dry_run,
            signature=self._signature(reason, actor),
        )
        run = self._database.read if dry_run else self._database.write_on_snapshot
        return run(partial(refunding.refund, request))

    def adjust(
        self,
        amount: Decimal | int | float | str,
        *,
        reason: str,
        unit: str | None = None,
        project: str | None = None,
        username: str | None = None,
        month: str | None = None,
        actor: str | None = None,
    ) -> Booking:
        """Add an amount to the next bill of a unit, a project or a user. A credit is negative.

        `month` is the month of usage that it is about, by default that of the bill. The same
        adjustment with the same reason is booked only once.
        """
        payer = {"unit": unit, "project": project, "username": username}
        for keyword, name in payer.items():
            _checked_name(name, keyword)
        if not any(payer.values()):
            raise ValueError(f"say whose bill to adjust: {', '.join(map(option, payer))}")
        request = AdjustRequest(
            amount=_checked_amount(amount),
            usage_month=None if month is None else Month.named(month),
            **payer,
        )
        work = partial(adjusting.adjust, request, self._signature(reason, actor))
        return self._database.write_on_snapshot(work)

    def statement(self, month: str, *, unit: str | None = None) -> Statement:
        """A month's bill along the tree of units, or one unit's. An open month's is a draft."""
        unit = _checked_name(unit, "unit")
        now = read_clock(self._clock)
        return self._database.read(partial(statement, Month.named(month), unit, now))

    def statement_page(
        self, month: str, *, unit: str | None = None, issuer: str | None = None
    ) -> StatementPage:
        """A statement as a printable page, with the unit's managers and budgets.

        It has `html`, `save(path)` and `save_all(folder)`. `issuer` is the name at its head.
        """
        unit, issuer = _checked_name(unit, "unit"), _checked_name(issuer, "issuer")
        now = read_clock(self._clock)
        return self._database.read(partial(statement_page, Month.named(month), unit, issuer, now))

    def explain(self, month: str, line: int) -> ChargeExplanation:
        """The allocations behind one line of a month's bill, and for a correction, what changed."""
        now = read_clock(self._clock)
        return self._database.read(partial(explaining.explain, Month.named(month), line, now))

    def history(self) -> tuple[JournalEntry, ...]:
        """Who loaded, closed, refunded, adjusted and erased what, and when. The oldest is first."""
        return self._database.read(history.history)

    def _signature(self, reason: str, actor: str | None) -> Signature:
        reason = _checked_reason(reason, "reason")
        return Signature(checked_actor(actor), read_clock(self._clock), reason)


def _checked_name(name: str | None, keyword: str) -> str | None:
    return None if name is None else checked_text(name, argument(keyword))


def _checked_reason(reason: str, keyword: str) -> str:
    return checked_text(reason, argument(keyword), _LONGEST_REASON)


def _checked_amount(amount: Decimal | int | float | str) -> Decimal:
    """An amount of money. A float stands for the decimal that it prints as."""
    try:
        number = Decimal(str(amount))
    except InvalidOperation:
        number = Decimal("NaN")
    if not number.is_finite():
        raise ValueError(f"the amount {str(amount)[:40]!r} is not a plain number such as -12.50")
    return number
