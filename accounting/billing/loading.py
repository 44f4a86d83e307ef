"""Loading the policy: reading its files, saying what they change, and storing them."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from msgspec import structs

from accounting.billing import history, policy_changes, policy_warnings
from accounting.billing.books import Books
from accounting.billing.files.aliases import read_aliases
from accounting.billing.files.budgets import BudgetFile, read_budgets
from accounting.billing.files.organisation import read_organisation
from accounting.billing.files.rates import read_rate_table
from accounting.billing.restating import restated_months
from accounting.errors import InputError, LedgerError
from accounting.model.aliases import Aliases
from accounting.model.organisation import Organisation
from accounting.model.policy import Policy, PolicyKind, RateTable
from accounting.model.pseudonymised import PolicyRow, policy_row
from accounting.model.pseudonyms import Pseudonyms
from accounting.results import JournalEntry, LoadSummary
from accounting.results.loads import PolicyChange
from accounting.store import erasures
from accounting.store.billing import adjustments, journal, policy
from accounting.store.engine.database import Database, Transaction
from accounting.wording import option


class LoadRequest(NamedTuple):
    """The checked arguments of a load."""

    paths: Mapping[PolicyKind, str]
    restate: bool
    dry_run: bool
    actor: str
    now: int


class _Files(NamedTuple):
    """What the files of a load say. `None` where none was given."""

    rates: RateTable | None
    organisation: Organisation | None
    aliases: Aliases | None
    budgets: BudgetFile | None


class _Plan(NamedTuple):
    """What a load would do to the books as they stood on one snapshot."""

    entries: int  # How many the journal had.
    changes: list[PolicyChange]
    restated: dict[str, Decimal]
    currency: str | None
    warnings: list[str]


def load(database: Database, request: LoadRequest) -> LoadSummary:
    """Store some files as the policy, all of them or none. Or say what that would change."""
    files = _read(request.paths)
    # Pricing closed months takes long. It is done beforehand, while recorders can write to SQLite.
    plan = database.read(lambda tx: _plan(Books(tx, request.now), files))
    if request.dry_run or not plan.changes:
        return _summary(plan, None)
    _check_restating(plan, request)
    return database.write_on_snapshot(partial(_store, request, files, plan))


def told_restated(restated: Mapping[str, Decimal], currency: str | None) -> str:
    """Some restated months in words, such as "2026-03 by +12.50 USD"."""
    told = []
    for month, amount in restated.items():
        how = f"by {amount:+,f} {currency}" if amount else "in its lines, but not in its total"
        told.append(f"{month} {how}")
    return "; ".join(told)


def _read(paths: Mapping[PolicyKind, str]) -> _Files:
    if not paths:
        options = ", ".join(map(option, ("rates", "org", "aliases", "budgets")))
        raise ValueError(f"say which files to load: {options}")
    return _Files(
        rates=read_rate_table(paths["rates"]) if "rates" in paths else None,
        organisation=read_organisation(paths["org"]) if "org" in paths else None,
        aliases=read_aliases(paths["aliases"]) if "aliases" in paths else None,
        budgets=read_budgets(paths["budgets"]) if "budgets" in paths else None,
    )


def _proposed(books: Books, files: _Files) -> Policy:
    """The present policy, with each part that has a file replaced. No erased name comes back."""
    proposed, pseudonyms = books.policy, erasures.readable_pseudonyms(books.tx)
    if files.rates is not None:
        rates = _with_pseudonyms(files.rates.rates, pseudonyms)
        proposed = proposed._replace(rates=RateTable(files.rates.currency, rates))
    if files.organisation is not None:
        places = _with_pseudonyms(files.organisation.rows, pseudonyms)
        proposed = proposed._replace(organisation=Organisation(places))
    if files.aliases is not None:
        aliases = _with_pseudonyms(files.aliases.rows, pseudonyms)
        proposed = proposed._replace(aliases=Aliases(aliases))
    if files.budgets is not None:
        proposed = proposed._replace(budgets=_with_pseudonyms(files.budgets.budgets, pseudonyms))
    return proposed


def _with_pseudonyms(rows: Sequence[PolicyRow], pseudonyms: Pseudonyms) -> tuple[PolicyRow, ...]:
    """The rows of a file, without erased names.

    They were checked as written. So they must not have both a name and its pseudonym, which would
    now fall together, and might make a circle or a conflict.
    """
    if not pseudonyms:
        return tuple(rows)
    renamed = tuple(policy_row(row, pseudonyms) for row in rows)
    as_written = [cell for row in rows for cell in structs.astuple(row)]
    as_stored = [cell for row in renamed for cell in structs.astuple(row)]
    replacements = {new for old, new in zip(as_written, as_stored, strict=True) if old != new}
    for cell in as_written:
        if isinstance(cell, str) and cell in replacements:
            raise InputError(
                f"a file has both {cell!r} and the erased name that it stands for. Write the "
                "pseudonym in all of its rows."
            )
    return renamed


def _plan(books: Books, files: _Files) -> _Plan:
    proposed = _proposed(books, files)
    _check_currency(books, proposed, files)
    restated = restated_months(books, proposed)
    return _Plan(
        entries=len(books.journal),
        changes=policy_changes.changes(books.policy, proposed),
        restated={str(month): amount for month, amount in restated.items()},
        currency=proposed.rates.currency.code if proposed.rates else None,
        warnings=policy_warnings.warnings(books, proposed),
    )


def _check_currency(books: Books, proposed: Policy, files: _Files) -> None:
    """Raise unless the budgets, the rates and all that is booked are in one currency."""
    if proposed.rates is None:
        return
    currency = proposed.rates.currency
    is_booked = books.closes or adjustments.all_adjustments(books.tx)
    if is_booked and currency != books.currency:
        raise LedgerError(
            f"the rates are in {currency.code}, and the books have amounts in "
            f"{books.currency.code}. Those never change, so neither can the currency."
        )
    if files.budgets:
        files.budgets.check_currency(currency)


def _check_restating(plan: _Plan, request: LoadRequest) -> None:
    if plan.restated and not request.restate:
        raise LedgerError(
            f"this would change what is closed: {told_restated(plan.restated, plan.currency)}. "
            "Nothing was loaded. If the change is for later usage, keep the old rows, and give the "
            "new ones a day in the column from. To put the difference on the next bill, give "
            f"{option('restate', True)}."
        )


def _store(request: LoadRequest, files: _Files, plan: _Plan, tx: Transaction) -> LoadSummary:
    books = Books(tx, request.now)
    if len(books.journal) != plan.entries:  # Such as a close, or another load, came in between.
        plan = _plan(books, files)
        _check_restating(plan, request)
    if not plan.changes:
        return _summary(plan, None)

    parts = dict.fromkeys(change.part for change in plan.changes)
    subject = ", ".join(f"{part} from {_storable(request.paths[part])}" for part in parts)
    reason = f"restates {told_restated(plan.restated, plan.currency)}" if plan.restated else None
    entry = journal.append(tx, "load", subject, request.now, request.actor, reason)
    proposed = _proposed(books, files)
    for part in parts:
        policy.store(tx, entry.number, part, _content(proposed, part))
    return _summary(plan, history.published(entry))


def _content(whole: Policy, part: PolicyKind) -> policy.Content:
    match part:
        case "rates":
            assert whole.rates is not None  # A load can replace the rates, but not remove them.
            return whole.rates
        case "org":
            return whole.organisation.rows
        case "aliases":
            return whole.aliases.rows
        case "budgets":
            return whole.budgets


def _storable(path: str) -> str:
    """A file's name as text. The system allows bytes in it that are no characters."""
    return path.encode(errors="backslashreplace").decode()


def _summary(plan: _Plan, entry: JournalEntry | None) -> LoadSummary:
    return LoadSummary(
        changes=tuple(plan.changes),
        restated=plan.restated,
        currency=plan.currency,
        entry=entry,
        warnings=tuple(plan.warnings),
    )
