"""The limits of `POST /v1/events`, and its OpenAPI description, which states them."""

import gzip
import json
import re
import socket
from contextlib import ExitStack, closing
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest
from jsonschema import Draft202012Validator

from accounting.recording.wire import json_schema, limits
from accounting.recording.wire.decoding import COMMON_KEYS, FORMS
from support.books import ROOT, eventually, ids
from support.serving import served
from support.wire import event, line

ONE = line("queued", id="a")
STATED = {name: f"{value:,}" for name, value in vars(limits).items() if name.isupper()}


@pytest.fixture
def site(books):
    books.set("2024-03-02 01:00")
    with served(books.ledger) as site:
        yield site


def post(client, body=ONE):
    return client.post("/v1/events", content=body)


class Unfinished:
    """A request whose headers are sent, and whose body comes only as the test sends it."""

    def __init__(self, site, token, framing):
        address = urlsplit(site.url)
        self._socket = socket.create_connection((address.hostname, address.port), timeout=60)
        headers = ["POST /v1/events HTTP/1.1", "Host: x", f"Authorization: Bearer {token}", framing]
        self.send("\r\n".join([*headers, "", ""]).encode())

    def send(self, part):
        self._socket.sendall(part)

    def status(self):
        with HTTPResponse(self._socket) as reply:
            reply.begin()
            return reply.status

    def close(self):
        self._socket.close()


