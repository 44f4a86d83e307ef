"""Saved watches, composed here. Those of a real kubectl are in `tests/collectors`."""

import json
from itertools import permutations

import pytest

from accounting import InputError
from accounting.model.amounts import MAX_RESOURCES
from support.books import at
from support.kube_objects import (
    DAY,
    condition,
    hours,
    listed,
    node,
    outcomes,
    pod,
    stamp,
    workload,
)

FORMS = ["events", "objects"]


def on_the_day(moment):
    return at(f"2026-03-10 {moment}")


def watch(*objects, form="events"):
    """What kubectl prints as these versions come. One that is marked `gone` is a deletion."""
    printed = []
    for api_object in objects:
        api_object = dict(api_object)
        event_type = "DELETED" if api_object.pop("gone", False) else "MODIFIED"
        if form == "events":
            printed.append(json.dumps({"type": event_type, "object": api_object}))
        else:
            printed.append(json.dumps(api_object, indent=4))
    return "\n".join(printed) + "\n"


def written(api_object, moment, version=None):
    """The object as it is after a write at this time. By default, the time gives the version."""
    version = version or int(moment.replace(":", ""))
    metadata = {"resourceVersion": str(version), "managedFields": [{"time": stamp(moment)}]}
    return api_object | {"metadata": api_object["metadata"] | metadata}


def deleted(api_object, moment, grace=0):
    metadata = {"deletionTimestamp": stamp(moment), "deletionGracePeriodSeconds": grace}
    return api_object | {"metadata": api_object["metadata"] | metadata, "gone": grace == 0}


def pending(uid):
    waiting = pod(uid) | {"status": {"phase": "Pending"}}
    del waiting["spec"]["nodeName"]
    return waiting


def sizes(books):
    """Each hold's CPUs, start, end and outcome."""
    rows = books.sql("SELECT * FROM allocations ORDER BY allocation_id")
    return {
        row.allocation_id: (
            row.slots,
            f"{row.start_time:%H:%M}",
            row.end_time and f"{row.end_time:%H:%M}",
            row.outcome,
        )
        for row in rows
    }


@pytest.mark.parametrize("form", FORMS)
def test_each_pod_counts_to_its_end_its_deletion_or_the_end_of_the_watch(books, bring, form):
    victim = pod("victim")
    victim["status"]["conditions"] += [
        condition("DisruptionTarget", "09:00", reason="PreemptionByScheduler")
    ]
    text = watch(
        pod("stays"),
        pod("victim"),
        pod("done"),
        pod("forced"),
        pending("withdrawn"),
        pod("done", end="08:30"),
        deleted(pod("done", end="08:30"), "08:45"),
        deleted(victim, "09:05", grace=300),
        deleted(victim, "09:01"),
        deleted(pending("withdrawn"), "09:30"),
        deleted(pod("forced"), "10:00"),
        deleted(pod("stays"), "12:00", grace=7200),
        form=form,
    )
    for _ in range(2):
        done = bring(text)
        assert (done.format, done.rejected, done.warnings) == ("kubernetes", 0, ())
        assert outcomes(books) == {
            "stays": None,
            "victim": "preempted",
            "done": "succeeded",
            "forced": "deleted",
            "withdrawn": "deleted",
        }
        assert books.used(*DAY)["cpu"] == (120 + 61 + 30 + 120) * 60
    assert books.one("SELECT waits, abandoned_seconds FROM queue_daily") == (4, 90 * 60)
    bring(text, as_of=on_the_day("11:00"))
    assert books.used(*DAY)["cpu"] == (180 + 61 + 30 + 120) * 60


@pytest.mark.parametrize("form", FORMS)
def test_a_pod_that_fails_at_no_known_time_does_not_count_to_the_end_of_the_watch(
    books, bring, form
):
    evicted = pod("p")
    evicted["status"]["phase"] = "Failed"
    evicted["status"]["conditions"] += [condition("Ready", "08:30", "False")]
    bring(watch(pod("p"), evicted, form=form), as_of=on_the_day("20:00"))
    assert hours(books)["cpu"] == 0.5


