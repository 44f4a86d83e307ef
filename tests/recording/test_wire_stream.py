"""Streams of events: bad lines, lines that come slowly, outages and signals."""

import io
import json
import os
import signal
import subprocess
import threading
import tracemalloc

import pytest
from sqlalchemy import create_engine

from accounting import DatabaseUnavailableError, Ledger, LedgerError
from accounting.recording.wire import buffer
from accounting.recording.wire.lines import MAX_LINE_BYTES
from support.books import eventually, ids, refuse
from support.wire import PROGRAMS, event, line, running_record


def queued(id):
    return line("queued", id=id)


@pytest.fixture
def record(cli, monkeypatch):
    """A function that runs `accounting record` in this process, on these bytes."""

    def record(content, *arguments):
        stream = io.BytesIO(content)
        stream.name = "<stdin>"
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(stream))
        return cli("record", *arguments)

    return record


@pytest.fixture(params=["directly", "through a spool"])
def route(request, tmp_path):
    """The arguments of the command for each way to the database."""
    if request.param == "directly":
        return []
    return ["--spool", tmp_path / "events.spool"]


# Lines


BAD_LINES = [
    (b'{"event": "queued", "id": "cut sh', "not JSON: Unterminated string at character 27"),
    (queued("a").strip() + queued("b").strip(), "not JSON: Extra data"),
    (b"[" + queued("a").strip() + b"]", "must be a JSON object, not an array"),
    (b"[" * 100_000, "nested too deeply"),
    (b'{"slots": NaN}', "has no NaN"),
    (b'{"slots": ' + b"9" * 5000 + b"}", "too many digits"),
    (queued("a").strip()[:-1] + b', "slots": 1e999}', "slots must be finite"),
    (queued("a").strip()[:-1] + b', "id": "b"}', 'the key "id" is given more than once'),
    (b'{"id": "caf\xe9"}', "byte 12 is not valid UTF-8"),
    ("{}".encode("utf-16"), "UTF-16"),
    (b" " * MAX_LINE_BYTES + queued("a").strip(), "over the limit of 4,000,000 bytes"),
    (line("\x9b2J\x1b[2J").strip(), 'there is no event "\\x9b2J\\u001b[2J"'),
]


def test_each_bad_line_is_reported_and_stops_nothing(books, record, route):
    content = b"".join(
        bad + b"\n" + queued(f"good{number}") for number, (bad, _cause) in enumerate(BAD_LINES)
    )
    done = record(content, "--db", books.url, *route)
    assert (done.status, done.output) == (1, "12 events recorded, 12 rejected.\n")
    assert ids(books) == {f"good{number}" for number in range(12)}
    messages = zip(done.messages.splitlines(), BAD_LINES, strict=True)
    for number, (message, (_bad, cause)) in enumerate(messages):
        assert message.startswith(f"standard input, line {2 * number + 1}: ")
        assert cause in message


def test_marks_blank_lines_and_windows_line_ends_are_no_fault(books, record):
    mark = "\ufeff".encode()
    unescaped = json.dumps(event("queued", id="å\u2028\x85"), ensure_ascii=False).encode()
    longest = queued("d").rjust(MAX_LINE_BYTES)
    lines = [mark + queued("a").strip(), b"", b" \t", mark + unescaped, longest + queued("e")[:-1]]
    done = record(b"\r\n".join(lines) + b"\x1a", "--db", books.url)
    assert done == (0, "4 events recorded, 0 rejected.\n", "")
    assert ids(books) == {"a", "å\u2028\x85", "d", "e"}