@pytest.fixture
def begin(site):
    """A function that begins a request. All are dropped before the server stops."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(closing(Unfinished(site, *arguments)))


def held_bytes(site):
    return site.app.state.intake._held_bytes


def test_a_body_at_the_limits_is_taken_and_one_past_them_is_refused(books, site):
    master = site.client(record="prod")
    half = limits.MAX_BODY_BYTES // 2
    largest = (b" " * half + b"\n" + ONE).ljust(limits.MAX_BODY_BYTES)
    most = ONE + b"1\n" * (limits.MAX_EVENTS - 1)
    for too_much in (largest + b" ", gzip.compress(largest + b" ", 1), most + b"1"):
        assert post(master, too_much).status_code == 413
    assert ids(books) == set()
    for enough in (largest, gzip.compress(largest, 1), most):
        assert post(master, enough).json()["recorded"] == 1


def test_a_request_is_refused_without_waiting_for_the_rest_of_its_body(site, begin):
    token = site.token(record="prod")
    assert begin("acct_unknown", "Content-Length: 100").status() == 401
    assert begin(site.token(username="ada"), "Content-Length: 100").status() == 403
    assert begin(token, f"Content-Length: {limits.MAX_BODY_BYTES + 1}").status() == 413

    endless = begin(token, "Transfer-Encoding: chunked")
    endless.send(b"ffffffff\r\n" + b" " * (limits.MAX_BODY_BYTES + 1))
    assert endless.status() == 413


@pytest.mark.parametrize("limit", ["SILENCE_SECONDS", "BODY_SECONDS"])
def test_a_body_that_stalls_is_given_up_with_nothing_stored(books, site, begin, monkeypatch, limit):
    for name in ("SILENCE_SECONDS", "BODY_SECONDS"):
        monkeypatch.setattr(limits, name, 0.1 if name == limit else 600)
    stalled = begin(site.token(record="prod"), f"Content-Length: {2 * len(ONE)}")
    stalled.send(ONE)
    assert stalled.status() == 408
    assert ids(books) == set()


@pytest.mark.parametrize(
    ("of_token", "of_server", "each"),
    [
        ("MAX_OPEN_REQUESTS_OF_TOKEN", "MAX_OPEN_REQUESTS", 1),
        ("MAX_HELD_BYTES_OF_TOKEN", "MAX_HELD_BYTES", len(ONE)),
    ],
)
def test_stalled_masters_hold_no_thread_and_only_their_share_of_memory(
    books, site, begin, monkeypatch, of_token, of_server, each
):
    monkeypatch.setattr(limits, "SILENCE_SECONDS", 600)
    monkeypatch.setattr(limits, of_token, 12 * each)
    monkeypatch.setattr(limits, of_server, 13 * each)
    greedy, modest = site.token(record="prod"), site.token(record="prod")
    stalled = []

    def stall(token, times):
        for _ in range(times):
            stalled.append(begin(token, "Content-Length: 1000"))
            stalled[-1].send(line("queued", id="z"))
        eventually(lambda: held_bytes(site) == len(stalled) * len(ONE))

    assert post(site.client(greedy)).status_code == 200
    stall(greedy, 12)
    refusal = post(site.client(greedy))
    assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "1")
    assert "this token" in refusal.text
    assert post(site.client(modest)).status_code == 200

    stall(modest, 1)
    refusal = post(site.client(modest))
    assert refusal.status_code == 429
    assert "this server" in refusal.text

    for request in stalled:
        request.close()
    eventually(lambda: held_bytes(site) == 0)
    assert post(site.client(greedy)).status_code == 200
    assert ids(books) == {"a"}


def test_a_token_past_its_rate_and_a_bad_token_leave_the_rest_to_others(site, monkeypatch):
    monkeypatch.setattr(limits, "RATE_SECONDS", 3600)
    monkeypatch.setattr(limits, "MAX_REQUESTS_OF_TOKEN", 3)
    monkeypatch.setattr(limits, "MAX_REQUESTS", 5)
    first, second = site.client(record="prod"), site.client(record="prod")

    def statuses(client, times):
        return [post(client).status_code for _ in range(times)]

    assert statuses(site.client("acct_unknown"), 6) == [401] * 6
    assert statuses(first, 6) == [200] * 3 + [429] * 3
    assert statuses(second, 3) == [200, 200, 429]
    assert "this token" in post(first).text
    assert "this server" in post(second).text
    assert 3000 < int(post(first).headers["Retry-After"]) <= 3600
    assert site.client(admin=True).get("/v1/usage").status_code == 200


def test_a_rate_starts_afresh_after_its_seconds(site, monkeypatch):
    monkeypatch.setattr(limits, "RATE_SECONDS", 1)
    monkeypatch.setattr(limits, "MAX_REQUESTS_OF_TOKEN", 1)
    master = site.client(record="prod")
    eventually(lambda: post(master).status_code == 429)
    eventually(lambda: post(master).status_code == 200)


@pytest.fixture
def operation(sqlite_books):
    return sqlite_books.ledger.asgi_app().openapi()["paths"]["/v1/events"]["post"]


def test_the_description_and_the_manual_state_every_limit(operation):
    _, _, manual = (ROOT / "docs/events.md").read_text().partition("## Over HTTP")
    for text in (json.dumps(operation["responses"]), manual):
        numbers = re.findall(r"\d[\d,]*\d|\d", text)
        assert {name for name, value in STATED.items() if value not in numbers} == set()


def test_the_described_body_takes_the_same_events_as_the_published_schema(operation):
    described = operation["requestBody"]["content"]["application/json"]
    assert "$ref" not in json.dumps(described)
    Draft202012Validator.check_schema(described["schema"])
    ours = Draft202012Validator(described["schema"])
    published = Draft202012Validator(json.loads(json_schema()))
    ours.validate(described["example"])

    needed = {
        "used": {"cpu_seconds": 1},
        "id": "a",
        "event_type": "PULL",
        "start_time": 1,
        "resource_pool": "p",
        "slots": 1,
    }
    values = [None, " ", "queued", -1, {"slots": 1}, {"cpu": 1}, ["n1"]]
    verdicts = set()
    for call, form in FORMS.items():
        good = event(call, **{key: needed[key] for key in form.required})
        keys = {*form.required, *form.optional, *COMMON_KEYS, "outcome", "unknown"}
        for key in keys:
            for value in values:
                changed = good | {key: value}
                verdict = published.is_valid(changed)
                assert ours.is_valid([changed]) == verdict, changed
                verdicts.add(verdict)
    assert verdicts == {True, False}
