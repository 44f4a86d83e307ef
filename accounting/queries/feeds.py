"""The feed of each source that is in use: when it last showed life, and whether it has stopped."""

from typing import NamedTuple
from zoneinfo import ZoneInfo

from accounting.model import silence
from accounting.model.times import on_the_wall, to_datetime
from accounting.queries.calendar import Calendar
from accounting.store.engine.database import Transaction
from accounting.store.records import recorders, retired
from accounting.wording import call


class Feed(NamedTuple):
    """What has been heard from one source."""

    source: str
    last_sign: int  # Its last heartbeat, event or imported record. 0 if all lie in the future.
    is_stopped: bool

    def silence(self, zone: ZoneInfo) -> str:
        """The beginning of a sentence that says since when the source has shown no life."""
        if not self.last_sign:
            return f"The source {self.source!r} has shown only times in the future"
        since = on_the_wall(to_datetime(self.last_sign), zone)
        return f"The source {self.source!r} has shown nothing since {since}"


def feeds(tx: Transaction, now: int) -> list[Feed]:
    """The feed of each source that has shown life and is not retired, by name."""
    return _of_sources_in_use(tx, retired.last_signs_of_life(tx, now), now)


def notes_on_stopped(calendar: Calendar) -> dict[str, str]:
    """A sentence for each source in scope whose feed stopped before the end of the range."""
    range_end = calendar.span(calendar.first, calendar.last).end
    doubtful_before = min(range_end, calendar.now - silence.LIMIT_WITH_HEARTBEATS)
    wanted = calendar.scope.filters.get("source")
    last_signs = {
        source: last_sign
        for source, last_sign in retired.last_signs_of_life(calendar.tx, calendar.now).items()
        if last_sign < doubtful_before and (wanted is None or source in wanted)
    }
    notes = {}
    for feed in _of_sources_in_use(calendar.tx, last_signs, calendar.now):
        if feed.is_stopped:
            notes[feed.source] = (
                f"{feed.silence(calendar.zone)}, so usage may be missing. If it is shut down, run "
                f"{call('retire', feed.source)}."
            )
    return notes


def _of_sources_in_use(tx: Transaction, last_signs: dict[str, int], now: int) -> list[Feed]:
    if not last_signs:
        return []
    retired_sources = retired.sources(tx, now)
    with_heartbeats = recorders.heartbeats(tx).sources
    found = []
    for source, last_sign in sorted(last_signs.items()):
        # With neither a time nor a heartbeat, a source has not begun, or has just been forgotten.
        if source in retired_sources or not (last_sign or source in with_heartbeats):
            continue
        limit = silence.LIMIT_WITHOUT_HEARTBEATS
        if source in with_heartbeats:
            limit = silence.LIMIT_WITH_HEARTBEATS
        found.append(Feed(source, last_sign, is_stopped=now - last_sign > limit))
    return found
