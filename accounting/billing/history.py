"""The journal of the books, as callers see it."""

import getpass

from accounting.model.text import checked_text
from accounting.model.times import to_datetime
from accounting.results import JournalEntry
from accounting.store.billing import journal
from accounting.store.engine.database import Transaction
from accounting.wording import argument


def history(tx: Transaction) -> tuple[JournalEntry, ...]:
    """Every load, close, refund and adjustment, the oldest first."""
    return tuple(map(published, journal.entries(tx).values()))


def published(entry: journal.Entry) -> JournalEntry:
    return JournalEntry(
        number=entry.number,
        action=entry.action,
        subject=entry.subject,
        time=to_datetime(entry.made_us),
        actor=entry.actor,
        reason=entry.reason,
    )


def checked_actor(actor: str | None) -> str:
    """Who the journal names: the caller's choice, or else the user that the process runs as."""
    if actor is not None:
        return checked_text(actor, argument("actor"))
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return "unknown"
