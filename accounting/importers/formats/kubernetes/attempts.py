"""Turns a Kueue Workload into allocations: one attempt for each time that it is admitted.

What a snapshot says of one attempt bears on the others, so all of them are amended each time.
"""

from collections.abc import Iterator
from functools import partial
from itertools import zip_longest

from msgspec import structs

from accounting.fileio.problems import Note
from accounting.importers.formats.kubernetes import history, pod_fates, reclaimed
from accounting.importers.formats.kubernetes.history import HoldEnd, Stage
from accounting.importers.formats.kubernetes.pods import Pod
from accounting.importers.formats.kubernetes.workloads import Workload
from accounting.importers.items import Amend, Context, ImportState, Item
from accounting.model.allocation import REPORTED, UNTIMED, Allocation

_UNSEEN = "Seconds that Workloads ran in attempts that no snapshot shows: {}."


def items_of(workloads: list[Workload], pods: list[Pod], context: Context) -> Iterator[Item]:
    """State the Workloads' attempts, and bring what other snapshots said into line with them.

    The `pods` matter because a reclaimed share ends with its pod, so they may bear on Workloads
    that this file does not show.
    """
    yield from _current_attempts(workloads, context)
    pods = [pod for pod in pods if pod.may_finish]
    for pod in pods:
        yield from pod_fates.state_entries(pod)

    shown = {workload.uid for workload in workloads}
    uids = sorted(shown | reclaimed.workloads_claiming(pods, context))
    stored = _recall_histories(uids, context)
    billed_resource = context.options.slots or "cpu"
    for uid in uids:
        stages = history.in_order(history.stored_stages(stored, uid))
        yield from _amendments(uid, stages, stored, billed_resource)
        unseen = history.unseen_seconds(stages)
        if unseen and uid in shown:
            yield Note(_UNSEEN, unseen)


def _current_attempts(workloads: list[Workload], context: Context) -> Iterator[Item]:
    """State the attempt that each Workload is in, and record its stage in the import state."""
    uids = [workload.uid for workload in workloads]
    stored = context.recall(topic for uid in uids for topic in history.topics(uid))
    known_stages = {uid: history.stored_stages(stored, uid) for uid in uids}
    for workload in workloads:
        stage = history.current_stage(workload, known_stages[workload.uid])
        known_stages[workload.uid].append(stage)
        yield history.state_entry(workload.uid, stage, workload.sighting.as_of)
        statement = structs.replace(workload.statement, allocation_id=stage.allocation_id)
        yield workload.sighting.stated(workload.line, statement)
        warnings = {warning for pod_set in workload.pod_sets for warning in pod_set.warnings}
        yield from map(Note, sorted(warnings))
        if stage.is_hold:
            yield from reclaimed.items_of(workload, stage)


def _recall_histories(uids: list[str], context: Context) -> ImportState:
    """The import state on these Workloads: their stages, their shares, and their pods' fates."""
    stored = context.recall(
        topic for uid in uids for topic in (*history.topics(uid), reclaimed.topic(uid))
    )
    claims = [key for uid in uids for key in reclaimed.stored_claims(stored, uid)]
    return stored | context.recall(map(pod_fates.topic, claims))


def _amendments(
    uid: str, stages: list[Stage], stored: ImportState, billed_resource: str
) -> Iterator[Amend]:
    """Amend each attempt of one Workload, and its shares, by the stages before and after it."""
    ids_of_holds = {stage.allocation_id for stage in stages if stage.is_hold}
    fates = pod_fates.stored_fates(stored, reclaimed.stored_claims(stored, uid))
    previous_end = 0
    for stage, following in zip_longest(stages, stages[1:]):
        if stage.is_hold:
            end = _end_of(stage, following)
            pod_sets = reclaimed.stored_pod_sets(stored, uid, stage)
            share_ends = list(reclaimed.end_shares(stage, end, pod_sets, fates))
            yield from share_ends
            change = partial(
                _amend_hold,
                hold=stage,
                following=following,
                previous_end=previous_end,
                pod_sets=pod_sets,
                billed_resource=billed_resource,
            )
            share_ids = tuple(share.allocation_id for share in share_ends)
            yield Amend(stage.allocation_id, change, split_off=share_ids)
            if end is not None:
                previous_end = end.time
        elif stage.allocation_id in ids_of_holds:
            continue  # The wait of an attempt that held is amended with its hold.
        elif following is None or following.allocation_id == stage.allocation_id:
            yield Amend(stage.allocation_id, partial(_requested_after, previous_end))
        else:  # It was admitted unseen, so not even its wait is known.
            yield Amend(stage.allocation_id, _remove_unless_granted)


def _end_of(hold: Stage, following: Stage | None) -> HoldEnd | None:
    """The hold's end, or `None` if it may still go on."""
    if hold.finish:
        return HoldEnd(hold.finish, reported=True)
    if following is None:
        return None
    return history.end_by_eviction(hold, following)


def _amend_hold(
    attempt: Allocation,
    *,
    hold: Stage,
    following: Stage | None,
    previous_end: int,
    pod_sets: list[reclaimed.ReclaimedPodSet],
    billed_resource: str,
) -> Allocation:
    """The attempt with its eviction and its true request, and without its reclaimed shares."""
    if not attempt.granted:
        return attempt
    if following is not None and not hold.finish:
        attempt = _evicted(attempt, hold, following)
    attempt = _requested_after(previous_end, attempt)
    return reclaimed.without_shares(attempt, pod_sets, billed_resource)


def _evicted(attempt: Allocation, hold: Stage, following: Stage) -> Allocation:
    # The entries of release 0001 have no sighting, and a collector extends only the record's.
    hold = hold._replace(seen=max(hold.seen, attempt.seen or 0))
    end = history.end_by_eviction(hold, following)
    return structs.replace(
        attempt,
        end=end.time,
        seen=attempt.start if end.reported else end.time,
        ending=REPORTED if end.reported else UNTIMED,
        outcome="preempted" if following.preempted else "evicted",
    )


def _requested_after(previous_end: int, attempt: Allocation) -> Allocation:
    """The attempt, with its request no earlier than the end of the hold before it, if any.

    A second preemption does not move `Requeued`, so the stated request may be that of the first.
    """
    if not previous_end:
        return attempt
    request = max(attempt.request or 0, previous_end)
    if waited_until := attempt.wait_end or attempt.seen:
        request = min(request, waited_until)
    return structs.replace(attempt, request=request)


def _remove_unless_granted(attempt: Allocation) -> Allocation | None:
    return attempt if attempt.granted else None
