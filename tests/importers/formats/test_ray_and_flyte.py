"""Ray's tasks and Flyte's actions, both the samples in the formats' notes and our own."""

import json
import sys
from itertools import permutations
from types import SimpleNamespace

import pytest

import export_flyte
from accounting import InputError
from support.books import at, shared

RAY_AS_OF, RAY_DAY = at("2026-12-25 07:26:51"), ("2026-12-25", "2026-12-25")
FLYTE_AS_OF, FLYTE_DAYS = at("2026-03-03 01:00"), ("2026-03-02", "2026-03-03")


def sample(name):
    return shared(f"formats/samples/{name}")


def all_attempts(books):
    task_ids = books.sql("SELECT DISTINCT task_id FROM allocations")
    return [attempt for (task_id,) in task_ids for attempt in books.ledger.show(task_id)]


def seconds_held(attempts):
    steps = [step for attempt in attempts for step in attempt.steps]
    return sum(step.seconds for step in steps if step.event_type == "ALLOCATED")


def named(attempts, *names):
    return [attempt for attempt in attempts if attempt.name in names]


@pytest.mark.parametrize("name", ["ray-tasks.json", "ray-tasks-api.json"])
def test_rays_sample_tasks_give_the_notes_figures(books, bring, name):
    done = bring(sample(name), as_of=RAY_AS_OF)
    assert (done.format, done.new) == ("ray", 21)
    assert books.used(*RAY_DAY) == pytest.approx(
        {"slots": 50.6375, "cpu": 50.6375, "gpu": 15.6085, "memory": 1.56475, "license": 6.259}
    )
    queue = "SELECT waits, wait_seconds, abandoned, abandoned_seconds FROM queue_daily"
    assert books.one(queue) == pytest.approx((14, 23.869, 1, 1.499))
    attempts = all_attempts(books)
    assert seconds_held(attempts) == pytest.approx(68.514)
    [pipeline] = named(attempts, "pipeline")
    assert [shard.parent_id for shard in named(attempts, "shard")] == [pipeline.task_id] * 4
    assert len({attempt.task_id for attempt in named(attempts, "flaky")}) == 1
    assert all(attempt.nodes for attempt in named(attempts, "Model.__init__", "shard"))
    assert bring(sample(name), as_of=RAY_AS_OF).unchanged == 21


def test_live_actors_stay_open_whichever_file_comes_first(books, bring):
    for names in permutations(["tasks", "actors", "nodes"]):
        books.reset()
        for name in names:
            bring(sample(f"ray-{name}.json"), as_of=RAY_AS_OF)
        used = books.used(*RAY_DAY)
        assert (seconds_held(all_attempts(books)), used["cpu"], used["gpu"]) == pytest.approx(
            (96.799, 58.1865, 30.7065)
        )
    offered = "SELECT resources FROM accounting_capacity ORDER BY since_us DESC LIMIT 1"
    assert json.loads(books.one(offered)).items() >= {"cpu": 4, "gpu": 2, "license": 1}.items()


def test_ray_exports_that_lack_detail_or_rows(bring):
    row = {"task_id": "ab", "attempt_number": 0, "func_or_class_name": "f", "state": "FINISHED"}
    with pytest.raises(InputError, match="--detail"):
        bring([row])
    with pytest.raises(InputError, match="date_order="):
        bring([row | {"start_time_ms": "01/03/2024 10:00:00"}])
    assert bring("No resource in the cluster\n").new == 0
    rows = [row | {"task_id": str(n), "start_time_ms": 1_709_287_200_000} for n in range(100)]
    assert "--limit" in bring(rows).warnings[0]


