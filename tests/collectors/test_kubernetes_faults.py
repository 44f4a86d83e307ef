"""The Kubernetes collector against a stand-in server that fails on demand, and its refusals."""

import logging
import re
import socket
import sys
import threading
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest

from accounting import InputError, Ledger, LedgerError
from support.books import ROOT, Books, at, eventually, ids, refuse
from support.databases import migrate
from support.installed import package
from support.kube_collector import forget_other_clusters, good_until, hurry
from support.kube_objects import (
    condition,
    gated,
    hours,
    listed,
    node,
    outcomes,
    pod,
    stamp,
    workload,
)
from support.kube_server import KubeServer
from support.network import Relay

package("kubernetes")

PACKAGE = "accounting.collectors.kubernetes"


def on_the_day(moment):
    return at(f"2026-03-10 {moment}")


@pytest.fixture(autouse=True)
def _only_the_tests_cluster(monkeypatch, tmp_path):
    forget_other_clusters(monkeypatch, tmp_path)
    hurry(monkeypatch)


@pytest.fixture
def kube():
    with closing(KubeServer()) as kube:
        yield kube


@pytest.fixture
def collect(kube, tmp_path):
    """A function that starts a collector on the clock of some `Books`, and returns its `Run`."""
    with ExitStack() as stack:

        def collect(books, moment, url=None, **options):
            books.set(on_the_day(moment))
            ledger = stack.enter_context(Ledger(url or books.url, clock=lambda: books.now))
            run = Run(ledger, books, kubeconfig=kube.kubeconfig(tmp_path), **options)
            stack.callback(run.end)
            return run

        yield collect


class Run:
    """One call of `collect_kubernetes`, on a thread."""

    def __init__(self, ledger, books, **options):
        self.summary = self.error = None
        self._books, self._stop = books, threading.Event()
        self._thread = threading.Thread(target=self._run, args=[ledger, options])
        self._thread.start()

    def _run(self, ledger, options):
        try:
            self.summary = ledger.collect_kubernetes(stop=self._stop, **options)
        except Exception as error:
            self.error = error

    def reach(self, moment=None, plural="pods"):
        """Set the clock, and wait until the stored watch is good until then."""
        if moment:
            self._books.set(on_the_day(moment))
        eventually(lambda: self.error or good_until(self._books, plural) == self._books.now)
        assert self.error is None
        return self

    def end(self):
        self._stop.set()
        self._thread.join()
        return self.summary


def counted_until(books):
    """How far each allocation counts, as a time of the day."""
    rows = books.sql("SELECT allocation_id, held_until_us FROM accounting_records")
    midnight = on_the_day("00:00").timestamp()
    return {id: str(timedelta(seconds=until / 1e6 - midnight)) for id, until in rows if until}


def test_a_running_pod_is_extended_seldom_and_at_the_stop(books, kube, collect):
    kube.put(pod("p"))
    run = collect(books, "09:00").reach()
    run.reach("09:01").reach("09:02")
    assert counted_until(books) == {"p": "9:00:00"}
    summary = run.end()
    assert (summary.new, summary.as_of, summary.warnings) == (1, on_the_day("09:02"), ())
    assert counted_until(books) == {"p": "9:02:00"}
    assert not [thread for thread in threading.enumerate() if "watch-nodes" in thread.name]


def test_two_collectors_of_one_source_count_a_resized_pod_once(books, kube, collect):
    def resized(cpu, moment, **more):
        return pod("p", cpu, managedFields=[{"time": stamp(moment)}], **more)

    kube.put(resized("1", "08:00"))
    runs = [collect(books, "09:00"), collect(books, "09:00").reach()]
    kube.put(resized("4", "09:00"))
    kube.put(resized("4", "09:30", end="09:30"), gone=True)
    for run in runs:
        assert run.reach("10:00").end().warnings == ()
    assert hours(books)["cpu"] == 1 + 4 / 2


