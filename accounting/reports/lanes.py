"""What a timeline is made of: a bar for each wait, hold and phase, in lanes."""

from typing import NamedTuple

from accounting.model.times import SECOND, to_micros
from accounting.results import Attempt, Step

LANES = ("node", "user", "pool")  # What a lane can stand for.
MAX_NODES = 64  # In lanes by node, an allocation is drawn in no more than this many.


class Bar(NamedTuple):
    """One step of an attempt whose start and length are known."""

    start: int
    end: int
    event_type: str
    is_open: bool


class DrawnAttempt(NamedTuple):
    """An attempt, and the bars that show its steps."""

    attempt: Attempt
    bars: list[Bar]


class PageStep(NamedTuple):
    """A `Step` with its times in microseconds, as the array that `lanes/attempts.js` reads."""

    event_type: str
    start: int | None
    end: int | None
    seconds: float | None
    outcome: str | None
    end_inferred: bool


def page_attempt(attempt: Attempt) -> dict[str, object]:
    """An attempt as a page's scripts get it."""
    return vars(attempt) | {
        "steps": [_page_step(step) for step in attempt.steps],
        "eligible_time": attempt.eligible_time and to_micros(attempt.eligible_time),
    }


def _page_step(step: Step) -> PageStep:
    return PageStep(
        event_type=step.event_type,
        start=None if step.start_time is None else to_micros(step.start_time),
        end=None if step.end_time is None else to_micros(step.end_time),
        seconds=step.seconds,
        outcome=step.outcome,
        end_inferred=step.end_inferred,
    )


def bars_of(attempt: Attempt) -> list[Bar]:
    """A bar for each step whose start and length are known, in the steps' order."""
    bars = []
    for step in attempt.steps:
        if step.start_time is not None and step.seconds is not None:
            start = to_micros(step.start_time)
            end = start + round(step.seconds * SECOND)
            bars.append(Bar(start, end, step.event_type, is_open=step.end_time is None))
    return bars


def lanes_of(attempt: Attempt, lanes_by: str) -> tuple[str, ...]:
    """The names of the lanes in which an attempt is drawn. `lanes_by` is one of `LANES`."""
    if lanes_by == "user":
        return (attempt.username,)
    if lanes_by == "pool":
        return (attempt.resource_pool,)
    return attempt.nodes[:MAX_NODES] or ("(no node)",)
