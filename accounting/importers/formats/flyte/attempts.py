"""When each attempt of an action was requested, started and ended, and with what outcome."""

from typing import NamedTuple

from accounting.fileio.json_node import Node
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.flyte.actions import phase_of, template_of
from accounting.importers.formats.flyte.protobuf import member
from accounting.importers.formats.flyte.resources import is_clustered
from accounting.model.times import latest

_WAITING_PHASES = ("unspecified", "queued", "waiting_for_resources")
_FINAL_PHASES = ("succeeded", "failed", "aborted", "timed_out")


class AttemptTimes(NamedTuple):
    """What happened to one attempt. A time is `None` if it is unknown or has not come."""

    request: int | None
    start: int | None
    end: int | None
    outcome: str | None


class _StatusTimes(NamedTuple):
    """The times of an action's status, of an attempt, or of a transition."""

    start: int | None
    end: int | None


def last_event(action: Node, clock: TimeParser) -> int | None:
    """The latest time anywhere in the action."""
    holders = [action["status"], *action["attempts"]]
    for attempt in action["attempts"]:
        holders.extend(member(attempt, "phase_transitions"))
    newest = None
    for holder in holders:
        span = _span_of(holder, clock)
        newest = latest(newest, span.start, span.end)
    return newest


def timeline(
    action: Node, attempt: Node, following: Node | None, clock: TimeParser
) -> AttemptTimes:
    """The timeline of an attempt, given the next one if there is any.

    An empty `attempt` stands for the whole of an action that is in its short form.
    """
    action_span = _span_of(action["status"], clock)
    action_phase = phase_of(action["status"])
    if attempt.value is None:
        return _short_form_timeline(action_span, action_phase)

    span = _span_of(attempt, clock)
    phase_starts = {
        phase_of(transition): _span_of(transition, clock).start
        for transition in member(attempt, "phase_transitions")
    }
    phase = phase_of(attempt)
    end = span.end
    if end is None and phase in _FINAL_PHASES:
        end = phase_starts.get(phase)

    outcome: str | None
    if following is not None:  # The action's own status speaks only of its last attempt.
        end = end or _span_of(following, clock).start
        outcome = _outcome(phase) or "failed"
    elif end is not None or (phase in _FINAL_PHASES and action_phase not in _FINAL_PHASES):
        outcome = phase
    else:  # The server stores the two apart, so an action may end while its attempt stays open.
        end = action_span.end
        outcome = _outcome(action_phase)

    start = _start(phase_starts, outcome, is_clustered(template_of(action)))
    return AttemptTimes(request=span.start, start=start, end=end, outcome=outcome)


def _short_form_timeline(span: _StatusTimes, phase: str) -> AttemptTimes:
    """The short form has one start: a request while it waits, and afterwards that of its hold."""
    if phase in _WAITING_PHASES and span.end is None:
        return AttemptTimes(request=span.start, start=None, end=None, outcome=None)
    return AttemptTimes(request=None, start=span.start, end=span.end, outcome=_outcome(phase))


def _start(phase_starts: dict[str, int | None], outcome: str | None, clustered: bool) -> int | None:
    """When the attempt got its nodes. A pod that initializes has one already."""
    initializing, running = phase_starts.get("initializing"), phase_starts.get("running")
    if not clustered:
        return initializing or running
    # A clustered task is initializing while its pods still wait for nodes.
    if running is None and outcome == "succeeded":
        return initializing
    return running


def _outcome(phase: str) -> str | None:
    return phase if phase in _FINAL_PHASES else None


def _span_of(holder: Node, clock: TimeParser) -> _StatusTimes:
    start = member(holder, "start_time").time(clock)
    end = member(holder, "end_time").time(clock)
    return _StatusTimes(start, end)
