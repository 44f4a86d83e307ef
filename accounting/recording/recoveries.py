"""Applying `recover()` to stored facts, whichever arrives first: it, or the calls before it.

A recorder's successors may have recovered before its own calls arrive, as from an old spool. Each
of those recoveries is then applied to the late facts, as it would have been had they come in time.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from accounting.model import life
from accounting.model.allocation import OPEN
from accounting.model.events import Facts
from accounting.model.life import Heartbeats, RecorderIdentity, Recovery
from accounting.model.merge import ending_of
from accounting.model.times import latest
from accounting.store.engine.database import Transaction
from accounting.store.records import recorders


class Recoveries:
    """The recoveries that bear on one recorder's calls, in one transaction.

    It reads what it needs from the store at most once. `event_times` are those of the events that
    the transaction is about to store, which the store does not know yet.
    """

    def __init__(
        self, tx: Transaction, recorder: RecorderIdentity, event_times: Sequence[int | None] = ()
    ) -> None:
        self._tx = tx
        self._source = recorder.source
        self._event_times = event_times
        self._last_events: dict[Recovery, int | None] = {}
        # Those by recorders that were made after this one, in that order.
        self.later = recorders.recoveries_after(tx, recorder)

    @cached_property
    def heartbeats(self) -> Heartbeats:
        """The source's heartbeats."""
        return recorders.heartbeats(self._tx, self._source)

    def apply_after(self, at: int | None, facts: Facts) -> Facts:
        """Facts with a late sign of life from `at`, after the recoveries that followed it."""
        for recovery in self._following(at):
            facts = self.apply(recovery, facts)
            if ending_of(facts) != OPEN:
                break
        return facts

    def first_after(self, at: int | None) -> Recovery | None:
        """The first of the recoveries that followed this time, if there is one."""
        return next(self._following(at), None)

    def apply(self, recovery: Recovery, facts: Facts) -> Facts:
        """The facts, closed if this recovery finds their allocation dead."""
        return life.recovered(facts, recovery, self.heartbeats, self.last_event_before(recovery))

    def last_event_before(self, recovery: Recovery) -> int | None:
        """The source's last event before the recovering recorder was made.

        It stands in for heartbeats, and so is `None` if an earlier recorder has sent any.
        """
        if recovery not in self._last_events:
            self._last_events[recovery] = self._read_last_event_before(recovery.by)
        return self._last_events[recovery]

    def _following(self, at: int | None) -> Iterator[Recovery]:
        """Those of the later recoveries whose recorders were made at or after this time."""
        return (recovery for recovery in self.later if at is None or recovery.by.made >= at)

    def _read_last_event_before(self, recorder: RecorderIdentity) -> int | None:
        if recorders.beat_before(self._tx, recorder):
            return None
        arriving = [at for at in self._event_times if at and at <= recorder.made]
        return latest(recorders.last_event_before(self._tx, recorder), *arriving)
