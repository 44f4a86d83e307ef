"""A recorder that is bound to the host's connection or session."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from accounting import Ledger, LedgerError, RetryTransactionError
from support.books import Books, at, engine_of, eventually, refuse

HOSTS = {
    "connection": lambda engine: engine.connect(),
    "session": Session,
    "scoped session": lambda engine: scoped_session(sessionmaker(engine)),
}
INSERT = text("INSERT INTO host_jobs VALUES ('a')")


@pytest.fixture
def books(books):
    books.sql("CREATE TABLE host_jobs (id text)")
    return books


def counts(books):
    return books.one("SELECT (SELECT count(*) FROM host_jobs), (SELECT count(*) FROM allocations)")


@pytest.mark.parametrize("kind", HOSTS)
@pytest.mark.parametrize("event_first", [True, False])
def test_an_event_commits_or_rolls_back_with_the_hosts_own_state(books, kind, event_first):
    rec, host = books.start("10:00"), HOSTS[kind](books.engine)
    steps = [lambda: host.execute(INSERT), lambda: rec.bind(host).queued("a", username="ada")]
    for finish, expected in ((host.rollback, (0, 0)), (host.commit, (1, 1))):
        for step in reversed(steps) if event_first else steps:
            step()
        assert counts(books) == (0, 0)
        finish()
        assert counts(books) == expected
    host.close()


def test_every_call_can_be_bound_and_the_recorders_heartbeats_cover_them(books):
    books.start("09:00").allocated("old", username="bo")
    rec = books.start("10:00")
    with books.engine.begin() as connection:
        bound = rec.bind(connection)
        for _ in range(2):
            bound.restored("a", request_time=at("09:30"), username="ada", slots=2)
            bound.allocated("a")
            bound.phase("a", "PULL", start_time=at("10:00"), end_time=at("10:01"))
            bound.capacity("gpu", slots=8)
            bound.recover()
            bound.heartbeat()
    rec.heartbeat(at=at("11:00"))
    books.roll_up()
    assert books.total() == 7200
    assert books.stats("old")["ALLOCATED"].outcome == "lost"


def test_a_repeat_that_races_another_writer_does_not_abort_the_transaction(pg_books):
    rec = pg_books.start("10:00")

    def second():
        with pg_books.engine.begin() as connection:
            rec.bind(connection).queued("a", username="ada")
            rec.bind(connection).allocated("a")

    with ThreadPoolExecutor() as pool:
        with pg_books.engine.begin() as first:
            rec.bind(first).queued("a", username="ada")
            racing = pool.submit(second)
            eventually(lambda: pg_books.one("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        racing.result()
    assert pg_books.stats("a").keys() == {"QUEUED", "ALLOCATED"}


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_an_old_snapshot_takes_repeats_and_is_told_when_it_must_run_again(pg_books, level):
    pg_books.sql("CREATE TABLE host_jobs (id text)")
    rec = pg_books.start("10:00")
    with pg_books.engine.connect().execution_options(isolation_level=level) as connection:
        connection.execute(INSERT)
        rec.queued("a", username="ada")
        rec.bind(connection).queued("a", username="ada")
        with pytest.raises(RetryTransactionError, match="run yours again"):
            rec.bind(connection).allocated("a")
        connection.commit()
    assert counts(pg_books) == (1, 1)


def test_a_sqlite_transaction_that_has_missed_a_commit_is_told_to_run_again(tmp_path):
    with Books(f"sqlite:///{tmp_path / 'host.db'}") as books:
        books.ledger.migrate()
        rec = books.start("10:00")
        with books.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            connection.execute(text("SELECT * FROM allocations")).all()
            rec.queued("a", username="ada")
            rec.bind(connection).queued("a", username="ada")  # A repeat needs no write.
            with pytest.raises(RetryTransactionError, match="run yours again"):
                rec.bind(connection).allocated("a")
            connection.rollback()
            rec.bind(connection).allocated("a")
            connection.commit()
        assert books.stats("a").keys() == {"QUEUED", "ALLOCATED"}


def test_a_refused_event_leaves_the_transaction_usable(books):
    refuse(books, "bad")
    with books.engine.begin() as connection:
        connection.execute(INSERT)
        bound = books.start().bind(connection)
        with pytest.raises(LedgerError, match="refused"):
            bound.queued("bad")
        bound.queued("good")
    assert counts(books) == (1, 1)


def test_a_sqlite_host_that_begins_its_own_transactions_can_roll_back(tmp_path):
    url = f"sqlite:///{tmp_path / 'host.db'}"
    engine = engine_of(url, connect_args={"isolation_level": None})
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    with Ledger(engine) as ledger, engine.connect() as connection:
        ledger.migrate()
        for id, finish in (("a", connection.rollback), ("b", connection.commit)):
            ledger.recorder().bind(connection).queued(id)
            finish()
        assert connection.scalars(text("SELECT allocation_id FROM allocations")).all() == ["b"]
    engine.dispose()


def test_the_hosts_schema_settings_are_left_as_they_were(postgres_url):
    with Books(postgres_url) as books, Ledger(postgres_url, schema="ledger") as ledger:
        ledger.migrate()
        with books.engine.begin() as connection:
            connection.execution_options(schema_translate_map={None: "tenant"})
            ledger.recorder().bind(connection).queued("a")
            assert connection.get_execution_options()["schema_translate_map"] == {None: "tenant"}
        assert books.one("SELECT allocation_id FROM ledger.allocations") == "a"


def test_an_asynchronous_session_binds_inside_run_sync(pg_books):
    rec = pg_books.start("10:00")

    def record(session):
        rec.bind(session).queued("a", username="ada", at=at("09:00"))
        rec.bind(session).allocated("a")

    async def main():
        engine = create_async_engine(pg_books.url.replace(":", "+psycopg:", 1))
        async with AsyncSession(engine) as session, session.begin():
            with pytest.raises(TypeError, match="run_sync"):
                rec.bind(session)
            await session.run_sync(record)
        await engine.dispose()

    asyncio.run(main())
    assert pg_books.stats("a")["QUEUED"] == (at("09:00"), at("10:00"), "granted")


def test_binding_to_something_with_no_transaction_is_refused(books):
    rec = books.start()
    with pytest.raises(TypeError, match="Connection or Session, not Engine"):
        rec.bind(books.engine)
    connection = books.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
    with connection, pytest.raises(ValueError, match="autocommit"):
        rec.bind(connection).queued("a")
    assert counts(books) == (0, 0)
