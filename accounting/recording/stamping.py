"""Turning a recorder's calls into `Call`s, while keeping an eye on its clock."""

from collections.abc import Callable

from accounting.model.calls import CLOCK_SET_BACK, Call
from accounting.model.life import RecorderIdentity
from accounting.model.times import CLOCK_SKEW


class Stamper:
    """Stamps each call with its recorder and its time. A recorder's views share one.

    When the clock has been set back, the ledger is told first. It could see that for itself only
    while the false times are still in the future, and a spool may be delivered long after.
    """

    def __init__(self, witness: RecorderIdentity) -> None:
        self._as_made = self._witness = witness
        self._last_reading = witness.made

    def send(
        self, deliver: Callable[[Call], None], now: int, kind: str, arguments: tuple[object, ...]
    ) -> None:
        if now < self._last_reading - CLOCK_SKEW:
            if now < self._witness.made - CLOCK_SKEW:
                # A recorder that was made in the future would come after its own successors.
                self._witness = self._witness._replace(made=now)
            deliver(Call(self._witness, now, CLOCK_SET_BACK, ()))
        elif now >= self._as_made.made:
            self._witness = self._as_made  # It may be the step back that was wrong.
        self._last_reading = now
        deliver(Call(self._witness, now, kind, arguments))
