"""A failure of the database is a 503 in good time, never a rejection, and a resend mends it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import anyio
import pytest
from sqlalchemy import event as sql_event
from sqlalchemy import text

from accounting import Ledger
from accounting.recording.wire import limits
from accounting.server import intake
from accounting.store.engine import dialects
from accounting.store.records import recorders
from support.books import engine_of, eventually, ids
from support.serving import served
from support.wire import line

BATCH = b"".join(
    [
        line("capacity", resource_pool="gpu", slots=8),
        line("allocated", id="a", slots=2),
        line("released", "11:00", id="a"),
    ]
)


def post(client, body=BATCH):
    return client.post("/v1/events", content=body)


def assert_is_outage(reply):
    assert (reply.status_code, list(reply.json())) == (503, ["detail"])
    assert int(reply.headers["Retry-After"]) > 0
    assert "127.0.0.1" not in reply.text
    assert "ledger.db" not in reply.text


def assert_a_resend_counts_once(books, master):
    assert post(master).json() == {"recorded": 3, "rejected": []}
    books.roll_up()
    assert books.total() == 7200


@contextmanager
def impatient():
    """Cut the time limits short. They come back after the block, for requests that must pass."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("accounting.recording.committer._MIN_TRANSACTION_SECONDS", 0)
        patch.setattr("accounting.server.callers.LOOKUP_SECONDS", 0.3)
        patch.setattr(limits, "TURN_SECONDS", 0.3)
        patch.setattr(limits, "TRANSACTION_SECONDS", 0.3)
        yield


@contextmanager
def locked(books):
    """Keep all other writers of records waiting, and let readers in."""
    with books.engine.connect() as connection:
        lock = "BEGIN IMMEDIATE" if books.is_sqlite else "LOCK accounting_records IN EXCLUSIVE MODE"
        connection.exec_driver_sql(lock)
        yield


@pytest.fixture
def site(books):
    books.set("2024-03-02 01:00")
    with served(books.ledger) as site:
        yield site


@pytest.fixture
def far_site(pg_books, relay):
    """A server that reaches its database through the relay."""
    pg_books.set("2024-03-02 01:00")
    with Ledger(relay.url, clock=lambda: pg_books.now) as ledger, served(ledger) as site:
        yield site


def test_a_database_that_is_down(pg_books, relay, far_site):
    master = far_site.client(record="prod")
    relay.go_down()
    assert_is_outage(post(master))
    relay.mode = "up"
    assert_a_resend_counts_once(pg_books, master)


def test_a_commit_whose_answer_is_lost(pg_books, relay, far_site):
    # This token is not looked up, so the first commit is that of the batch.
    with served(far_site.ledger, admin_token="secret") as site:
        master = site.client("secret")
        relay.mode = "lose a commit's answer"
        assert_is_outage(post(master))
        assert len(pg_books.table("accounting_capacity")) == 1
        assert_a_resend_counts_once(pg_books, master)


def test_a_database_that_says_nothing_answers_more_masters_than_there_are_threads(
    pg_books, relay, far_site
):
    token = far_site.token(record="prod")
    masters = [far_site.client(token) for _ in range(3 * intake.LOOKUPS_AT_ONCE)]
    relay.mode = "frozen"
    with impatient(), ThreadPoolExecutor(len(masters)) as pool:
        for reply in pool.map(post, masters):
            assert_is_outage(reply)
    relay.mode = "up"
    relay.cut()
    assert_a_resend_counts_once(pg_books, far_site.client(token))


def test_a_database_that_stays_locked_answers_more_masters_than_there_are_turns(books, site):
    token = site.token(record="prod")
    masters = [site.client(token) for _ in range(3 * intake.BATCHES_AT_ONCE)]
    with (
        locked(books),
        impatient(),
        ThreadPoolExecutor(len(masters)) as pool,
    ):
        for reply in pool.map(post, masters):
            assert_is_outage(reply)
    assert_a_resend_counts_once(books, site.client(token))


def test_a_ledger_of_another_format_or_with_a_table_missing(books, site):
    master = site.client(record="prod")
    present = books.one("SELECT version_num FROM accounting_version")
    for other in ("0001", "9999"):
        books.sql("UPDATE accounting_version SET version_num = :other", other=other)
        assert_is_outage(post(master))
    books.sql("UPDATE accounting_version SET version_num = :present", present=present)
    books.sql("ALTER TABLE accounting_changes RENAME TO elsewhere")
    assert_is_outage(post(master))
    books.sql("ALTER TABLE elsewhere RENAME TO accounting_changes")
    assert_a_resend_counts_once(books, master)


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        ("sqlite_books", "PRAGMA query_only = ON"),
        ("sqlite_books", "PRAGMA max_page_count = 1"),  # The disk is full.
        ("pg_books", "SET default_transaction_read_only = on"),
        ("pg_books", "SET ROLE pg_read_all_data"),
    ],
)
def test_a_database_that_can_be_read_and_not_written(request, kind, setting):
    books = request.getfixturevalue(kind)
    books.set("2024-03-02 01:00")
    token = books.ledger.add_token("master", record="prod")
    engine = engine_of(books.url)

    @sql_event.listens_for(engine, "connect")
    def restrict(connection, _record):
        connection.execute(setting)
        connection.commit()

    with Ledger(engine, clock=lambda: books.now) as ledger, served(ledger) as site:
        master = site.client(token)
        assert post(master, b"").status_code == 200
        assert_is_outage(post(master, b"".join(line("queued", id=str(n)) for n in range(2000))))
    engine.dispose()
    assert ids(books) == set()


def test_a_source_that_is_locked_does_not_stop_another(pg_books, monkeypatch):
    monkeypatch.setattr(limits, "TURN_SECONDS", 600)
    monkeypatch.setattr(limits, "TRANSACTION_SECONDS", 600)
    pg_books.set("2024-03-02 01:00")
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with served(pg_books.ledger) as site, ThreadPoolExecutor(20) as pool:
        token = site.token(record="prod")
        other = site.client(record="lab")
        with pg_books.engine.begin() as connection:
            key = dialects.lock_key(None, recorders.lock_name("prod"))
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": key})
            held_up = [
                pool.submit(post, site.client(token), line("queued", id="a"))
                for _ in range(2 * intake.BATCHES_AT_ONCE)
            ]
            eventually(lambda: pg_books.one(waiting) >= intake.BATCHES_OF_TOKEN_AT_ONCE)
            assert post(other, line("queued", id="b", source="lab")).json()["recorded"] == 1
            assert not any(request.done() for request in held_up)
    assert ids(pg_books) == {"a", "b"}


def test_recording_goes_on_while_readers_have_all_of_the_frameworks_threads(books):
    books.set("2024-03-02 01:00")
    with served(books.ledger) as site:

        @site.app.post("/take-all-threads")
        async def take_all_threads():
            threads = anyio.to_thread.current_default_thread_limiter()
            while threads.available_tokens:
                await threads.acquire_on_behalf_of(object())

        assert site.client().post("/take-all-threads").status_code == 200
        assert_a_resend_counts_once(books, site.client(record="prod"))
