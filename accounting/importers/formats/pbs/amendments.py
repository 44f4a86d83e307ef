"""Fits a job's allocations to its `History`."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from accounting.importers.formats.pbs import job_ids
from accounting.importers.formats.pbs.histories import History, Run, Wait
from accounting.importers.formats.pbs.outcomes import FAILED, RESIZING
from accounting.importers.items import Amend
from accounting.model.allocation import OPEN, REPORTED, UNTIMED, Allocation
from accounting.model.amounts import decode_resources
from accounting.model.counting import time_inside
from accounting.model.measurements import NO_MEASUREMENTS, Measurements
from accounting.model.times import Window


class _Size(NamedTuple):
    """What a run holds from some time on."""

    since: int
    resources: str | None


def removals(history: History) -> Iterator[Amend]:
    """Remove the allocations that others have taken over."""
    successors = tuple(run.id for run in history.runs)
    for allocation_id in history.dropped:
        yield Amend(allocation_id, lambda _allocation: None, split_off=successors)


def amendments(history: History, horizon: int, billed_resource: str) -> Iterator[Amend]:
    """Amend the job's runs and its wait. What is open counts up to `horizon`."""
    for number, run in enumerate(history.runs):
        depends = history.depends and number == 0
        later_ids = [job_ids.resized_id(run.id, part + 1) for part in range(len(run.resizes))]
        for part, allocation_id in enumerate([run.id, *later_ids]):
            change = partial(_as_part_of_run, run, part, depends, horizon, billed_resource)
            copy_of = None if allocation_id == run.original else run.original
            yield Amend(allocation_id, change, tuple(later_ids[part:]), copy_of)
    if wait := history.wait:
        change = partial(_as_wait, wait, history.depends, horizon)
        yield Amend(wait.id, change, copy_of=None if wait.id == wait.original else wait.original)


def _as_wait(wait: Wait, depends: bool, horizon: int, stated: Allocation) -> Allocation:
    if stated.granted:
        stated = _for_another_attempt(stated)
    blocked_by = None
    if wait.is_described and (stated.eligible is None or stated.eligible > wait.request):
        if depends:
            blocked_by = "dependency"
        elif stated.eligible is None:
            blocked_by = "other"  # It is held, deferred, or in a routing queue.
    return replace(
        stated,
        request=wait.request,
        grant=None,
        start=None,
        end=wait.end,
        seen=wait.request if wait.end else horizon,
        granted=False,
        ending=REPORTED if wait.end else OPEN,
        outcome=wait.outcome,
        blocked_by=blocked_by,
    )


def _for_another_attempt(run: Allocation) -> Allocation:
    """A copy of a run, without what is true of that run alone."""
    time_limit = run.used.time_limit if run.used else None
    return replace(
        run,
        description=replace(run.description, nodes=None),
        outcome=None,
        used=Measurements(time_limit=time_limit) if time_limit else None,
        eligible=None,
    )


def _as_part_of_run(
    run: Run, part: int, depends: bool, horizon: int, billed_resource: str, stated: Allocation
) -> Allocation:
    """The allocation of a run, or of one part of it if it was resized."""
    if run.id != run.original:
        stated = _for_another_attempt(stated)
    hold = Window(run.start, run.end or _open_until(run, stated, horizon))
    whole = _with_hold(_with_wait(stated, run, depends), run, hold)
    if not run.resizes:
        return whole
    return _part(whole, run, hold, part, billed_resource)


def _open_until(run: Run, stated: Allocation, horizon: int) -> int:
    """How far an open run counts. Past its time limit, its end is likelier to have been lost."""
    time_limit = stated.used.time_limit if stated.used else None
    if time_limit is None:
        return horizon
    suspended = _suspended(run.suspensions, Window(run.start, horizon))
    return min(horizon, run.start + time_limit + suspended)


def _with_wait(stated: Allocation, run: Run, depends: bool) -> Allocation:
    request, eligible = run.request or stated.request, stated.eligible
    if request and eligible:
        eligible = max(eligible, request)  # A rerun keeps the `etime` of the first wait.
    was_blocked = depends and run.request is None and eligible is not None and eligible != request
    blocked_by = "dependency" if was_blocked else None
    return replace(stated, request=request, eligible=eligible, blocked_by=blocked_by)


def _with_hold(stated: Allocation, run: Run, hold: Window) -> Allocation:
    outcome = run.outcome or stated.outcome
    if run.killed_as and outcome in (FAILED, None):
        outcome = run.killed_as
    ending: int = REPORTED
    if run.end is None:
        ending = OPEN
    elif run.end_is_inferred:
        ending = UNTIMED
    return replace(
        stated,
        grant=run.start,
        start=run.start,
        end=run.end,
        seen=run.start if ending == REPORTED else hold.end,
        ending=ending,
        outcome=outcome,
        suspended=_suspended(run.suspensions, hold),
    )


def _part(whole: Allocation, run: Run, hold: Window, part: int, billed_resource: str) -> Allocation:
    """The part of a resized run in which it had one size. Only the first part has the wait."""
    sizes = _sizes(run, hold, run.resources or whole.description.resources)
    ends = [*(size.since for size in sizes[1:]), hold.end]
    size, end = sizes[part], ends[part]
    cpu_times_held = [
        _amount("cpu", size.resources) * (end - size.since)
        for size, end in zip(sizes, ends, strict=True)
    ]
    slots = _amount(billed_resource, size.resources)
    cut = replace(
        whole,
        description=replace(whole.description, slots=slots, resources=size.resources),
        suspended=_suspended(run.suspensions, Window(size.since, end)),
        used=_share(whole.used or NO_MEASUREMENTS, cpu_times_held, part),
    )
    if part > 0:
        cut = replace(cut, request=None, grant=size.since, start=size.since)
        cut = replace(cut, seen=max(size.since, cut.seen or 0), eligible=None, blocked_by=None)
    if part < len(run.resizes):
        cut = replace(cut, end=end, seen=size.since, ending=REPORTED, outcome=RESIZING)
    return cut


def _sizes(run: Run, hold: Window, first_resources: str | None) -> list[_Size]:
    """A run's sizes in order. A job only ever shrinks, which orders those of one second."""
    later = [
        _Size(max(hold.start, min(resize.time, hold.end)), resize.resources)
        for resize in run.resizes
    ]
    later.sort(key=lambda size: (size.since, -_amount("cpu", size.resources), size.resources or ""))
    return [_Size(run.start, first_resources), *later]


def _share(used: Measurements, weights: list[int], part: int) -> Measurements | None:
    """A part's share of a run's measurements. The shares of the sums add up exactly."""
    if not any(weights):
        weights = [1] * len(weights)
    before, through, total = sum(weights[:part]), sum(weights[: part + 1]), sum(weights)

    def share_of(amount: int | None) -> int | None:
        return None if amount is None else amount * through // total - amount * before // total

    share = Measurements(
        cpu_time=share_of(used.cpu_time),
        energy=share_of(used.energy),
        peak_memory=used.peak_memory if part == 0 else None,  # That part had all the nodes.
    )
    return None if share == NO_MEASUREMENTS else share


def _suspended(suspensions: Iterable[Window], hold: Window) -> int:
    return sum(time_inside(suspension.start, suspension.end, hold) for suspension in suspensions)


def _amount(name: str, resources: str | None) -> int:
    return dict(decode_resources(resources or "{}")).get(name, 0)