@pytest.mark.parametrize("mode", ["rb", "r"])
def test_a_line_without_end_takes_little_memory(sqlite_books, tmp_path, mode):
    path = tmp_path / "events.jsonl"
    path.write_bytes(b"x" * 20 * MAX_LINE_BYTES + b"\n" + queued("a") + b"?")
    rejections = []
    tracemalloc.start()
    try:
        with path.open(mode) as file:
            sqlite_books.ledger.record(file, on_reject=rejections.append)
        _now, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10 * MAX_LINE_BYTES
    assert [(bad.file, bad.line, bad.text) for bad in rejections] == [
        (str(path), 1, "x" * 1000),
        (str(path), 3, "?"),
    ]
    assert ids(sqlite_books) == {"a"}


@pytest.mark.parametrize("lines", ["events.jsonl", b"{}", None, [event("heartbeat")]])
def test_what_is_not_lines_is_a_mistake_in_the_call(sqlite_books, lines):
    with pytest.raises(TypeError, match="must be"):
        sqlite_books.ledger.record(lines)


def test_an_event_that_the_database_refuses_is_reported_by_its_line(books, record):
    refuse(books, "7")
    done = record(b"".join(queued(str(id)) for id in range(1, 21)), "--db", books.url)
    assert (done.status, done.output) == (1, "19 events recorded, 1 rejected.\n")
    assert done.messages.startswith("standard input, line 7: ")
    assert ids(books) == {str(id) for id in range(1, 21)} - {"7"}


def test_an_event_that_the_spool_sets_aside_fails_the_command(books, record, tmp_path):
    lift_the_ban = refuse(books, "b")
    done = record(queued("a") + queued("b"), "--db", books.url, "--spool", tmp_path / "spool")
    assert (done.status, ids(books)) == (1, {"a"})
    assert "spool.rejected" in done.messages

    lift_the_ban()
    assert record(b"", "--db", books.url, "--spool", tmp_path / "spool.rejected").status == 0
    assert ids(books) == {"a", "b"}


def test_a_hosts_database_in_memory_is_written_on_the_callers_thread():
    engine = create_engine("sqlite://")
    with Ledger(engine) as ledger:
        ledger.migrate()
        assert ledger.record([queued("a"), queued("b")]).recorded == 2
        with engine.connect() as connection:
            assert connection.exec_driver_sql("SELECT count(*) FROM allocations").scalar() == 2
    engine.dispose()


def test_lines_before_an_error_of_the_input_are_stored(books, caplog):
    def lines():
        yield queued("a")
        raise OSError("the master's log is gone")

    with pytest.raises(OSError, match="log is gone"):
        books.ledger.record(lines())
    assert ids(books) == {"a"}
    assert "from line 2 on" in caplog.text
    eventually(lambda: "accounting-writer" not in [thread.name for thread in threading.enumerate()])


# Outages


def test_a_missing_ledger_stops_it_before_a_line_is_taken(url):
    lines = iter([queued("a")])
    with Ledger(url) as ledger, pytest.raises(LedgerError, match="migrate"):
        ledger.record(lines)
    assert list(lines) == [queued("a")]


def test_a_pipe_is_kept_through_an_outage_and_waits_when_memory_is_full(
    pg_books, relay, monkeypatch, caplog
):
    monkeypatch.setattr(buffer, "MAX_WAITING_BYTES", 10 * len(queued("00")))
    taken = []

    def lines():
        relay.go_down()
        for number in range(50):
            taken.append(number)
            yield queued(f"{number:02}")

    summaries = []
    with Ledger(relay.url) as ledger:
        reader = threading.Thread(
            target=lambda: summaries.append(ledger.record(lines(), timeout=0.01)), daemon=True
        )
        reader.start()
        eventually(lambda: "kept in memory" in caplog.text and len(taken) > 10)
        reader.join(1)  # A hundred times its time limit.
        assert (reader.is_alive(), len(taken), ids(pg_books)) == (True, 11, set())
        relay.mode = "up"
        reader.join(60)
    assert [summary.recorded for summary in summaries] == [50]
    assert len(ids(pg_books)) == 50
    assert caplog.text.count("kept in memory") == 1


