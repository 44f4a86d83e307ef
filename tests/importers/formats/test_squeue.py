"""The Slurm controller's JSON, alone and beside the completion log and sacct."""

import json
import tracemalloc
from collections import deque
from itertools import permutations
from types import SimpleNamespace

import pytest

from accounting.errors import InputError
from accounting.importers.formats import squeue
from support.batch_logs import on_both_databases, sqlite_unless_asked
from support.books import ROOT, at, ids, shared
from support.slurm_controller import (
    LENGTH,
    exported,
    id_of,
    listed,
    listing,
    logged,
    pending,
    resources,
    rows,
    running,
    unix,
    used,
    wrapped,
)

SAMPLES = ROOT / "tests" / "samples"
BO, CY = running(1, user_name="bo"), running(2, user_name="cy")


books = sqlite_unless_asked


def outcomes(books):
    return {id: row.outcome for id, row in rows(books).items()}


def test_the_reported_reply_gives_its_cpu_seconds(books, bring):
    done = bring(shared("faults/files/slurm-squeue-json/jobs.json"))
    assert (done.format, done.rejected, done.warnings) == ("squeue", 0, ())
    assert books.used("2026-03-02", "2026-03-02")["cpu"] == 14400


def test_the_sample_gives_its_totals(books, bring):
    done = bring(SAMPLES / "squeue.txt")
    assert (done.rejected, done.as_of) == (0, at("12:00"))
    # In hours: 4 ended, 8 running, 2 suspended, 6 resumed, 8 in an array, 16 in parts, 2 resized.
    assert (used(books)["cpu"], used(books)["gpu"]) == (46 * 3600, 4 * 3600)


def test_real_listings_and_their_log_give_the_run_times_that_scontrol_showed(books, bring):
    bring(SAMPLES / "slurm-22.05-squeue-late.json")
    bring(SAMPLES / "slurm-22.05-jobcomp.log", source="tiny", timezone="Europe/Berlin")
    bring(SAMPLES / "slurm-22.05-squeue-early.json")
    by_scontrol = 2 * (2 + 2 + 1 + 3 + 5 + 4 * 6) + 4 * (5 + 12)
    requeued_run, resized = 2 * 4, 4 * 4 + 2 * 12
    assert books.used("2026-12-31", "2026-12-31")["cpu"] == by_scontrol + requeued_run + resized
    assert None not in outcomes(books).values()


def in_23_02(job):
    """Times and the state are plain, and other numbers are wrapped."""
    plain = {key: job[key] for key in job if key.endswith("_time") or key == "job_state"}
    return wrapped(job) | plain


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"meta": {}, "errors": [], "jobs": [listed(array_task_id=2**32 - 2)]}),
        json.dumps({"jobs": [in_23_02(listed())]}, indent=2),
        json.dumps(listing("12:00", listed())),
        json.dumps([wrapped(listed())], indent=2),
        json.dumps(wrapped(listed())),
    ],
    ids=["22.05", "23.02", "23.11", "a bare list", "a bare job"],
)
def test_every_spelling_gives_the_same_allocation(books, bring, text):
    done = bring(text)
    row = rows(books)[id_of(7)]
    assert (done.format, done.warnings, row.source, row.username) == ("squeue", (), "c1", "ada")
    assert (row.request_time, row.start_time) == (at("09:00"), at("10:00"))
    assert (row.end_time, row.outcome, row.time_limit_seconds) == (
        at("11:00:30"),
        "completed",
        7200,
    )
    assert resources(row) == {"cpu": 4, "memory": 8, "node": 1}


def test_expected_times_are_not_counted(books, bring):
    bring(listing("10:30", running(1), pending(2, start="10:30", end="12:30")))
    assert used(books)["cpu"] == 4 * 1800
    assert (rows(books)[id_of(1)].end_time, rows(books)[id_of(2)].start_time) == (None, None)


def test_an_old_listing_reaches_its_last_event_unless_its_time_is_given(books, bring):
    reply = {"jobs": [running(1), pending(2, submit="10:15")]}
    assert "does not say when it was made" in bring(reply).warnings[0]
    assert used(books)["cpu"] == 4 * 900
    assert bring(reply, as_of=at("10:30")).warnings == ()
    assert used(books)["cpu"] == 4 * 1800


def test_each_reply_in_a_file_has_its_own_time(books, bring):
    replies = [listing("10:30", running(1)), listing("10:00"), listing("10:10", running(2))]
    bring("\n".join(map(json.dumps, replies)))
    assert used(books)["cpu"] == 4 * (1800 + 600)


