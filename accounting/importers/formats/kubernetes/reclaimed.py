"""The shares of a Workload that some of its pods gave back while the others ran on.

An allocation has one size, so each such share is an allocation of its own, of the same task and
with no wait, and the attempt keeps the rest.

The import state has a topic for each Workload that gave any back. Its names are JSON lists, in
which START is that of the hold, and INDEX that of the pod set:

    ["claim", KEY]                        The Workload claims pods by this key.
    ["pods", START, INDEX, NAME]          The value is the number of pods in the set.
    ["amount", START, INDEX, RESOURCE]    The value is what one pod holds, in billionths.
    ["shown", START, INDEX, NUMBER]       The value is the time, negated, of the first snapshot
                                          that showed so many shares given back.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial

from msgspec import structs

from accounting.fileio.problems import Note
from accounting.importers.formats.kubernetes import pod_fates
from accounting.importers.formats.kubernetes.history import HoldEnd, Stage
from accounting.importers.formats.kubernetes.pod_fates import MAX_POD_SET_NAME, PodFate
from accounting.importers.formats.kubernetes.pods import Pod
from accounting.importers.formats.kubernetes.workloads import Workload
from accounting.importers.items import Amend, Context, ImportState, Item, StateEntry
from accounting.model.allocation import REPORTED, UNTIMED, Allocation
from accounting.model.amounts import UNIT, decode_resources, encode_resources, parent_resource

MAX_SHARES = 10_000  # Of one Workload. Each is a record.

# A topic, followed by a key: the uids of the Workloads that claim it, and gave any share back.
_RECLAIMERS_OF = "reclaimers of "
_MAX_STORED_VALUE = 2**63 - 1
_TOO_MANY = Note(
    f"Workloads with over {MAX_SHARES:,} reclaimed pods, which are billed as if those ran on: {{}}."
)


@dataclass
class ReclaimedPodSet:
    """What one pod set of one attempt has given back."""

    index: int  # Among the Workload's pod sets.
    name: str = ""  # Empty if the Workload has no other set, so that all its pods are in this one.
    pods: int = 0
    per_pod: dict[str, int] = field(default_factory=dict)  # In billionths.
    # By a number of shares, the first snapshot that showed so many given back.
    first_shown: dict[int, int] = field(default_factory=dict)


def topic(uid: str) -> str:
    """The topic that has what this Workload gave back."""
    return f"shares of {uid}"


def items_of(workload: Workload, hold: Stage) -> Iterator[Item]:
    """State and record the shares that a snapshot shows given back. `end_shares` ends them."""
    shares = sum(pod_set.reclaimed for pod_set in workload.pod_sets)
    if shares == 0:
        return
    if shares > MAX_SHARES:
        yield _TOO_MANY
        return
    for key in workload.claims:
        yield StateEntry(_RECLAIMERS_OF + key, workload.uid)
        yield StateEntry(topic(workload.uid), json.dumps(["claim", key]))
    for index, pod_set in enumerate(workload.pod_sets):
        if pod_set.reclaimed:
            yield from _items_of_pod_set(workload, index, hold)


def _items_of_pod_set(workload: Workload, index: int, hold: Stage) -> Iterator[Item]:
    """State entries that describe one pod set, and an allocation for each pod it has reclaimed.

    Those allocations have ended, but the workload does not say when.
    """

    def entry(kind: str, detail: str, value: int) -> StateEntry:
        name = json.dumps([kind, hold.start, index, detail])
        return StateEntry(topic(workload.uid), name, min(value, _MAX_STORED_VALUE))

    pod_set = workload.pod_sets[index]
    resources = encode_resources(pod_set.per_pod)
    per_pod = dict(decode_resources(resources))
    pod_set_name = pod_set.name[:MAX_POD_SET_NAME] if len(workload.pod_sets) > 1 else ""
    yield entry("pods", pod_set_name, pod_set.pods)
    # An entry keeps its greatest value.
    yield entry("shown", str(pod_set.reclaimed), -workload.sighting.since)
    for resource, amount in per_pod.items():
        yield entry("amount", resource, amount)

    description = structs.replace(
        workload.statement.description, slots=per_pod.get("cpu", 0), resources=resources
    )
    for number in range(1, pod_set.reclaimed + 1):
        share = structs.replace(
            workload.statement,
            allocation_id=_share_id(hold, index, number),
            description=description,
            request=None,
            end=None,
            ended=True,
            outcome="reclaimed",
        )
        yield workload.sighting.stated(workload.line, share)


def workloads_claiming(pods: list[Pod], context: Context) -> set[str]:
    """The uids of the Workloads that claim any of these pods, and gave any share back."""
    topics = (_RECLAIMERS_OF + key for pod in pods for key in pod_fates.claims_on(pod))
    return {uid for uids in context.recall(topics).values() for uid in uids}


def stored_claims(stored: ImportState, uid: str) -> list[str]:
    """The keys by which the Workload claims pods. They are kept only if it gave a share back."""
    claims = []
    for name in stored.get(topic(uid), {}):
        match json.loads(name):
            case ["claim", key]:
                claims.append(key)
    return claims


def stored_pod_sets(stored: ImportState, uid: str, hold: Stage) -> list[ReclaimedPodSet]:
    """The pod sets that gave shares back during this hold."""
    by_index: dict[int, ReclaimedPodSet] = {}

    def pod_set_at(index: int) -> ReclaimedPodSet:
        return by_index.setdefault(index, ReclaimedPodSet(index))

    for name, value in stored.get(topic(uid), {}).items():
        match json.loads(name):
            case ["pods", hold.start, index, pod_set_name]:
                pod_set_at(index).name = pod_set_name
                pod_set_at(index).pods = value
            case ["amount", hold.start, index, resource]:
                pod_set_at(index).per_pod[resource] = value
            case ["shown", hold.start, index, number]:
                pod_set_at(index).first_shown[int(number)] = -value
    return list(by_index.values())


def end_shares(
    hold: Stage, hold_end: HoldEnd | None, pod_sets: list[ReclaimedPodSet], fates: list[PodFate]
) -> Iterator[Amend]:
    """End each share when a pod succeeded, or else at the first snapshot that showed it gone.

    No share outlasts its attempt.
    """
    for pod_set in pod_sets:
        successes = pod_fates.last_successes(
            [fate for fate in fates if pod_set.name in ("", fate.pod_set)],
            places=pod_set.pods,
            since=hold.start,
            until=None if hold_end is None else hold_end.time,
        )
        for number, shown in enumerate(_first_showings(pod_set), start=1):
            if successes and successes[-1] <= shown:
                end = HoldEnd(successes.pop(), reported=True)
            else:
                end = HoldEnd(shown, reported=False)
            if hold_end is not None and hold_end.time < end.time:
                end = hold_end
            yield Amend(_share_id(hold, pod_set.index, number), partial(_ended, end))


def without_shares(
    attempt: Allocation, pod_sets: list[ReclaimedPodSet], billed_resource: str
) -> Allocation:
    """The attempt, less the amounts that are allocations of their own.

    `billed_resource` is the one that its slots stand for, unless they are CPUs.
    """
    given_back: Counter[str] = Counter()
    for pod_set in pod_sets:
        shares = max(pod_set.first_shown, default=0)
        for resource, amount in pod_set.per_pod.items():
            given_back[resource] += shares * amount
    if not given_back:
        return attempt

    description = attempt.description
    rest = {
        resource: amount - given_back[resource]
        for resource, amount in decode_resources(description.resources or "{}")
        if amount > given_back[resource]
    }
    for resource in rest:
        # A model, as in `gpu:t4`, is part of its parent. The shares' snapshot may have lacked it.
        parent = parent_resource(resource)
        rest[resource] = min(rest[resource], rest.get(parent, 0))
    slots_given_back = given_back["cpu" if attempt.slots_are_cpus else billed_resource]
    description = structs.replace(
        description,
        slots=max((description.slots or 0) - slots_given_back, 0),
        resources=encode_resources({name: Fraction(amount, UNIT) for name, amount in rest.items()}),
    )
    return structs.replace(attempt, description=description)


def _share_id(hold: Stage, index: int, number: int) -> str:
    return f"{hold.allocation_id}/reclaimed/{index}.{number}"


def _first_showings(pod_set: ReclaimedPodSet) -> list[int]:
    """For the first share, the second and so on, the earliest snapshot that showed it gone."""
    showings: list[int] = []
    for time, shares in sorted((time, shares) for shares, time in pod_set.first_shown.items()):
        while len(showings) < shares:
            showings.append(time)
    return showings


def _ended(end: HoldEnd, share: Allocation) -> Allocation:
    time = max(end.time, share.start or 0)
    if end.reported:
        return structs.replace(share, end=time, ending=REPORTED)
    return structs.replace(share, end=time, seen=time, ending=UNTIMED)