def test_a_watch_that_lags_behind_extends_nothing(sqlite_books, kube, collect, monkeypatch):
    monkeypatch.setattr(f"{PACKAGE}.storing.EXTEND_SECONDS", 0)
    monkeypatch.setattr(f"{PACKAGE}.storing._PAUSE_PER_SECOND_OF_EXTENDING", 0)
    monkeypatch.setattr(f"{PACKAGE}.watcher._QUIET_SECONDS", 60)
    kube.put(pod("p"))
    run = collect(sqlite_books, "09:00").reach().reach("09:10")
    eventually(lambda: counted_until(sqlite_books) == {"p": "9:10:00"})

    kube.holds_back_events = True
    watches = count_watches(kube, monkeypatch)
    eventually(lambda: len(watches) > 1)
    kube.put(pod("p", end="09:15"))
    sqlite_books.set(on_the_day("10:00"))
    eventually(lambda: len(watches) > 4)
    assert counted_until(sqlite_books) == {"p": "9:10:00"}

    kube.holds_back_events = False
    run.reach()
    assert counted_until(sqlite_books) == {"p": "9:15:00"}


def count_watches(kube, monkeypatch):
    """A list that gains the starting version of each further watch of pods."""
    watches, watch = [], kube.watch

    def counting(plural, after, seconds):
        if plural == "pods":
            watches.append(after)
        return watch(plural, after, seconds)

    monkeypatch.setattr(kube, "watch", counting)
    return watches


def test_an_event_that_is_cut_off_is_read_again(sqlite_books, kube, collect):
    run = collect(sqlite_books, "09:00").reach()
    kube.cuts_next_event = True
    kube.put(pod("p", end="08:30"), gone=True)
    summary = run.reach("09:01").end()
    assert not kube.cuts_next_event
    assert (outcomes(sqlite_books), summary.warnings) == ({"p": "succeeded"}, ())


def test_no_position_is_saved_past_what_the_database_did_not_take(books, kube, collect):
    run = collect(books, "09:00").reach()
    lift_the_ban = refuse(books, "p")
    kube.put(pod("p", end="08:30"), gone=True)
    books.set(on_the_day("09:01"))
    assert "refused the data" in str(eventually(lambda: run.error))
    lift_the_ban()
    collect(books, "09:02").reach()
    assert outcomes(books) == {"p": "succeeded"}


def test_a_full_backlog_holds_the_watch_up_and_loses_nothing(
    pg_books, kube, collect, monkeypatch, caplog
):
    from accounting.collectors.kubernetes.backlog import Backlog

    monkeypatch.setattr(f"{PACKAGE}.backlog.MAX_CHANGES", 10)
    lengths, put = [], Backlog.put

    def measured_put(backlog, message):
        put(backlog, message)
        lengths.append(len(backlog))

    monkeypatch.setattr(Backlog, "put", measured_put)
    with closing(Relay(pg_books.url)) as relay:
        run = collect(pg_books, "09:00", relay.url).reach()
        relay.go_down()
        names = {f"p{number}" for number in range(50)}
        for name in names:
            kube.put(pod(name, end="08:30"), gone=True)
        eventually(lambda: "cannot use the database" in caplog.text and 10 in lengths)
        relay.mode = "up"
        run.reach("09:01").end()
    assert (ids(pg_books), max(lengths)) == (names, 10)


def test_a_slow_list_takes_turns_with_the_watch_and_begins_again_if_it_expires(
    sqlite_books, kube, collect, monkeypatch
):
    kube.put(pod("gone"))
    collect(sqlite_books, "09:00").reach().reach("09:10").end()
    kube.put(pod("gone"), gone=True)
    for name in "abcde":
        kube.put(pod(name))
    kube.expire_history()

    monkeypatch.setattr(f"{PACKAGE}.api.PAGE_SIZE", 2)
    monkeypatch.setattr(f"{PACKAGE}.watcher._PAGING_SECONDS", 0.01)
    watches = count_watches(kube, monkeypatch)
    faults, watches_by_page = [410], []

    def before_page(plural, offset):
        if plural != "pods":
            return None
        threading.Event().wait(0.05)  # The page takes longer than the list's turn.
        watches_by_page.append(len(watches))
        if offset == 2 and faults:
            kube.put(pod("brief", end="08:30"), gone=True)
            return faults.pop()
        return None

    kube.before_page = before_page
    collect(sqlite_books, "10:00").reach().end()
    assert len(set(watches_by_page)) > 3
    running = dict.fromkeys("abcde", "10:00:00")
    assert counted_until(sqlite_books) == {"gone": "9:10:00", "brief": "8:30:00", **running}