@pytest.mark.parametrize(
    ("state", "changed", "end", "running_seconds"),
    [
        ("SUSPENDED", "10:20", "12:00", 600),
        ("RUNNING", "10:40", "12:30", 600 + 1200),
        ("COMPLETED", "10:40", "11:00", 600 + 1200),
    ],
)
def test_suspension_comes_off_the_cpus_alone(books, bring, state, changed, end, running_seconds):
    job = listed(state=state, end=end, pre_sus_time=600, suspend_time=unix(changed))
    bring(listing("11:00", job))
    assert (used(books)["cpu"], used(books)["memory"]) == (4 * running_seconds, 8 * 3600)


@pytest.mark.parametrize(
    ("state", "has_started", "has_ended", "outcome"),
    [
        ("CONFIGURING", True, False, None),
        (["RUNNING", "CONFIGURING"], True, False, None),
        ("REQUEUE_HOLD", False, False, None),
        (["PENDING", "SPECIAL_EXIT"], False, False, None),
        ("COMPLETING", True, True, None),
        (["COMPLETING", "TIMEOUT"], True, True, "timeout"),
    ],
)
def test_a_flag_does_not_change_how_far_a_job_has_come(
    books, bring, state, has_started, has_ended, outcome
):
    bring({"jobs": [listed(state=state)]}, as_of=at("11:01"))
    row = rows(books)[id_of(7)]
    assert (bool(row.start_time), bool(row.end_time)) == (has_started, has_ended)
    assert row.outcome == outcome


def test_a_completing_job_keeps_the_nodes_that_it_has_left(books, bring):
    bring(listing("10:30", running(nodes="n[1-2]")))
    bring(listing("11:01", listed(state=["COMPLETED", "COMPLETING"], nodes="n2")))
    assert rows(books)[id_of(7)].nodes == '["n1","n2"]'


def test_a_job_cancelled_in_the_queue_has_no_hold(books, bring):
    job = listed(state="CANCELLED", start="09:30", end="09:30", nodes="", tres_alloc_str="cpu=9")
    bring(listing("10:00", job))
    row = rows(books)[id_of(7)]
    assert (row.start_time, row.slots, row.outcome) == (None, 4, "cancelled")


@pytest.mark.parametrize("between", ["COMPLETING", ["PENDING", "COMPLETING"]])
def test_a_requeue_ends_the_run_before_it_at_its_last_sighting(books, bring, between):
    bring(listing("10:10", running()))
    bring(listing("10:15", listed(state=between, start="10:15", end="12:15", restart_cnt=1)))
    bring(listing("10:20", pending(submit="10:16", restart_cnt=1)))
    assert outcomes(books) == {id_of(7): "lost", id_of(7, "10:16"): None}
    assert used(books)["cpu"] == 4 * 600
    bring(logged(end="10:14", JobState="PENDING"))
    assert (outcomes(books)[id_of(7)], used(books)["cpu"]) == ("requeued", 4 * 840)


def test_a_resized_job_is_never_counted_twice(books, bring):
    def resized(cpus, moment, **changes):
        return running(tres_alloc_str=f"cpu={cpus}", resize_time=unix(moment), **changes)

    bring(listing("10:05", running(tres_alloc_str="cpu=8")))
    bring(listing("10:20", resized(4, "10:10")))
    done = bring(listing("11:01", resized(2, "10:30", state="COMPLETED", end="11:00")))
    assert "only as far as another file shows it" in done.warnings[0]
    assert list(outcomes(books).values()) == ["resizing", "lost", "completed"]
    assert used(books)["cpu"] == 8 * 300 + 4 * 600 + 2 * 1800


def test_an_array_s_pending_tasks_wait_singly_until_they_run_or_are_cancelled(books, bring):
    array = {"array_job_id": 20, "state_reason": "JobArrayTaskLimit"}
    bring(listing("09:10", pending(20, **array, array_task_string="0-6:2%1")))
    task = running(21, array_job_id=20, array_task_id=0)
    bring(listing("10:10", task, pending(20, **array, array_task_string="2,4%1")))
    expected = {id_of(f"20_{number}"): None for number in (0, 2, 4)} | {id_of("20_6"): "lost"}
    assert outcomes(books) == expected
    cancelled = pending(20, **array, state="CANCELLED", start="10:15", end="10:15")
    bring(listing("10:20", task, cancelled))
    assert outcomes(books) == expected | {id_of("20_2"): "lost", id_of("20_4"): "lost"}


def test_each_part_of_a_heterogeneous_job_has_its_own_amounts(books, bring):
    second = listed(31, het_job_id=30, het_job_offset=1, tres_alloc_str="cpu=16")
    bring(listing("12:00", listed(30, het_job_id=30, het_job_offset=0), second))
    parts = {id: (row.parent_id, row.slots) for id, row in rows(books).items()}
    assert parts == {id_of("30+0"): ("30", 4), id_of("30+1"): ("30", 16)}


