"""Whatever stands between a master and the ledger, only the server's own receipt frees an event."""

import logging
import socket
import threading
import time
import traceback
from datetime import timedelta
from email.utils import formatdate
from typing import NamedTuple

import pytest

from accounting import DatabaseUnavailableError, Ledger, LedgerError
from support.books import eventually, ids, refuse
from support.front import Front, Visit
from support.serving import served


@pytest.fixture
def books(sqlite_books):
    """What goes wrong on the way to a server does not depend on the server's database."""
    return sqlite_books


@pytest.fixture
def token(books):
    return books.ledger.add_token("master", record="default")


@pytest.fixture
def front(books):
    with served(books.ledger) as server, Front(server.url) as front:
        yield front


@pytest.fixture
def ledger(front, token):
    with Ledger(front.url, token=token) as ledger:
        yield ledger


def replying(status, body=b"", **headers):
    return lambda visit: visit.reply(status, body, **headers)


def rejecting(*lines):
    """A receipt whose numbers add up, and that lists these lines."""

    def answer(visit):
        rejected = [{"line": line, "reason": "no"} for line in lines]
        visit.reply(200, {"recorded": len(visit.events) - len(lines), "rejected": rejected})

    return answer


def echoing_the_token(visit):
    visit.reply(400, {"detail": f"{'x' * 950}\x1b[2J\n{visit.headers['Authorization']}"})


def echoing_the_token_in_place_of_http(visit):
    visit.write_and_hang_up(f"{visit.headers['Authorization']}\r\n".encode())


def losing_the_receipt(visit):
    visit.ask_the_server()
    visit.write_and_hang_up(b"")