def test_flytes_sample_actions_give_the_notes_figures(books, bring):
    done = bring(sample("flyte-actions.jsonl"), as_of=FLYTE_AS_OF)
    assert (done.format, done.new, done.skipped) == ("flyte", 13, 3)
    assert "resources are unknown, and which bill nothing: 2" in "".join(done.warnings)
    names = "resource IN ('cpu', 'memory', 'gpu')"
    for by, expected in {
        "username": {
            "ada@example.com": (22650, 73050, 8400),
            "bo@example.com": (35360, 114585.857, 3300),
        },
        "date": {FLYTE_DAYS[0]: (15400, 44720.334, 4800), FLYTE_DAYS[1]: (42610, 142915.523, 6900)},
    }.items():
        assert books.used(*FLYTE_DAYS, f"{by}, resource", names) == pytest.approx(
            {
                (key, name): n
                for key, own in expected.items()
                for name, n in zip(("cpu", "memory", "gpu"), own, strict=True)
            }
        )
    queue = "SELECT date, sum(waits), sum(wait_seconds) FROM queue_daily GROUP BY 1 ORDER BY 1"
    assert books.sql(queue) == [(FLYTE_DAYS[0], 9, 960.5), (FLYTE_DAYS[1], 1, 800)]
    assert seconds_held(all_attempts(books)) == 10_500 + 7900 + 600
    assert books.one("SELECT count(*) FROM allocations WHERE resources IS NULL") == 2
    shard = "SELECT parent_id FROM allocations WHERE task_id LIKE '%/shard0'"
    assert books.one(shard) == "acme/vision/production/r-train/a0"


def test_the_flyte_export_gives_every_action_of_changed_and_of_running_runs(monkeypatch, capsys):
    """The stand-in has the SDK's calls, and its silent limit."""

    def runs(updated_at=None, in_phase=None, limit=100):
        numbers = range(149, 152) if in_phase == ("running",) else range(150 * bool(updated_at))
        return [SimpleNamespace(name=f"r{n}") for n in numbers][:limit]

    remote = SimpleNamespace(
        TimeFilter=lambda after: after == at("2026-03-01 00:00"),
        Run=SimpleNamespace(listall=runs),
        Action=SimpleNamespace(
            listall=lambda for_run_name: [SimpleNamespace(action_id=for_run_name)]
        ),
        ActionDetails=SimpleNamespace(
            get_details=lambda id: SimpleNamespace(to_dict=lambda: {"id": id})
        ),
    )
    configured = {}
    monkeypatch.setitem(sys.modules, "flyte", SimpleNamespace(init_from_config=configured.update))
    monkeypatch.setitem(sys.modules, "flyte.remote", remote)
    monkeypatch.setattr(sys, "argv", ["export", "vision", "production", "2026-03-01"])
    export_flyte.main()
    assert configured == {"project": "vision", "domain": "production"}
    assert capsys.readouterr().out.splitlines() == [f'{{"id": "r{n}"}}' for n in range(152)]


def test_a_placement_groups_resources_count_once(books, bring):
    group = "ab" * 18
    asked = {f"CPU_group_{group}": 0.5, f"CPU_group_0_{group}": 0.5, f"bundle_group_{group}": 0.001}
    times = {"start_time_ms": 1709287200_000, "end_time_ms": 1709287210_000, "state": "FINISHED"}
    task = {"task_id": "t", "func_or_class_name": "f", "required_resources": asked, **times}
    bring(json.dumps([task]))
    assert books.used("2024-03-01", "2024-03-01") == {"slots": 5, "cpu": 5}


DAY = "2024-03-01", "2024-03-01"


def hours(books):
    return {name: seconds / 3600 for name, seconds in books.used(*DAY).items()}


def ms(moment):
    """A time such as "08:30" in Unix milliseconds, as Ray's Python API gives it."""
    return None if moment is None else int(at(moment).timestamp()) * 1000


def task(name, asked="08:00", start="08:00", end=None, **more):
    return {
        "task_id": name,
        "attempt_number": 0,
        "func_or_class_name": name,
        "type": "NORMAL_TASK",
        "state": "FINISHED" if end else "RUNNING",
        "node_id": "n1",
        "required_resources": {"CPU": 2.0, "GPU": 1.0},
        "events": [{"state": "PENDING_NODE_ASSIGNMENT", "created_ms": ms(asked)}],
        "start_time_ms": ms(start),
        "end_time_ms": ms(end),
    } | more


def actor_rows(call_end):
    """An actor that is made at 08:00, and called at 08:30."""
    return [
        task("init", end="08:01", type="ACTOR_CREATION_TASK", actor_id="a", node_id=None),
        task("call", start="08:30", end=call_end, type="ACTOR_TASK", actor_id="a"),
    ]


def actor(state, node="n1"):
    return {"actor_id": "a", "class_name": "Model", "state": state, "node_id": node}


def ray_node(name, died=None):
    return {
        "node_id": name,
        "is_head_node": False,
        "state": "DEAD" if died else "ALIVE",
        "resources_total": {"CPU": 8.0, "memory": "2.000 GiB", "node:10.0.0.1": 1.0},
        "start_time_ms": ms("07:00"),
        "end_time_ms": ms(died) or 0,
    }


