"""`Ledger("https://...")`: what it takes, what it refuses, and what works as on a database."""

import asyncio
import copy
import io
import pickle
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from accounting import AsyncRecorder, DatabaseUnavailableError, Ledger, LedgerError
from accounting.server.listening import Listener
from support.books import ROOT, at, eventually, ids, python, refuse
from support.front import Front
from support.installed import program
from support.serving import served
from support.wire import line

SECRET = "hunter2"
NOWHERE = "https://127.0.0.1:1/ledger"  # Nothing here connects to it.


@pytest.fixture(autouse=True)
def _no_token_from_outside(monkeypatch):
    monkeypatch.delenv("ACCOUNTING_TOKEN", raising=False)


@pytest.fixture
def site(books, monkeypatch):
    """A server on `books`. A token for the source `prod` is in the environment."""
    books.set("12:00")
    with served(books.ledger) as server:
        monkeypatch.setenv("ACCOUNTING_TOKEN", server.token(record="prod"))
        yield server


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://Ledger.example", "https://ledger.example"),
        (" HTTPS://ledger.example:443/books/ \n", "https://ledger.example/books"),
        ("http://[::1]:8700", "http://[::1]:8700"),
        ("http://bücher.example/my books/%C3%A9", "http://xn--bcher-kva.example/my%20books/%C3%A9"),
    ],
)
def test_a_ledger_shows_its_url_and_not_its_token(url, shown):
    assert repr(Ledger(url, token=SECRET)) == f"<Ledger {shown}>"


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        (f"https://host/?token={SECRET}", None, "no user, password or query"),
        (f"https://master:{SECRET}@host", None, "no user, password or query"),
        (f"https://host:{SECRET}", None, "cannot be read"),
        (f"https:/host/{SECRET}", None, "use https://HOST"),
        (f"http//host/{SECRET}", None, "use https://HOST"),
        ("https://", None, "cannot be read"),
        ("https://a b", None, "cannot be read"),
        ("https://a..b", None, "cannot be read"),
        ("https://[::1", None, "cannot be read"),
        (NOWHERE, f"{SECRET}\nHost: other", "no token has"),
        (NOWHERE, f"{SECRET}é", "no token has"),
        (NOWHERE, SECRET.encode(), "must be a str"),
        ("ledger.db", SECRET, "a token is for a server"),
    ],
)
def test_a_wrong_url_or_token_is_refused_at_once_and_not_repeated(url, token, cause):
    with pytest.raises((ValueError, TypeError), match=cause) as raised:
        Ledger(url, token=token)
    assert SECRET not in str(raised.value)


def test_all_but_recording_raises_one_error_that_says_what_to_use(sqlite_books, tmp_path, cli):
    ledger = Ledger(NOWHERE, token=SECRET)
    arguments = {
        "add_token": {"name": "a", "admin": True},
        "archive": {"before": "2024-03"},
        "erase": {"username": "ada"},
        "expire": {"before": "2024-03"},
        "explain": {"day": "2024-03-01", "aggregation_type": "total", "aggregation_key": "total"},
        "export": {"table": "allocations", "out": tmp_path / "out.csv"},
        "import_file": {"path": tmp_path / "in.csv"},
        "include_name": {"name": "t", "type_": "table", "parent_names": {}},
        "migrate": {"timezone": "UTC", "change_timezone": True},
        "retire": {"source": "prod"},
        "revoke_token": {"name": "a"},
        "show": {"id": "a"},
        "unarchive": {"month": "2024-03"},
        "why": {"id": "a"},
    }
    names = {name for name in vars(Ledger) if not name.startswith("_")}
    refusal = f"{NOWHERE} is a server, .* give the database's URL"
    for name in sorted(names - {"close", "record", "recorder"}):
        with pytest.raises(LedgerError, match=refusal):
            getattr(ledger, name)(**arguments.get(name, {}))
    with pytest.raises(LedgerError, match=refusal):
        Ledger(NOWHERE, schema="books")
    with sqlite_books.engine.begin() as connection, pytest.raises(LedgerError, match=refusal):
        ledger.recorder().bind(connection)
    done = cli("usage", "--db", NOWHERE)
    assert done.status == 1
    assert re.search(refusal, done.messages)


