"""Snapshots of pods: the right answers in the format's notes, and pods composed here."""

import json

import pytest

from accounting import InputError
from support.books import at, shared
from support.kube_objects import (
    DAY,
    hours,
    in_any_order,
    listed,
    node,
    outcomes,
    pod,
    refused,
    stamp,
    typed,
    workload,
)

AS_OF = at("2026-03-10 12:00")
A100, L4 = "gpu:nvidia-a100-sxm4-80gb", "gpu:nvidia-l4"
NAMES = ("cpu", "memory", "gpu", A100, L4, "tpu", "mig")
PODS, WORKLOADS = "formats/samples/k8s-pods.json", "formats/samples/kueue-workloads.json"


def figures(books):
    used = books.used(*DAY)
    return books.one("SELECT count(*) FROM allocations"), *(used.get(name, 0) for name in NAMES)


def waits_and_holds(books):
    """Each allocation's user, its wait if granted, and its hold."""
    found = {}
    requested = "SELECT allocation_id FROM allocations WHERE request_time IS NOT NULL"
    for (allocation_id,) in books.sql(requested):
        attempts = books.ledger.show(allocation_id)
        shown = next(attempt for attempt in attempts if attempt.allocation_id == allocation_id)
        seconds = [step.seconds for step in shown.steps] if len(shown.steps) == 2 else []
        _, name = shown.name.split("/")
        found[name] = (shown.username, *seconds)
    return found


def test_the_sample_pods_give_the_notes_figures(books, bring):
    assert bring(shared(PODS), as_of=AS_OF).format == "kubernetes"
    assert figures(books) == pytest.approx(
        (12, 74768, 214848.567612, 27004, 14404, 12600, 3600, 1800)
    )
    assert waits_and_holds(books) == {
        "train-x7k2p": ("ana", 600, 7202),
        "init-and-sidecar": ("ana", 30, 3600),
        "crash-loop": ("ben", 0, 7200),
        "evicted": ("ben", 60, 1800),
        "rejected": ("ben",),
        "no-room": ("ben",),
        "pod-level": ("cho", 60, 1800),
        "terminating": ("cho", 60, 900),
        "gated": ("cho",),
        "pulling": ("unknown", 0, 600),
        "embed-b4n9q": ("dev", 0, 1800),
        "embed-t6w2z": ("dev", 0, 3600),
    }
    offered = json.loads(books.one("SELECT DISTINCT resources FROM accounting_capacity"))
    assert [offered[name] for name in NAMES] == [286.81, 1492, 11, 7, 4, 4, 7]


def test_the_sample_workloads_give_the_notes_figures(books, bring):
    done = bring(shared(WORKLOADS), as_of=AS_OF)
    assert figures(books) == pytest.approx((10, 57600, 201600, 27000, 19800, 7200, 0, 0))
    assert "3,600" in "".join(done.warnings)
    assert {name: found for name, found in waits_and_holds(books).items() if len(found) > 1} == {
        "job-embed-4c1d7": ("dev", 600, 3600),
        "jobset-two-sets-c3a45": ("fay", 300, 3600),
        "job-partial-6f912": ("gus", 1200, 1800),
    }
    assert books.one("SELECT username, abandoned FROM queue_daily WHERE abandoned > 0") == (
        "gus",
        1,
    )


@pytest.mark.parametrize(
    "names", [(PODS, WORKLOADS, PODS), (WORKLOADS, PODS)], ids=["pods", "workloads"]
)
def test_a_workload_stands_for_its_pods_whichever_comes_first(books, bring, names):
    """The notes' totals leave aside one reclaimed pod, which ended 1,800 s before the snapshot."""
    for name in names:
        bring(shared(name), as_of=AS_OF)
    assert figures(books) == pytest.approx(
        (20, 121568 - 2 * 1800, 373248.567612 - 8 * 1800, 48604 - 1800, 34204, 12600, 3600, 1800)
    )