def reply(rows, **counts):
    """The rows, wrapped as in a reply of the dashboard."""
    sizes = dict.fromkeys(("total", "num_after_truncation", "num_filtered"), len(rows))
    return {"result": True, "msg": "", "data": {"result": sizes | {"result": rows} | counts}}


def in_any_order(books, bring, files, as_of="12:00"):
    """Import the files in every order, and check that each gives the same records."""
    results = []
    for order in permutations(files):
        books.reset()
        for rows in (*order, order[0]):
            bring(rows, as_of=at(as_of))
        results.append(books.records())
    assert all(result == results[0] for result in results)


def test_a_ray_task_waits_for_a_node_and_each_try_is_an_allocation(books, bring):
    failed = {"state": "FAILED", "error_type": "TASK_CANCELLED"}
    done = bring(
        [
            task("flaky", start="08:30", end="09:00", state="FAILED", error_type="WORKER_DIED"),
            task("flaky", "09:00", "09:00", "10:00", attempt_number=1, parent_task_id="main"),
            task("big", start=None, end="08:10", **failed),
            task("blocked", start=None, state="PENDING_ARGS_AVAIL", events=[]),
        ]
    )
    assert (done.new, done.skipped) == (3, 1)
    assert hours(books) == {"slots": 3, "cpu": 3, "gpu": 1.5}
    assert books.one("SELECT waits, wait_seconds, abandoned_seconds FROM queue_daily") == (
        2,
        1800,
        600,
    )
    assert books.sql("SELECT allocation_id, parent_id, outcome FROM allocations ORDER BY 1") == [
        ("big/0", None, "cancelled"),
        ("flaky/0", None, "worker_died"),
        ("flaky/1", "main", "finished"),
    ]


@pytest.mark.parametrize(("state", "held"), [("ALIVE", 4), ("DEAD", 1)])
def test_an_actor_holds_until_its_last_sign_of_life(books, bring, state, held):
    in_any_order(books, bring, [actor_rows("09:00"), [actor(state)]])
    assert hours(books)["gpu"] == held


def test_replace_corrects_the_zone_of_rays_actors(books, bring):
    rows = actor_rows("09:00")
    for row, (start, end) in zip(rows, [("08:00", "08:01"), ("08:30", "09:00")], strict=True):
        local = {"start_time_ms": f"2024-03-01 {start}:00", "end_time_ms": f"2024-03-01 {end}:00"}
        row.update(local, events=[])
    bring(rows)
    bring(rows, timezone="Europe/Oslo", replace=True)
    assert books.stats("init/0")["ALLOCATED"][:2] == (at("07:00"), at("08:00"))


def test_the_dashboards_replies_read_like_the_commands_lists(books, bring):
    for rows in actor_rows("09:00"), [actor("ALIVE")], [ray_node("n1")], []:
        done = bring(reply(rows), as_of=at("12:00"))
        assert (done.format, done.rejected, done.warnings) == ("ray", 0, ())
    assert hours(books)["gpu"] == 4
    assert json.loads(books.one("SELECT resources FROM accounting_capacity")) == {
        "cpu": 8,
        "memory": 2,
    }


@pytest.mark.parametrize(
    ("counts", "warning"),
    [
        ({"total": 8}, "truncated from its reply: 7"),
        ({"total": 5, "num_after_truncation": 5, "num_filtered": 5}, "truncated from its reply: 4"),
        ({"partial_failure_warning": "2 nodes did not answer"}, "2 nodes did not answer"),
    ],
)
def test_a_reply_that_lacks_rows_gets_a_warning(bring, counts, warning):
    [message] = bring(reply([task("t")], **counts)).warnings
    assert warning in message


def test_a_filtered_reply_lacks_nothing(bring):
    rows = [task(str(number)) for number in range(100)]
    assert bring(reply(rows, total=500, num_after_truncation=500)).warnings == ()


def test_a_reply_that_is_an_error_is_rejected_in_rays_words(bring):
    rejected = []
    bring({"result": False, "msg": "GCS is down", "data": {}}, on_reject=rejected.append)
    assert "GCS is down" in rejected[0].reason


