"""Kueue's Workloads: their attempts, their amounts, and the pods that they stand for."""

import random

import pytest

from support.books import at
from support.kube_objects import (
    condition,
    hours,
    in_any_order,
    listed,
    outcomes,
    pod,
    stamp,
    workload,
)

HOUR = 3600
LIMIT = "DeactivatedDueToMaximumExecutionTimeExceeded"


def test_an_evicted_workload_ends_by_the_growth_of_its_past_time(books, bring):
    in_any_order(
        books, bring, {"09:00": [workload(0, "08:10")], "11:00": [workload(3600, "10:00")]}
    )
    assert books.sql("SELECT request_time, start_time, end_time FROM allocations ORDER BY 2") == [
        tuple(at(f"2026-03-10 {moment}") if moment else None for moment in times)
        for times in (("08:00", "08:10", "09:10"), ("09:10", "10:00", None))
    ]


def test_an_attempt_that_was_admitted_unseen_is_left_out(books, bring):
    waiting, last = workload(600, "08:20"), workload(1200, "08:50")
    requeued = {"type": "Requeued", "status": "True", "lastTransitionTime": stamp("08:20")}
    waiting["status"]["conditions"] = [requeued]
    last["status"]["conditions"].append(requeued)
    in_any_order(
        books, bring, {"08:15": [workload(0, "08:10")], "08:25": [waiting], "09:00": [last]}
    )
    assert outcomes(books) == {"w/0": "evicted", "w/1200": None}
    assert books.stats("w/0")["ALLOCATED"][1] == at("2026-03-10 08:20")


def test_a_nested_owners_pods_count_once_though_they_are_in_another_file(books, bring):
    nested = pod("p")
    nested["metadata"]["labels"]["kueue.x-k8s.io/podset"] = "main"
    in_any_order(books, bring, {"09:00": [workload(0, "08:00")], "09:01": [nested]})
    assert outcomes(books) == {"w/0": None}


def readmitted(past, start, requeued, *more):
    return workload(past, start, condition("Requeued", requeued), *more)


def deactivated(past, moment):
    """A Workload that ran out of time. Kueue leaves only its last hold in the counter."""
    conditions = [
        condition("Admitted", moment, "False"),
        condition("Evicted", moment, reason=LIMIT),
        condition("Requeued", moment, "False"),
    ]
    return workload(past, None, *conditions, spec={"active": False})


def holds(books):
    """The start and the end of each hold, in order."""
    rows = books.sql(
        "SELECT start_time, end_time FROM allocations WHERE start_time IS NOT NULL ORDER BY 1, 2"
    )
    return [(f"{start:%H:%M}", f"{end:%H:%M}" if end else None) for start, end in rows]


@pytest.mark.parametrize(
    ("last_hours", "end"),
    [(1, "12:00"), (2, "13:00"), (3, "14:00")],
    ids=["falls", "same", "grows"],
)
def test_a_cleared_counter_shortens_no_attempt(books, bring, last_hours, end):
    snapshots = {
        "09:30": [workload(0, "08:00")],
        "11:30": [readmitted(2 * HOUR, "11:00", requeued="10:00")],
        "15:00": [deactivated(last_hours * HOUR, end)],
    }
    in_any_order(books, bring, snapshots)
    assert holds(books) == [("08:00", "10:00"), ("11:00", end)]
    assert books.one("SELECT sum(wait_seconds) FROM queue_daily") == HOUR


def test_a_counter_that_was_cleared_in_an_unseen_attempt_ends_nothing(books, bring):
    last = deactivated(3 * HOUR, "14:00")
    in_any_order(books, bring, {"09:30": [workload(0, "08:00")], "15:00": [last]})
    assert holds(books) == [("08:00", "09:30")]
    assert "10,800" in bring(listed(last), as_of=at("2026-03-10 15:00")).warnings[0]


def test_a_counter_that_falls_with_no_time_ends_a_hold_at_its_last_sighting(books, bring):
    snapshots = {
        "09:30": [workload(0, "08:00")],
        "11:30": [readmitted(2 * HOUR, "11:00", requeued="10:00")],
        "15:00": [workload(HOUR, None)],
    }
    in_any_order(books, bring, snapshots)
    assert holds(books) == [("08:00", "10:00"), ("11:00", "11:30")]


def test_a_counter_that_is_too_small_for_what_was_seen_shortens_nothing(books, bring):
    later = readmitted(600, "14:00", requeued="13:00")
    in_any_order(books, bring, {"10:00": [workload(0, "08:00")], "15:00": [later]})
    assert holds(books) == [("08:00", "10:00"), ("14:00", None)]