@pytest.mark.parametrize(
    ("changes", "eligible", "blocker"),
    [
        ({}, "09:00", None),
        ({"state_reason": "Dependency"}, None, "dependency"),
        ({"state_reason": "None", "dependency": "afterok:4(unfulfilled)"}, None, "dependency"),
        ({"state_reason": "JobHeldUser", "eligible_time": 0}, None, "hold"),
        ({"state_reason": "JobArrayTaskLimit", "eligible_time": 0}, None, "limit"),
        ({"state_reason": "BeginTime", "eligible_time": unix("18:00")}, "18:00", "delay"),
    ],
)
def test_a_pending_job_says_what_blocks_it(books, bring, changes, eligible, blocker):
    bring(listing("10:00", pending(**changes)))
    row = rows(books)[id_of(7)]
    assert (row.eligible_time, row.blocked_by) == (eligible and at(eligible), blocker)


def test_a_job_that_has_started_keeps_what_blocked_it(books, bring):
    bring(listing("10:30", running(eligible_time=unix("09:45"))))
    bring(listing("09:30", pending(state_reason="Dependency", eligible_time=0)))
    row = rows(books)[id_of(7)]
    assert (row.eligible_time, row.blocked_by) == (at("09:45"), "dependency")


@pytest.mark.parametrize(
    ("changes", "gpus"),
    [
        ({"tres_alloc_str": "cpu=4,gres/gpu=1", "gres_detail": ["gpu:t4:1(IDX:0)"]}, {"gpu": 1}),
        (
            {"gres_detail": ["gpu:h100:2(IDX:0,2),gpu:h200:0(IDX:)", "gpu:1g.5gb:1(IDX:3),mps:9"]},
            {"gpu": 3, "gpu:h100": 2, "gpu:1g.5gb": 1},
        ),
        ({"gres_detail": ["gpu:(null):2(IDX:0-1)", "gpu(CNT:3)"]}, {"gpu": 5}),
        ({"tres_per_job": "gres/gpu:2080:3"}, {"gpu": 3, "gpu:2080": 3}),
        ({"tres_per_node": "gres:gpu:t4", "node_count": 2}, {"gpu": 2, "gpu:t4": 2}),
        ({"tres_per_task": "cpu=2,gres/gpu=2", "tasks": 3}, {"gpu": 6}),
        ({"tres_per_socket": "gres/gpu:2", "sockets_per_node": 2}, {"gpu": 4}),
        ({"tres_per_node": "gres/gpumem:8"}, {}),
    ],
)
def test_gpus_come_from_tres_then_from_the_nodes_then_from_the_request(books, bring, changes, gpus):
    bring(listing("10:30", running(**changes)))
    held = resources(rows(books)[id_of(7)])
    assert {name: held[name] for name in held if name.startswith("gpu")} == gpus


def test_the_gpus_that_a_job_was_seen_to_hold_beat_its_request(books, bring):
    done = bring(listing("11:01", listed(tres_per_node="gres/gpu:1")))
    assert "GPUs that they asked for" in done.warnings[0]
    bring(listing("10:30", running(tres_per_node="gres/gpu:1", gres_detail=["gpu:4(IDX:0-3)"])))
    assert used(books)["gpu"] == 4 * LENGTH


@pytest.mark.parametrize("step", [1, -1])
def test_a_job_that_a_full_listing_lacks_ends_at_its_last_sighting(books, bring, step):
    for reply in [listing("10:30", running(), pending(8)), listing("11:30", BO, CY)][::step]:
        bring(reply)
    assert (rows(books)[id_of(7)].end_time, outcomes(books)[id_of(8)]) == (at("10:30"), "lost")
    bring(logged())
    assert (rows(books)[id_of(7)].end_time, outcomes(books)[id_of(7)]) == (
        at("11:00:30"),
        "completed",
    )


@pytest.mark.parametrize(
    "later",
    [
        listing("11:30", BO),
        listing("11:30"),
        listing("11:30", BO, CY, command=["squeue", "--json", "-p"]),
        listing("11:30", BO, CY, errors=[{"description": "timed out"}]),
        listing("11:30", BO, CY, running(3, state="ODD")),
        listing("11:30", BO | {"cluster": "c2"}, CY | {"cluster": "c2"}),
        [BO, CY],
    ],
    ids=["one user", "empty", "filtered", "an error", "a rejection", "elsewhere", "no reply"],
)
def test_a_listing_that_may_be_partial_ends_nothing(books, bring, later):
    bring(listing("10:30", running()))
    bring(later, as_of=at("11:30"))
    assert outcomes(books)[id_of(7)] is None


