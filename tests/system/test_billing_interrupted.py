"""A close that is killed, or that meets another writer, leaves one whole month or none."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from decimal import Decimal
from itertools import count

import pytest
from sqlalchemy import event, inspect

from accounting import Ledger, LedgerError
from support.books import engine_of, eventually, python
from support.office import RATES, Office

USERS = 120  # Enough lines for them to be stored in bulk.
# April has an hour of a GPU for each user. For March it has a late job of 3 hours, and the refund
# of one of 2 hours. And it has a credit of 0.50.
APRIL = USERS + 3 - 2 - Decimal("0.50")
APRILS_LINES = USERS + 3

# It dies at one of these steps: before each write, before each commit of some, and after that.
CLOSE_AND_DIE = """
    import signal
    from datetime import datetime
    from sqlalchemy import Engine, Pool, event

    url, now, fatal_step = sys.argv[1:]
    steps = []

    def reach(step):
        steps.append(step)
        if len(steps) == int(fatal_step):
            print(step, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

    @event.listens_for(Engine, "before_cursor_execute")
    def before_a_statement(connection, cursor, statement, *_):
        if statement.lstrip().startswith(("INSERT", "UPDATE", "DELETE")):
            reach("write")

    event.listen(Engine, "commit", lambda _: steps and reach("commit"))
    event.listen(Pool, "checkin", lambda *_: steps and reach("committed"))
    Ledger(url, clock=lambda: datetime.fromisoformat(now)).billing.close("2024-04")
"""


@pytest.fixture
def office(books, tmp_path):
    """A ledger in which March is closed, and April is ready to be, with every kind of line."""
    office = Office(books, tmp_path)
    office.load(rates=RATES)
    office.job("refunded", hours=2)
    office.close("2024-03")
    books.set("2024-05-02 00:00")
    rows = [f"j{user},user{user},2024-04-10 00:00,1h,1" for user in range(USERS)]
    import_jobs(office.ledger, tmp_path, rows)
    office.job("late", hours=3)
    office.billing.refund(["refunded"], reason="a fault of ours")
    office.billing.adjust("-0.50", project="phys", reason="goodwill")
    office.finish("2024-04")
    return office


@pytest.fixture
def connect(books):
    """A function that gives another `Ledger` on the same database, and the engine that it uses."""
    with ExitStack() as stack:

        def connect():
            engine = engine_of(books.url)
            stack.callback(engine.dispose)
            return stack.enter_context(Ledger(engine, clock=lambda: books.now)), engine

        yield connect


def import_jobs(ledger, folder, rows):
    path = folder / "jobs.csv"
    path.write_text("\n".join(["allocation_id,username,start_time,elapsed,gpu", *rows, ""]))
    assert ledger.import_file(path, source="prod").rejected == 0


def everything(books):
    """The rows of every table."""
    return {name: books.table(name) for name in inspect(books.engine).get_table_names()}


def billed(books, period):
    """The total of a closed month in the relation `charges`."""
    cents = books.one("SELECT sum(amount_minor) FROM charges WHERE period = :month", month=period)
    return Decimal(cents or 0) / 100


def actions_from(office, action, subject):
    """The actions in the journal, from the first entry with this action and subject."""
    entries = [(entry.action, entry.subject) for entry in office.billing.history()]
    return [later for later, _ in entries[entries.index((action, subject)) :]]


def check_april_is_whole(office, total=APRIL):
    books = office.books
    assert billed(books, "2024-04") == office.billing.statement("2024-04").total == total
    closes = [entry.subject for entry in office.billing.history() if entry.action == "close"]
    assert closes == ["2024-03", "2024-04"]
    assert "wrong-charge" not in office.ledger.verify().counts


def test_a_close_that_is_killed_at_any_step_leaves_no_trace_or_the_whole_month(office, books):
    before = everything(books)
    deaths = []
    for fatal_step in count(1):
        child = python(CLOSE_AND_DIE, books.url, books.now.isoformat(), fatal_step)
        assert child.returncode == -signal.SIGKILL, child.stderr
        deaths.append(child.stdout.strip())
        if deaths[-1] == "committed":
            break
        assert everything(books) == before

    assert deaths.count("write") >= 4
    assert deaths[-2:] == ["commit", "committed"]
    check_april_is_whole(office)
    retried = office.billing.close("2024-04")
    assert (retried.was_closed, retried.total, len(retried.charges)) == (True, APRIL, APRILS_LINES)
    assert office.close("2024-05") == []


def test_of_five_closes_at_once_one_closes_the_month_and_all_report_it(office, connect):
    ledgers = [connect()[0] for _ in range(5)]
    barrier = threading.Barrier(len(ledgers))

    def close(ledger):
        barrier.wait(timeout=60)
        return ledger.billing.close("2024-04")

    with ThreadPoolExecutor(len(ledgers)) as pool:
        summaries = list(pool.map(close, ledgers))
    assert sorted(summary.was_closed for summary in summaries) == [False, True, True, True, True]
    [lines] = {summary.charges for summary in summaries}
    assert len(lines) == APRILS_LINES
    check_april_is_whole(office)


class Race:
    """Stops a close of April at one point, and lets a rival get as far as it can meanwhile."""

    def __init__(self, books, connect, point):
        self._books, self._point = books, point
        self._closer, self._closers_engine = connect()
        self._rival, rivals_engine = connect()
        self._transactions = 0
        self._has_written = False
        self._rival_wants_sqlites_lock = False
        event.listen(rivals_engine, "before_cursor_execute", self._watch_the_rival)

    def run(self, rivals_work):
        """Return the futures of the close and of `rivals_work`, which takes a `Ledger`."""
        rivals = []

        def reach(point):
            if point == self._point and not rivals:
                rivals.append(pool.submit(rivals_work, self._rival))
                eventually(lambda: rivals[0].done() or self._rival_is_blocked())

        def before_a_transaction(_connection):
            self._transactions += 1
            if self._transactions == 2:
                reach("after the recount")

        def before_a_statement(_connection, _cursor, statement, *_):
            if statement.startswith("INSERT"):
                reach("before the first write")
                self._has_written = True

        def before_a_commit(_connection):
            if self._has_written:
                reach("before the commit")

        event.listen(self._closers_engine, "begin", before_a_transaction)
        event.listen(self._closers_engine, "before_cursor_execute", before_a_statement)
        event.listen(self._closers_engine, "commit", before_a_commit)
        with ThreadPoolExecutor(2) as pool:
            close = pool.submit(self._closer.billing.close, "2024-04")
            close.exception()
        [rival] = rivals
        return close, rival

    def _watch_the_rival(self, _connection, _cursor, statement, *_):
        self._rival_wants_sqlites_lock |= statement == "BEGIN IMMEDIATE"

    def _rival_is_blocked(self):
        if self._books.is_sqlite:
            return self._point != "after the recount" and self._rival_wants_sqlites_lock
        return self._books.one(
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )


@pytest.fixture(params=["after the recount", "before the first write", "before the commit"])
def race(request, office, books, connect):
    return Race(books, connect, request.param)


def test_a_close_that_meets_another_reports_the_same_month(office, race):
    ours, theirs = (
        future.result() for future in race.run(lambda ledger: ledger.billing.close("2024-04"))
    )
    assert {ours.was_closed, theirs.was_closed} == {False, True}
    assert ours.charges == theirs.charges
    check_april_is_whole(office)


def test_new_rates_that_meet_a_close_are_in_it_or_are_refused(office, race, tmp_path):
    path = tmp_path / "dearer.csv"
    path.write_text("resource,price,currency,from\ngpu,1.00,USD,\ngpu,2.00,,2024-04-01\n")
    close, load = race.run(lambda ledger: ledger.billing.load(rates=path))
    if actions_from(office, "close", "2024-04") == ["close"] and not load.exception():
        total = APRIL + USERS
    else:
        with pytest.raises(LedgerError, match="restate"):
            load.result()
        total = APRIL
    assert close.result().total == total
    check_april_is_whole(office, total)
    assert office.close("2024-05") == []


@pytest.mark.parametrize(
    "credit",
    [
        lambda ledger: ledger.billing.refund(["j7"], reason="a fault of ours"),
        lambda ledger: ledger.billing.adjust("-1", username="user7", reason="goodwill"),
    ],
    ids=["refund", "adjustment"],
)
def test_a_credit_that_meets_a_close_is_on_one_bill_as_the_journal_says(office, race, credit):
    close, booking = race.run(credit)
    assert booking.result().is_new
    came_first = actions_from(office, "close", "2024-04") == ["close"]
    assert close.result().total == APRIL - came_first
    check_april_is_whole(office, APRIL - came_first)
    office.close("2024-05")
    assert billed(office.books, "2024-04") + billed(office.books, "2024-05") == APRIL - 1


def test_an_import_that_meets_a_close_is_billed_once_and_whole(office, race, tmp_path):
    def import_and_roll_up(ledger):
        rows = ["of_march,user0,2024-03-20 00:00,10h,1", "of_april,user0,2024-04-20 00:00,20h,1"]
        import_jobs(ledger, tmp_path, rows)
        ledger.aggregate_day()

    close, imported = race.run(import_and_roll_up)
    imported.result()
    total = close.result().total
    assert total in (APRIL, APRIL + 30)
    check_april_is_whole(office, total)
    office.close("2024-05")
    assert total + billed(office.books, "2024-05") == APRIL + 30
    assert office.ledger.verify().errors == 0


def test_an_erasure_that_meets_a_close_leaves_the_name_on_no_line(office, race):
    close, erasure = race.run(lambda ledger: ledger.erase("ada"))
    assert close.result().total == APRIL
    names = {row.username for row in office.books.sql("SELECT username FROM charges")}
    assert erasure.result().pseudonym in names
    assert "'ada'" not in repr(everything(office.books))
    check_april_is_whole(office)
    assert office.close("2024-05") == []
