"""Recording the events of one request, while its sender waits to hear what became of each."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from accounting.errors import ForbiddenError, LedgerError, UnusableDatabaseError
from accounting.model.text import counted
from accounting.model.times import Clock
from accounting.recording.committer import Committer
from accounting.recording.delivery import NAME_IS_TAKEN
from accounting.recording.recorder import Recorder
from accounting.recording.wire import limits
from accounting.recording.wire.buffer import Entry
from accounting.recording.wire.decoding import decode_event, parse_json
from accounting.recording.wire.lines import Line
from accounting.recording.wire.translating import Translator
from accounting.recording.wire.values import quoted
from accounting.store.engine.database import Database

# The database's own words name its host, and a site's trigger may quote any source's rows.
_REFUSED = "the database refused this event. The server's log says why."

_log = logging.getLogger("accounting")


class RejectedLine(NamedTuple):
    """An event that will never be stored as it is."""

    line: int
    reason: str


class Receipt(NamedTuple):
    """What became of a batch. Each of its events is committed, or is among the rejected."""

    recorded: int
    rejected: list[RejectedLine]


def record_batch(
    database: Database, clock: Clock, lines: Sequence[Line], only_source: str | None
) -> Receipt:
    """Commit the event on each good line, with the same effect as in a stream.

    If one names a source other than `only_source`, this raises `ForbiddenError` and stores nothing.
    After a failure of the database, some events may be stored, and all may be sent again.
    """
    seconds = limits.TRANSACTION_SECONDS
    # This recorder makes no call of its own. It lends its checks and its clock.
    translator = Translator(Recorder(database, clock, "default", None, seconds, None))
    entries, rejected = [], []
    for line in lines:
        try:
            value = parse_json(line.text())
            _check_source(value, only_source, line)
            entries.append(Entry(line, translator.calls_of(decode_event(value))))
        except (ValueError, TypeError) as error:
            rejected.append(RejectedLine(line.number, str(error)))
    rejected += _commit(Committer(database, clock, seconds, lambda entry: entry.calls), entries)
    return Receipt(recorded=len(lines) - len(rejected), rejected=sorted(rejected))


def _check_source(value: object, only_source: str | None, line: Line) -> None:
    """Raise if an event names another source, whatever else is wrong with the event."""
    if only_source is None or not isinstance(value, dict):
        return
    source = value.get("source")
    if isinstance(source, str) and source.strip() and source != only_source:
        raise ForbiddenError(
            f"this token may record only into the source {quoted(only_source)}, and line "
            f"{line.number:,} names {quoted(source)}. Nothing was stored."
        )


def _commit(committer: Committer[Entry], entries: list[Entry]) -> list[RejectedLine]:
    """Commit the entries, and return those that the database refuses."""
    try:
        refusals = committer.commit(entries)
    except LedgerError as error:  # Of whatever kind, it is no fault of the sender's.
        raise UnusableDatabaseError(str(error)) from error
    for reason, times in Counter(refusal.reason for refusal in refusals).items():
        _log.error("%s of a request rejected: %s", counted(times, "event"), reason)
    return [RejectedLine(refusal.item.line.number, _told(refusal.reason)) for refusal in refusals]


def _told(reason: str) -> str:
    """What the sender is told of a refusal."""
    return reason if reason == NAME_IS_TAKEN else _REFUSED