def test_a_listing_that_is_cut_short_ends_nothing(books, bring):
    bring(listing("10:30", running()))
    text = json.dumps({"meta": {"slurm": {}}, "jobs": [BO, CY, running()]}, indent=1)
    with pytest.raises(InputError, match="cut short"):
        bring(text[:-200], as_of=at("11:30"))
    assert outcomes(books) == dict.fromkeys([id_of(1), id_of(2), id_of(7)])


@on_both_databases
def test_a_job_from_all_three_sources_is_one_allocation_and_sacct_wins(books, bring):
    files = [
        logged(Tres="cpu=4,mem=1G"),
        listing("11:01", listed()),
        exported(ElapsedRaw=3000, AllocTRES="cpu=4,mem=16G"),
    ]
    for order in permutations(files):
        books.reset()
        for content in (listing("09:30", pending()), *order):
            bring(content)
        totals = used(books)
        assert ids(books) == {id_of(7)}
        assert (totals["cpu"], totals["memory"]) == (4 * 3000, 16 * LENGTH)


@pytest.mark.parametrize("seen", [listing("10:30", running()), listing("11:01", listed())])
def test_what_a_listing_shows_held_beats_the_log_s_request(books, bring, seen):
    bring(seen)
    bring(logged(Tres="cpu=4,mem=1G") + logged(8, end="13:00", Tres="cpu=4"))
    assert used(books)["memory"] == 8 * LENGTH


@pytest.mark.parametrize("step", [1, -1])
def test_a_revoked_copy_is_no_allocation(books, bring, step):
    revoked = pending(state=["PENDING", "REVOKED"])
    for reply in [listing("09:10", pending()), listing("09:20", revoked)][::step]:
        bring(reply)
    assert ids(books) == set()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"state": "ODD"}, "job_state is 'ODD'"),
        ({"job_id": None}, "job_id is missing"),
        ({"start_time": "soon"}, "start_time is 'soon'"),
        ({"end_time": 5}, "end_time is 5"),
        ({"state": "RUNNING", "start": None}, "has no start_time"),
        ({"array_job_id": 7, "array_task_string": "0-999999999"}, "over 100,000 tasks"),
    ],
)
def test_a_bad_job_is_rejected_with_its_cause_and_the_others_load(books, bring, changes, reason):
    told = []
    bring(listing("12:00", listed(**changes), listed(8)), on_reject=told.append)
    assert [reason in row.reason for row in told] == [True]
    assert ids(books) == {id_of(8)}


def test_a_bad_limit_or_eligibility_costs_no_usage(books, bring):
    done = bring(listing("12:00", listed(time_limit=10**12), listed(8, eligible_time="soon")))
    assert (len(done.warnings), used(books)["cpu"]) == (2, 2 * 4 * LENGTH)


def test_a_job_with_only_a_uid_gets_its_user_from_the_log(books, bring):
    done = bring({"jobs": [listed(user_name=None, user_id=1000)]})
    assert "no user_name" in done.warnings[0]
    bring(logged())
    assert rows(books)[id_of(7)].username == "ada"


def test_errors_in_place_of_jobs_are_refused_and_an_empty_queue_is_not(bring):
    assert bring(listing("10:00")).warnings == ()
    error = {"errors": [{"description": "Unable to query jobs"}], "meta": {}}
    with pytest.raises(InputError, match="Unable to query jobs"):
        bring(listing("10:00", **error))
    with pytest.raises(InputError, match="Unable to query jobs"):
        bring(error, format="squeue")


def test_sacct_s_json_and_tables_are_left_to_their_readers(bring):
    times = {"submission": unix("09:00"), "start": unix("10:00"), "end": unix("11:00")}
    from_sacct = {"jobs": [{"job_id": 1, "name": '"job_state": 1', "time": times}]}
    assert bring(from_sacct).format == "sacct"
    with pytest.raises(InputError, match="sacct's JSON"):
        bring(from_sacct, format="squeue")
    row = {"job_id": 1, "job_state": "done", "submit_time": 1, "start_time": 2, "end_time": 3}
    assert not squeue.recognises([json.dumps(row)], SimpleNamespace(mapping={}))


def test_a_large_listing_is_streamed():
    job = json.dumps(listed(comment="x" * 100_000))

    class Lines:
        def __iter__(self):
            yield '{"jobs": [\n'
            yield from (job + ",\n" for _ in range(150))
            yield job + "]}\n"

    context = SimpleNamespace(options=SimpleNamespace(as_of=None), is_plausible=bool, as_of=0)
    tracemalloc.start()
    try:
        [last] = deque(squeue.read(Lines(), context), maxlen=1)
        _now, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (last.line, peak < 5_000_000) == (152, True)
