"""The request that would have been enough for every run of a job that recurs."""

from math import ceil
from typing import Final, NamedTuple

HEADROOM: Final = 0.2  # Added to the most that any run needed.
FEWEST_RUNS: Final = 3

_MINUTE = 60
_HOUR = 3600


class Need(NamedTuple):
    """What the runs in which one resource was measured held and needed of it."""

    runs: int
    asked: float  # The largest amount that one held. 0 if none had an amount.
    needed: float  # The largest mean number of busy CPUs, or the highest peak of memory.
    seconds: float  # Their lengths together.
    held: float  # In resource-seconds.

    def plus(self, other: "Need") -> "Need":
        return Need(
            runs=self.runs + other.runs,
            asked=max(self.asked, other.asked),
            needed=max(self.needed, other.needed),
            seconds=self.seconds + other.seconds,
            held=self.held + other.held,
        )

    def hours_saved(self, enough: float | None) -> float:
        """How many resource-hours less the runs would have held, had each asked for `enough`."""
        if enough is None:
            return 0.0
        return max(self.held - enough * self.seconds, 0.0) / _HOUR


class Runs(NamedTuple):
    """Some completed and measured runs of one job. Times are in seconds."""

    number: int
    cpu: Need
    memory: Need
    longest: float
    time_limit: float  # The longest that one asked for. 0 if none is known.

    def plus(self, other: "Runs") -> "Runs":
        return Runs(
            number=self.number + other.number,
            cpu=self.cpu.plus(other.cpu),
            memory=self.memory.plus(other.memory),
            longest=max(self.longest, other.longest),
            time_limit=max(self.time_limit, other.time_limit),
        )


def enough_cpus(need: Need) -> float | None:
    """Whole CPUs. `None` if too few runs were measured."""
    if need.runs < FEWEST_RUNS:
        return None
    return _with_headroom(need.needed, step=1, asked=need.asked)


def enough_memory(need: Need) -> float | None:
    """Whole GiB, or quarters for a small job. `None` if too few runs were measured."""
    if need.runs < FEWEST_RUNS:
        return None
    return _with_headroom(need.needed, step=0.25 if need.needed < 4 else 1, asked=need.asked)


def enough_seconds(runs: Runs) -> float:
    """A time limit in steps of 5 minutes, or for longer jobs, of 15 minutes or an hour."""
    if runs.longest < _HOUR:
        step = 5 * _MINUTE
    elif runs.longest < 4 * _HOUR:
        step = 15 * _MINUTE
    else:
        step = _HOUR
    return _with_headroom(runs.longest, step, asked=runs.time_limit)


def _with_headroom(needed: float, step: float, asked: float) -> float:
    """Rounded up to a step. The runs completed, so what they asked for was enough too."""
    steps = round(needed * (1 + HEADROOM) / step, 9)  # A float's error must not add a step.
    enough = float(max(ceil(steps), 1) * step)
    return min(enough, asked) if asked else enough
