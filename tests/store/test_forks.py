"""A fork waits only so long, leaves the host's engine alone, and costs the child no commit."""

import pytest

from support.books import Books, ids, python


@pytest.fixture
def closed_books(tmp_path):
    """A ledger in a SQLite file that this process does not keep open."""
    with Books(f"sqlite:///{tmp_path / 'ledger.db'}") as books:
        books.ledger.migrate()
        books.ledger.close()
        yield books


def output_of(code, *arguments):
    """The lines that a program prints. It must succeed, and print no message."""
    done = python(code, *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


@pytest.mark.parametrize("with_options", ["", "yes"])
def test_the_hosts_engine_is_left_alone_and_the_child_uses_none_of_it(books, with_options):
    lines = output_of(
        """
        from sqlalchemy import create_engine, event
        engine = create_engine(sys.argv[1].replace("postgresql:", "postgresql+psycopg:"))
        given = engine.execution_options(logging_token="x") if sys.argv[2] else engine
        recorder = Ledger(given).recorder()
        recorder.queued("before")
        with engine.begin() as connection:
            connection.exec_driver_sql("CREATE TEMPORARY TABLE mine (x integer)")
            hosts_connection = connection.connection.driver_connection
        pool, used = engine.pool, []
        event.listen(engine, "checkout", lambda driver, *_: used.append(driver))
        if not os.fork():
            recorder.queued("child")
            recorder.heartbeat()
            print(engine.pool is pool, pool.checkedin(), hosts_connection in used, flush=True)
            os._exit(0)
        os.wait()
        with engine.begin() as connection:
            print(engine.pool is pool, connection.exec_driver_sql("SELECT * FROM mine").all())
        recorder.queued("after")
        """,
        books.url,
        with_options,
    )
    assert lines == ["True 1 False", "True []"]
    assert ids(books) == {"before", "child", "after"}


@pytest.mark.parametrize("opened_by", ["url", "creator"])
def test_a_child_keeps_its_commits_when_the_parent_closes_the_hosts_engine(closed_books, opened_by):
    """The last to close a file deletes its log, unless it sees the child's locks."""
    output_of(
        """
        import sqlite3, subprocess
        from sqlalchemy import QueuePool, create_engine
        engine = create_engine(sys.argv[1])
        if sys.argv[2] == "creator":
            connect = lambda path=engine.url.database: sqlite3.connect(path)
            engine = create_engine("sqlite://", creator=connect, poolclass=QueuePool)
        recorder = Ledger(engine).recorder()
        recorder.queued("parent")
        parent_gone, parent_here = os.pipe()
        if os.fork():
            engine.dispose()
            sys.exit()
        os.close(parent_here)
        os.read(parent_gone, 1)
        recorder.queued("child")
        other = "import accounting, sys; accounting.Ledger(sys.argv[1]).recorder().queued('other')"
        subprocess.run([sys.executable, "-c", other, sys.argv[1]], check=True)
        recorder.queued("child again")
        os._exit(0)
        """,
        closed_books.url,
        opened_by,
    )
    assert ids(closed_books) == {"parent", "child", "other", "child again"}


@pytest.mark.parametrize("kind", ["read", "write"])
def test_a_fork_gives_up_on_a_transaction_that_does_not_end_and_the_child_is_told(
    closed_books, kind
):
    lines = output_of(
        """
        import threading
        ledger = Ledger(sys.argv[1])
        ledger.recorder().queued("before")
        inside, forked = threading.Event(), threading.Event()

        def work(connection):
            if sys.argv[2] == "write":
                connection.exec_driver_sql("UPDATE accounting_records SET username = 'ada'")
            inside.set()
            forked.wait()

        thread = threading.Thread(target=getattr(ledger._database, sys.argv[2]), args=[work])
        thread.start()
        inside.wait()
        if not os.fork():
            for childs_ledger in (ledger, Ledger(sys.argv[1])):
                try:
                    childs_ledger.recorder().queued("child")
                except LedgerError as error:
                    print(error)
                childs_ledger.close()
            sys.exit()
        os.wait()
        forked.set()
        thread.join()
        ledger.recorder().queued("after")
        if not os.fork():
            ledger.recorder().queued("later child")
        """,
        closed_books.url,
        kind,
    )
    assert ["forked in the middle of a transaction" in line for line in lines] == [True, True]
    assert ids(closed_books) == {"before", "after", "later child"}
    owner = closed_books.one("SELECT username FROM allocations WHERE allocation_id = 'before'")
    assert owner == {"read": "unknown", "write": "ada"}[kind]
    assert closed_books.one("PRAGMA integrity_check") == "ok"
