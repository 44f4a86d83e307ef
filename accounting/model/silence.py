"""What "silent" means: an open wait or hold has stopped counting, and has long shown no life.

In each function, `seen` is the allocation's own last sign of life. `watchers` are the recorders
whose heartbeats cover it, or `None` if only files have spoken of it.

The view `open_allocations` gives the same rule to SQL, and a test holds the two together.
"""

from collections.abc import Iterable

from accounting.model.life import Heartbeats
from accounting.model.times import END_OF_TIME, HOUR, latest, too_far_ahead

# Heartbeats come every few seconds. Without them, news may come only with a nightly import.
LIMIT_WITH_HEARTBEATS = HOUR
LIMIT_WITHOUT_HEARTBEATS = 48 * HOUR


def is_trusted(source: str, watchers: Iterable[str] | None, heartbeats: Heartbeats) -> bool:
    """Whether an open allocation is taken to be alive now, as its master sends no heartbeats."""
    return watchers is not None and source not in heartbeats.sources


def last_life(
    seen: int | None, watchers: Iterable[str] | None, heartbeats: Heartbeats, now: int
) -> int | None:
    """An open allocation's last sign of life. A heartbeat that is over a day ahead is ignored."""
    beats = (heartbeats.latest.get(watcher) for watcher in watchers or ())
    return latest(seen, *(beat for beat in beats if beat and not too_far_ahead(beat, now)))


def silent_from(
    source: str, seen: int | None, watchers: Iterable[str] | None, heartbeats: Heartbeats, now: int
) -> int:
    """The first instant at which an open allocation is silent, unless it shows more life."""
    if is_trusted(source, watchers, heartbeats):
        return END_OF_TIME
    limit = LIMIT_WITHOUT_HEARTBEATS if watchers is None else LIMIT_WITH_HEARTBEATS
    return (last_life(seen, watchers, heartbeats, now) or 0) + limit + 1


def is_silent(
    source: str, seen: int | None, watchers: Iterable[str] | None, heartbeats: Heartbeats, now: int
) -> bool:
    """Whether an open allocation is silent at `now`."""
    return silent_from(source, seen, watchers, heartbeats, now) <= now
