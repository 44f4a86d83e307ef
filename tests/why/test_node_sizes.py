"""A pod runs on one node, so it can be too large for a cluster that has room in all."""

import pytest

from support.books import at
from support.kube_objects import listed, node, pod, stamp, workload

GPU = "nvidia.com/gpu"


def machine(name, created="07:00", cordoned=False, **allocatable):
    metadata = {"name": name, "creationTimestamp": stamp(created)}
    status = {"allocatable": allocatable}
    return node() | {"metadata": metadata, "spec": {"unschedulable": cordoned}, "status": status}


def waiting(**requests):
    big = pod("big", requests={GPU: "0"} | requests) | {"status": {"phase": "Pending"}}
    del big["spec"]["nodeName"]
    return big


def later_pod():
    return pod("small", start="08:30", requests={GPU: "0"}, creationTimestamp=stamp("08:30"))


NODES = machine("wide", cpu="16", memory="8Gi"), machine("deep", cpu="4", memory="64Gi")
CORDONED = machine("huge", cordoned=True, cpu="64", memory="64Gi")


@pytest.mark.parametrize(
    ("requests", "verdict", "words"),
    [
        ({"cpu": "18"}, "too-large", "18 `cpu`, of which no node has more than 16"),
        ({"cpu": "8", "memory": "32Gi"}, "too-large", "no one node has all of that"),
        ({GPU: "1"}, "too-large", "1 `gpu`, of which no node has more than 0"),
        ({"cpu": "30"}, "too-large", "has 20 in all"),
        ({"cpu": "16", "memory": "8Gi"}, "overtaken", "there was room"),
        ({"example.com/hint": "50"}, "overtaken", "there was room"),
    ],
)
def test_a_pod_is_held_against_each_node(books, bring, requests, verdict, words):
    snapshot = listed(*NODES, CORDONED, waiting(**requests), later_pod())
    bring(snapshot, as_of=at("2026-03-10 09:00"))
    found = books.ledger.why("big")
    assert (found.verdict, found.facts["fits_a_node"]) == (verdict, verdict != "too-large")
    assert found.facts["most_on_a_node"]["cpu"] == 16
    assert words in found.markdown


def test_a_workload_may_span_nodes(books, bring):
    snapshot = listed(*NODES, workload(0, None, count=18))
    bring(snapshot, as_of=at("2026-03-10 09:00"))
    found = books.ledger.why("w")
    assert (found.verdict, found.facts["fits_a_node"]) == ("room", None)


@pytest.mark.parametrize("newest_first", [False, True])
def test_only_the_nodes_of_the_moment_count(books, bring, newest_first):
    big, larger = waiting(cpu="18"), machine("larger", created="10:00", cpu="32")
    snapshots = [("09:00", NODES), ("11:00", (*NODES, larger)), ("12:00", NODES)]
    for moment, nodes in sorted(snapshots, reverse=newest_first):
        bring(listed(*nodes, big), as_of=at(f"2026-03-10 {moment}"))
    moments = "09:30", "10:30", "12:00"
    verdicts = [
        books.ledger.why("big", at=at(f"2026-03-10 {moment}")).verdict for moment in moments
    ]
    assert verdicts == ["too-large", "room", "too-large"]
    assert books.ledger.why("big").facts["room_seconds"] == pytest.approx(3600)
