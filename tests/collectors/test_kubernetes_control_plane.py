"""The collector, and saved watches, against a real API server, scheduler and controllers.

The test plays the kubelets and Kueue's controller, and keeps its own count of what was held.
"""

import json
import logging
import signal
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta

import pytest

from accounting import InputError, Ledger, LedgerError
from support.books import ROOT, Books, eventually
from support.databases import migrate
from support.installed import package

package("kubernetes")

from support.control_plane import KUEUE, control_plane, path_of, stamp  # noqa: E402
from support.kube_collector import (  # noqa: E402
    CollectorProcess,
    collecting,
    forget_other_clusters,
    good_until,
    hurry,
)
from support.kube_tenants import Hold, Tenants, pass_a_second, pod_spec, stored_holds  # noqa: E402
from support.network import Relay  # noqa: E402

MANIFEST = ROOT / "docs" / "sources" / "kubernetes-collector.yaml"
WATCH_FLAGS = {"events": "--output-watch-events", "objects": "--show-managed-fields"}


@pytest.fixture
def plane(tmp_path, monkeypatch):
    """A cluster with two nodes of 8 CPUs, to which the manual's manifest has been applied."""
    forget_other_clusters(monkeypatch, tmp_path)
    with control_plane(tmp_path) as plane:
        for name in ("n1", "n2"):
            plane.add_node(name, {"name": name}, cpu="8", memory="16Gi")
        plane.kubectl("apply", "-f", MANIFEST)
        yield plane


@pytest.fixture
def tenants(plane):
    """The cluster's users. The manifest's own pod runs from the start, and never ends."""
    tenants = Tenants(plane)
    tenants.run_when_bound("accounting-collector", 1)
    return tenants


@pytest.fixture
def token(plane):
    """A token of the manifest's service account."""
    return plane.kubectl("create", "token", "collector", "--namespace=accounting").strip()


def now():
    return datetime.now(UTC).replace(microsecond=0)


def catch_up(*ledgers, plural="pods"):
    """Wait until each collector has stored all that has happened so far."""
    moment = now()
    for books in ledgers:
        eventually(lambda books=books: (good_until(books, plural) or moment) > moment)


def cpu_seconds(books):
    with Ledger(books.url) as ledger:
        today = now().date()
        ledger.aggregate_day(from_day=today - timedelta(days=1), to_day=today)
        assert ledger.verify().errors == 0
    return books.one("SELECT sum(seconds) FROM usage_daily WHERE resource = 'cpu'")


def expected_cpu_seconds(tenants, until):
    holds = [hold for holds in tenants.holds.values() for hold in holds]
    return sum(hold.cpu * ((hold.end or until) - hold.start).total_seconds() for hold in holds)


def save_snapshot(plane, name):
    """Save what the manual's `kubectl get` prints. Return the path, and the time before it."""
    path, taken = plane.folder / name, now()
    path.write_text(plane.kubectl("get", "pods,nodes", "-A", "-o", "json"))
    return path, taken


def save_watch(plane, name, resource, flag):
    path = plane.folder / f"{name}.json"
    arguments = "get", resource, "-A", "--watch", "-o", "json", flag
    with open(path, "wb") as file:
        plane.spawn("kubectl", f"--kubeconfig={plane.admin_kubeconfig}", *arguments, output=file)
    eventually(lambda: path.stat().st_size)
    return path


def preempt(tenants):
    """Fill a node, and have the scheduler clear it for a pod of higher priority."""
    urgent_class = {"metadata": {"name": "urgent"}, "value": 1000}
    tenants.plane.create("/apis/scheduling.k8s.io/v1/priorityclasses", urgent_class)
    victim = tenants.start("victim", 6, "n2")
    pass_a_second()
    tenants.submit("urgent", 5, "n2", priorityClassName="urgent")
    tenants.await_termination(victim)
    tenants.finish(victim, "Failed", outcome="preempted")
    tenants.remove(victim)
    [urgent] = tenants.run_when_bound("urgent", 1)
    pass_a_second()
    tenants.finish(urgent)


def run_workload(tenants, ledgers):
    """Install Kueue, and run a Workload of two pods. One real pod stands for both."""
    plane, version = tenants.plane, f"{KUEUE}/v1beta2"
    in_namespace = f"/apis/{version}/namespaces/default"
    plane.install_kueue("v1beta2")
    queue = {"metadata": {"name": "team"}, "spec": {"clusterQueue": "shared"}}
    plane.create(
        f"{in_namespace}/localqueues", queue | {"apiVersion": version, "kind": "LocalQueue"}
    )
    pod_set = {"name": "main", "count": 2, "template": {"spec": pod_spec(1, "n1")}}
    body = {"metadata": {"name": "train"}, "spec": {"queueName": "team", "podSets": [pod_set]}}
    body |= {"apiVersion": version, "kind": "Workload"}
    uid = plane.create(f"{in_namespace}/workloads", body)["metadata"]["uid"]
    for books in ledgers:
        pending = "SELECT 1 FROM allocations WHERE task_id = :uid"
        eventually(lambda books=books, pending=pending: books.sql(pending, uid=uid))

    def report(**times):
        conditions = [
            {"type": kind, "status": "True", "reason": "Succeeded", "lastTransitionTime": stamp(at)}
            for kind, at in times.items()
        ]
        status = {"admission": {"clusterQueue": "shared"}, "conditions": conditions}
        plane.patch(f"{in_namespace}/workloads/train", {"status": status})

    admitted = now()
    report(Admitted=admitted)
    pod = tenants.start("train", 1, "n1", metadata={"annotations": {f"{KUEUE}/workload": "train"}})
    pass_a_second()
    tenants.finish(pod)
    finished = now()
    report(Admitted=admitted, Finished=finished)
    plane.delete(f"{in_namespace}/workloads/train")
    del tenants.holds[pod["metadata"]["uid"]]
    tenants.holds[uid] = [Hold(2, admitted, finished, "succeeded")]


