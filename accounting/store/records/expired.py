"""Keeping out new records that lie wholly in expired months, whose totals may have them already."""

import logging
from collections.abc import Iterable

from accounting.model.text import counted
from accounting.store import codec
from accounting.store.archive.catalogue import ArchiveSettings
from accounting.store.records.changes import Change

_log = logging.getLogger("accounting")


def has_any(settings: ArchiveSettings, rows: Iterable[codec.RecordRow]) -> bool:
    """Whether one of these rows is old enough to have expired."""
    until = settings.expired_until_us
    if until is None:
        return False
    return any(row.last_time is not None and row.last_time < until for row in rows)


def leave_out(settings: ArchiveSettings, source: str, changed: list[Change]) -> list[Change]:
    """The changes, less those that add a record which is old enough to have expired."""
    if settings.expired_until_us is None:
        return changed

    def adds_expired(change: Change) -> bool:
        # A late measurement of an expired allocation makes a record, which is no way back in.
        is_known = change.before is not None and not change.before.is_only_observed
        if is_known or change.after is None:
            return False
        return has_any(settings, [codec.to_row(source, change.allocation_id, change.after)])

    kept = [change for change in changed if not adds_expired(change)]
    if left_out := len(changed) - len(kept):
        _log.warning("%s: left out %s from expired months", source, counted(left_out, "allocation"))
    return kept