def test_a_deletion_with_no_time_ends_at_the_newest_time_before_it(books, bring):
    other = workload(0, "09:00")
    other["metadata"] |= {"uid": "other", "name": "other"}
    bring(watch(workload(), other, workload() | {"gone": True}), as_of=on_the_day("12:00"))
    assert (outcomes(books), hours(books)["cpu"]) == ({"w/0": "deleted", "other/0": None}, 1 + 3)


def test_a_watch_closes_nothing_by_leaving_it_out(books, bring):
    bring(listed(pod("unwatched")), as_of=on_the_day("09:00"))
    bring(watch(pod("p"), pod("p", end="10:00")))
    assert outcomes(books) == {"unwatched": None, "p": "succeeded"}


RESIZES = [
    written(pod("p"), "08:00"),
    written(pod("p", cpu="4"), "09:00"),
    written(pod("p", cpu="4"), "09:30"),
    written(pod("p"), "10:00"),
]
RESIZED = {
    "p": (1, "08:00", "09:00", "resized"),
    "p/resized/1": (4, "09:00", "10:00", "resized"),
}


@pytest.mark.parametrize(
    ("last_snapshot", "last_size"),
    [
        (pod("p", end="12:00"), (1, "10:00", "12:00", "succeeded")),
        (pod("another"), (1, "10:00", "10:00", "lost")),
    ],
    ids=["ended", "vanished"],
)
def test_resizes_and_snapshots_agree_in_any_order(books, bring, last_snapshot, last_size):
    files = [
        (watch(*RESIZES[:2]), None),
        (watch(*RESIZES[2:]), None),
        (listed(pod("p", cpu="4"), node(product="T4")), on_the_day("09:15")),
        (listed(last_snapshot), on_the_day("13:00")),
    ]
    orders = list(permutations(files))
    for order in orders if books.is_sqlite else orders[::5]:
        books.reset()
        for content, as_of in order:
            bring(content, as_of=as_of)
        found = sizes(books)
        found.pop("another", None)
        assert found == RESIZED | {"p/resized/2": last_size}


def test_a_resize_adds_no_wait_and_no_warning(books, bring):
    bring(watch(RESIZES[0]), as_of=on_the_day("08:30"))
    done = bring(watch(*RESIZES), as_of=on_the_day("11:00"))
    assert done.warnings == ()
    assert hours(books) == {"slots": 6, "cpu": 6, "gpu": 3}
    assert books.one("SELECT waits FROM queue_daily") == 1
    assert [attempt.allocation_id for attempt in books.ledger.show("p")] == list(sizes(books))
    assert books.ledger.why("p").subject == "p"


def test_a_resize_leaves_slots_of_another_resource_alone(books, bring):
    bring(watch(*RESIZES), as_of=on_the_day("11:00"), slots="gpu")
    assert hours(books) == {"slots": 3, "cpu": 6, "gpu": 3}


def test_a_dry_run_of_resizes_stores_nothing(books, bring):
    bring(watch(*RESIZES[:2]))
    before = books.records()
    assert bring(watch(*RESIZES[2:]), dry_run=True).warnings == ()
    assert books.records() == before


def test_a_resize_with_no_time_of_its_own_gets_a_warning(books, bring):
    text = watch(pod("p"), pod("other", start="09:00"), pod("p", cpu="4"), form="objects")
    [warning] = bring(text).warnings
    assert "--show-managed-fields" in warning
    assert sizes(books)["p/resized/1"] == (4, "09:00", None, None)


def test_a_workload_stands_for_every_size_of_its_pod(books, bring):
    owned = [written(pod("p", cpu=cpu, owner="job"), f"0{cpu}:00") for cpu in "89"]
    bring(watch(*owned))
    assert len(outcomes(books)) == 2
    bring(workload())
    assert outcomes(books) == {"w/0": None}