def test_a_hold_whose_counter_has_just_been_cleared_is_not_taken_for_the_first(books, bring):
    evicting = readmitted(0, "11:00", "10:00", condition("Evicted", "12:00", reason=LIMIT))
    snapshots = {
        "09:30": [workload(0, "08:00")],
        "11:30": [readmitted(2 * HOUR, "11:00", requeued="10:00")],
        "12:00": [evicting],
    }
    in_any_order(books, bring, snapshots, view=holds)
    assert holds(books) == [("08:00", "10:00"), ("11:00", None)]
    assert hours(books)["cpu"] == 3


def test_a_reactivated_workload_may_hold_again_under_the_same_counter(books, bring):
    snapshots = {
        "11:30": [readmitted(2 * HOUR, "11:00", requeued="10:00")],
        "13:30": [deactivated(2 * HOUR, "13:00")],
        "16:00": [readmitted(2 * HOUR, "15:00", requeued="14:00")],
    }
    in_any_order(books, bring, snapshots, view=holds)
    assert holds(books) == [("11:00", "13:00"), ("15:00", None)]


def simulated(chance, limit=4):
    """Simulate Kueue. Yield each hour, the Workload then, and the hours that it has held."""
    past = held = 0
    start = requeued = None
    shown = workload(0, None)
    for hour in range(8, 23):
        now = f"{hour:02}:00"
        held += start is not None
        if start is None and chance.random() < 0.7:
            start = hour
            shown = readmitted(past * HOUR, now, requeued) if requeued else workload(0, now)
        elif start is not None and past + hour - start >= limit:
            past, start, requeued = hour - start, None, now
            shown = deactivated(past * HOUR, now)
        elif start is not None and chance.random() < 0.4:
            past, start, requeued = past + hour - start, None, requeued or now
            waiting = condition("Admitted", now, "False"), condition("Requeued", requeued)
            shown = workload(past * HOUR, None, *waiting)
        yield now, shown, held


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("share_seen", [1, 0.4])
def test_snapshots_never_lower_a_total_or_pass_the_truth(books, bring, seed, share_seen):
    chance = random.Random(seed)
    snapshots = [snapshot for snapshot in simulated(chance) if chance.random() < share_seen]
    total = 0
    for now, shown, held in snapshots:
        bring(listed(shown), as_of=at(f"2026-03-10 {now}"))
        before, total = total, hours(books).get("cpu", 0)
        assert before <= total <= held
        assert total == held or share_seen < 1
    books.reset()
    for now, shown, _ in chance.sample(snapshots, len(snapshots)):
        bring(listed(shown), as_of=at(f"2026-03-10 {now}"))
    assert hours(books).get("cpu", 0) == total


def test_attempts_that_the_first_release_imported_are_continued(books, bring):
    bring(listed(workload(0, "08:00")), as_of=at("2026-03-10 09:00"))
    books.sql(
        "UPDATE accounting_memos SET topic = 'attempts of w', name = '0', value = :start "
        "WHERE topic = 'states of w'",
        start=int(at("2026-03-10 08:00").timestamp()) * 10**6,
    )
    for moment, shown in ("11:30", readmitted(2 * HOUR, "11:00", "10:00")), ("09:00", workload()):
        bring(listed(shown), as_of=at(f"2026-03-10 {moment}"))
        assert holds(books) == [("08:00", "10:00"), ("11:00", None)]


GPU = {"cpu": "4", "nvidia.com/gpu": "1"}


@pytest.mark.parametrize(
    ("quota", "more"),
    [
        ({"nvidia.com/gpu": "2"}, {}),
        ({"cpu": "8", "example.com/credits": "10"}, {"example.com/credits": 10}),
        ({"cpu": "80", "nvidia.com/gpu": "2", "memory": "2Gi"}, {"memory": 2}),
    ],
    ids=["excluded", "replaced", "multiplied"],
)
def test_quota_only_fills_in_what_the_template_lacks(books, bring, quota, more):
    flavor = {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "ResourceFlavor",
        "metadata": {"name": "small"},
        "spec": {"nodeLabels": {"nvidia.com/gpu.product": "T4"}},
    }
    assigned = {"count": 2, "resourceUsage": quota, "flavors": dict.fromkeys(quota, "small")}
    done = condition("Finished", "09:00", reason="Succeeded")
    bring(listed(flavor, workload(0, "08:00", done, count=3, requests=GPU, assigned=assigned)))
    assert hours(books) == {"slots": 8, "cpu": 8, "gpu": 2, "gpu:t4": 2} | more
    assert books.one("SELECT resource_pool, outcome FROM allocations") == ("cq", "succeeded")


def test_a_template_may_ask_for_a_share_or_claim_a_device(books, bring):
    shared = workload(count=3)
    template = shared["spec"]["podSets"][0]["template"]
    template["metadata"] = {"annotations": {"gpu-fraction": "0.5"}}
    template["spec"]["resourceClaims"] = [{"name": "nic"}]
    [warning] = bring(listed(shared), as_of=at("2026-03-10 09:00")).warnings
    assert "resourceClaims" in warning
    assert hours(books)["gpu"] == 1.5


