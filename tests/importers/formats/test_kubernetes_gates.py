"""Pods behind scheduling gates, in snapshots and in saved watches."""

import json

import pytest

from support.books import at
from support.kube_objects import gated, in_any_order, listed, pod

APPROVAL, KUEUES = "example.org/approval", "kueue.x-k8s.io/admission"
VOLCANOS = "scheduling.volcano.sh/queue-allocation-gate"


@pytest.fixture
def books(sqlite_books):
    return sqlite_books


def on_the_day(moment):
    return at(f"2026-03-10 {moment}")


def watch(*objects):
    return "".join(json.dumps({"type": "MODIFIED", "object": one}) + "\n" for one in objects)


def blocks(books):
    """What blocked each pod that was blocked, and until when."""
    rows = books.sql("SELECT * FROM allocations WHERE blocked_by IS NOT NULL")
    return {row.allocation_id: (row.blocked_by, row.eligible_time) for row in rows}


def test_only_a_gate_that_is_not_a_queues_own_blocks_a_pod(books, bring):
    pods = [
        gated("approval", APPROVAL),
        gated("both", KUEUES, APPROVAL),
        gated("kueue", KUEUES, "kueue.x-k8s.io/topology"),
        gated("volcano", VOLCANOS),
        gated("lifted"),
    ]
    bring(listed(*pods), as_of=on_the_day("09:00"))
    assert blocks(books) == {"approval": ("gate", None), "both": ("gate", None)}
    snapshot = books.ledger.now(at=on_the_day("09:00"))
    assert (snapshot.blocked, snapshot.pending) == (2, 3)


def test_snapshots_unblock_a_pod_as_of_the_last_that_showed_its_gate(books, bring):
    snapshots = {
        "08:10": [gated("p", APPROVAL)],
        "08:20": [gated("p", APPROVAL)],
        "08:40": [pod("p", start="08:35")],
    }
    in_any_order(books, bring, snapshots)
    assert blocks(books) == {"p": ("gate", on_the_day("08:20"))}
    assert books.ledger.waits(from_eligible=True)[0].wait_seconds == 15 * 60
    assert books.ledger.waits()[0].wait_seconds == 35 * 60


def test_a_saved_watch_dates_a_lifting_by_the_events_before_it(books, bring):
    of_kueue = {"annotations": {"kueue.x-k8s.io/role-hash": "1"}}
    events = watch(
        gated("p", APPROVAL),
        gated("kueue", KUEUES, **of_kueue),
        gated("volcano", VOLCANOS, annotations={VOLCANOS: "true"}),
        pod("bystander", start="08:30"),
        gated("p"),
        gated("kueue", **of_kueue),
        gated("volcano", annotations={VOLCANOS: "true"}),
        pod("p", start="08:45"),
    )
    for _ in range(2):
        bring(events, as_of=on_the_day("09:00"))
        assert blocks(books) == {"p": ("gate", on_the_day("08:30"))}
    assert books.stats("p")["QUEUED"] == (on_the_day("08:00"), on_the_day("08:45"), "granted")


def test_a_pod_that_vanishes_behind_its_gate_never_waited_for_the_cluster(books, bring):
    bring(listed(gated("p", APPROVAL), pod("other")), as_of=on_the_day("08:10"))
    bring(listed(pod("other")), as_of=on_the_day("08:20"))
    assert books.ledger.waits()[0].abandoned == 1
    assert books.ledger.waits(from_eligible=True)[0].abandoned == 0