def test_a_pod_that_vanishes_stops_counting_at_its_last_sighting(books, bring):
    snapshots = {
        "09:00": [pod("gone"), pod("stays"), pod("elsewhere", namespace="web")],
        "10:00": [pod("gone"), pod("stays")],
        "11:00": [pod("stays", end="10:30")],
    }
    in_any_order(books, bring, snapshots, mapping={"username": "owner"})
    assert books.sql("SELECT allocation_id, end_time, outcome FROM allocations ORDER BY 1") == [
        ("elsewhere", None, None),
        ("gone", at("2026-03-10 10:00"), "lost"),
        ("stays", at("2026-03-10 10:30"), "succeeded"),
    ]
    assert books.used(*DAY, "username", "resource = 'cpu'") == {"ada": (1 + 2 + 2.5) * 3600}


def test_a_model_outlasts_its_node_and_a_resize_is_not_followed(books, bring):
    in_any_order(
        books, bring, {"09:00": [node(product="T4"), pod("p")], "10:00": [pod("p", cpu="4")]}
    )
    assert books.used(*DAY) == dict.fromkeys(("slots", "cpu", "gpu", "gpu:t4"), 7200)


def test_joined_lists_are_each_a_snapshot_and_a_lone_pod_is_none(books, bring):
    lists = listed(pod("x"), pod("y")), listed(pod("x"), pod("z", end="20:00"))
    bring("\n".join(map(json.dumps, lists)))
    bring(pod("lone", end="21:00"))
    assert outcomes(books) == {"x": None, "y": "lost", "z": "succeeded", "lone": "succeeded"}


def test_a_list_with_queues_and_pods_shows_that_the_last_workload_is_gone(books, bring):
    queue = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue"}
    in_any_order(books, bring, {"09:00": [workload(0, "08:00")], "10:00": [queue, pod("p")]})
    assert outcomes(books) == {"w/0": "lost", "p": None}


def test_replace_corrects_a_snapshots_time(books, bring):
    for moment, replace in (("22:00", False), ("10:10", True), ("10:20", False)):
        bring(listed(pod("p")), as_of=at(f"2026-03-10 {moment}"), replace=replace)
    assert (outcomes(books), books.used(*DAY)["cpu"]) == ({"p": None}, 140 * 60)


def test_a_dry_run_knows_what_earlier_snapshots_showed(books, bring):
    owned = pod("owned")
    owned["metadata"]["annotations"] = {"kueue.x-k8s.io/workload": "w"}
    bring(listed(workload(0, "08:00"), pod("gone")), as_of=at("2026-03-10 09:00"))
    done = bring(listed(owned), as_of=at("2026-03-10 10:00"), dry_run=True)
    assert (done.new, done.skipped, done.notes[-1][-8:]) == (0, 1, "lost: 1.")
    assert outcomes(books) == {"w/0": None, "gone": None}


def test_a_mistyped_label_gets_a_warning(bring):
    assert "'ownr'" in bring(listed(pod("p")), mapping={"username": "ownr"}).warnings[0]


def test_advice_on_the_mapping_names_the_keyword_or_the_flag(books, bring, cli, tmp_path):
    path = tmp_path / "pods.json"
    path.write_text(json.dumps(listed(pod("p"))))
    with pytest.raises(InputError, match="mapping= takes username, project and resource_pool"):
        bring(path, mapping={"name": "app"})
    assert "which mapping= names" in bring(path, mapping={"username": "ownr"}).warnings[0]
    for mapping, advice in ("name=app", "--map takes"), ("username=ownr", "which --map names"):
        printed = cli("import", path, "--db", books.url, "--map", mapping)
        assert advice in printed.output + printed.messages


def test_a_pods_request_covers_sidecars_init_containers_and_overhead(books, bring):
    def container(cpu, **more):
        return {"resources": {"requests": {"cpu": cpu}}, **more}

    train = pod("p", start="08:30", end="09:30", requests={"memory": "2Gi"})
    train["spec"]["initContainers"] = [container("500m", restartPolicy="Always"), container("3")]
    train["spec"]["overhead"] = {"cpu": "250m"}
    train["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/mig-1g.5gb": "2"}
    bring(listed(train, node(product="T4")))
    assert hours(books) == {
        "slots": 3.75,
        "cpu": 3.75,
        "memory": 2,
        "gpu": 1,
        "gpu:t4": 1,
        "mig": 2,
        "mig:1g.5gb": 2,
    }
    assert books.one("SELECT waits, wait_seconds FROM queue_daily") == (1, 1800)