def sweep(reclaimed, finished=None, count=3, **options):
    """A Workload of pods with one GPU each, of which some have given their share back."""
    done = [condition("Finished", finished, reason="Succeeded")] if finished else []
    return workload(0, "08:00", *done, count=count, requests=GPU, reclaimed=reclaimed, **options)


def job(*ends):
    """The pods of the Workload's Job, one for each end. `None` is one that still runs."""
    return [pod(f"p{number}", owner="job", end=end) for number, end in enumerate(ends)]


def test_a_reclaimed_share_ends_with_its_pod_in_whichever_file_that_is(books, bring):
    snapshots = {
        "08:30": [sweep(0)],
        "12:30": [sweep(2, finished="12:00")],
        "12:31": job("09:00", "10:00", "12:00"),
    }
    in_any_order(books, bring, snapshots)
    assert hours(books) == {"slots": 28, "cpu": 28, "gpu": 1 + 2 + 4}
    assert books.one("SELECT sum(waits) FROM queue_daily") == 1
    assert books.sql("SELECT DISTINCT task_id FROM allocations") == [("w",)]


def test_without_its_pod_a_share_ends_when_a_snapshot_first_showed_it(books, bring):
    snapshots = {"09:00": [sweep(1)], "10:00": [sweep(1)], "13:00": [sweep(2, finished="12:00")]}
    in_any_order(books, bring, snapshots, slots="gpu")
    assert hours(books) == {"slots": 1 + 4 + 4, "cpu": 36, "gpu": 1 + 4 + 4}


def test_pods_that_others_took_the_place_of_give_nothing_back(books, bring):
    """Five completions, two at a time: the fourth to end is the first with no successor."""
    pods = job("08:30", "09:00", "09:30", "10:00", None)
    bring(listed(sweep(1, count=2), *pods), as_of=at("2026-03-10 11:00"))
    assert hours(books)["gpu"] == 2 + 3


def test_a_pod_that_failed_and_was_replaced_gives_nothing_back(books, bring):
    first, second, replacement = job("09:00", "10:00", None)
    second["status"]["phase"] = "Failed"
    snapshots = {
        "09:30": [sweep(1, count=2), *job("09:00", None)],
        "11:00": [sweep(1, count=2), first, second, replacement],
    }
    in_any_order(books, bring, snapshots)
    assert hours(books)["gpu"] == 1 + 3


def test_a_share_ends_with_a_pod_of_its_own_set(books, bring):
    both = sweep(1, count=2)
    [main] = both["spec"]["podSets"]
    both["spec"]["podSets"].append(main | {"name": "side", "count": 1})
    pods = job("10:00", None, "09:00")
    for member, name in zip(pods, ("main", "main", "side"), strict=True):
        member["metadata"]["labels"]["kueue.x-k8s.io/podset"] = name
    bring(listed(both, *pods), as_of=at("2026-03-10 11:00"))
    assert hours(books)["gpu"] == 2 + 3 + 3


def test_pods_that_were_done_before_a_readmission_are_not_taken_off_twice(books, bring):
    again = workload(2 * HOUR, "11:00", count=3, requests=GPU, reclaimed=1, assigned={"count": 2})
    in_any_order(books, bring, {"09:00": [sweep(1)], "12:00": [again]})
    assert hours(books)["gpu"] == (1 + 2 + 2) + (1 + 1)


def test_too_many_reclaimed_pods_get_a_warning(books, bring):
    done = bring(listed(sweep(10_001, count=20_000)), as_of=at("2026-03-10 09:00"))
    assert "over 10,000 reclaimed pods" in done.warnings[0]
    assert hours(books)["gpu"] == 20_000


@pytest.mark.parametrize("dry_run", [False, True])
def test_usage_that_moves_to_reclaimed_shares_is_not_reported_as_lost(bring, dry_run):
    bring(listed(sweep(1), *job("09:00", None, None)), as_of=at("2026-03-10 12:00"))
    later = listed(sweep(2), *job("09:00", "12:02", None))
    assert bring(later, as_of=at("2026-03-10 12:05"), dry_run=dry_run).warnings == ()


def test_a_share_that_ended_before_its_last_sighting_is_reported_by_what_it_lost(bring):
    bring(listed(sweep(0)), as_of=at("2026-03-10 12:00"))
    later = listed(sweep(2), *job("09:00", "10:00", None))
    (warning,) = bring(later, as_of=at("2026-03-10 13:00")).warnings
    assert " 4 gpu-hours, in 1 allocation: w/0." in warning  # From 3 * 4 to 1 + 2 + 5.


def test_a_file_of_pods_that_a_workload_stands_for_gets_no_warning(bring):
    bring(listed(sweep(0)))
    done = bring(listed(*job(None, None, None)))
    assert (done.skipped, done.warnings) == (3, ())