def test_a_task_ends_with_its_node_whichever_file_comes_first(books, bring):
    tasks = [task("stuck"), task("late", end="09:30"), task("elsewhere", node_id="n2")]
    in_any_order(books, bring, [tasks, [ray_node("n1", died="09:00"), ray_node("n2")]])
    bring([task("stuck", node_id=None)], as_of=at("20:00"))
    assert books.sql("SELECT task_id, end_time, outcome FROM allocations ORDER BY 1") == [
        ("elsewhere", None, None),
        ("late", at("09:30"), "finished"),
        ("stuck", at("09:00"), "node_died"),
    ]
    assert hours(books)["gpu"] == 4 + 1.5 + 1


@pytest.mark.parametrize(("now_on", "held"), [("n1", 1), ("n2", 4)])
def test_an_actor_ends_with_its_node_unless_it_lives_on_another(books, bring, now_on, held):
    files = actor_rows(None), [actor("ALIVE", now_on)], [ray_node("n1", died="09:00")]
    in_any_order(books, bring, files)
    assert hours(books)["gpu"] == held
    assert books.stats("call/0")["ALLOCATED"][1] == at("09:00")


def test_a_node_that_died_at_an_unknown_time_ends_its_tasks_when_first_found_dead(books, bring):
    for moment in "10:00", "12:00":
        bring([task("stuck")], as_of=at(moment))
        done = bring([ray_node("n1") | {"state": "DEAD"}], as_of=at(moment))
    assert "no end time" in done.warnings[0]
    assert "only if as_of says when" in done.warnings[0]
    assert hours(books)["gpu"] == 2


def attempt(number=1, **phases):
    """An attempt that began each phase at the given time. It is in the last of them."""
    steps = [
        {"phase": f"ACTION_PHASE_{phase.upper()}", "startTime": at(moment).isoformat()}
        for phase, moment in phases.items()
    ]
    last = steps[-1]
    ended = {"endTime": last["startTime"]} if phases.keys() & {"succeeded", "failed"} else {}
    return steps[0] | {"attempt": number, "phase": last["phase"], "phaseTransitions": steps} | ended


def asking(**amounts):
    entries = [{"name": name.upper(), "value": str(value)} for name, value in amounts.items()]
    return {"container": {"resources": {"requests": entries}}}


def action(template, *attempts, name="a0", **metadata):
    """An action's details. By default it is queued at 08:00, and holds from 08:30 to 10:00."""
    usual = attempt(queued="08:00", initializing="08:30", running="09:00", succeeded="10:00")
    attempts = list(attempts or [usual])
    status = {key: attempts[-1][key] for key in ("phase", "endTime") if key in attempts[-1]}
    return {
        "id": {"run": {"project": "vision", "domain": "dev", "name": "r"}, "name": name},
        "metadata": {"actionType": "ACTION_TYPE_TASK", **metadata},
        "status": status | {"startTime": attempts[0]["startTime"]},
        "task": {"taskTemplate": template},
        "attempts": attempts,
    }


def accelerator(**fields):
    return {"extendedResources": {"gpuAccelerator": fields}}


def pod_template(requests, metadata=None, **spec):
    containers = [{"name": "primary", "resources": {"requests": requests}}]
    return {"k8sPod": {"metadata": metadata, "podSpec": {"containers": containers, **spec}}}


def test_a_child_action_is_billed_to_its_runs_user_and_a_trace_is_not(books, bring):
    done = bring(
        [
            action(asking(cpu="500m"), name="child", parent="a0"),
            action(asking(cpu=9), name="trace", parent="a0", actionType="ACTION_TYPE_TRACE"),
            action(asking(cpu=1), executedBy={"user": {"spec": {"email": "ada@example.com"}}}),
        ]
    )
    assert (done.format, done.new, done.skipped) == ("flyte", 2, 1)
    assert books.used(*DAY, "username", "resource = 'cpu'") == {"ada@example.com": 1.5 * 5400}
    assert books.one("SELECT waits, wait_seconds FROM queue_daily") == (2, 3600)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (asking(gpu=2) | accelerator(device="T4"), {"gpu": 2, "gpu:t4": 2}),
        (
            asking(gpu=4)
            | accelerator(device="v5p", partitionSize="2x2", deviceClass="GOOGLE_TPU"),
            {"tpu": 4, "tpu:v5p": 4},
        ),
        (asking(gpu=1) | accelerator(device="v5p", device_class=1), {"tpu": 1, "tpu:v5p": 1}),
        (
            asking(gpu=1) | accelerator(device="a100", partitionSize="1g.5gb"),
            {"mig": 1, "mig:1g.5gb": 1},
        ),
        (asking(gpu=1) | accelerator(deviceClass="AMAZON_NEURON"), {"aws.amazon.com/neuron": 1}),
        (pod_template({"gpu": "8"}) | accelerator(device="h100"), {"gpu": 8, "gpu:h100": 8}),
        (
            pod_template({"nvidia.com/gpu": "1"}, nodeSelector={"nvidia.com/gpu.product": "L4"}),
            {"gpu": 1, "gpu:l4": 1},
        ),
        (pod_template({}, {"annotations": {"gpu-fraction": "0.25"}}), {"gpu": 0.25}),
    ],
)
def test_an_actions_accelerator_has_the_name_that_it_has_on_a_pod(books, bring, template, expected):
    assert bring([action(template)]).warnings == ()
    assert books.ledger.show("vision/dev/r/a0")[0].resources == expected