def offered_cpus(books):
    """The capacity after each of its changes."""
    rows = books.sql("SELECT resources FROM accounting_capacity ORDER BY since_us")
    offers = [json.loads(row.resources)["cpu"] for row in rows]
    return [
        offer for before, offer in zip([None, *offers], offers, strict=False) if offer != before
    ]


def test_every_pod_is_counted_through_a_kill_an_outage_and_a_restart(
    plane, tenants, token, sqlite_books, pg_books, tmp_path
):
    ledgers = sqlite_books, pg_books
    kubeconfig = plane.kubeconfig("collector", token)
    options = "--kubeconfig", kubeconfig, "--source", "prod", "--map", "username=owner", "--db"
    watches = [save_watch(plane, name, "pods", flag) for name, flag in WATCH_FLAGS.items()]
    node_watch = save_watch(plane, "nodes", "nodes", WATCH_FLAGS["events"])
    with ExitStack() as stack:
        relay = stack.enter_context(closing(Relay(pg_books.url)))
        on_sqlite = CollectorProcess(tmp_path / "sqlite.log", *options, sqlite_books.url)
        on_postgresql = CollectorProcess(tmp_path / "postgresql.log", *options, relay.url)
        collectors = stack.enter_context(on_sqlite), stack.enter_context(on_postgresql)
        eventually(lambda: all(map(good_until, ledgers)))

        too_large = tenants.submit("too-large", 10, node=None)
        tenants.run_job("brief", pods=3, cpu=1, node="n1")
        replicas = tenants.start_deployment("web", replicas=2, cpu=1, node="n1")
        elastic = tenants.start("elastic", 1, "n1")
        snapshots = [save_snapshot(plane, "before-the-resizes.json")]
        preempt(tenants)

        for collector in collectors:
            collector.end_with(signal.SIGKILL)
        tenants.run_job("unwatched", pods=2, cpu=2, node="n2")
        elastic = tenants.resize(elastic, 3)
        plane.delete("/apis/apps/v1/namespaces/default/deployments/web")
        for replica in replicas:
            tenants.await_termination(replica)
            tenants.remove(replica)
        for collector in collectors:
            collector.start()
        catch_up(*ledgers)

        relay.go_down()
        tenants.run_job("during-the-outage", pods=1, cpu=4, node="n2")
        elastic = tenants.resize(elastic, 2)
        snapshots.append(save_snapshot(plane, "after-the-resizes.json"))
        eventually(lambda: "cannot use the database" in on_postgresql.printed)
        relay.mode = "up"
        tenants.finish(elastic)
        for books in ledgers:
            with Ledger(books.url) as ledger:
                assert ledger.why(too_large["metadata"]["uid"]).verdict == "too-large"
        plane.kubectl("cordon", "n2")
        eventually(lambda: "unschedulable" in node_watch.read_text())
        check_saved_watches(watches, node_watch, tenants, tmp_path)

        run_workload(tenants, ledgers)
        catch_up(*ledgers, plural="workloads")
        plane.kill_api_server()
        eventually(lambda: all("cannot watch pods" in each.printed for each in collectors))
        plane.start_api_server()
        last = tenants.start_unscheduled("last", 1, "n1")
        pass_a_second()
        tenants.remove(last)
        catch_up(*ledgers)
        assert on_sqlite.end_with(signal.SIGTERM) == 0
        assert on_postgresql.end_with(signal.SIGINT) == 0

    for collector in collectors:
        assert f"{plane.url} (kubernetes) into 'prod':" in collector.printed
        assert "0 rejected" in collector.printed
        for unwanted in ("Traceback", "not counted", "keep their first amounts", token):
            assert unwanted not in collector.printed
    for books in ledgers:
        expected = pytest.approx(expected_cpu_seconds(tenants, until=good_until(books)))
        assert (stored_holds(books), cpu_seconds(books)) == (tenants.holds, expected)
        assert offered_cpus(books) == [16, 8]
        tasks = "SELECT DISTINCT task_id, username FROM allocations WHERE name = 'default/elastic'"
        assert books.sql(tasks) == [(elastic["metadata"]["uid"], "ada")]
        # One wait for each pod and for the Workload, and none for a resize.
        assert books.one("SELECT sum(waits) FROM queue_daily") == len(tenants.holds)

        with Ledger(books.url) as ledger:
            for path, taken in snapshots:
                ledger.import_file(path, source="prod", as_of=taken, mapping={"username": "owner"})
        assert (stored_holds(books), cpu_seconds(books)) == (tenants.holds, expected)
        assert offered_cpus(books) == [16, 8]