def test_a_collector_that_was_killed_ends_what_is_gone_at_its_stored_position(
    books, kube, collect, monkeypatch
):
    kube.put(pod("p"))
    with monkeypatch.context() as killed:
        killed.setattr(f"{PACKAGE}.collector.Collector._finish", lambda collector: None)
        collect(books, "09:00").reach().reach("09:10").end()
    assert counted_until(books) == {"p": "9:00:00"}
    kube.restore(version=5)
    [warning] = collect(books, "10:00").reach().end().warnings
    assert "after 2026-03-10 09:10:00 UTC" in warning
    assert "was restored" in warning
    assert (counted_until(books), outcomes(books)) == ({"p": "9:10:00"}, {"p": "lost"})


def test_the_next_list_sets_right_what_a_wrong_snapshot_has_done(
    books, bring, kube, collect, monkeypatch
):
    kube.put(pod("p"))
    collect(books, "09:00").reach().end()
    bring(listed(pod("never-there")), as_of=on_the_day("09:05"))
    assert outcomes(books) == {"p": "lost", "never-there": None}
    monkeypatch.setattr(f"{PACKAGE}.watcher.LIST_SECONDS", 0)
    run = collect(books, "09:10").reach()

    def is_set_right():
        books.set(books.now + timedelta(seconds=1))  # A list closes only what is older than it.
        return outcomes(books) == {"p": None, "never-there": "lost"}

    eventually(is_set_right)
    assert run.end().warnings == ()


def test_a_deleted_workload_ends_when_the_event_comes_or_else_when_it_was_last_seen(
    sqlite_books, kube, collect
):
    kube.kueue_version = "v1beta1"
    seen_live, replayed = workload(), workload()
    replayed["metadata"] |= {"uid": "replayed", "name": "replayed"}
    kube.put(seen_live)
    kube.put(replayed)
    run = collect(sqlite_books, "09:00").reach(plural="workloads").reach("09:10", "workloads")
    sqlite_books.set(on_the_day("09:10:03"))
    kube.put(seen_live, gone=True)
    run.reach(plural="workloads").reach("09:10:05", "workloads").end()
    kube.put(replayed, gone=True)
    collect(sqlite_books, "11:00").reach(plural="workloads").end()
    assert counted_until(sqlite_books) == {"w/0": "9:10:03", "replayed/0": "9:10:05"}
    assert set(outcomes(sqlite_books).values()) == {"deleted"}


def test_a_pod_is_eligible_from_when_its_gate_is_seen_to_be_lifted(sqlite_books, kube, collect):
    created = {"managedFields": [{"time": stamp("08:00")}]}  # Removing a field does not move it.
    kube.put(gated("p", "example.org/approval", **created))
    run = collect(sqlite_books, "09:00").reach().reach("09:10")
    assert sqlite_books.ledger.now().blocked == 1
    sqlite_books.set(on_the_day("09:10:03"))
    kube.put(gated("p", **created))
    run.reach().end()
    assert sqlite_books.ledger.now().pending == 1
    assert sqlite_books.one("SELECT eligible_time FROM allocations") == on_the_day("09:10:03")


def test_kueue_is_followed_through_an_upgrade_and_a_preemption(sqlite_books, kube, collect):
    kube.kueue_version = "v1beta1"
    kube.put(workload(count=2, reclaimed=1))
    run = collect(sqlite_books, "09:00").reach(plural="workloads")
    kube.kueue_version = "v1beta2"
    preemption = condition("Evicted", "09:00", reason="Preempted")
    kube.put(workload(3600, None, preemption, condition("Admitted", "09:00", "False")))
    run.reach("09:30", "workloads").end()
    assert outcomes(sqlite_books) == {
        "w/0": "preempted",
        "w/0/reclaimed/0.1": "reclaimed",
        "w/3600": None,
    }
    assert counted_until(sqlite_books)["w/0"] == "9:00:00"