def test_a_slice_that_was_stored_as_a_gpu_is_not_billed_twice(books, bring):
    bring([action(asking(gpu=1) | accelerator(device="a100"))])
    bring([action(asking(gpu=1) | accelerator(device="a100", partitionSize="1g.5gb"))])
    assert hours(books) == {"mig": 1.5, "mig:1g.5gb": 1.5}


def test_a_clustered_task_holds_all_its_replicas_once_it_runs(books, bring):
    bring([action(asking(cpu=2, gpu=8) | {"type": "clustered-task", "custom": {"replicas": 4.0}})])
    assert hours(books) == {"slots": 8, "cpu": 8, "gpu": 32}
    assert books.one("SELECT wait_seconds FROM queue_daily") == 3600


def test_a_pod_templates_kueue_queue_is_the_pool(books, bring):
    bring([action(pod_template({"cpu": "1"}, {"labels": {"kueue.x-k8s.io/queue-name": "gold"}}))])
    assert books.one("SELECT resource_pool FROM allocations") == "gold"


@pytest.mark.parametrize(
    ("template", "warning"),
    [
        (pod_template({"cpu": "1"}, resourceClaims=[{"name": "gpu"}]), "resourceClaims"),
        (pod_template({"cpu": "1"}, {"annotations": {"gpu-memory": "2000"}}), "unknown size"),
        (asking(cpu=1) | accelerator(device="t4"), "accelerator but no number"),
        (asking(cpu=1) | {"type": "ray"}, "further pods"),
    ],
)
def test_what_an_action_holds_uncounted_gets_a_warning(bring, template, warning):
    [message] = bring([action(template)]).warnings
    assert warning in message


def test_unknown_resources_are_shown_as_unknown(books, bring):
    bring([action({}, name="tidy"), action(asking(cpu=1))])
    unknown, known = (books.ledger.show(f"vision/dev/r/{name}")[0].notes for name in ("tidy", "a0"))
    assert "resources are unknown" in " ".join(unknown)
    assert "unknown" not in " ".join(known)


def test_flytes_details_replace_the_short_form_in_either_order(books, bring):
    details = action(asking(cpu=2))
    short = {key: details[key] for key in ("id", "metadata", "status")}
    in_any_order(books, bring, [[details], [short]])
    assert hours(books)["cpu"] == 3


def test_short_forms_give_no_wait(books, bring):
    queued, done = action({}, attempt(queued="08:00")), action({})
    in_any_order(books, bring, [[row | {"attempts": []}] for row in (queued, done)])
    assert books.stats("vision/dev/r/a0/1").keys() == {"ALLOCATED"}


def test_only_the_last_attempt_ends_with_its_action(books, bring):
    left_open = attempt(queued="08:00", running="08:00")
    bring(
        [
            action(
                asking(gpu=1),
                left_open,
                attempt(2, queued="09:00", running="10:00", failed="12:00"),
            )
        ]
    )
    assert hours(books)["gpu"] == 1 + 2


def test_an_action_that_turns_out_to_be_cached_does_not_wait_for_ever(books, bring):
    queued, hit = action({}, attempt(queued="08:00")), action({})
    hit["status"]["cacheStatus"] = "CACHE_HIT"
    assert bring([queued]).new == 1
    for later in (hit, queued):
        bring([later])
        assert books.sql("SELECT * FROM allocations") == []