def check_saved_watches(paths, node_watch, tenants, folder):
    """Each form of kubectl's output gives the test's count so far, and so does it cut short."""

    def imported(text, name):
        (folder / name).write_text(text)
        url = f"sqlite:///{folder / name}.db"
        migrate(url)
        with Ledger(url) as ledger, suppress(InputError):  # kubectl may be in the middle of one.
            ledger.import_file(folder / name, on_reject=lambda row: None)
        return Books(url)

    for path in paths:

        def gives_the_count(path=path):
            with imported(path.read_text(), f"whole-{path.stat().st_size}-{path.name}") as books:
                return stored_holds(books) == tenants.holds

        eventually(gives_the_count)
        # The last thing that happened to a pod is the end of the resized one, which is cut off.
        cut, _, _ = path.read_text().rpartition("Succeeded")
        with imported(cut, f"cut-{path.name}") as books:
            differing = [
                holds for holds in stored_holds(books).items() if holds not in tenants.holds.items()
            ]
            [(uid, holds)] = differing
            *earlier, last = tenants.holds[uid]
            assert holds == [*earlier, last._replace(end=None, outcome=None)]
    with imported(node_watch.read_text(), "nodes-copy.json") as books:
        assert offered_cpus(books) == [16, 8]


def test_after_its_history_has_expired_what_is_gone_ends_when_the_watch_was_last_good(
    plane, tenants, token, sqlite_books, pg_books, monkeypatch, caplog
):
    """It runs as in a pod, with Kueue's older API, and with lists of several pages."""
    hurry(monkeypatch)
    monkeypatch.setattr("accounting.collectors.kubernetes.api.PAGE_SIZE", 2)
    act_as_pod(monkeypatch, plane, token)
    ledgers = sqlite_books, pg_books
    plane.install_kueue("v1beta1")
    gone, *_others = (tenants.start(f"pod-{number}", 1, "n1") for number in range(4))
    with collecting(sqlite_books.url), collecting(pg_books.url):
        catch_up(*ledgers)
        catch_up(*ledgers, plural="workloads")
    last_good = [good_until(books) for books in ledgers]

    plane.delete(path_of(gone), gracePeriodSeconds=0)
    tenants.finish(tenants.start("still-there", 1, "n1"))
    plane.expire_history()
    with collecting(sqlite_books.url) as first, collecting(pg_books.url) as second:
        catch_up(*ledgers)

    uid = gone["metadata"]["uid"]
    [hold] = tenants.holds[uid]
    for books, end, run in zip(ledgers, last_good, (first, second), strict=True):
        lost = {uid: [hold._replace(end=end, outcome="lost")]}
        assert stored_holds(books) == tenants.holds | lost
        warning = f"pods that came and went after {end:%Y-%m-%d %H:%M:%S} UTC are not counted"
        assert warning in " ".join(run.result().warnings)
        assert warning in caplog.text
    assert {record.name for record in caplog.records if record.levelno > logging.INFO} == {
        "accounting"
    }


def act_as_pod(monkeypatch, plane, token):
    """Give this process what Kubernetes gives a pod of the manifest's account."""
    token_file = plane.folder / "token"
    token_file.write_text(token)
    in_cluster = "kubernetes.config.incluster_config"
    monkeypatch.setattr(f"{in_cluster}.SERVICE_TOKEN_FILENAME", str(token_file))
    monkeypatch.setattr(f"{in_cluster}.SERVICE_CERT_FILENAME", str(plane.certificate))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))


def test_the_manifest_allows_nothing_that_is_not_needed(plane, token, sqlite_books, monkeypatch):
    hurry(monkeypatch)
    plane.install_kueue("v1beta2")
    kubeconfig = plane.kubeconfig("collector", token)
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/accounting-collector"
    granted = [
        (group, resource, verb)
        for rule in plane.get(role)["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    ]
    assert len(granted) == 12

    def is_allowed(group, resource, verb):
        attributes = {"group": group, "resource": resource, "verb": verb}
        spec = {
            "user": "system:serviceaccount:accounting:collector",
            "resourceAttributes": attributes,
        }
        review = plane.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    for withheld in granted:
        rules = [
            {"apiGroups": [group], "resources": [resource], "verbs": [verb]}
            for group, resource, verb in set(granted) - {withheld}
        ]
        plane.patch(role, {"rules": rules})
        eventually(lambda withheld=withheld: not is_allowed(*withheld))
        _group, resource, verb = withheld
        refusal = f'cannot {verb} resource "{resource}".*needs a ClusterRole'
        with (
            pytest.raises(LedgerError, match=refusal),
            collecting(sqlite_books.url, kubeconfig=kubeconfig) as run,
        ):
            eventually(run.done)