def test_migrate_checks_the_token_and_lets_an_outage_pass(site):
    with Front(site.url) as front, Ledger(front.url) as ledger:
        ledger.migrate(timezone="Europe/Oslo")
        front.answer = lambda visit: visit.reply(503)
        ledger.migrate()
        assert len(front.seen) == 2
    assert site.ledger.timezone == "UTC"
    with Ledger(site.url, token=SECRET) as ledger, pytest.raises(LedgerError, match="401"):
        ledger.migrate()
    with pytest.raises(LedgerError, match=r"no token .* \$ACCOUNTING_TOKEN"):
        Ledger(site.url, token="").migrate()


def test_a_pickle_and_a_copy_keep_the_token(books, site, monkeypatch):
    ledger = Ledger(site.url, token=site.token(record="prod") + "\n")
    monkeypatch.setenv("ACCOUNTING_TOKEN", SECRET)
    copies = [pickle.loads(pickle.dumps(ledger)), copy.copy(ledger), copy.deepcopy(ledger)]
    for number, copied in enumerate(copies):
        with copied:
            copied.recorder("prod").queued(f"a{number}")
    assert ids(books) == {"a0", "a1", "a2"}


def test_calls_share_a_connection_and_replace_one_that_was_closed(books, site):
    with Front(site.url, prefix="/books") as front, Ledger(front.url) as ledger:
        rec = ledger.recorder("prod")
        for id in "abc":
            rec.queued(id)
        front.hang_up()
        ledger.migrate()  # It makes one attempt, and would let an outage pass.
    assert {seen.path for seen in front.seen} == {"/books/v1/events"}
    first, second, third, afterwards = (seen.port for seen in front.seen)
    assert first == second == third != afterwards
    assert ids(books) == set("abc")


def test_threads_async_calls_and_automatic_heartbeats_are_recorded(books, site):
    async def release(recorder):
        async with AsyncRecorder(recorder) as rec:
            await rec.released("a0", outcome="completed")

    with Ledger(site.url, clock=lambda: books.now) as ledger, ThreadPoolExecutor(4) as threads:
        rec = ledger.recorder("prod", heartbeat_every=3600, timeout=60)
        list(threads.map(rec.allocated, [f"a{number}" for number in range(12)]))
        books.set("13:00")
        asyncio.run(release(rec))
    books.start("15:00", "prod").recover()
    ends = books.sql("SELECT outcome, end_time, count(*) FROM allocations GROUP BY 1, 2 ORDER BY 1")
    assert ends == [("completed", at("13:00"), 1), ("lost", at("13:00"), 11)]


def test_an_event_that_the_database_refuses_is_set_aside_and_can_be_sent_later(
    books, site, tmp_path
):
    lift_ban = refuse(books, "bad")
    with Ledger(site.url) as ledger:
        with pytest.raises(LedgerError, match="rejected the event") as raised:
            ledger.recorder("prod").queued("bad")
        assert not isinstance(raised.value, DatabaseUnavailableError)
        with ledger.recorder("prod", spool=tmp_path / "spool") as rec:
            for id in ("a", "bad", "c"):
                rec.queued(id)
            assert rec.flush(60)
            assert (rec.backlog().rejected, ids(books)) == (1, {"a", "c"})
        lift_ban()
        ledger.record([], spool=tmp_path / "spool.rejected")
    assert ids(books) == {"a", "bad", "c"}


def test_an_event_over_the_servers_limit_holds_up_no_other(books, site, tmp_path, caplog):
    with Ledger(site.url) as ledger, ledger.recorder("prod", spool=tmp_path / "spool") as rec:
        rec.queued("huge", nodes=[f"{number:0255}" for number in range(21_000)])
        rec.queued("small")
        assert rec.flush(60)
        assert (rec.backlog().rejected, ids(books)) == (1, {"small"})
    assert "over the limit of 4,000,000 bytes" in caplog.text


@pytest.mark.parametrize("spooled", [False, True])
def test_the_command_records_through_a_server(books, site, cli, monkeypatch, tmp_path, spooled):
    def run(*lines):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"".join(lines))))
        spool = ["--spool", tmp_path / "spool"] if spooled else []
        return cli("record", "--db", site.url, *spool)

    done = run(line("queued", id="a"), line("queued", id=7), line("allocated", "10:05", id="a"))
    assert (done.status, done.output) == (1, "2 events recorded, 1 rejected.\n")
    assert "line 2: id must be a string" in done.messages
    assert books.stats("a")["QUEUED"] == (at("10:00"), at("10:05"), "granted")

    monkeypatch.setenv("ACCOUNTING_TOKEN", SECRET)
    monkeypatch.setitem(Ledger.record.__kwdefaults__, "timeout", 0.2)
    done = run(line("queued", id="b"))
    assert "401" in done.messages
    assert SECRET not in done.messages
    assert done.output == ("1 event recorded, 0 rejected, 1 left in the spool.\n" * spooled)