def test_options_and_models_apply_as_in_an_import_and_a_bad_pod_stops_nothing(
    books, kube, collect, caplog
):
    kube.put(node(product="T4"))
    kube.put(pod("bad", cpu="plenty"))
    kube.put(pod("p", cpu="4", end="08:30"))
    options = {"source": "lab", "slots": "gpu", "mapping": {"username": "owner"}}
    summary = collect(books, "09:00", **options).reach().end()
    assert books.one("SELECT source, username, slots FROM allocations") == ("lab", "ada", 1)
    assert books.used("2026-03-10", "2026-03-10")["gpu:t4"] == 1800
    assert (summary.new, summary.rejected) == (1, 1)
    assert "'plenty'" in caplog.text
    assert "in the Pod ml/bad" in caplog.text


def test_a_token_that_has_been_replaced_is_read_again(
    sqlite_books, kube, collect, tmp_path, caplog
):
    caplog.set_level(logging.DEBUG)
    run = collect(sqlite_books, "09:00").reach()
    kube.token = "second-token"
    eventually(lambda: "Unauthorized" in caplog.text)
    kube.kubeconfig(tmp_path)
    run.reach("09:01")
    assert "first-token" not in caplog.text
    assert "second-token" not in caplog.text


def test_ctrl_c_in_python_stores_what_is_known_and_is_raised(sqlite_books, kube, tmp_path):
    class Interrupting(threading.Event):
        def is_set(self):
            if good_until(sqlite_books) == on_the_day("09:00"):
                sqlite_books.set(on_the_day("09:01"))
            if good_until(sqlite_books) == on_the_day("09:01"):
                raise KeyboardInterrupt
            return False

    kube.put(pod("p"))
    sqlite_books.set(on_the_day("09:00"))
    kubeconfig = kube.kubeconfig(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        sqlite_books.ledger.collect_kubernetes(kubeconfig=kubeconfig, stop=Interrupting())
    assert counted_until(sqlite_books) == {"p": "9:01:00"}


def test_the_manuals_example_collects_until_its_program_is_done(kube, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "sources" / "kubernetes.md").read_text()
    [example] = re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(kube.kubeconfig(tmp_path)))
    kube.put(pod("p", end="08:30"))
    migrate("accounting.db")
    with Books("sqlite:///accounting.db") as books:
        exec(example, {"serve": lambda: eventually(lambda: ids(books))})
        assert books.one("SELECT source, username FROM allocations") == ("prod", "ada")


def test_a_wrong_set_up_is_refused_with_its_cause(kube, cli, tmp_path, monkeypatch):
    def refusal(*arguments, status=1):
        done = cli("collect", "kubernetes", "--db", tmp_path / "new.db", *arguments)
        assert done.status == status
        assert "first-token" not in done.messages
        return done.messages

    assert "found no kubeconfig" in refusal()
    assert "there is no kubeconfig at" in refusal("--kubeconfig", tmp_path / "missing")
    path = kube.kubeconfig(tmp_path)
    good = path.read_text()
    monkeypatch.setenv("KUBECONFIG", str(path))
    assert "name other" in refusal("--context", "other")
    assert "--map takes username" in refusal("--map", "name=app", status=2)
    for text, cause in [
        (good.replace('first-token"', "first-token"), "the YAML is broken at line 1"),
        ("[first-token]", "it is not a valid kubeconfig"),
        (good.replace("first-token", "first-token\\nmore"), "the credentials are malformed"),
        (good.replace("first-token", "wrong"), f"at {kube.url}: Unauthorized"),
    ]:
        path.write_text(text)
        assert cause in refusal()
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        path.write_text(good.replace(kube.url, f"http://127.0.0.1:{unheard.getsockname()[1]}"))
        assert "Connection refused" in refusal()


def test_a_mistake_in_the_call_and_a_missing_extra_are_named(sqlite_books, monkeypatch):
    collect_kubernetes = sqlite_books.ledger.collect_kubernetes
    with pytest.raises(TypeError, match="unexpected argument 'namespace'"):
        collect_kubernetes(namespace="ml")
    with pytest.raises(TypeError, match="stop must be a threading"):
        collect_kubernetes(stop=True)
    with pytest.raises(InputError, match="Name one with kubeconfig="):
        collect_kubernetes()
    monkeypatch.setitem(sys.modules, "kubernetes", None)
    with pytest.raises(LedgerError, match=r"pip install 'task-accounting\[kubernetes\]'"):
        collect_kubernetes()