@pytest.mark.parametrize("kind_first", [True, False])
def test_a_typed_list_names_the_kind_of_its_items(books, bring, kind_first):
    many = [pod(f"p{number}", end="09:00") for number in range(20)]  # Past what tells the format.
    lists = typed(*many, kind_first=kind_first), typed(node(product="T4"), kind_first=kind_first)
    done = bring("".join(json.dumps(listing, indent=1) for listing in lists))
    assert (done.format, done.new, done.rejected) == ("kubernetes", 20, 0)
    assert hours(books)["gpu:t4"] == 20


def test_a_list_of_workloads_stands_for_a_list_of_pods_on_the_same_line(books, bring):
    lists = typed(pod("p", owner="job"), kind_first=False), typed(workload(0, "08:00"))
    bring("".join(map(json.dumps, lists)))
    assert outcomes(books) == {"w/0": None}


def test_a_cluster_dump_is_one_snapshot_of_the_namespaces_in_it(books, bring):
    bring(listed(pod("web", namespace="web"), pod("gone")), as_of=at("2026-03-10 09:00"))
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s", "namespace": "ml"}}
    log = f"{{broken\n{json.dumps(pod('logged'))}\nno newline"
    parts = [
        json.dumps(typed(node(heartbeat="11:00")), indent=4),
        json.dumps(typed(pod("dns", namespace="kube-system")), indent=4),
        "==== START logs for container main of pod kube-system/dns ====",
        log + "==== END logs for container main of pod kube-system/dns ====",
        json.dumps(typed(service), indent=4),
        json.dumps(typed(pod("p")), indent=4),
    ]
    done = bring("\n".join(parts))
    assert (done.rejected, done.skipped) == (0, 1)
    assert outcomes(books) == {"web": None, "gone": "lost", "dns": None, "p": None}
    assert hours(books)["cpu"] == 1 + 1 + 3 + 3


def test_joined_dumps_each_keep_their_own_time(books, bring):
    first = typed(node(heartbeat="09:00")), typed(pod("gone"), pod("stays"))
    second = typed(node(heartbeat="11:00")), typed(pod("stays"))
    bring("\n".join(map(json.dumps, first + second)))
    assert hours(books)["cpu"] == 1 + 3


def test_one_page_of_a_list_closes_nothing(books, bring):
    bring(listed(pod("on-the-next-page")), as_of=at("2026-03-10 09:00"))
    bring(typed(pod("p")) | {"metadata": {"continue": "abc"}}, as_of=at("2026-03-10 10:00"))
    assert outcomes(books) == {"on-the-next-page": None, "p": None}


HAMI_CORES, HAMI_MEMORY = "nvidia.com/gpucores", "nvidia.com/gpumem"


@pytest.mark.parametrize(
    ("annotations", "requests", "gpus"),
    [
        ({"gpu-fraction": "0.5"}, {"nvidia.com/gpu": "0"}, 0.5),
        ({"gpu-fraction": "0.75", "gpu-fraction-num-devices": "2"}, {"nvidia.com/gpu": "0"}, 1.5),
        ({"gpu-memory": "4000"}, {"nvidia.com/gpu": "0"}, 0.25),
        ({"gpu-fraction": "0.5"}, {"nvidia.com/gpu": "2"}, 2),
        ({}, {"nvidia.com/gpu": "2", HAMI_CORES: "25", HAMI_MEMORY: "8k"}, 0.5),
        ({}, {HAMI_CORES: "0", "nvidia.com/gpumem-percentage": "40"}, 0.4),
        ({}, {HAMI_MEMORY: "2k"}, 0.125),
        ({}, {HAMI_CORES: "0"}, 1),
    ],
)
def test_a_share_of_a_card_is_billed_as_that_share(books, bring, annotations, requests, gpus):
    sharer = pod("p", end="09:00", annotations=annotations, requests=requests)
    done = bring(listed(sharer, node(product="T4", memory="16000")))
    used = hours(books)
    assert (used["gpu"], used["gpu:t4"], done.warnings) == (gpus, gpus, ())


def test_each_container_has_a_share_of_its_own(books, bring):
    sharer = pod("p", end="09:00", requests={HAMI_CORES: "25"})
    sharer["spec"]["containers"] *= 2
    sharer["status"]["containerStatuses"] *= 2
    bring(listed(sharer))
    assert hours(books)["gpu"] == 0.5


