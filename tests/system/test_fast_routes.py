"""Each quicker route stores exactly what the plain one does."""

import gc
import secrets
import sys
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import create_engine, select

from accounting import Ledger
from accounting.importers import loader
from accounting.model.allocation import REPORTED, Allocation
from accounting.model.changes import cover_new_record, joined, touched
from accounting.model.description import Description
from accounting.model.record import Record
from accounting.model.times import HOUR, Window
from accounting.recording import routes
from accounting.recording.shortcut import Shortcut
from accounting.store import schema
from accounting.store.engine import bulk, dialects
from accounting.store.records import allocations
from support.books import Books, at, engine_of, ids
from support.oracle import UsageRow
from support.swf_logs import HEADER, job
from support.workloads import play, scrambled, troubled_runs, workloads

texts = st.text(st.sampled_from("\\\t\n\r\"',(){}N. é"), max_size=6)
doubles = st.floats(0, 1e300) | st.just(0.0)
times = st.none() | st.integers(1, 12).map(lambda number: number * 2 * HOUR)
imported_allocations = st.builds(
    Allocation,
    description=st.sampled_from([1, 1, None]).map(lambda slots: Description(slots=slots)),
    request=times,
    grant=times,
    start=times,
    end=times,
    seen=times,
    granted=st.booleans(),
    ending=st.just(REPORTED),
    outcome=st.none(),
    suspended=st.just(0),
    slots_are_cpus=st.just(False),
)
usage_rows = st.builds(
    UsageRow,
    date=st.just("2024-03-01"),
    source=texts,
    username=texts,
    resource_pool=texts,
    project=st.none() | texts,
    resource=texts,
    seconds=doubles,
)


def records_and_changes(books):
    return books.table("accounting_records"), books.table("accounting_changes")


@given(workload=workloads(), data=st.data())
def test_a_conditional_write_stores_what_a_whole_transaction_does(
    books, monkeypatch, workload, data
):
    run = data.draw(troubled_runs(workload, crashes=True))
    calls = data.draw(scrambled(run.calls))
    results = []
    for kinds in (routes.ORDINARY, ()):
        with monkeypatch.context() as patch:
            numbers = count()
            patch.setattr(secrets, "token_hex", lambda _, numbers=numbers: f"r{next(numbers):03}")
            patch.setattr(routes, "ORDINARY", kinds)
            books.reset(workload.zone)
            play(books, calls)
        results.append(records_and_changes(books))
    quick, plain = results
    assert quick == plain


@given(id=texts.filter(str.strip), user=texts.filter(str.strip))
def test_ordinary_calls_are_conditional_writes_and_keep_their_text(books, monkeypatch, id, user):
    books.reset()
    stored, store = [], Shortcut.store

    def store_and_note(*arguments):
        succeeded = store(*arguments)
        stored.append(succeeded)
        return succeeded

    rec, other = books.start(), books.start()
    rec.heartbeat()
    with monkeypatch.context() as patch:
        patch.setattr(Shortcut, "store", store_and_note)
        rec.queued(id, username=user)
        other.allocated(id, name=user)  # It has never seen the record.
        rec.released(id, at=at("01:00"))  # What it remembers is out of date.
    assert stored == [True] * 3
    row = books.one("SELECT allocation_id, username, name, start_time, end_time FROM allocations")
    assert row == (id, user, user, at("00:00"), at("01:00"))


@settings(max_examples=500)
@given(st.lists(imported_allocations, max_size=4))
def test_new_records_take_up_the_time_that_they_touch(new_allocations):
    quick, plain = [], []
    for allocation in new_allocations:
        cover_new_record(allocation, quick)
        record = Record(allocation, recorded=None, imported=None)
        plain += (Window(span.origin, span.target) for span in touched("a", None, record))
    assert joined(quick) == joined(plain)


@given(intervals=st.lists(st.tuples(*[st.integers(0, 30)] * 2)))
def test_joined_intervals_cover_the_same_hours(intervals):
    def hours(spans, unit):
        return {hour for start, end in spans for hour in range(start // unit, end // unit)}

    result = joined(Window(start * HOUR, end * HOUR) for start, end in intervals)
    assert hours(result, HOUR) == hours(intervals, 1)


def test_a_batch_of_new_records_is_stored_as_changes_would_be(books, tmp_path, monkeypatch):
    lines = (
        job(number, submit=number * 5000, wait=number % 3 - 1, run=number % 7 * 900 - 1)
        for number in range(1, 300)
    )
    log = tmp_path / "log"
    log.write_text(HEADER + "".join(lines))
    books.set("2024-04-01 00:00")
    monkeypatch.setattr(loader, "_BATCH", 70)
    books.ledger.import_file(log)
    quick = records_and_changes(books)
    books.reset()
    monkeypatch.setattr(allocations, "add", lambda *_: False)
    assert books.ledger.import_file(log).new == 299
    assert records_and_changes(books) == quick


@given(rows=st.lists(usage_rows, min_size=1), copies=st.sampled_from([1, 8, 260]))
def test_rows_that_are_inserted_in_bulk_read_back_the_same(books, rows, copies):
    books.reset()
    rows = rows * copies
    books.ledger._database.write(lambda tx: bulk.insert(tx, schema.usage_daily, rows))
    assert books.table("usage_daily") == sorted(rows, key=repr)
    wanted = [row.username for row in rows[:3]]
    user = schema.usage_daily.c.username
    found = books.ledger._database.read(
        lambda tx: set(tx.scalars(select(user).where(dialects.one_of(tx, user, wanted))))
    )
    assert found == set(wanted)


def test_bulk_work_runs_on_an_engine_that_is_tied_to_one_thread(tmp_path):
    log = tmp_path / "log"
    log.write_text(HEADER + job(1) + job(2, submit=200_000))
    before = gc.get_threshold(), sys.getswitchinterval()
    ledger = Ledger(create_engine("sqlite://"), clock=lambda: at("2024-03-05 00:00"))
    assert ledger.import_file(log).new == 2
    assert len(ledger.aggregate_day().days) == 4
    assert (gc.get_threshold(), sys.getswitchinterval()) == before


def test_a_conditional_write_is_prepared_again_after_the_host_discards_its_statements(postgres_url):
    engine = engine_of(postgres_url, pool_size=1, isolation_level="AUTOCOMMIT")
    with Books(postgres_url) as books:
        ledger = Ledger(engine)
        ledger.migrate()
        rec = ledger.recorder()
        for id in "abcde":
            rec.queued(id)
            if id == "b":
                with engine.connect() as connection:
                    connection.exec_driver_sql("DEALLOCATE ALL")
        with engine.connect() as connection:
            names = connection.exec_driver_sql("SELECT name FROM pg_prepared_statements").scalars()
            assert any("accounting" in name for name in names)
        assert ids(books) == set("abcde")
    engine.dispose()
