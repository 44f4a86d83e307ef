"""The summary says when an import lowered stored usage, or changed who pays."""

import pytest

from accounting import LedgerError
from accounting.importers import loader
from support.books import at


def job(id="a", hours=10, **fields):
    """A row of 2 slots and 4 GPUs from midnight. It is open if it has no hours."""
    row = {"allocation_id": id, "username": "ada", "project": "bio", "slots": 2, "gpu": 4}
    row |= {"start_time": "2024-03-01 00:00", "end_time": hours and f"2024-03-01 {hours:02}:00"}
    return row | fields


def alarms(done):
    return [warning for warning in done.warnings if warning.startswith("Stored usage")]


@pytest.mark.parametrize("options", [{}, {"replace": True}, {"dry_run": True}], ids=str)
def test_an_earlier_end_is_reported_with_the_hours_that_it_takes_off(bring, options):
    bring([job(hours=None), job("b")], as_of=at("12:00"))
    assert alarms(bring([job(hours=9), job("b")], **options)) == [
        "Stored usage went down by 6 slot-hours, 12 gpu-hours, in 1 allocation: a."
    ]


def test_growth_elsewhere_does_not_hide_a_loss(bring):
    bring([job(), job("b")])
    assert alarms(bring([job(slots=100, gpu=1), job("b", hours=20)], replace=True)) == [
        "Stored usage went down by 30 gpu-hours, in 1 allocation: a."
    ]


def test_a_new_payer_is_reported(bring):
    bring([job(hours=None)], as_of=at("05:00"))
    done = bring([job(username="bo", project="phys")])
    assert done.warnings == (
        "Stored usage changed its payer: 10 slot-hours, 20 gpu-hours, in 1 allocation: "
        "a (user ada -> bo, project bio -> phys).",
    )


def test_the_allocations_that_lost_most_are_named_and_the_rest_counted(bring):
    bring([job(str(number), hours=23) for number in range(1, 23)])
    [alarm] = alarms(bring([job(str(n), hours=n) for n in range(1, 23)], replace=True))
    assert f"by {2 * sum(range(23))} slot-hours" in alarm
    assert alarm.endswith("in 22 allocations: 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 12 more.")


def test_growth_reruns_and_older_files_raise_no_alarm(bring):
    files = [([job(hours=None)], "02:00"), ([job(hours=None)], "05:00"), ([job()], "12:00")]
    for rows, moment in (*files, *files, files[0]):
        assert bring(rows, as_of=at(moment)).warnings == ()


def test_only_what_the_whole_file_changed_counts(bring, monkeypatch):
    monkeypatch.setattr(loader, "_BATCH", 1)
    bring([job("old", hours=None)], as_of=at("05:00"))
    rows = [job("new", hours=None), job("old", hours=None), job("new"), job("old")]
    assert alarms(bring(rows, as_of=at("20:00"))) == []


def test_a_recorded_hold_counts_up_to_its_heartbeat(books, bring):
    recorder = books.start("00:00", "jsonl")
    recorder.allocated("a", username="ada", project="bio", slots=2, resources={"gpu": 4})
    books.set("12:00")
    recorder.heartbeat()
    assert "by 4 slot-hours, 8 gpu-hours" in alarms(bring([job()]))[0]


def test_a_file_that_breaks_off_still_tells_what_it_lowered(bring):
    head = "allocation_id,slots,start_time,elapsed\n"
    bring(head + "a,1,2024-03-01,7200\n")
    with pytest.raises(LedgerError, match=r"characters long.*went down by 1 slot-hours"):
        bring(head + "a,1,2024-03-01,3600\n" + "x" * 2_000_000, replace=True)


def kubernetes_object(kind, uid, **parts):
    metadata = {"uid": uid, "name": uid, "creationTimestamp": "2024-03-01T00:00:00Z"}
    version = "v1" if kind == "Pod" else "kueue.x-k8s.io/v1beta2"
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **parts}


def running_pod(uid):
    spec = {"nodeName": "n1", "containers": [{"resources": {"requests": {"cpu": "1"}}}]}
    return kubernetes_object("Pod", uid, spec=spec, status={"phase": "Running"})


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_removal_is_reported_and_a_pod_that_vanishes_loses_nothing(bring, dry_run):
    def snapshot(moment, *items, **options):
        listed = {"apiVersion": "v1", "kind": "List", "items": items}
        return bring(listed, as_of=at(moment), **options)

    snapshot("03:00", running_pod("claimed"), running_pod("gone"))
    assert alarms(snapshot("04:00", running_pod("claimed"))) == []
    workload = kubernetes_object("Workload", "w")
    workload["metadata"]["ownerReferences"] = [{"uid": "claimed"}]
    assert alarms(snapshot("05:00", workload, dry_run=dry_run)) == [
        "Stored usage went down by 4 slot-hours, 4 cpu-hours, in 1 allocation: claimed (removed)."
    ]


def accounts(*names):
    times = "2024-03-01T00:00:00|2024-03-01T00:00:00|2024-03-01T10:00:00"
    rows = (f"{n}|ada|{name}|COMPLETED|{times}|cpu={n}\n" for n, name in enumerate(names, 1))
    return "JobID|User|Account|State|Submit|Start|End|AllocTRES\n" + "".join(rows)


def test_files_that_disagree_about_who_pays_get_a_warning_that_names_replace(books, bring):
    bring(accounts("phys", "bio"))
    [warning] = [text for text in bring(accounts("bio", "phys")).warnings if "who pays" in text]
    assert ("2 (1@1709251200, 2@1709251200)" in warning, "replace=True" in warning) == (True, True)
    assert "who pays" not in " ".join(bring(accounts("bio", "phys"), replace=True).warnings)
    used = books.used("2024-03-01", "2024-03-01", "project", "resource = 'cpu'")
    assert used == {"bio": 36_000, "phys": 72_000}
    assert bring(accounts("bio", "phys")).warnings == ()
