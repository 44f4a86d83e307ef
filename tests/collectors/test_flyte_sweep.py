"""`collect flyte` with the real SDK, against a stand-in for the server on 127.0.0.1."""

# ruff: noqa: E402

import asyncio
import json
import os
import subprocess
import sys
import threading
from datetime import timedelta

import pytest

from support import installed

installed.package("flyte")

from flyteidl2.project.project_service_pb2 import PROJECT_STATE_ARCHIVED
from flyteidl2.workflow.run_definition_pb2 import ActionDetails
from google.protobuf.json_format import MessageToDict, Parse

from accounting import InputError, LedgerError, NotFoundError
from accounting.collectors.flyte.sdk import importing_sdk
from flyte_server import FlyteServer, History, NoAnswerError, RefusalError
from support.books import ROOT, at, eventually, shared
from support.flyte_actions import action, put, put_run

DAY = "2024-03-01", "2024-03-01"
ONE_HOLD = 2 * (
    3600 - 30
)  # The core-seconds of an action that is queued at 01:00 and ends at 02:00.


@pytest.fixture
def flyte_server(monkeypatch):
    """A server with no history yet. The collector's pauses between retries are cut short."""
    monkeypatch.delenv("FLYTE_API_KEY", raising=False)
    with importing_sdk():
        monkeypatch.setattr("accounting.collectors.flyte.server._RETRY_PAUSES", (0.001,) * 5)
    with FlyteServer(History()).serving() as server:
        yield server


class Sweeper:
    """Sweeps the server into the books, and keeps what the last sweep fetched and reported."""

    def __init__(self, books, server):
        self.books, self.server = books, server
        self.fault = lambda method, request: None
        self.fetched, self.failures = [], []
        server.before_call = self._before_call

    def __call__(self, moment="12:00", **options):
        self.books.set(moment)
        self.fetched, self.failures = [], []
        self.server.calls.clear()
        options.setdefault("on_reject", lambda failure: self.failures.append(failure.reason))
        return self.books.ledger.collect_flyte(endpoint=self.server.url, **options)

    def _before_call(self, method, request):
        if method == "GetActionDetails":
            self.fetched.append(f"{request.action_id.run.name}/{request.action_id.name}")
        self.fault(method, request)


@pytest.fixture
def sweep(books, flyte_server):
    return Sweeper(books, flyte_server)


def assert_same_as_an_import(books, server, tmp_path):
    """Compare with the import of a file that has all that the server has now. Empties the books."""
    collected = books.records()
    path = tmp_path / "actions.jsonl"
    rows = map(MessageToDict, server.history.all_details())
    path.write_text("\n".join(map(json.dumps, rows)))
    books.reset()
    summary = books.ledger.import_file(path, as_of=books.now)
    assert summary.new
    assert collected == books.records()
    return summary


def stored(books):
    return books.one("SELECT count(*) FROM allocations")


def refusing(code, is_target):
    """A fault: the calls that `is_target` picks get this error."""

    def fault(method, request):
        if is_target(method, request):
            raise RefusalError(code, "it broke")

    return fault


def test_the_sample_gives_the_notes_figures_and_the_importers_records(
    books, flyte_server, sweep, tmp_path
):
    *detailed, _short_form = shared("formats/samples/flyte-actions.jsonl").read_text().splitlines()
    put(flyte_server, *(Parse(line, ActionDetails(), True) for line in detailed))
    summary = sweep("2026-03-03 01:00")
    assert (summary.new, summary.skipped, summary.rejected) == (12, 3, 0)
    assert (summary.file, summary.sources) == (flyte_server.url, ("flyte",))
    used = books.used("2026-03-02", "2026-03-03", "username", "resource = 'cpu'")
    assert used == {"ada@example.com": 22_650, "bo@example.com": 35_360}
    imported = assert_same_as_an_import(books, flyte_server, tmp_path)
    assert set(summary.warnings) == set(imported.warnings)


