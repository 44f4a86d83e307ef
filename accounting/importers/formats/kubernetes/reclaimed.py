"""Pods that gave their share of a Workload back while the others ran on.

An allocation has one size, so each such share is an allocation of its own, of the same task and
with no wait, and the attempt keeps the rest. The memos have JSON lists for names.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial

from accounting.importers.formats.kubernetes.history import Ending, State
from accounting.importers.formats.kubernetes.pods import Pod
from accounting.importers.formats.kubernetes.workloads import Workload
from accounting.importers.items import Amend, ImportState, Item, Note, Stated, StateEntry
from accounting.model.allocation import REPORTED, UNTIMED, Allocation
from accounting.model.amounts import UNIT, decode_resources, encode_resources

MAX_SHARES = 10_000  # Of one Workload. Each is a record.

SHARES_OF = "shares of "  # Topics: by a Workload's uid, what it has given back.
RECLAIMERS_OF = "reclaimers of "  # By a claim, the uids of the Workloads that gave any back.
FATES_OF = "fates of "  # By a claim, what became of its pods, and when each was last alive.

_TOO_MANY = (
    f"Workloads with over {MAX_SHARES:,} reclaimed pods, which are billed as if those ran on: {{}}."
)
_MAX_STORED = 2**63 - 1
_NAME = 63  # The length of a pod set's name, which is a label's value.


@dataclass
class Shares:
    """What one pod set of one attempt has given back."""

    name: str = ""  # Empty if the Workload has no other set, so that all its pods are in this one.
    pods: int = 0
    each: dict[str, int] = field(default_factory=dict)  # One pod's amounts, in billionths.
    first_shown: dict[int, int] = field(default_factory=dict)  # By the number given back.


def claims_on(pod: Pod) -> list[str]:
    """The keys by which a Workload with other pods too may claim this one."""
    return pod.keys if pod.row.statement.description.task_id else [pod.uid, *pod.keys]


def fate(pod: Pod, as_of: int) -> Iterator[StateEntry]:
    """What a Workload may need to know of this pod, whichever of them is imported first."""
    statement = pod.row.statement
    what, at = "alive", as_of
    if statement.outcome == "succeeded" and statement.end:
        what, at = "succeeded", statement.end
    elif statement.outcome == "failed":
        what, at = "failed", 0
    name = json.dumps([what, pod.pod_set[:_NAME], pod.uid])
    yield from (StateEntry(FATES_OF + key, name, at) for key in claims_on(pod))


def stated(workload: Workload, hold: State, as_of: int) -> Iterator[Item]:
    """A row for each share that the snapshot shows given back. `amendments` gives it its end."""
    total = sum(pod_set.reclaimed for pod_set in workload.pod_sets)
    if total > MAX_SHARES:
        yield Note(_TOO_MANY)
    if not 0 < total <= MAX_SHARES:
        return
    topic, (line, whole) = SHARES_OF + workload.uid, workload.row
    for key in workload.claims:
        yield StateEntry(RECLAIMERS_OF + key, workload.uid)
        yield StateEntry(topic, json.dumps(["claim", key]))
    for index, pod_set in enumerate(workload.pod_sets):
        if not pod_set.reclaimed:
            continue
        resources = encode_resources(pod_set.each)
        name = pod_set.name[:_NAME] if len(workload.pod_sets) > 1 else ""
        facts = {("pods", name): pod_set.pods, ("shown", str(pod_set.reclaimed)): -as_of}
        facts |= {("amount", resource): amount for resource, amount in decode_resources(resources)}
        for (what, which), value in facts.items():
            yield StateEntry(
                topic, json.dumps([what, hold.start, index, which]), min(value, _MAX_STORED)
            )
        slots = dict(decode_resources(resources)).get("cpu", 0)
        share = whole._replace(
            description=whole.description._replace(slots=slots, resources=resources),
            request=None,
            end=None,
            ended=True,
            outcome="reclaimed",
        )
        for number in range(1, pod_set.reclaimed + 1):
            yield Stated(line, share._replace(allocation_id=_share_id(hold, index, number)))


def claims_in(memos: ImportState, uid: str) -> list[str]:
    names = map(json.loads, memos.get(SHARES_OF + uid, {}))
    return [key for what, key, *_ in names if what == "claim"]


def shares_in(memos: ImportState, uid: str, hold: State) -> dict[int, Shares]:
    """What this hold has given back, by the index of the pod set."""
    found: defaultdict[int, Shares] = defaultdict(Shares)
    for name, value in memos.get(SHARES_OF + uid, {}).items():
        match json.loads(name):
            case ["pods", hold.start, index, pod_set]:
                found[index].name, found[index].pods = pod_set, value
            case ["amount", hold.start, index, resource]:
                found[index].each[resource] = value
            case ["shown", hold.start, index, number]:
                found[index].first_shown[int(number)] = -value
    return dict(found)


def fates_in(memos: ImportState, uid: str) -> Iterator[tuple[str, int]]:
    for key in claims_in(memos, uid):
        yield from memos.get(FATES_OF + key, {}).items()


def amendments(
    hold: State, end: Ending | None, given_back: dict[int, Shares], fates: list[tuple[str, int]]
) -> Iterator[Amend]:
    """End each share with a pod, else at the first snapshot that showed it, or with its attempt."""
    for index, shares in given_back.items():
        pod_ends = _last_pod_ends(shares, hold, end, fates)
        for number, shown in enumerate(_first_showings(shares), start=1):
            ending = Ending(shown, reported=False)
            if pod_ends and pod_ends[-1] <= shown:
                ending = Ending(pod_ends.pop(), reported=True)
            if end is not None and end.at < ending.at:
                ending = end
            yield Amend(_share_id(hold, index, number), partial(_ended, ending))


def without(given_back: Iterable[Shares], billed: str, attempt: Allocation) -> Allocation:
    """The attempt, less the amounts that are allocations of their own. `billed` gives the slots."""
    gone: Counter[str] = Counter()
    for shares in given_back:
        number = max(shares.first_shown, default=0)
        gone.update({resource: number * amount for resource, amount in shares.each.items()})
    if not gone:
        return attempt
    description = attempt.description
    held = dict(decode_resources(description.resources or "{}"))
    rest = {name: amount - gone[name] for name, amount in held.items() if amount > gone[name]}
    for name in rest:  # A snapshot may have lacked the model, which is part of its parent.
        rest[name] = min(rest[name], rest.get(name.partition(":")[0], 0))
    slots = max((description.slots or 0) - gone["cpu" if attempt.slots_are_cpus else billed], 0)
    resources = encode_resources({name: Fraction(amount, UNIT) for name, amount in rest.items()})
    return attempt._replace(description=description._replace(slots=slots, resources=resources))


def _share_id(hold: State, index: int, number: int) -> str:
    return f"{hold.allocation_id}/reclaimed/{index}.{number}"


def _first_showings(shares: Shares) -> list[int]:
    """For the first share, the second and so on, the earliest snapshot that showed it gone."""
    showings: list[int] = []
    for at, number in sorted((at, number) for number, at in shares.first_shown.items()):
        showings += [at] * (number - len(showings))
    return showings


def _last_pod_ends(
    shares: Shares, hold: State, end: Ending | None, fates: list[tuple[str, int]]
) -> list[int]:
    """When the pods that no other took the place of succeeded, the latest first.

    A Job may run many pods in turn in each place, so only the last to be alive count.
    """
    times: dict[str, dict[str, int]] = {"alive": {}, "succeeded": {}, "failed": {}}
    for name, at in fates:
        what, pod_set, pod = json.loads(name)
        if shares.name in ("", pod_set):
            times[what][pod] = at
    alive = {pod: at for pod, at in times["alive"].items() if pod not in times["failed"]}
    lives = sorted(
        (at, pod not in times["succeeded"])
        for pod, at in (alive | times["succeeded"]).items()
        if at >= hold.start and (end is None or at <= end.at)
    )
    return [at for at, ran_on in reversed(lives[-shares.pods :]) if not ran_on]


def _ended(ending: Ending, share: Allocation) -> Allocation:
    end = max(ending.at, share.start or 0)
    if ending.reported:
        return share._replace(end=end, ending=REPORTED)
    return share._replace(end=end, seen=end, ending=UNTIMED)
