"""`accounting serve` as a process: its link, its address, TLS, and how it starts and stops."""

import re
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from sqlalchemy import make_url

from support.books import python
from support.network import Relay


@contextmanager
def serving(url, *options):
    """The running command, with the `address` that it has printed."""
    command = [sys.executable, "-m", "accounting", "serve", "--port", "0", "--db", url, *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            addresses = (re.search(r"https?://\S+", line) for line in process.stdout)
            process.address = next(filter(None, addresses)).group()
            yield process
        finally:
            process.kill()


def test_the_link_signs_in_an_administrator_and_reaches_no_log(books):
    with serving(books.url) as process, httpx.Client(trust_env=False) as browser:
        root, token = process.address.split("?token=")
        assert root.startswith("http://127.0.0.1:")
        assert browser.get(f"{root}v1/now").status_code == 401
        signed_in = browser.get(process.address)
        assert (signed_in.status_code, signed_in.headers["location"]) == (303, "./")
        assert "httponly" in signed_in.headers["set-cookie"].lower()
        assert browser.get(f"{root}page/profile").json()["username"] is None

        process.send_signal(signal.SIGTERM)
        output, messages = process.communicate(timeout=60)
    assert (process.returncode, messages) == (-signal.SIGTERM, "")
    assert token not in output
    assert books.ledger.tokens() == ()


def test_it_serves_https_and_can_do_without_a_link(sqlite_books, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subject = ["-subj", "/CN=ledger", "-addext", "subjectAltName=IP:127.0.0.1"]
    new_key = ["-newkey", "rsa:2048", "-nodes", "-keyout", key]
    subprocess.run(
        ["openssl", "req", "-x509", *new_key, *subject, "-out", certificate],
        check=True,
        capture_output=True,
    )
    token = sqlite_books.ledger.add_token("laptop", username="ada")
    tls = ["--tls-cert", certificate, "--tls-key", key]
    with serving(sqlite_books.url, *tls, "--no-link") as process:
        assert re.fullmatch(r"https://127\.0\.0\.1:\d+/", process.address)
        trusting = {"verify": ssl.create_default_context(cafile=certificate), "trust_env": False}
        signed_in = httpx.get(process.address, params={"token": token}, **trusting)
        assert "secure" in signed_in.headers["set-cookie"].lower()


def test_it_starts_while_the_database_is_down_and_keeps_the_password_out_of_its_log(pg_books):
    relay = Relay(pg_books.url)
    relay.go_down()
    with serving(relay.url) as process:
        health = f"{process.address.partition('?')[0]}healthz"
        assert httpx.get(health, trust_env=False, timeout=60).status_code == 503
        relay.mode = "up"
        assert httpx.get(health, trust_env=False, timeout=60).status_code == 200
        process.terminate()
        _, messages = process.communicate(timeout=60)
    relay.close()
    assert "Requests get 503" in messages
    assert f":{make_url(relay.url).password}@" not in messages
    assert "Traceback" not in messages


def test_what_keeps_it_from_starting_is_said_in_one_line(sqlite_books, cli, tmp_path):
    ledger = ["--db", sqlite_books.url]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        _, port = taken.getsockname()
        for options, message in [
            (["--db", tmp_path / "absent.db"], "there is no database at"),
            ([*ledger, "--port", port], "Address already in use"),
            ([*ledger, "--port", 70_000], "--port must be from 0"),
            ([*ledger, "--tls-cert", tmp_path / "absent.pem"], "cannot use the certificate"),
            ([*ledger, "--rates", tmp_path / "absent.csv"], "absent.csv"),
        ]:
            refused = cli("serve", *options)
            assert refused.status in (1, 2)
            [line] = refused.messages.splitlines()
            assert message in line


@pytest.mark.parametrize("missing", ["fastapi", "uvicorn"])
def test_without_the_extra_it_names_the_extra_and_tokens_still_work(sqlite_books, missing):
    done = python(
        """
        sys.modules[sys.argv[2]] = None
        from accounting.cli.main import accounting
        assert accounting(["token", "add", "master", "--record", "prod", "--db", sys.argv[1]]) == 0
        sys.exit(accounting(["serve", "--db", sys.argv[1]]))
        """,
        sqlite_books.url,
        missing,
    )
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert "Install the extra `server`" in line
