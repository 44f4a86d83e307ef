"""What became of each pod, kept in the import state for a Workload that may reclaim its share.

The pods and their Workload may be in different files, which come in any order.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from accounting.importers.formats.kubernetes.pods import Pod
from accounting.importers.items import ImportState, StateEntry

MAX_POD_SET_NAME = 63  # It is a label's value.


class PodFate(NamedTuple):
    """One thing that a snapshot showed of a pod. Later snapshots may add others."""

    status: Literal["alive", "succeeded", "failed"]
    pod_set: str
    uid: str
    time: int  # When it was last seen alive, or when it succeeded. 0 for a failure.


class _Life(NamedTuple):
    """How long a pod is known to have lived. These sort by that, with successes first."""

    until: int
    ran_on: bool  # It had not succeeded by then.


def topic(claim: str) -> str:
    """The topic that has the fates of the pods which a Workload claims by this key."""
    return f"fates of {claim}"


def claims_on(pod: Pod) -> list[str]:
    """The keys by which a Workload that has other pods too may claim this one."""
    has_controller = pod.statement.description.task_id is not None
    return pod.claim_keys if has_controller else [pod.uid, *pod.claim_keys]


def state_entries(pod: Pod) -> Iterator[StateEntry]:
    """Record what the snapshot shows of the pod, under each key by which it may be claimed."""
    statement = pod.statement
    if statement.outcome == "succeeded" and statement.end:
        status, time = "succeeded", statement.end
    elif statement.ended and statement.outcome != "succeeded":
        status, time = "failed", 0
    else:
        status, time = "alive", pod.sighting.as_of
    name = json.dumps([status, pod.pod_set[:MAX_POD_SET_NAME], pod.uid])
    for claim in claims_on(pod):
        yield StateEntry(topic(claim), name, time)


def stored_fates(stored: ImportState, claims: Iterable[str]) -> list[PodFate]:
    """The fates that are on record under these keys."""
    fates = []
    for claim in claims:
        for name, time in stored.get(topic(claim), {}).items():
            status, pod_set, uid = json.loads(name)
            fates.append(PodFate(status=status, pod_set=pod_set, uid=uid, time=time))
    return fates


def last_successes(fates: list[PodFate], places: int, since: int, until: int | None) -> list[int]:
    """When the pods succeeded that no other took the place of, the latest first.

    A Job may run many pods in turn in each of its `places`, so only the last to be alive count.
    Pods whose lives end outside `since` and `until` are those of another attempt.
    """
    failed = {fate.uid for fate in fates if fate.status == "failed"}
    lives_by_uid = {}
    for fate in fates:
        if fate.status == "alive" and fate.uid not in failed:
            lives_by_uid[fate.uid] = _Life(fate.time, ran_on=True)
    for fate in fates:
        if fate.status == "succeeded":
            lives_by_uid[fate.uid] = _Life(fate.time, ran_on=False)
    lives = sorted(
        life
        for life in lives_by_uid.values()
        if since <= life.until and (until is None or life.until <= until)
    )
    return [life.until for life in reversed(lives[-places:]) if not life.ran_on]
