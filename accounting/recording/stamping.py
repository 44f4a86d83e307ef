"""Turning a recorder's calls into `Call`s, and noticing when its clock is set back."""

from collections.abc import Callable

from accounting.model.calls import CLOCK_SET_BACK, Call
from accounting.model.life import RecorderIdentity
from accounting.model.times import CLOCK_SKEW


class Stamper:
    """Stamps each call with its recorder and its time. A recorder and its bound copies share one.

    When the clock has been set back, the ledger is told first. It could see that for itself only
    while the false times are still in the future, and a spool may be delivered long after.
    """

    def __init__(self, recorder: RecorderIdentity, *, is_by_our_clock: bool = True) -> None:
        # The times of a recorder in another process say nothing of this process's clock.
        self._is_by_our_clock = is_by_our_clock
        self._original = recorder
        self._recorder = recorder  # It has an earlier `made` while the clock reads before that.
        self._last_reading = recorder.made

    def send(
        self, deliver: Callable[[Call], None], now: int, kind: str, arguments: tuple[object, ...]
    ) -> None:
        """Hand `deliver` the call that was made at `now`, after a notice if the clock went back."""
        self._recorder = self.recorder_at(now)
        if self._is_set_back(now):
            deliver(Call(self._recorder, now, CLOCK_SET_BACK, ()))
        self._last_reading = now
        deliver(Call(self._recorder, now, kind, arguments))

    def recorder_at(self, now: int) -> RecorderIdentity:
        """The recorder as a call that is made at `now` names it."""
        if self._is_set_back(now):
            if now < self._recorder.made - CLOCK_SKEW:
                # A recorder that was made in the future would come after its own successors.
                return self._recorder._replace(made=now)
        elif now >= self._original.made:
            return self._original  # It may be the step back that was wrong.
        return self._recorder

    def _is_set_back(self, now: int) -> bool:
        return self._is_by_our_clock and now < self._last_reading - CLOCK_SKEW