def test_the_pod_that_reserves_a_shared_card_is_not_billed(books, bring):
    half = {"annotations": {"gpu-fraction": "0.5"}, "requests": {"nvidia.com/gpu": "0"}}
    reservation = pod("r", namespace="kai-resource-reservation", end="09:00")
    done = bring(listed(pod("p", end="09:00", **half), reservation))
    assert done.skipped == 1
    assert books.used(*DAY, "project", "resource = 'gpu'") == {"ml": 1800}


@pytest.mark.parametrize(
    ("annotations", "requests", "spec", "warning", "gpus"),
    [
        ({}, {}, {"resourceClaims": [{"name": "gpu"}]}, "resourceClaims", None),
        ({"gpu-memory": "4000"}, {}, {}, "card of unknown size", None),
        ({"gpu-fraction": "half"}, {}, {}, "no valid share", None),
        ({}, {"nvidia.com/gpu": "1", HAMI_MEMORY: "2k"}, {}, "billed whole cards", 1),
    ],
)
def test_a_device_that_cannot_be_counted_gets_a_warning(
    books, bring, annotations, requests, spec, warning, gpus
):
    uncounted = pod(
        "p", end="09:00", annotations=annotations, requests={"nvidia.com/gpu": "0"} | requests
    )
    uncounted["spec"] |= spec
    [message] = bring(listed(uncounted)).warnings
    assert warning in message
    assert hours(books).get("gpu") == gpus


LOST_CONTAINER = [{"state": {"terminated": {"reason": "ContainerStatusUnknown"}}}]


@pytest.mark.parametrize(
    "status",
    [
        {"startTime": stamp("08:00")},
        {"startTime": stamp("10:30")},
        {"startTime": stamp("08:00"), "containerStatuses": LOST_CONTAINER},
    ],
    ids=["wiped", "wiped and restarted", "containers unknown"],
)
@pytest.mark.parametrize(("end", "held"), [(None, 2), ("09:30", 1.5)], ids=["running", "completed"])
def test_a_pod_that_is_refused_after_a_reboot_keeps_its_hold(books, bring, status, end, held):
    in_any_order(books, bring, {"10:00": [pod("p", end=end)], "11:00": [refused("p", **status)]})
    assert hours(books)["gpu"] == held
    assert books.one("SELECT waits, abandoned FROM queue_daily") == (1, 0)


def test_a_status_that_has_lost_its_times_erases_no_wait(books, bring):
    wiped = refused("p", containerStatuses=LOST_CONTAINER)
    in_any_order(books, bring, {"10:00": [pod("p", start="09:00")], "11:00": [wiped]})
    assert hours(books)["gpu"] == 1
    assert books.one("SELECT wait_seconds FROM queue_daily") == 3600


def test_a_pod_that_was_only_ever_refused_abandoned_its_wait(books, bring):
    bring(listed(refused("p", startTime=stamp("08:10"))))
    assert hours(books) == {}
    assert books.one("SELECT abandoned, abandoned_seconds FROM queue_daily") == (1, 600)


def test_an_init_containers_end_is_not_the_end_of_a_pod_that_lost_the_others(books, bring):
    prepared = [{"state": {"terminated": {"finishedAt": stamp("08:05")}}}]
    wiped = refused("p", initContainerStatuses=prepared)
    in_any_order(books, bring, {"10:00": [pod("p")], "11:00": [wiped]})
    assert hours(books)["gpu"] == 2


@pytest.mark.parametrize("seen_before", [True, False])
def test_a_static_pod_never_queues_and_holds_from_its_creation(books, bring, seen_before):
    mirror = {"kubernetes.io/config.mirror": "abc"}
    snapshots = {"12:00": [pod("etcd", start="11:00", annotations=mirror)]}
    if seen_before:
        snapshots["10:00"] = [pod("etcd", start="08:00", annotations=mirror)]
    in_any_order(books, bring, snapshots)
    assert hours(books)["cpu"] == 4
    assert books.sql("SELECT * FROM queue_daily") == []


def test_a_file_of_nothing_but_other_kinds_gets_a_warning(bring):
    service = pod("a") | {"kind": "Service"}
    (warning,) = bring(listed(service)).warnings
    assert "Every row was skipped" in warning
    offering = node() | {"status": {"allocatable": {"cpu": "4"}}}
    assert bring(listed(service, offering)).warnings == ()
