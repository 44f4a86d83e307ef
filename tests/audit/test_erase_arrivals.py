"""What arrives during or after an erasure does not bring the name back, and counts once."""

import secrets
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from sqlalchemy import make_url, text

from accounting import DatabaseUnavailableError, Ledger
from accounting.importers import writer
from accounting.recording.shortcut import Shortcut
from accounting.rollup import run as rollup_run
from accounting.store.billing import journal
from accounting.store.engine.database import Database
from accounting.store.erasing.rewriting import Rewriter
from support.books import at, eventually, hold, python
from support.erasing import contents, lines_with
from support.installed import package
from support.kube_collector import collecting, forget_other_clusters, hurry
from support.kube_objects import DAY, condition, listed, pod, stamp, workload
from support.kube_server import KubeServer
from support.office import RATES, Office

NAME = "lovelace"
OWN = {"username": NAME, "project": NAME, "labels": {"owner": NAME}, "name": f"/home/{NAME}"}
TABLE = f"""\
allocation_id,username,project,name,slots,start_time,end_time
{NAME}/1,{NAME},{NAME},/home/{NAME},2,2024-03-01T10:00Z,2024-03-01T11:00Z
2,bo,phys,for {NAME},1,2024-03-01T10:00Z,2024-03-01T11:00Z
"""


def holds(books, pseudonym):
    """Each allocation's id with the name put back, its user, and whether it has ended."""
    rows = books.sql("SELECT allocation_id, username, end_time FROM allocations")
    return sorted(
        (id.replace(pseudonym, "NAME"), user.replace(pseudonym, "NAME"), end is not None)
        for id, user, end in rows
    )


@pytest.mark.parametrize("route", ["direct", "spool", "bound"])
def test_a_recorder_that_was_running_goes_on_under_the_pseudonym(books, tmp_path, route):
    books.set("20:00")
    with books.ledger.recorder(spool=tmp_path / "spool" if route == "spool" else None) as recorder:

        def record(id, *times):
            with books.engine.begin() as connection:
                hold(recorder.bind(connection) if route == "bound" else recorder, id, *times, **OWN)
            assert recorder.flush(60)

        record(f"{NAME}/1", "09:00", "10:00")
        record("2", "09:00", "10:00")
        with Ledger(books.url) as elsewhere:
            pseudonym = elsewhere.erase(NAME).pseudonym
        for id in (f"{NAME}/3", f"{NAME}/1", "2"):
            record(id, "09:00", "10:00", "11:00")
        recorder.capacity(f"{NAME}-queue", slots=1)
    assert lines_with(NAME, books) == []
    assert holds(books, pseudonym) == [(id, "NAME", True) for id in ("2", "NAME/1", "NAME/3")]
    books.roll_up()
    assert books.total() == 3 * 3600
    assert books.ledger.verify().findings == ()


def test_the_shortcut_is_taken_again_after_one_call(books, monkeypatch):
    recorder = books.start("20:00")
    recorder.queued("a", **OWN)
    books.ledger.erase(NAME)
    taken, store = [], Shortcut.store

    def store_and_note(*arguments):
        taken.append(store(*arguments))
        return taken[-1]

    monkeypatch.setattr(Shortcut, "store", store_and_note)
    hold(recorder, f"{NAME}/b", "09:00", "10:00", "11:00", **OWN)
    assert taken == [False, True, True]


def test_a_hosts_snapshot_from_before_the_erasure_does_not_miss_it(pg_books):
    recorder = pg_books.start("20:00")
    recorder.queued("a", **OWN)
    with pg_books.engine.execution_options(isolation_level="REPEATABLE READ").begin() as host:
        host.execute(text("SELECT 1"))
        pg_books.ledger.erase(NAME)
        recorder.bind(host).queued(f"{NAME}/b", **OWN)
    assert lines_with(NAME, pg_books) == []
    assert pg_books.one("SELECT count(*) FROM allocations") == 2


