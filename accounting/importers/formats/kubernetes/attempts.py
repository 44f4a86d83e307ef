"""A Kueue Workload is one allocation for each time that it is admitted.

What a snapshot says of one attempt bears on the others, so all of them are amended each time.
"""

from collections.abc import Iterator
from functools import partial
from itertools import zip_longest

from accounting.importers.formats.kubernetes import history, reclaimed
from accounting.importers.formats.kubernetes.history import Ending, State
from accounting.importers.formats.kubernetes.pods import Pod
from accounting.importers.formats.kubernetes.workloads import Workload
from accounting.importers.items import Amend, Context, ImportState, Item, Note, Stated
from accounting.model.allocation import REPORTED, UNTIMED, Allocation

_UNSEEN = "Seconds that Workloads ran in attempts that no snapshot shows: {}."


def settle(workloads: list[Workload], pods: list[Pod], context: Context) -> Iterator[Item]:
    """Yield the Workloads' attempts, and bring what other snapshots said into line with them."""
    yield from _stated(workloads, context)
    pods = [pod for pod in pods if pod.may_finish]
    for pod in pods:
        yield from reclaimed.fate(pod, context.as_of)
    claims = (key for pod in pods for key in reclaimed.claims_on(pod))
    reclaimers = context.recall(reclaimed.RECLAIMERS_OF + key for key in claims)
    shown = {workload.uid for workload in workloads}
    uids = sorted(shown.union(*reclaimers.values()))
    memos = context.recall(
        topic for uid in uids for topic in (*history.topics(uid), reclaimed.SHARES_OF + uid)
    )
    memos |= context.recall(
        reclaimed.FATES_OF + key for uid in uids for key in reclaimed.claims_in(memos, uid)
    )
    for uid in uids:
        states = history.in_order(history.states_in(memos, uid))
        yield from _amendments(uid, states, memos, context.options.slots or "cpu")
        steps = zip([None, *states], states, strict=False)
        unseen = sum(history.unseen_seconds(before, state) for before, state in steps)
        if unseen and uid in shown:
            yield Note(_UNSEEN, unseen)


def _stated(workloads: list[Workload], context: Context) -> Iterator[Item]:
    memos = context.recall(topic for each in workloads for topic in history.topics(each.uid))
    known = {workload.uid: history.states_in(memos, workload.uid) for workload in workloads}
    for workload in workloads:
        state = history.state_of(workload, known[workload.uid])
        known[workload.uid].append(state)
        line, statement = workload.row
        yield history.memo_of(workload.uid, state, context.as_of)
        yield Stated(line, statement._replace(allocation_id=state.allocation_id))
        warnings = {warning for pod_set in workload.pod_sets for warning in pod_set.warnings}
        yield from map(Note, sorted(warnings))
        if state.start:
            yield from reclaimed.stated(workload, state, context.as_of)


def _amendments(uid: str, states: list[State], memos: ImportState, billed: str) -> Iterator[Amend]:
    held = {state.allocation_id for state in states if state.start}
    fates = list(reclaimed.fates_in(memos, uid))
    previous_end = 0
    for state, following in zip_longest(states, states[1:]):
        if state.start:
            end = Ending(state.finish, reported=True) if state.finish else None
            if end is None and following is not None:
                end = history.ending(state, following)
            shares = reclaimed.shares_in(memos, uid, state)
            share_ends = list(reclaimed.amendments(state, end, shares, fates))
            yield from share_ends
            change = partial(_held, state, following, previous_end, list(shares.values()), billed)
            share_ids = tuple(share.allocation_id for share in share_ends)
            yield Amend(state.allocation_id, change, split_off=share_ids)
            previous_end = end.at if end else previous_end
        elif state.allocation_id in held:
            continue
        elif following is None or following.allocation_id == state.allocation_id:
            yield Amend(state.allocation_id, partial(_not_before, previous_end))
        else:  # It was admitted unseen, so not even its wait is known.
            yield Amend(state.allocation_id, _removed_unless_granted)


def _held(
    hold: State,
    following: State | None,
    previous_end: int,
    shares: list[reclaimed.Shares],
    billed: str,
    attempt: Allocation,
) -> Allocation:
    if not attempt.granted:
        return attempt
    if following is not None and not hold.finish:
        end = history.ending(hold._replace(seen=hold.seen or attempt.seen or 0), following)
        attempt = attempt._replace(
            end=end.at,
            seen=attempt.start if end.reported else end.at,
            ending=REPORTED if end.reported else UNTIMED,
            outcome="evicted",
        )
    return reclaimed.without(shares, billed, _not_before(previous_end, attempt))


def _not_before(previous_end: int, attempt: Allocation) -> Allocation:
    """A second preemption does not move `Requeued`, so the request may be that of the first."""
    if not previous_end:
        return attempt
    request = max(attempt.request or 0, previous_end)
    return attempt._replace(request=min(request, attempt.wait_end or attempt.seen or request))


def _removed_unless_granted(attempt: Allocation) -> Allocation | None:
    return attempt if attempt.granted else None
