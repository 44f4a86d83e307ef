"""Upgrading a ledger that is in use, or that logical replication publishes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from accounting import DatabaseUnavailableError, Ledger, LedgerError
from accounting.store import migrate, schema
from accounting.store.engine.database import Database
from support.books import Books, at, eventually, hold, ids

NEWER = "format 9999, from a newer release.*Upgrade task-accounting"


def set_format(books, revision):
    """Change only the format's number, as if another release had migrated the ledger."""
    books.sql(f"UPDATE accounting_version SET version_num = '{revision}'")


def downgrade(books):
    """Take the ledger back to format 0001."""
    database = Database(books.url, None)
    database.run(lambda tx: migrate.run_alembic(tx, None, "0001", down=True), write=True)
    database.close()


def test_a_running_ledger_notices_a_newer_format_on_every_path(books, tmp_path):
    (table := tmp_path / "jobs.csv").write_text("allocation_id,start_time\nb,2024-03-01T10:00Z\n")
    recorder = books.start("2024-03-03 00:00")
    hold(recorder, "a", "10:00", "10:00", username="ada")

    def record_in_hosts_transaction():
        with books.engine.begin() as connection:
            recorder.bind(connection).queued("b")

    before = books.records()
    for call in (
        lambda: recorder.queued("b"),
        lambda: recorder.released("a"),
        recorder.heartbeat,
        recorder.recover,
        record_in_hosts_transaction,
        books.ledger.usage,
        books.ledger.aggregate_day,
        lambda: books.ledger.forget(ids=["a"]),
        lambda: books.ledger.import_file(table),
    ):
        assert books.ledger.timezone == "UTC"
        set_format(books, "9999")
        with pytest.raises(LedgerError, match=NEWER):
            call()
        set_format(books, schema.REVISION)
    assert (books.records(), books.day()) == (before, {})


def test_a_spool_keeps_its_events_while_the_format_is_too_new(books, tmp_path):
    recorder = books.ledger.recorder(spool=tmp_path / "spool")
    recorder.queued("a")
    assert recorder.flush(60)
    set_format(books, "9999")
    recorder.queued("b")
    assert "newer release" in eventually(lambda: recorder.backlog().error)
    assert (recorder.backlog().events, recorder.backlog().rejected, ids(books)) == (1, 0, {"a"})
    set_format(books, schema.REVISION)
    assert recorder.flush(60)
    assert ids(books) == {"a", "b"}


def test_a_hosts_snapshot_from_before_the_upgrade_does_not_hide_it(pg_books):
    recorder = pg_books.start()
    with pg_books.engine.connect().execution_options(isolation_level="REPEATABLE READ") as host:
        host.execute(text("SELECT 1"))
        set_format(pg_books, "9999")
        with pytest.raises(LedgerError, match=NEWER):
            recorder.bind(host).queued("a")
        host.commit()
    assert ids(pg_books) == set()


@pytest.mark.parametrize("call", ["queued", "heartbeat", "usage"])
def test_a_call_that_waits_for_an_upgrade_sees_its_result(pg_books, call):
    recorder = pg_books.ledger.recorder(timeout=60)
    recorder.queued("a")
    calls = {
        "queued": lambda: recorder.queued("b"),
        "heartbeat": recorder.heartbeat,
        "usage": pg_books.ledger.usage,
    }
    with ThreadPoolExecutor() as pool:
        with pg_books.engine.begin() as upgrade:
            upgrade.execute(text("LOCK TABLE accounting_version"))
            waiting = pool.submit(calls[call])
            eventually(lambda: pg_books.one("SELECT count(*) FROM pg_locks WHERE NOT granted"))
            upgrade.execute(text("UPDATE accounting_version SET version_num = '9999'"))
        with pytest.raises(LedgerError, match=NEWER):
            waiting.result()
    assert ids(pg_books) == {"a"}


def test_an_upgrade_that_was_rolled_back_stops_nothing(pg_books):
    with pg_books.engine.connect() as upgrade:
        upgrade.execute(text("UPDATE accounting_version SET version_num = '9999'"))
    pg_books.start().queued("a")
    assert len(pg_books.ledger.show("a")) == 1


