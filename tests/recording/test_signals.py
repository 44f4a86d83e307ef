"""A signal handler may record and close, whatever call the signal has interrupted."""

from collections import Counter

import pytest

from support.books import ids, python

MASTER = """
import faulthandler, signal
from accounting.recording.spool import file as spool
faulthandler.dump_traceback_later(60, exit=True)
url, path, place = sys.argv[1:]
ledger = Ledger(url)
rec = ledger.recorder(spool=path or None, heartbeat_every=3600, timeout=30)
rec.queued("before")
rec.flush()

def interrupt(module, name, before):
    "Have the signal arrive just before, or just after, this thread's next call of a function."
    function = getattr(module, name)
    def interrupted(*arguments):
        if "interrupted" not in repr(arguments):
            return function(*arguments)
        setattr(module, name, function)
        if before:
            signal.raise_signal(signal.SIGTERM)
        result = function(*arguments)
        if not before:
            signal.raise_signal(signal.SIGTERM)
        return result
    setattr(module, name, interrupted)
"""


@pytest.mark.parametrize("place", ["before", "after"])
def test_a_handler_records_and_delivers_in_the_middle_of_an_append(books, tmp_path, place):
    code = """
def stop(*_):
    rec.queued("in the handler")
    ledger.close()
    os._exit(0)

signal.signal(signal.SIGTERM, stop)
interrupt(spool, "_write", place == "before")
rec.queued("interrupted")
os._exit(1)
"""
    done = python(MASTER + code, books.url, tmp_path / "spool", place)
    assert (done.returncode, done.stderr) == (0, "")
    assert ids(books) == {"before", "interrupted", "in the handler"}


@pytest.mark.parametrize("place", ["before", "after"])
def test_a_call_goes_on_after_a_handler_that_recorded(books, tmp_path, place):
    code = """
signal.signal(signal.SIGTERM, lambda *_: rec.queued("in the handler"))
interrupt(spool, "_write", place == "before")
rec.queued("interrupted")
rec.queued("later")
rec.close()
print(rec.backlog().events, rec.backlog().rejected)
"""
    done = python(MASTER + code, books.url, tmp_path / "spool", place)
    assert (done.stdout, done.stderr) == ("0 0\n", "")
    assert ids(books) == {"before", "interrupted", "in the handler", "later"}


def test_close_returns_while_the_interrupted_call_holds_the_databases_lock(books):
    code = """
from sqlalchemy import create_engine

def stop(*_):
    rec.close(timeout=0.1)
    os._exit(0)

signal.signal(signal.SIGTERM, stop)
with create_engine(url.replace("postgresql:", "postgresql+psycopg:")).begin() as connection:
    rec.bind(connection).recover()
    faulthandler.dump_traceback_later(25, exit=True)  # Before the last heartbeat would give up.
    signal.raise_signal(signal.SIGTERM)
os._exit(1)
"""
    done = python(MASTER + code, books.url, "", "")
    assert (done.returncode, done.stderr) == (0, "")


def test_no_line_is_lost_wherever_a_handler_interrupts_an_append(tmp_path):
    code = """
    import signal
    from pathlib import Path
    from accounting.recording.spool.file import Spool

    spool = Spool(Path(sys.argv[1]))
    from_handler = from_main = 0

    def append_and_ring_again(*_):
        global from_handler
        spool.append(b"handler\\n")
        from_handler += 1
        if from_handler < 1000:
            signal.setitimer(signal.ITIMER_REAL, 0.0002)

    signal.signal(signal.SIGALRM, append_and_ring_again)
    signal.setitimer(signal.ITIMER_REAL, 0.0002)
    while from_handler < 1000:
        spool.append(b"main\\n")
        from_main += 1
    print(from_main)
    """
    done = python(code, tmp_path / "spool")
    assert (done.returncode, done.stderr) == (0, "")
    _header, *lines = (tmp_path / "spool").read_text().splitlines()
    assert Counter(lines) == {"handler": 1000, "main": int(done.stdout)}