def test_a_stream_names_the_line_that_the_server_rejected(books, site):
    refuse(books, "bad")
    rejections = []
    lines = [line("queued", id="a"), b"\n", line("heartbeat", at=0), line("queued", id="bad")]
    with Ledger(site.url) as ledger:
        summary = ledger.record(lines, on_reject=rejections.append)
    assert (summary.recorded, [rejection.line for rejection in rejections]) == (2, [4])


def test_a_rejected_release_with_measurements_counts_as_one_line(books, site):
    refuse(books, "bad")
    rejections = []
    lines = [line("released", id=id, used={"cpu_seconds": 1}) for id in ("a", "bad", "c")]
    with Ledger(site.url) as ledger:
        summary = ledger.record(lines, on_reject=rejections.append)
    assert (summary.recorded, [rejection.line for rejection in rejections]) == (2, [2])


@contextmanager
def served_with_tls(ledger, certificate):
    """The port of a server whose new certificate is for 127.0.0.1 alone."""
    key = certificate.with_suffix(".key")
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key]
    subject = ["-subj", "/CN=ledger", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [program("openssl"), "req", "-x509", *new_key, *subject, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    listener = Listener(ledger.asgi_app(), "127.0.0.1", 0, str(certificate), str(key))
    thread = threading.Thread(target=listener.serve, daemon=True)
    thread.start()
    try:
        yield listener.port
    finally:
        listener.stop()
        thread.join()


def test_tls_needs_a_trusted_certificate_and_survives_a_fork(sqlite_books, tmp_path, monkeypatch):
    books, certificate = sqlite_books, tmp_path / "server.pem"
    monkeypatch.setenv("ACCOUNTING_TOKEN", books.ledger.add_token("master", record="prod"))
    with served_with_tls(books.ledger, certificate) as port:
        url = f"https://127.0.0.1:{port}"
        with Ledger(url) as ledger:
            with pytest.raises(LedgerError, match=r"not trusted: self.signed .* .SSL_CERT_FILE"):
                ledger.recorder("prod").queued("untrusted")
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
            ledger.recorder("prod").queued("trusted")
        with pytest.raises(LedgerError, match="not trusted: Hostname mismatch"):
            Ledger(f"https://localhost:{port}").recorder("prod").queued("misnamed")

        # Two processes that wrote to one TLS connection would break it. No extra is imported.
        done = python(
            """
            import ssl
            for extra in ("fastapi", "uvicorn", "httpx", "requests", "urllib3"):
                sys.modules[extra] = None
            ledger = Ledger(sys.argv[1])
            direct = ledger.recorder("prod", timeout=60)
            spooled = ledger.recorder("prod", spool=sys.argv[2], timeout=60)
            direct.queued("before")
            child = os.fork()
            if child:
                assert os.waitpid(child, 0) == (child, 0)
                ssl.SSLContext.wrap_socket = None  # The parent must keep its connection.
            role = "parent" if child else "child"
            direct.queued(role)
            spooled.queued(f"{role}, spooled")
            """,
            url,
            tmp_path / "spool",
        )
    assert (done.returncode, done.stderr) == (0, "")
    forked = {"parent", "child", "parent, spooled", "child, spooled"}
    assert ids(books) == {"trusted", "before", *forked}


def test_https_to_a_plain_server_says_so(sqlite_books):
    with served(sqlite_books.ledger) as server, pytest.raises(LedgerError, match="serve HTTPS"):
        Ledger(server.url.replace("http", "https"), token=SECRET).migrate()


def test_the_manuals_master_records(books, site, tmp_path, monkeypatch):
    page = (ROOT / "docs/embedding.md").read_text()
    [example] = re.findall(r"## Recording over HTTP\n.*?```py\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example.replace("https://ledger.example.org", site.url), {})
    assert eventually(lambda: ids(books)) == {"train-8.1"}
