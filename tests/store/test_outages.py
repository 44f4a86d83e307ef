"""A database that is dropped, frozen, locked or down."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import make_url, text

from accounting import AsyncRecorder, DatabaseUnavailableError, Ledger, LedgerError
from support.books import at, engine_of, eventually


@pytest.fixture
def ledger(relay, pg_books):
    with Ledger(relay.url, clock=lambda: pg_books.now) as ledger:
        yield ledger


def test_a_dropped_connection_is_replaced(pg_books, relay, ledger):
    rec = ledger.recorder()
    rec.allocated("a", username="ada", at=at("10:00"))
    relay.cut()
    rec.released("a", at=at("11:00"))
    relay.cut()
    ledger.aggregate_day("2024-03-01")
    assert pg_books.total() == 3600


def test_a_commit_whose_answer_is_lost_counts_once(pg_books, relay, ledger):
    rec = ledger.recorder()
    rec.queued("a", username="ada", at=at("09:00"))
    relay.mode = "lose a commit's answer"
    rec.allocated("a", at=at("10:00"))
    assert relay.mode == "up"
    rec.released("a", at=at("11:00"))
    pg_books.roll_up()
    assert (pg_books.total(), pg_books.one("SELECT waits FROM queue_daily")) == (3600, 1)


def test_a_shutdown_at_the_end_of_a_batch_logs_no_traceback(
    pg_books, relay, ledger, tmp_path, caplog
):
    jobs = tmp_path / "jobs.swf"
    an_hour = "0 0 3600 1 -1 -1 -1 -1 -1 1 1 1 1 1 1 -1 -1"
    jobs.write_text(f"; UnixStartTime: {at('00:00').timestamp():.0f}\n1 {an_hour}\n2 {an_hour}\n")
    pg_books.set("12:00")
    relay.mode = "shut down after a batch"
    ledger.import_file(jobs)
    assert relay.mode == "up"
    pg_books.roll_up()
    assert pg_books.total() == 2 * 3600
    assert [record.getMessage() for record in caplog.records if record.exc_info] == []


def test_a_call_outlasts_a_short_outage(pg_books, relay, ledger, caplog):
    caplog.set_level(logging.DEBUG, "accounting")
    relay.go_down()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(ledger.recorder(timeout=60).queued, "a")
        eventually(lambda: len(caplog.records) >= 3)
        relay.mode = "up"
        call.result()
    assert "QUEUED" in pg_books.stats("a")


@pytest.mark.parametrize("mode", ["down", "frozen"])
@pytest.mark.parametrize("connected", [True, False])
def test_a_call_gives_up_at_its_limit_and_the_next_one_works(
    pg_books, relay, ledger, mode, connected, caplog
):
    caplog.set_level(logging.DEBUG)
    if connected:
        ledger.recorder().heartbeat()
    if mode == "down":
        relay.go_down()
    else:
        relay.mode = mode
    with pytest.raises(DatabaseUnavailableError, match=r"within 0\.3 s") as raised:
        ledger.recorder(timeout=0.3).queued("a")
    assert make_url(relay.url).password not in str(raised.value) + caplog.text
    relay.mode = "up"
    ledger.recorder().queued("b")
    assert pg_books.one("SELECT allocation_id FROM allocations") == "b"


def test_a_call_gives_up_on_a_lock_that_is_never_released(books):
    books.start().queued("a")
    with books.engine.begin() as holder:
        holder.execute(text("UPDATE accounting_records SET outcome = NULL"))
        with pytest.raises(DatabaseUnavailableError, match=r"within 0\.3 s.*locked"):
            books.ledger.recorder(timeout=0.3).allocated("a")
        if not books.is_sqlite:  # The server stops waiting too, so no connection piles up.
            eventually(lambda: not books.one("SELECT count(*) FROM pg_locks WHERE NOT granted"))
    assert "ALLOCATED" not in books.stats("a")


def test_an_awaited_call_that_never_got_to_the_database_finds_it_unavailable(books):
    async def record_many():
        rec = AsyncRecorder(books.ledger.recorder(timeout=0.1))
        calls = [rec.allocated("a") for _ in range(50)]
        return await asyncio.gather(*calls, return_exceptions=True)

    books.start().queued("a")
    with books.engine.begin() as holder:
        holder.execute(text("UPDATE accounting_records SET outcome = NULL"))
        errors = asyncio.run(record_many())
    assert {type(error) for error in errors} == {DatabaseUnavailableError}
    assert "earlier calls" in str(errors[-1])


def test_a_question_finds_a_server_that_is_down_unavailable_and_can_be_asked_again(relay, ledger):
    relay.go_down()
    with pytest.raises(DatabaseUnavailableError, match="cannot use the database"):
        ledger.now()
    relay.mode = "up"
    assert ledger.now().running == 0


@pytest.mark.parametrize("limit", ["lock_timeout", "statement_timeout"])
def test_a_question_that_meets_the_servers_own_limit_finds_it_unavailable(pg_books, limit):
    engine = engine_of(pg_books.url, connect_args={"options": f"-c {limit}=200"})
    with Ledger(engine) as ledger, pg_books.engine.begin() as holder:
        holder.execute(text("LOCK TABLE accounting_version"))
        with pytest.raises(DatabaseUnavailableError, match="timeout"):
            ledger.now()
    engine.dispose()


def test_a_missing_database_is_no_outage_and_its_error_says_how_to_make_it(postgres_url, cli):
    missing = f"{postgres_url}_missing"
    with Ledger(missing) as ledger, pytest.raises(LedgerError) as raised:
        ledger.now()
    assert not isinstance(raised.value, DatabaseUnavailableError)
    assert "`createdb`, then run `migrate()`" in str(raised.value)
    _status, _output, message = cli("now", "--db", missing)
    assert "`createdb`, then run `accounting init`" in message


def test_a_wrong_password_is_not_waited_out(pg_books):
    url = make_url(pg_books.url).set(password="not-the-password")
    with Ledger(url) as ledger, pytest.raises(LedgerError, match="authentication") as raised:
        ledger.recorder(timeout=60).queued("a")
    assert "within" not in str(raised.value)
    assert not isinstance(raised.value, DatabaseUnavailableError)


@pytest.mark.parametrize("mode", ["down", "frozen"])
def test_a_spool_takes_calls_through_an_outage_and_keeps_their_times(
    pg_books, relay, ledger, tmp_path, mode, capfd
):
    relay.mode = mode
    pg_books.set("10:00")
    rec = ledger.recorder(spool=tmp_path / "spool")
    rec.allocated("a", username="ada")
    pg_books.set("11:00")
    rec.released("a")
    assert rec.flush(timeout=0.2) is False
    relay.go_down()
    eventually(lambda: rec.backlog().error)
    backlog = rec.backlog()
    assert (backlog.events, backlog.oldest) == (2, at("10:00"))
    pg_books.set("15:00")
    relay.mode = "up"
    eventually(rec.flush)
    assert (rec.backlog().events, rec.backlog().oldest, rec.backlog().error) == (0, None, None)
    pg_books.roll_up()
    assert pg_books.total() == 3600
    assert capfd.readouterr() == ("", "")


def test_automatic_heartbeats_resume_after_an_outage(pg_books, relay, ledger, caplog):
    def last_heartbeat():
        return pg_books.one("SELECT max(heartbeat_us) FROM accounting_recorders")

    ledger.recorder(heartbeat_every=0.02, timeout=1)
    first = eventually(last_heartbeat)
    relay.go_down()
    eventually(lambda: "heartbeat failed" in caplog.text)
    pg_books.set("01:00")
    relay.mode = "up"
    assert eventually(lambda: last_heartbeat() - first) == 3600 * 10**6