def cutting_the_reply_short(visit):
    visit.write_and_hang_up(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{")


class Fault(NamedTuple):
    answer: object
    reason: str
    is_outage: bool = False


UNACCOUNTED = "not with a count of the events"
FAULTS = [
    Fault(replying(401, {"detail": "the token has expired."}), "the token has expired. Get a"),
    Fault(replying(403), "403 Forbidden"),
    Fault(replying(404, b"<h1>Not here</h1>"), "must be that of `accounting serve`"),
    Fault(replying(413), "take larger requests"),
    Fault(replying(307, Location="/login?next=x"), "No redirect is followed"),
    Fault(replying(408), "408", is_outage=True),
    Fault(replying(429, Retry_After="soon"), "429", is_outage=True),
    Fault(replying(500, b"\xff"), "500", is_outage=True),
    Fault(replying(599), "599", is_outage=True),
    Fault(replying(202, {"recorded": 1, "rejected": []}), "202"),
    Fault(replying(200, b"<form>Please sign in</form>"), UNACCOUNTED),
    Fault(replying(200), UNACCOUNTED),
    Fault(replying(200, {"recorded": 0, "rejected": []}), UNACCOUNTED),
    Fault(replying(200, {"recorded": True, "rejected": []}), UNACCOUNTED),
    Fault(replying(200, b'{"a":' + b"[" * 100_000), UNACCOUNTED),
    Fault(rejecting(0), UNACCOUNTED),
    Fault(rejecting(99), UNACCOUNTED),
    Fault(rejecting(1, 1), UNACCOUNTED),
    Fault(echoing_the_token, "x[2J Bearer ***"),
    Fault(echoing_the_token_in_place_of_http, "not HTTP"),
    Fault(cutting_the_reply_short, "it hung up", is_outage=True),
    Fault(losing_the_receipt, "it hung up", is_outage=True),
]


def error_of(rec, containing):
    """Wait until the spool's error has this in it."""
    eventually(lambda: not rec.flush(0) and containing in (rec.backlog().error or ""))
    return rec.backlog().error


def test_a_fault_keeps_the_events_in_the_spool(books, front, ledger, token, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "accounting")
    front.answer = replying(500)
    with ledger.recorder(spool=tmp_path / "spool") as rec:
        rec.queued("a")
        rec.queued("b")
        for fault in FAULTS:
            front.answer = replying(418)
            error_of(rec, "answered 418")
            front.answer = fault.answer
            assert token[:12] not in error_of(rec, fault.reason)
            assert (rec.backlog().events, rec.backlog().rejected) == (2, 0)
        front.answer = None
        assert rec.flush(60)
        assert (rec.backlog().events, rec.backlog().error) == (0, None)
    assert ids(books) == {"a", "b"}
    assert [path.name for path in tmp_path.glob("spool*")] == ["spool"]
    assert {seen.path for seen in front.seen} == {"/v1/events"}
    assert token not in caplog.text


def test_without_a_spool_only_an_outage_is_tried_again(front, ledger, token):
    for number, fault in enumerate(FAULTS):
        front.answer = fault.answer
        with pytest.raises(LedgerError) as raised:
            ledger.recorder(timeout=0.1 if fault.is_outage else 60).queued(f"a{number}")
        assert isinstance(raised.value, DatabaseUnavailableError) == fault.is_outage, fault
        assert token[:12] not in "".join(traceback.format_exception(raised.value))
        if not fault.is_outage:
            assert fault.reason in str(raised.value)
            sent = [event["id"] for seen in front.seen for event in seen.events]
            assert sent.count(f"a{number}") == 1


def test_a_call_outlasts_a_short_outage(books, front, ledger):
    answers = [replying(502), losing_the_receipt, replying(503), Visit.pass_on]
    front.answer = lambda visit: answers.pop(0)(visit)
    ledger.recorder(timeout=60).queued("a")
    assert (answers, ids(books)) == ([], {"a"})


def test_real_tokens_that_may_not_record_lose_no_event(books, front, tmp_path):
    books.set("10:00")
    add = books.ledger.add_token
    refused = {
        "unknown": "401",
        add("expired", record="default", expires=timedelta(minutes=1)): "401",
        add("revoked", record="default"): "401",
        add("of a user", username="ada"): "403",
        add("of another source", record="other"): "403",
    }
    books.ledger.revoke_token("revoked")
    books.set("11:00")
    folder = f"{tmp_path}/spools/"
    for number, (token, status) in enumerate(refused.items()):
        with Ledger(front.url, token=token) as ledger:
            rec = ledger.recorder(spool=folder)
            rec.queued(f"a{number}")
            error_of(rec, f"answered {status}")
            rec.close(0)
    assert ids(books) == set()
    with Ledger(front.url, token=add("new", record="default")) as ledger:
        eventually(lambda: ledger.record([], spool=folder) and len(ids(books)) == len(refused))


def test_a_batch_is_halved_for_a_proxy_and_goes_on_where_it_failed(books, front, ledger, tmp_path):
    """Every fourth request fails, so a batch that began anew each time would never end."""
    passed = []

    def strict(visit):
        if len(visit.events) > 7:
            visit.reply(413)
        elif len(front.seen) % 4 == 0:
            visit.reply(429)
        else:
            passed.extend(event["id"] for event in visit.events)
            visit.pass_on()

    refuse(books, "a37")
    front.answer = strict
    sent = [f"a{number}" for number in range(60)]
    with ledger.recorder(spool=tmp_path / "spool") as rec:
        for id in sent:
            rec.queued(id)
        eventually(lambda: rec.flush(0.01))
        assert rec.backlog().rejected == 1
    assert passed == sent
    assert ids(books) == set(sent) - {"a37"}
    assert b'"a37"' in (tmp_path / "spool.rejected").read_bytes()


def test_a_refusal_is_heard_from_a_proxy_that_hangs_up_without_reading(front, ledger, monkeypatch):
    monkeypatch.setattr(Visit, "do_POST", replying(413, Connection="close"))
    monkeypatch.setattr("accounting.recording.remote.server._GZIP_FROM_BYTES", 10**9)
    with pytest.raises(LedgerError, match="413"):
        ledger.recorder().queued("a", nodes=[f"{number:0255}" for number in range(15_000)])


def test_a_call_waits_out_retry_after(front, ledger):
    arrivals = []

    def busy_once(visit):
        arrivals.append(time.monotonic())
        front.answer = lambda visit: (arrivals.append(time.monotonic()), visit.pass_on())
        visit.reply(429, Retry_After=1)

    front.answer = busy_once
    ledger.recorder(timeout=60).queued("a")
    first, second = arrivals
    assert second - first >= 1


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_nothing_is_sent_before_retry_after_is_over(front, ledger, tmp_path, form):
    later = {"seconds": 280, "date": formatdate(time.time() + 280, usegmt=True)}[form]
    front.answer = replying(503, Retry_After=later)
    with pytest.raises(DatabaseUnavailableError, match="503"):
        ledger.recorder(timeout=120).queued("a")
    rec = ledger.recorder(spool=tmp_path / "spool")
    rec.queued("b")
    error_of(rec, "answered 503")
    rec.close(0)
    assert len(front.seen) == 1


@pytest.mark.parametrize("answer", [Visit.say_nothing, Visit.trickle])
def test_a_server_that_never_ends_its_answer_keeps_no_caller(front, ledger, answer):
    front.answer = answer
    with pytest.raises(DatabaseUnavailableError, match=r"did not answer within 0\.2 s"):
        ledger.recorder(timeout=0.2).queued("a")


def test_a_port_that_is_closed_or_silent_is_an_outage():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        _host, port = silent.getsockname()
        rec = Ledger(f"https://127.0.0.1:{port}", token="any").recorder(timeout=0.2)
        with pytest.raises(DatabaseUnavailableError, match=f"127.0.0.1:{port}"):
            rec.queued("a")
        silent.listen()
        with pytest.raises(DatabaseUnavailableError, match="did not answer"):
            rec.queued("a")


def test_closing_ends_a_request_that_hangs_and_keeps_its_events(books, front, ledger, tmp_path):
    front.answer = Visit.say_nothing
    before = set(threading.enumerate())
    rec = ledger.recorder(spool=tmp_path / "spool", timeout=3600)
    [sender] = [new for new in set(threading.enumerate()) - before if "sender" in new.name]
    rec.queued("a")
    eventually(lambda: rec.flush(0) or front.seen)
    rec.close(0)
    eventually(lambda: not sender.is_alive())
    front.answer = None
    eventually(lambda: ledger.record([], spool=tmp_path / "spool"), despite=LedgerError)
    assert ids(books) == {"a"}


def test_a_batch_that_takes_the_server_long_gets_more_time(
    books, front, ledger, tmp_path, monkeypatch
):
    monkeypatch.setattr("accounting.recording.remote.posting._MIN_REQUEST_SECONDS", 0.1)
    front.answer = lambda visit: (time.sleep(0.25), visit.pass_on())
    with ledger.recorder(spool=tmp_path / "spool", timeout=0.1) as rec:
        rec.queued("a")
        eventually(lambda: rec.flush(0.01))
    assert len(front.seen) > 1
    assert ids(books) == {"a"}