def test_importing_a_file_again_changes_nothing(books, bring):
    options = {"source": "default", "as_of": at("2024-03-02 00:00")}
    bring(TABLE, **options)
    books.ledger.recorder().allocated(f"{NAME}/1", at=at("10:00"), slots=2, **OWN)
    books.roll_up()
    books.ledger.erase(NAME)
    before = contents(books, without=["accounting_changes"])
    for dry_run in (True, False):
        again = bring(TABLE, dry_run=dry_run, **options)
        assert (again.new, again.updated, again.unchanged, again.warnings) == (0, 0, 2, ())
        assert NAME not in repr(again.examples)
    assert contents(books, without=["accounting_changes"]) == before
    replaced = bring(TABLE, replace=True, **options)
    assert (replaced.new, replaced.warnings) == (0, ())
    assert lines_with(NAME, books) == []
    assert books.used("2024-03-01", "2024-03-01") == {"slots": 3 * 3600}


def test_a_role_that_may_not_read_the_digests_can_make_a_dry_run(pg_books, tmp_path):
    (tmp_path / "jobs.csv").write_text(TABLE)
    pg_books.start("20:00").queued("a", **OWN)
    role = f"reader_{secrets.token_hex(4)}"
    pg_books.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'secret'")
    pg_books.sql(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    pg_books.sql(f"REVOKE SELECT ON accounting_erasures FROM {role}")
    with Ledger(make_url(pg_books.url).set(username=role, password="secret")) as reader:
        assert reader.import_file(tmp_path / "jobs.csv", dry_run=True).warnings == ()
        pg_books.ledger.erase(NAME)
        [warning] = reader.import_file(tmp_path / "jobs.csv", dry_run=True).warnings
    assert "cannot tell which names are erased" in warning


def test_an_erasure_that_falls_inside_an_import_is_applied_to_its_batch(books, bring, monkeypatch):
    bring(TABLE)
    as_new, summaries = writer._as_new, []

    def erase_first(*arguments):
        if not summaries:
            summaries.append(books.ledger.erase(NAME))
        return as_new(*arguments)

    monkeypatch.setattr(writer, "_as_new", erase_first)
    assert bring(TABLE + TABLE.splitlines()[1].replace("/1", "/3")).new == 1
    assert lines_with(NAME, books) == []
    assert [id for id, *_ in holds(books, summaries[0].pseudonym)] == ["2", "NAME/1", "NAME/3"]


def personal(api_object, name):
    """The object in a user's namespace, with the name in its uid and its labels."""
    metadata = api_object["metadata"]
    uid = f"{name}-{metadata['uid']}"
    metadata |= {"uid": uid, "name": uid, "namespace": name, "labels": {"user": name}}
    return api_object


def snapshots(name):
    """A Workload that is admitted three times, and pods that are claimed, resized and lost."""

    def resized(cpu, moment):
        return pod("r", cpu, managedFields=[{"time": stamp(moment)}])

    readmitted = workload(0, "09:30", condition("Requeued", "09:10"), count=2, reclaimed=1)
    by_time = {
        "08:05": [pod("claimed", owner="job"), pod("lost"), resized("1", "08:00")],
        "09:00": [workload(0, "08:10", count=2), pod("lost"), resized("1", "08:00")],
        "10:00": [readmitted, resized("4", "09:40"), pod("claimed", owner="job")],
        "12:00": [workload(3600, "11:00", count=2), resized("2", "11:00")],
    }
    return [
        (at(f"2026-03-10 {moment}"), listed(*(personal(item, name) for item in items)))
        for moment, items in by_time.items()
    ]


@pytest.mark.parametrize(("name", "erased_after"), [(NAME, 1), (NAME, 2), ("zoë", 3)])
def test_kubernetes_snapshots_come_to_the_same_across_an_erasure(books, bring, name, erased_after):
    def load(some):
        return [len(bring(items, as_of=as_of).warnings) for as_of, items in some]

    def state(names=None):
        books.used(*DAY)
        tables = contents(books, names)
        return tables["accounting_records"], tables["usage_daily"], len(tables["accounting_memos"])

    warnings = load(snapshots(name) * 2)
    expected = state()
    books.reset()
    before = load(snapshots(name)[:erased_after])
    summary = books.ledger.erase(name)
    assert before + load((snapshots(name) * 2)[erased_after:]) == warnings
    assert summary.changed["accounting_memos"]
    assert summary.remaining == {}
    assert lines_with(name, books) == []
    assert state({summary.pseudonym: name}) == expected


def test_a_collector_that_was_running_goes_on_under_the_pseudonym(books, tmp_path, monkeypatch):
    package("kubernetes")
    forget_other_clusters(monkeypatch, tmp_path)
    hurry(monkeypatch)
    with closing(KubeServer()) as kube:
        kube.put(personal(pod("p"), NAME))
        with collecting(books.url, kubeconfig=kube.kubeconfig(tmp_path)):
            eventually(lambda: books.table("allocations"))
            pseudonym = books.ledger.erase(NAME).pseudonym
            kube.put(personal(pod("p", end="09:00"), NAME))
            eventually(lambda: books.one("SELECT count(end_time) FROM allocations"))
    assert holds(books, pseudonym) == [("NAME-p", "NAME", True)]
    assert lines_with(NAME, books) == []


def test_erasing_again_sweeps_up_after_a_writer_that_knows_no_erasures(books):
    recorder = books.start("20:00")
    hold(recorder, f"{NAME}/1", "09:00", "10:00", **OWN)
    in_february = [f"2024-02-10 {hour}:00" for hour in (10, 11, 12)]
    hold(recorder, "2", *in_february, **OWN)
    pseudonym = books.ledger.erase(NAME).pseudonym
    [erasure] = books.table("accounting_erasures")
    books.sql("DELETE FROM accounting_erasures")
    unaware = books.start("21:00")
    hold(unaware, f"{NAME}/1", "09:00", "10:00", "12:00", **OWN)
    hold(unaware, "3", *in_february, **OWN)
    books.roll_up("2024-04-02 00:00")
    marks = ", ".join(f":{column}" for column in erasure._fields)
    books.sql(f"INSERT INTO accounting_erasures VALUES ({marks})", **erasure._asdict())

    assert books.ledger.erase(NAME).pseudonym == pseudonym
    assert lines_with(NAME, books) == []
    assert holds(books, pseudonym) == [(id, "NAME", True) for id in ("2", "3", "NAME/1")]
    books.roll_up("2024-04-02 00:00")
    assert books.total() == books.total("2024-02-10") == 2 * 3600
    assert books.one("SELECT seconds FROM usage_daily WHERE date = '2024-02-10'") == 2 * 3600
    assert books.ledger.verify().findings == ()


def test_events_that_race_with_an_erasure_count_once(books):
    books.set("20:00")
    erased = threading.Event()

    def record(thread):
        recorder, number, left = books.ledger.recorder(timeout=60), 0, 3
        while left:
            left -= erased.is_set()
            hold(recorder, f"{NAME}/{thread}.{number}", "09:00", "10:00", "11:00", **OWN)
            number += 1
        return number

    with ThreadPoolExecutor(2) as executor:
        recording = [executor.submit(record, thread) for thread in range(2)]
        try:
            eventually(lambda: books.one("SELECT count(*) FROM allocations") > 4)
            books.ledger.erase(NAME)
        finally:
            erased.set()
    jobs = sum(thread.result() for thread in recording)
    assert lines_with(NAME, books) == []
    books.roll_up()
    assert books.one("SELECT count(*) FROM allocations") == jobs
    assert books.total() == jobs * 3600


@pytest.mark.parametrize("writer_kind", ["shortcut", "transaction", "import"])
def test_a_writer_that_waits_for_the_erasure_then_sees_it(
    pg_books, tmp_path, monkeypatch, writer_kind
):
    pg_books.set("20:00")
    recorder = pg_books.ledger.recorder(timeout=60)
    for number in range(8):  # PostgreSQL keeps the plan of a statement that has run so often.
        recorder.queued(f"a{number}", **OWN)
    (tmp_path / "jobs.csv").write_text(TABLE)
    write = {
        "shortcut": partial(recorder.queued, f"{NAME}/b", **OWN),
        "transaction": partial(recorder.phase, "a0", NAME, start_time=at("20:00"), end_time=None),
        "import": partial(pg_books.ledger.import_file, tmp_path / "jobs.csv"),
    }[writer_kind]
    rewrite, writing = Rewriter.rewrite, []
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"

    def rewrite_with_a_writer_waiting(rewriter, **options):
        writing.append(executor.submit(write))
        eventually(lambda: pg_books.one(waiting))
        return rewrite(rewriter, **options)

    monkeypatch.setattr(Rewriter, "rewrite", rewrite_with_a_writer_waiting)
    with ThreadPoolExecutor(1) as executor, Ledger(pg_books.url) as elsewhere:
        pseudonym = elsewhere.erase(NAME).pseudonym
    writing[0].result()
    assert lines_with(NAME, pg_books) == []
    new_rows = pg_books.sql(
        "SELECT allocation_id FROM allocations UNION SELECT event_type FROM accounting_phases"
    )
    assert any(text.startswith(pseudonym) for (text,) in new_rows)


def test_a_roll_up_that_counted_before_the_erasure_counts_again(books, monkeypatch):
    hold(books.start("20:00"), "a", "09:00", "10:00", "11:00", **OWN)
    store, summaries = rollup_run._store, []
    write_part = Database.write_part

    def erase_first(database, work):
        if getattr(work, "func", None) is store and not summaries:
            summaries.append(books.ledger.erase(NAME))
        return write_part(database, work)

    monkeypatch.setattr(Database, "write_part", erase_first)
    books.roll_up()
    assert books.day()["username", summaries[0].pseudonym] == 3600
    assert lines_with(NAME, books) == []


def test_a_close_whose_snapshot_is_older_than_the_erasure_starts_over(
    pg_books, tmp_path, monkeypatch
):
    office = Office(pg_books, tmp_path)
    office.load(rates=RATES)
    office.job("a", **OWN)
    append, summaries = journal.append, []

    def erase_first(tx, action, *arguments, **keywords):
        if action == "close" and not summaries:
            summaries.append(office.ledger.erase(NAME))
        return append(tx, action, *arguments, **keywords)

    monkeypatch.setattr(journal, "append", erase_first)
    assert office.close("2024-03") == [("usage", "2024-03", "gpu", 100)]
    assert pg_books.one("SELECT username FROM charges") == summaries[0].pseudonym
    assert lines_with(NAME, pg_books) == []


def test_a_transaction_that_never_ends_stops_the_erasure_with_a_reason(pg_books, monkeypatch):
    monkeypatch.setattr("accounting.audit.erase._PATIENCE_SECONDS", 0)
    monkeypatch.setattr("accounting.store.erasures._LOCK_SECONDS", 0.01)
    recorder = pg_books.start("20:00")
    recorder.queued("a", **OWN)
    before = contents(pg_books)
    with pg_books.engine.connect() as host:
        recorder.bind(host).queued("b", **OWN)
        with pytest.raises(DatabaseUnavailableError, match=r"in the way.*Nothing was changed"):
            pg_books.ledger.erase(NAME)
    assert contents(pg_books) == before


def test_a_kill_in_the_middle_leaves_the_ledger_as_it_was(books, tmp_path):
    office = Office(books, tmp_path)
    office.load(rates=RATES)
    office.job(f"{NAME}/1", **OWN)
    office.close("2024-03")
    before = contents(books)
    killed = python(
        """
        from accounting.store.erasing.rewriting import Rewriter
        update = Rewriter._update

        def update_and_die(self, table, batch):
            update(self, table, batch)
            if table.name == "accounting_charges":
                os.kill(os.getpid(), 9)

        Rewriter._update = update_and_die
        Ledger(sys.argv[1]).erase(sys.argv[2])
        """,
        books.url,
        NAME,
    )
    assert killed.returncode == -signal.SIGKILL
    assert contents(books) == before
    assert books.table("accounting_erasures") == []
    office.ledger.erase(NAME)
    assert lines_with(NAME, books) == []
    assert office.ledger.verify().findings == ()