def test_an_upgrade_gives_way_to_a_long_transaction(pg_books, monkeypatch):
    monkeypatch.setattr(migrate, "BUSY_SECONDS", 0.3)
    monkeypatch.setattr(migrate, "_LOCK_SECONDS", 0.1)
    downgrade(pg_books)
    with pg_books.engine.begin() as long_transaction:
        long_transaction.execute(text("SELECT * FROM accounting_version"))
        with pytest.raises(DatabaseUnavailableError, match="a long transaction is using it"):
            pg_books.ledger.migrate()
    pg_books.ledger.migrate()
    assert pg_books.one("SELECT version_num FROM accounting_version") == schema.REVISION


def test_an_upgrade_does_not_take_over_a_relation_of_the_hosts(books):
    downgrade(books)
    books.sql("CREATE TABLE open_allocations (id integer)")
    with pytest.raises(LedgerError, match=r"open_allocations.*Rename it"):
        books.ledger.migrate()
    assert books.one("SELECT version_num FROM accounting_version") == "0001"


def test_the_upgrade_takes_more_than_a_day_before_a_future_heartbeat_for_a_leap(books):
    downgrade(books)
    day, now = 86_400 * 10**6, int(books.now.timestamp()) * 10**6
    for id, heartbeat in (("none", "NULL"), ("a day", now + day), ("more", now + day + 1)):
        books.sql(
            f"INSERT INTO accounting_recorders VALUES ('{id}', 's', {now}, {heartbeat}, NULL)"
        )
    books.ledger.migrate()
    leaps = dict(books.sql("SELECT id, leaps FROM accounting_recorders"))
    assert leaps == {"none": None, "a day": None, "more": f"{now} {now + day + 1}"}


@pytest.mark.parametrize("rolled_up", [False, True])
def test_an_old_false_heartbeat_gives_way_to_its_recorders_last_event(books, rolled_up):
    recorder = books.start("2024-03-01 00:00")
    recorder.allocated("long", username="ada")
    books.set("2024-03-11 00:00")
    recorder.queued("last event", username="ada")
    if rolled_up:
        books.ledger.aggregate_day()
    books.set("2025-03-11 00:00")
    recorder.heartbeat()
    downgrade(books)
    books.set("2024-03-12 00:00")
    books.ledger.migrate()
    books.ledger.recorder().recover()
    assert books.ledger.usage().totals[0].hours == 240


def test_a_clock_that_is_behind_takes_no_true_heartbeat_from_an_upgraded_ledger(books):
    recorder = books.start("2024-03-01 00:00")
    recorder.allocated("long", username="ada")
    books.set("2024-03-11 00:00")
    recorder.heartbeat()
    downgrade(books)
    books.ledger.migrate()
    books.roll_up("2024-03-05 00:00")
    books.roll_up("2024-03-12 00:00")
    assert books.ledger.usage().totals[0].hours == 240


def test_every_table_has_a_replica_identity(pg_books):
    identities = pg_books.sql("""
        SELECT relname, relreplident = 'f' OR EXISTS (
            SELECT 1 FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)
        FROM pg_class WHERE relkind = 'r' AND relnamespace = CAST('public' AS regnamespace)
    """)
    assert dict(identities) == dict.fromkeys([*schema.metadata.tables, schema.VERSION_TABLE], True)


@pytest.mark.parametrize("upgraded", [False, True])
def test_everything_works_while_all_tables_are_published(postgres_url, tmp_path, upgraded):
    (table := tmp_path / "jobs.csv").write_text(
        "allocation_id,slots,start_time,end_time\nb,2,2024-03-01T10:00Z,2024-03-01T11:00Z\n"
    )
    with Books(postgres_url) as books:
        if upgraded:
            with Ledger(postgres_url) as earlier:
                earlier.migrate()
            downgrade(books)
        books.sql("CREATE PUBLICATION everything FOR ALL TABLES")
        books.ledger.migrate()
        recorder = books.start("2025-02-01 00:00")
        hold(recorder, "a", "09:00", "10:00", "11:00", username="ada")
        recorder.phase("a", "PULL", start_time=at("10:00"), end_time=None)
        books.ledger.aggregate_day()
        for replace in (False, True):
            books.ledger.import_file(table, replace=replace)
        books.ledger.aggregate_day()
        assert books.total() == 3 * 3600
        books.ledger.forget(source="default", ids=["a"])
        books.ledger.migrate(timezone="Europe/Oslo", change_timezone=True)
        books.ledger.aggregate_day()
        assert (books.total(), books.ledger.verify().errors) == (2 * 3600, 0)