@pytest.mark.parametrize(
    ("asked", "held", "reason", "billed"),
    [("4", "1", "Deferred", 4), ("4", "1", "Infeasible", 1), ("1", "4", None, 4)],
)
def test_during_a_resize_a_pod_holds_what_the_scheduler_reserves(
    books, bring, asked, held, reason, billed
):
    resizing = pod("p", cpu=asked)
    resizing["spec"]["containers"][0]["name"] = "main"
    status = {"name": "main", "resources": {"requests": {"cpu": held}}}
    resizing["status"]["containerStatuses"] = [status]
    if reason:
        resizing["status"]["conditions"] += [condition("PodResizePending", "08:00", reason=reason)]
    bring(listed(resizing), as_of=on_the_day("09:00"))
    assert hours(books)["cpu"] == billed


def machine(name, created="08:00", cordoned=False):
    metadata = {"name": name, "uid": name, "creationTimestamp": stamp(created)}
    spec, status = {"unschedulable": cordoned}, {"allocatable": {"cpu": "8"}}
    return node() | {"metadata": metadata, "spec": spec, "status": status}


def offered_cpus(books, *moments):
    """The capacity that stands at each of these times."""
    offers = books.sql("SELECT since_us, slots_nano FROM accounting_capacity ORDER BY since_us")
    found = []
    for moment in moments:
        time = on_the_day(moment).timestamp() * 1e6
        *_, last = [None, *(slots / 1e9 for since, slots in offers if since <= time)]
        found.append(last)
    return found


def test_the_capacity_follows_a_watch_of_nodes_and_a_later_snapshot_leaves_it(books, bring):
    text = watch(
        machine("a", "07:00"),
        machine("b"),
        written(machine("a", "07:00", cordoned=True), "09:00"),
        written(machine("c", "10:00"), "10:00"),
        written(machine("a", "07:00"), "11:00"),
        deleted(machine("b"), "12:00"),
    )
    moments = "07:30", "08:30", "09:30", "10:30", "11:30", "12:30"
    bring(text)
    assert offered_cpus(books, *moments) == [None, 16, 8, 16, 24, 16]
    snapshot = listed(machine("a", "07:00"), machine("c", "10:00"), machine("d", "09:10"))
    bring(snapshot, as_of=on_the_day("13:00"))
    assert offered_cpus(books, *moments, "13:00") == [None, 16, 8, 16, 24, 16, 24]


def test_a_snapshot_of_cordoned_nodes_offers_none_and_not_an_unknown_amount(books, bring):
    bring(listed(machine("a"), machine("b", cordoned=True)), as_of=on_the_day("09:00"))
    bring(listed(machine("a", cordoned=True)), as_of=on_the_day("10:00"))
    assert offered_cpus(books, "08:30", "09:30", "10:30") == [8, 8, 0]


def test_nodes_with_too_many_resources_between_them_get_a_warning(books, bring):
    nodes = [
        machine(name)
        | {"status": {"allocatable": {f"{name}/{n}": "1" for n in range(MAX_RESOURCES)}}}
        for name in "ab"
    ]
    done = bring(listed(*nodes, pod("p")))
    assert (done.new, "Capacity was left out" in done.warnings[0]) == (1, True)


def test_a_watch_that_is_cut_short_is_loaded_up_to_the_cut(books, bring):
    versions = pod("a", end="09:00"), pod("b"), pod("b", end="10:00")
    with pytest.raises(InputError, match=r"cut short.*rows before that \(2\)"):
        bring(watch(*versions, form="objects")[:-30])
    assert outcomes(books) == {"a": "succeeded", "b": None}
    books.reset()
    rejections = []
    bring(watch(*versions)[:-30], on_reject=rejections.append)
    assert outcomes(books) == {"a": "succeeded", "b": None}
    assert [(row.line, "cut short" in row.reason) for row in rejections] == [(3, True)]


def test_a_bookmark_is_passed_over_and_an_error_is_reported(books, bring):
    bookmark = {"type": "BOOKMARK", "object": {"kind": "Pod", "apiVersion": "v1", "metadata": {}}}
    error = {"type": "ERROR", "object": {"kind": "Status", "message": "too old resource version"}}
    rejections = []
    text = watch(pod("p")) + "\n".join(map(json.dumps, [bookmark, error]))
    assert bring(text, on_reject=rejections.append).new == 1
    [rejection] = rejections
    assert "may have missed changes: too old resource version" in rejection.reason