def test_an_outage_that_outlasts_the_input_names_the_first_line_to_resend(pg_books, relay):
    def lines():
        yield queued("a")
        yield queued("b")
        eventually(lambda: ids(pg_books) == {"a", "b"})
        yield queued("c")
        eventually(lambda: "c" in ids(pg_books))
        relay.go_down()
        yield queued("d")

    # The answer to the commit of line 3 may have been cut off.
    with (
        Ledger(relay.url) as ledger,
        pytest.raises(DatabaseUnavailableError, match=r"from line [34] on may not be recorded"),
    ):
        ledger.record(lines(), timeout=0.2)
    assert ids(pg_books) == {"a", "b", "c"}


def test_a_saved_input_does_not_wait_for_ever(relay, monkeypatch):
    monkeypatch.setattr(buffer, "MAX_WAITING_BYTES", 1000)
    relay.go_down()
    with Ledger(relay.url) as ledger, pytest.raises(DatabaseUnavailableError, match="line 1 on"):
        ledger.record(io.BytesIO(queued("a") * 100), timeout=0.2)


@pytest.mark.parametrize("name", ["events.spool", "."], ids=["file", "folder"])
def test_a_spool_keeps_events_until_a_run_with_no_input_delivers_them(
    pg_books, relay, record, tmp_path, monkeypatch, name
):
    monkeypatch.setitem(Ledger.record.__kwdefaults__, "timeout", 1)
    arguments = ["--db", relay.url, "--spool", tmp_path / name]
    relay.go_down()
    done = record(queued("a") + queued("b"), *arguments)
    assert (done.status, done.output) == (
        0,
        "2 events recorded, 0 rejected, 2 left in the spool.\n",
    )
    assert "events are kept" in done.messages
    assert record(b"", *arguments).status == 1

    relay.mode = "up"
    assert record(b"", *arguments) == (0, "0 events recorded, 0 rejected.\n", "")
    assert ids(pg_books) == {"a", "b"}


# A process of its own


def test_a_line_is_stored_as_it_comes_and_a_masters_last_words_are_heard(books, tmp_path, route):
    with running_record(tmp_path, "--db", books.url, *route) as command:
        half_a_line, its_rest = queued("b")[:20], queued("b")[20:]
        command.send(queued("a"), b"?\n", half_a_line)
        eventually(lambda: ids(books) == {"a"} and "line 2: " in command.messages())
        command.process.send_signal(signal.SIGTERM)
        command.process.send_signal(signal.SIGINT)
        command.send(its_rest, queued("c"))
        assert command.finish() == 1
        assert len(command.messages().splitlines()) == 1
    assert ids(books) == {"a", "b", "c"}


def test_a_signal_ends_it_although_the_pipe_stays_open(pg_books, relay, tmp_path):
    with running_record(tmp_path, "--db", relay.url) as command:
        command.send(queued("a"))
        eventually(lambda: ids(pg_books))
        command.send(queued("b"))
        eventually(lambda: "b" in ids(pg_books))
        relay.go_down()
        command.send(queued("c"))
        eventually(lambda: "kept in memory" in command.messages())
        command.process.terminate()
        assert command.process.wait(60) == -signal.SIGTERM
        messages = command.messages()
    assert "from line 3 on" in messages or "from line 2 on" in messages
    assert "Traceback" not in messages


def test_a_pipe_that_does_not_block_and_messages_that_nobody_reads_lose_nothing(sqlite_books):
    its_input, events = os.pipe()
    os.set_blocking(its_input, False)
    command = [PROGRAMS / "accounting", "record", "--db", sqlite_books.url]
    with (
        subprocess.Popen(command, stdin=its_input, stderr=subprocess.PIPE) as process,
        open(events, "wb", buffering=0) as pipe,
    ):
        os.close(its_input)
        process.stderr.close()
        pipe.write(queued("a"))
        eventually(lambda: ids(sqlite_books))
        pipe.write(b"?\n" + queued("b"))
    assert ids(sqlite_books) == {"a", "b"}