def test_pod_templates_replicas_devices_and_nanoseconds_are_read_as_from_a_file(
    books, flyte_server, sweep, tmp_path
):
    def task(name, **template):
        return action(f"p/production/r/{name}", "01:00", "02:00", task={"taskTemplate": template})

    pod = {"containers": [{"resources": {"requests": {"cpu": 0.25, "memory": 2**31}}}]}
    labels = {"labels": {"kueue.x-k8s.io/queue-name": "batch"}}
    devices = {"resources": {"limits": [{"name": "GPU", "value": "4"}]}}
    tpu = {"gpuAccelerator": {"device": "tpu-v5", "deviceClass": "GOOGLE_TPU"}}
    precise = action("p/production/r/precise", "01:00", "02:00", user="bo")
    precise.attempts[0].end_time.nanos = 123_456_789
    put_run(flyte_server, "p/production/r")
    put(
        flyte_server,
        task("pod", k8sPod={"podSpec": pod, "metadata": labels}),
        task("replicas", type="clustered-task", custom={"replicas": 3}, container=devices),
        task("tpu", container=devices, extendedResources=tpu),
        task("unsized"),
        precise,
    )
    assert sweep().new == 6
    used = books.used(*DAY)
    assert (used["gpu"], used["tpu"], used["memory"]) == (12 * 3570, 4 * 3570, 2 * 3570)
    assert_same_as_an_import(books, flyte_server, tmp_path)


