"""Ray's tasks and Flyte's actions, against the right answers in the formats' notes."""

import json
import sys
from itertools import permutations
from types import SimpleNamespace

import pytest

import export_flyte
from accounting import LedgerError
from books import at, shared

RAY_AS_OF, RAY_DAY = at("2026-12-25 07:26:51"), ("2026-12-25", "2026-12-25")
FLYTE_AS_OF, FLYTE_DAYS = at("2026-03-03 01:00"), ("2026-03-02", "2026-03-03")


def sample(name):
    return shared(f"formats/samples/{name}")


def attempts(books):
    tasks = books.sql("SELECT DISTINCT task_id FROM allocations")
    return [it for (task,) in tasks for it in books.ledger.show(task)]


def held(some):
    return sum(step.seconds for it in some for step in it.steps if step.event_type == "ALLOCATED")


@pytest.mark.parametrize("name", ["ray-tasks.json", "ray-tasks-api.json"])
def test_rays_tasks(books, bring, name):
    done = bring(sample(name), as_of=RAY_AS_OF)
    assert (done.format, done.new) == ("ray", 21)
    assert books.used(*RAY_DAY) == pytest.approx(
        {"slots": 50.6375, "cpu": 50.6375, "gpu": 15.6085, "memory": 1.56475, "license": 6.259}
    )
    queue = "SELECT waits, wait_seconds, abandoned, abandoned_seconds FROM queue_daily"
    assert books.one(queue) == pytest.approx((14, 23.869, 1, 1.499))
    found = attempts(books)
    assert held(found) == pytest.approx(68.514)
    [pipeline] = [it for it in found if it.name == "pipeline"]
    assert [it.parent_id for it in found if it.name == "shard"] == [pipeline.task_id] * 4
    assert len({it.task_id for it in found if it.name == "flaky"}) == 1
    assert all(it.nodes for it in found if it.name in ("Model.__init__", "shard"))
    assert bring(sample(name), as_of=RAY_AS_OF).unchanged == 21


def test_live_actors_stay_open_whichever_file_comes_first(books, bring):
    for names in permutations(["tasks", "actors", "nodes"]):
        books.reset()
        for name in names:
            bring(sample(f"ray-{name}.json"), as_of=RAY_AS_OF)
        used = books.used(*RAY_DAY)
        assert (held(attempts(books)), used["cpu"], used["gpu"]) == pytest.approx(
            (96.799, 58.1865, 30.7065)
        )
    offered = "SELECT resources FROM accounting_capacity ORDER BY since_us DESC LIMIT 1"
    assert json.loads(books.one(offered)).items() >= {"cpu": 4, "gpu": 2, "license": 1}.items()


def test_ray_exports_that_lack_detail_or_rows(bring):
    row = {"task_id": "ab", "attempt_number": 0, "func_or_class_name": "f", "state": "FINISHED"}
    with pytest.raises(LedgerError, match="--detail"):
        bring([row])
    assert bring("No resource in the cluster\n").new == 0
    rows = [row | {"task_id": str(n), "start_time_ms": 1_709_287_200_000} for n in range(100)]
    assert "--limit" in bring(rows).warnings[0]


def test_flytes_actions(books, bring):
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
    assert held(attempts(books)) == 10_500 + 7900 + 600
    assert books.one("SELECT count(*) FROM allocations WHERE resources IS NULL") == 2
    shard = "SELECT parent_id FROM allocations WHERE task_id LIKE '%/shard0'"
    assert books.one(shard) == "acme/vision/production/r-train/a0"


def test_flytes_details_replace_the_short_form_in_either_order(books, bring):
    lines = sample("flyte-actions.jsonl").read_text().splitlines()
    short = [
        {key: it[key] for key in ("id", "metadata", "status")} for it in map(json.loads, lines)
    ]
    bring("\n".join(lines), as_of=FLYTE_AS_OF)
    expected = books.records()
    for files in permutations(["\n".join(lines), short]):
        books.reset()
        for file in files:
            bring(file, as_of=FLYTE_AS_OF)
        assert books.records() == expected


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
    chosen = {}
    monkeypatch.setitem(sys.modules, "flyte", SimpleNamespace(init_from_config=chosen.update))
    monkeypatch.setitem(sys.modules, "flyte.remote", remote)
    monkeypatch.setattr(sys, "argv", ["export", "vision", "production", "2026-03-01"])
    export_flyte.main()
    assert chosen == {"project": "vision", "domain": "production"}
    assert capsys.readouterr().out.splitlines() == [f'{{"id": "r{n}"}}' for n in range(152)]


def test_a_placement_groups_resources_count_once(books, bring):
    group = "ab" * 18
    asked = {f"CPU_group_{group}": 0.5, f"CPU_group_0_{group}": 0.5, f"bundle_group_{group}": 0.001}
    times = {"start_time_ms": 1709287200_000, "end_time_ms": 1709287210_000, "state": "FINISHED"}
    task = {"task_id": "t", "func_or_class_name": "f", "required_resources": asked, **times}
    bring(json.dumps([task]))
    assert books.used("2024-03-01", "2024-03-01") == {"slots": 5, "cpu": 5}


def test_unknown_resources_are_shown_as_unknown(books, bring):
    books.set("2026-03-04 00:00")
    bring(shared("formats/samples/flyte-actions.jsonl"))
    run = "acme/search/development/r-index"
    unknown, known = (" ".join(books.ledger.show(f"{run}/{it}")[0].notes) for it in ("tidy", "a0"))
    assert ("resources are unknown" in unknown, "unknown" in known) == (True, False)


def test_replace_corrects_the_zone_of_rays_actors(books, bring):
    bring(sample("ray-tasks.json"), timezone="Europe/Oslo")
    expected = books.records()
    books.reset()
    bring(sample("ray-tasks.json"))
    bring(sample("ray-tasks.json"), timezone="Europe/Oslo", replace=True)
    assert books.records() == expected


def action(name):
    actions = map(json.loads, sample("flyte-actions.jsonl").read_text().splitlines())
    return next(it for it in actions if it["id"]["name"] == name)


def test_only_the_last_attempt_ends_with_its_action(books, bring):
    del (fit := action("fit"))["attempts"][0]["endTime"]
    bring([fit])
    assert books.used(*FLYTE_DAYS)["gpu"] == 8400


def test_an_action_that_turns_out_to_be_cached_does_not_wait_for_ever(books, bring):
    hit = action("shard3")
    queued = hit | {"status": {"phase": 1, "startTime": hit["status"]["startTime"]}, "attempts": []}
    assert bring([queued]).new == 1
    for later in (hit, queued):
        bring([later])
        assert books.sql("SELECT * FROM allocations") == []