def test_the_export_script_gives_the_collectors_records(sqlite_books, flyte_server, tmp_path):
    books = sqlite_books
    put_run(flyte_server, "p/production/wide", children=120)
    for number in range(101):
        put_run(flyte_server, f"p/production/r{number}")
    Sweeper(books, flyte_server)()
    collected = books.records()

    def no_runs_are_running(method, request):
        if method == "ListRuns" and request.request.filters[0].field == "phase":
            request.project_id.name = "none"  # The stand-in has no filter on the phase.
            del request.request.filters[:]

    flyte_server.before_call = no_runs_are_running
    config = {"admin": {"endpoint": flyte_server.url, "insecure": True}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    command = [sys.executable, ROOT / "scripts/export_flyte.py", "p", "production", "2024-03-01"]
    environment = os.environ | {"DO_NOT_TRACK": "1", "HOME": str(tmp_path)}
    (tmp_path / "export").write_bytes(
        subprocess.check_output(command, cwd=tmp_path, env=environment)
    )
    books.reset()
    assert books.ledger.import_file(tmp_path / "export", as_of=books.now).new == 222
    assert books.records() == collected


@pytest.mark.parametrize(("largest_page", "listings"), [(1000, 2), (200, 1 + 6)])
def test_pages_are_as_large_as_the_server_gives(sqlite_books, flyte_server, largest_page, listings):
    put_run(flyte_server, "p/development/wide", children=1100)
    flyte_server.largest_page = largest_page
    summary = Sweeper(sqlite_books, flyte_server)(domain="development")
    assert summary.new == 1101
    assert flyte_server.calls["ListActions"] + flyte_server.calls["ListRuns"] == 1 + listings
    assert flyte_server.calls["GetActionDetails"] == 1101
    assert sqlite_books.used(*DAY, "username", "resource = 'cpu'") == {"ada": 1101 * ONE_HOLD}


def test_all_pages_of_projects_and_runs_are_swept_and_archived_projects_too(
    books, flyte_server, sweep
):
    for number in range(520):
        put_run(flyte_server, f"many/production/r{number}")
    for number in range(200):
        flyte_server.history.project_states[f"empty{number}"] = 0
    put_run(flyte_server, "last/development/r0")
    put_run(flyte_server, "old/production/r0")
    flyte_server.history.project_states["old"] = PROJECT_STATE_ARCHIVED
    progress = []
    assert sweep(on_progress=lambda *done_of: progress.append(done_of)).new == 522
    assert progress[-1] == (522, 522)
    assert books.one("SELECT count(DISTINCT project) FROM allocations") == 3


def test_no_more_calls_are_under_way_than_allowed(sqlite_books, flyte_server):
    for number in range(6):
        put_run(flyte_server, f"p/production/r{number}", children=9)
    flyte_server.delay = 0.02
    assert Sweeper(sqlite_books, flyte_server)(concurrency=3).new == 60
    assert 1 < flyte_server.most_at_once <= 3


def test_the_next_night_fetches_only_what_is_new_open_or_changed(
    books, flyte_server, sweep, tmp_path
):
    put_run(flyte_server, "p/production/done", children=5)
    put_run(flyte_server, "p/production/long", children=5)
    put(
        flyte_server,
        action("p/production/long/a0", "01:00", user="bo"),
        action("p/production/long/ends", "03:00"),
        action("p/production/long/goes-on", "03:00"),
        action("p/production/long/hit", "11:00", phase="QUEUED"),
    )
    assert sweep("12:00").new == 15

    hit = action("p/production/long/hit", "11:00", "13:00")
    hit.status.cache_status = 2
    put(flyte_server, hit, action("p/production/long/ends", "03:00", "13:00"))
    put(flyte_server, action("p/production/long/late", "14:00", "15:00"))
    put_run(flyte_server, "p/development/new", children=1, queued="16:00", ended="17:00")
    assert sweep("20:00").new == 3
    changed = ["a0", "ends", "goes-on", "hit", "late"]
    assert sorted(sweep.fetched) == [f"long/{name}" for name in changed] + ["new/a0", "new/c00000"]
    goes_on = books.ledger.show("p/production/long/goes-on")[0]
    assert goes_on.username == "bo"
    assert "p/production/long/hit/1" not in str(books.sql("SELECT allocation_id FROM allocations"))

    put(flyte_server, action("p/production/long/a0", "01:00", "21:00", user="bo"))
    put(flyte_server, action("p/production/long/goes-on", "03:00", "21:00"))
    assert sweep("22:00").updated == 2
    assert sorted(sweep.fetched) == ["long/a0", "long/goes-on"]

    assert sweep("23:00").sources == ()
    assert flyte_server.calls == {"ListProjects": 2, "ListRuns": flyte_server.calls["ListRuns"]}
    assert books.one("SELECT count(*) FROM accounting_memos WHERE topic LIKE 'flyte run%'") == 0
    assert_same_as_an_import(books, flyte_server, tmp_path)


def test_an_open_hold_is_billed_up_to_the_latest_sweep(books, flyte_server, sweep):
    put_run(flyte_server, "p/production/r", ended=None)
    for moment, hours in (("05:00", 4), ("09:00", 8)):
        sweep(moment)
        books.set("2024-03-02 01:00")
        assert books.used(*DAY)["cpu"] == 2 * (hours * 3600 - 30)


def test_an_action_that_outlives_its_run_is_followed_to_its_end(books, flyte_server, sweep):
    put_run(flyte_server, "p/production/r")
    put(flyte_server, action("p/production/r/stray", "01:00"))
    assert "although their run has ended: 1." in sweep("12:00").warnings[0]
    put(flyte_server, action("p/production/r/stray", "01:00", "13:00"))
    assert sweep("14:00").warnings == ()
    assert sweep.fetched == ["r/stray"]
    assert books.used(*DAY, "username", "resource = 'cpu'") == {"ada": 2 * ONE_HOLD + 2 * 11 * 3600}


def test_changes_during_a_sweep_are_not_lost(books, flyte_server, sweep, tmp_path):
    """Runs and actions that end or begin between two pages move the server's offsets."""
    for number in range(210):
        put_run(flyte_server, f"p/production/r{number:03}", ended=None)
    put_run(flyte_server, "p/production/wide", children=250, ended=None)

    def change_between_pages(method, request):
        if method == "ListRuns" and request.request.token:
            for number in range(50):
                put_run(flyte_server, f"p/production/r{number:03}", ended="12:01")
        if method == "ListActions" and request.request.token:
            put_run(flyte_server, "p/production/wide", children=250, ended="12:01")
            flyte_server.history.put(
                action("p/production/wide/early", "00:30", "00:40"), at("12:01")
            )
            put_run(flyte_server, "p/production/later", queued="12:01", ended="12:05")

    sweep.fault = change_between_pages
    assert sweep("12:00").new == 210 + 251
    assert "later/a0" not in sweep.fetched  # The list of runs was fixed by then.
    sweep.fault = lambda method, request: None
    assert sweep("20:00").new == 2
    assert_same_as_an_import(books, flyte_server, tmp_path)


def test_a_clock_that_is_ahead_of_the_servers_loses_no_run(books, flyte_server, sweep):
    put_run(flyte_server, "p/production/first")
    flyte_server.clock = lambda: at("09:00")
    sweep("12:00")
    put_run(flyte_server, "p/production/second", queued="09:30", ended="10:00")
    assert sweep("13:00").new == 1


def test_a_change_that_is_committed_a_little_late_is_found(books, flyte_server, sweep):
    put_run(flyte_server, "p/production/first")
    sweep("12:00")
    put_run(flyte_server, "p/production/second", queued="11:55", ended="11:58")
    assert sweep("13:00").new == 1


def test_since_leaves_out_old_runs_until_an_earlier_one_is_given(books, flyte_server, sweep):
    put_run(flyte_server, "p/production/oldest", queued="01:00", ended="02:00")
    put_run(flyte_server, "p/production/older", queued="01:00", ended="04:00")
    put_run(flyte_server, "p/production/recent", queued="01:00", ended="06:00")
    put_run(flyte_server, "p/development/running", queued="01:00", ended=None)
    sweep(since=at("05:00"))
    assert sorted(sweep.fetched) == ["recent/a0", "running/a0"]
    for since in (at("05:00"), at("07:00"), None):
        sweep(since=since)
        assert sweep.fetched == ["running/a0"]
    sweep(since=at("03:00"))
    assert sorted(sweep.fetched) == ["older/a0", "running/a0"]


def test_each_source_server_and_domain_has_its_own_checkpoint(books, flyte_server, sweep):
    for path in ("p/production/r", "p/development/r", "q/production/r"):
        put_run(flyte_server, path)
    assert sweep(project="p", domain=["production"]).new == 1
    assert sweep().new == 2
    assert sweep(source="copy", slots="cpu").new == 3
    with FlyteServer(History()).serving() as other:
        put_run(other, "p/production/elsewhere")
        assert Sweeper(books, other)().new == 1
    books.ledger.forget(source="copy")
    assert sweep(source="copy").new == 3


@pytest.mark.parametrize("code", ["unavailable", "internal", "resource_exhausted"])
def test_faults_that_pass_are_retried(sqlite_books, flyte_server, code):
    put_run(flyte_server, "p/production/r", children=20)
    sweep = Sweeper(sqlite_books, flyte_server)
    tries = {}

    def fails_twice(method, request):
        key = method, request.SerializeToString()
        tries[key] = tries.get(key, 0) + 1
        return tries[key] <= 2

    sweep.fault = refusing(code, fails_twice)
    assert (sweep().new, sweep.failures) == (21, [])
    assert len(sweep.fetched) == 3 * 21


def test_a_call_that_gets_no_answer_is_made_again(sqlite_books, flyte_server, monkeypatch):
    monkeypatch.setattr("accounting.collectors.flyte.server._CALL_SECONDS", 2)
    put_run(flyte_server, "p/production/r")
    sweep = Sweeper(sqlite_books, flyte_server)

    def hangs_once(method, request):
        if method == "GetActionDetails" and len(sweep.fetched) == 1:
            raise NoAnswerError

    sweep.fault = hangs_once
    assert (sweep().new, sweep.failures) == (1, [])
    assert len(sweep.fetched) >= 2


def test_a_failing_project_run_or_action_is_reported_and_fetched_the_next_night(
    books, flyte_server, sweep, tmp_path
):
    for path in ("closed/production/r", "p/production/broken", "p/production/r"):
        put_run(flyte_server, path, children=3)

    def fault(method, request):
        if method == "ListRuns" and request.project_id.name == "closed":
            if request.project_id.domain == "production":
                raise RefusalError("permission_denied", "not yours")
        elif method == "ListActions" and request.run_id.name == "broken":
            raise RefusalError("internal", "bad row")
        elif method == "GetActionDetails" and request.action_id.name == "c00001":
            raise RefusalError("not_found", "no spec")

    sweep.fault = fault
    for moment, new in (("12:00", 3), ("13:00", 0)):
        summary = sweep(moment)
        assert (summary.new, summary.rejected) == (new, 3)
        assert sorted(sweep.failures) == [
            "cannot fetch the action p/production/r/c00001: no spec (not_found)",
            "cannot fetch the run p/production/broken: bad row (internal)",
            "cannot list the runs of closed/production: not yours (permission_denied)",
        ]
    assert sweep.fetched == ["r/c00001"]

    sweep.fault = lambda method, request: None
    assert (sweep("14:00").new, len(sweep.fetched), sweep.failures) == (9, 9, [])
    assert_same_as_an_import(books, flyte_server, tmp_path)


def test_a_run_with_many_failures_is_left_and_goes_on_from_there(books, flyte_server, sweep):
    put_run(flyte_server, "p/production/wide", children=450)
    put_run(flyte_server, "p/production/zlast")
    sweep.fault = refusing(
        "not_found",
        lambda method, request: method == "GetActionDetails" and request.action_id.name != "a0",
    )
    assert sweep().new == 2
    assert len(sweep.fetched) == 200 + 1
    assert "over 100 of its actions have failed" in sweep.failures[-1]
    sweep.fault = lambda method, request: None
    assert (sweep("13:00").new, len(sweep.fetched)) == (450, 450)


def test_no_action_is_stored_without_the_user_that_its_root_would_give(books, flyte_server, sweep):
    put_run(flyte_server, "p/production/r", children=2)
    sweep.fault = refusing(
        "internal",
        lambda method, request: (
            method == "GetRunDetails"
            or (method == "GetActionDetails" and request.action_id.name == "a0")
        ),
    )
    assert (sweep().new, len(sweep.failures)) == (0, 1)
    sweep.fault = lambda method, request: None
    sweep("13:00")
    assert books.sql("SELECT username FROM allocations") == [("ada",)] * 3


def test_a_deleted_run_and_a_faulty_action_are_reported_once(books, flyte_server, sweep, caplog):
    put_run(flyte_server, "p/production/gone")
    put_run(flyte_server, "p/production/r")
    put(flyte_server, action("p/production/r/odd", "01:00", "02:00", cpu="lots"))
    sweep.fault = refusing(
        "not_found",
        lambda method, request: method == "ListActions" and request.run_id.name == "gone",
    )
    summary = sweep(on_reject=None)
    assert (summary.new, summary.rejected) == (1, 2)
    assert "no longer has the run p/production/gone" in caplog.text
    assert "'lots'" in caplog.text
    assert "in p/production/r/odd" in caplog.text
    assert sweep("13:00").rejected == 0


def test_an_outage_stops_the_sweep_and_the_next_one_finishes(books, flyte_server, sweep, tmp_path):
    for number in range(100):
        put_run(flyte_server, f"p/production/r{number}", children=1)
    sweep.fault = refusing("unavailable", lambda method, request: len(sweep.fetched) > 60)
    with pytest.raises(InputError, match=r"stopped answering: it broke \(unavailable\)"):
        sweep(concurrency=4)
    assert 0 < stored(books) <= 60
    assert flyte_server.calls["ListActions"] < 100  # It did not go on to fail at every run.
    assert sweep.failures == []
    eventually(lambda: "accounting-flyte" not in [each.name for each in threading.enumerate()])
    sweep.fault = lambda method, request: None
    sweep()
    assert_same_as_an_import(books, flyte_server, tmp_path)


def test_no_checkpoint_covers_actions_that_could_not_be_stored(
    books, flyte_server, sweep, monkeypatch
):
    def fail(*_arguments):
        raise LedgerError("the disk is full")

    put_run(flyte_server, "p/production/r", children=3)
    with monkeypatch.context() as patch:
        patch.setattr("accounting.store.records.allocations.add", fail)
        with pytest.raises(LedgerError, match="the disk is full"):
            sweep()
    assert sweep("13:00").new == 4


def test_a_saved_token_that_the_server_refuses_begins_the_run_again(books, flyte_server, sweep):
    put_run(flyte_server, "p/production/wide", children=250)
    sweep.fault = refusing(
        "internal", lambda method, request: method == "ListActions" and request.request.token
    )
    assert sweep().new == 200

    def token_has_expired(method, request):
        return method == "ListActions" and request.request.token and not sweep.fetched

    sweep.fault = refusing("invalid_argument", token_has_expired)
    summary = sweep("13:00")
    assert (summary.new, summary.unchanged, summary.rejected) == (51, 200, 0)


def test_a_sweep_stops_before_the_loader_would_refuse_its_times(books, flyte_server, sweep):
    put_run(flyte_server, "p/production/r", ended=None)

    def a_day_passes(method, request):
        if method == "ListActions":
            books.set(at("13:00") + timedelta(days=1))
            put_run(flyte_server, "p/production/r", ended=books.now)

    sweep.fault = a_day_passes
    with pytest.raises(InputError, match="23 hours"):
        sweep("12:00")
    assert (sweep("2024-03-02 14:00").new, sweep.failures) == (1, [])


def test_a_killed_sweep_goes_on_inside_its_run(books, flyte_server, sweep, tmp_path):
    put_run(flyte_server, "p/production/small", children=3)
    put_run(flyte_server, "p/production/wide", children=999)
    put(flyte_server, action("p/production/wide/a0", "01:00", user="ada"))
    put(flyte_server, action("p/production/wide/c00007", "01:00"))

    def hang_on_the_fourth_page(method, request):
        if method == "GetActionDetails" and request.action_id.name == "c00700":
            raise NoAnswerError

    sweep.fault = hang_on_the_fourth_page
    flyte_server.clock = lambda: at("12:00")
    command = [sys.executable, "-m", "accounting", "collect", "flyte", "--db", books.url]
    with subprocess.Popen([*command, "--endpoint", flyte_server.url]) as process:
        try:
            saved = "SELECT count(*) FROM accounting_memos WHERE name LIKE '%\"600\"%'"
            eventually(lambda: books.one(saved))
        finally:
            process.kill()
    assert stored(books) == 4 + 600

    # An action on a page that the sweep had passed ends before it is run again.
    put(flyte_server, action("p/production/wide/c00007", "01:00", "13:00"))
    put(flyte_server, action("p/production/wide/a0", "01:00", "13:00", user="ada"))
    flyte_server.clock = lambda: at("14:00")
    sweep.fault = lambda method, request: None
    summary = sweep("14:00")
    assert (summary.new, summary.updated, len(sweep.fetched)) == (400, 2, 402)
    assert_same_as_an_import(books, flyte_server, tmp_path)


def test_it_works_where_the_host_has_an_event_loop_running(sqlite_books, flyte_server):
    async def host():
        return Sweeper(sqlite_books, flyte_server)()

    put_run(flyte_server, "p/production/r")
    assert asyncio.run(host()).new == 1


def test_the_command_prints_a_summary_and_fails_if_anything_is_missing(url, flyte_server, cli):
    put_run(flyte_server, "p/production/r", children=1)
    put_run(flyte_server, "p/production/old", ended="01:30")
    flyte_server.before_call = refusing(
        "not_found",
        lambda method, request: method == "GetActionDetails" and request.action_id.name != "a0",
    )
    command = ["collect", "flyte", "--db", url, "--endpoint", flyte_server.url, "--source", "prod"]
    command += ["--project", "p", "--domain", "production", "--from", "2024-03-01T01:45Z"]
    first = cli(*command)
    assert first.status == 1
    assert "into 'prod': 1 new, 0 updated, 0 unchanged, 0 skipped, 1 rejected." in first.output
    assert "cannot fetch the action p/production/r/c00000" in first.messages
    flyte_server.before_call = lambda method, request: None
    second = cli(*command)
    assert (second.status, second.messages) == (0, "")
    assert "1 new" in second.output


def test_a_name_that_the_server_lacks_is_refused_and_no_project_is_a_warning(
    sqlite_books, flyte_server
):
    sweep = Sweeper(sqlite_books, flyte_server)
    assert "shows no project" in sweep().warnings[0]
    put_run(flyte_server, "vision/production/r")
    with pytest.raises(NotFoundError, match=r"no project 'visoin'\. Its projects include: vision"):
        sweep(project="visoin")
    with pytest.raises(NotFoundError, match="no domain 'prod'"):
        sweep(domain="prod")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"concurrency": 0}, ValueError, "from 1 to 100"),
        ({"concurrency": "4"}, TypeError, "must be an int"),
        ({"since": at("00:00").replace(tzinfo=None)}, ValueError, "no time zone"),
        ({"since": at("13:00")}, ValueError, "in the future"),
        ({"projects": ["p"]}, TypeError, "unexpected keyword argument 'projects'"),
        ({"source": " "}, ValueError, "must not be empty"),
    ],
)
def test_a_mistake_in_the_call_is_refused_before_the_server_is_asked(
    sqlite_books, flyte_server, options, error, message
):
    with pytest.raises(error, match=message):
        Sweeper(sqlite_books, flyte_server)(**options)
    assert not flyte_server.calls
