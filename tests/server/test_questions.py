"""`GET /v1/...` takes a command's options, and gives what the command prints."""

import json
import re
from functools import partial
from urllib.parse import parse_qsl

import pytest

import accounting.ledger
from support.network import Relay
from support.serving import served

COMMAND_OF = {"statements": ["billing", "statement"]}
POSITIONAL = {"show": "id", "why": "id", "statements": "month"}
# The options that name files or shape a terminal's output, and those of the command line itself.
NOT_PARAMETERS = {"db", "schema", "out", "kai-log", "reasons", "warn-at", "issuer"}

ADDRESSES = [
    "usage?by=user",
    "usage?by=pool,week&resource=gpu&resource=slots&from=2024-03-01&to=2024-03-20",
    "usage?by=label:team&user=qada&user=qcy&top=1&last=90d",
    "usage?by=unit&month=2024-03&rates=true",
    "efficiency?by=user,week&resource=gpu&top=2&rates=true",
    "efficiency?table=worst&jobs=3&unit=Physics",
    "waits?by=size&pool=main&source=prod",
    "now?",
    "now?list=true&limit=2&page=2&resource=gpu",
    "now?list=true&at=2024-03-10T00:30&unit=Physics",
    "show?id=retried",
    "why?id=qada-waits&at=2024-04-02T04:30",
    "budgets?unit=Physics&to=2024-03-31&current=true",
    "statements?month=2024-03",
    "statements?month=2024-04&unit=Physics",
]


def command_for(address, rates):
    """The arguments of the command that an address stands for."""
    name, _, query = address.partition("?")
    arguments = list(COMMAND_OF.get(name, [name]))
    for parameter, value in parse_qsl(query):
        if parameter == POSITIONAL.get(name):
            arguments.append(value)
        elif parameter == "rates":
            arguments += ["--rates", rates]
        elif value == "true":
            arguments.append(f"--{parameter}")
        else:
            arguments += [f"--{parameter}", value]
    return arguments


@pytest.fixture
def command(street, cli, monkeypatch):
    """A function that runs a command on the server's ledger, and by its clock."""
    with_clock = partial(accounting.ledger.Ledger, clock=lambda: street.books.now)
    monkeypatch.setattr(accounting.ledger, "Ledger", with_clock)
    return partial(cli, "--db", street.books.url)


def test_each_reply_is_what_its_command_prints(street, command):
    client = street.client(admin=True)
    for address in ADDRESSES:
        arguments = command_for(address, street.rates)
        printed = command(*arguments, "--format", "json")
        reply = client.get(f"/v1/{address}")
        assert reply.json() == json.loads(printed.output), address
        assert reply.json(), address
        if address.startswith(("usage", "waits")):
            assert json.loads(reply.headers["accounting-notes"]) == printed.messages.splitlines()

        as_text = "markdown" if address.startswith("why") else "csv"
        printed = command(*arguments, "--format", as_text)
        assert client.get(f"/v1/{address}&format={as_text}").text == printed.output, address


def test_each_option_of_a_command_is_a_parameter(street, cli):
    paths = street.client().get("/openapi.json").json()["paths"]
    for name in ("usage", "waits", "now", "show", "why", "budgets", "statements"):
        usage, _, _ = cli(*COMMAND_OF.get(name, [name]), "--help").output.partition("\n\n")
        parameters = {parameter["name"] for parameter in paths[f"/v1/{name}"]["get"]["parameters"]}
        assert set(re.findall(r"--([a-z-]+)", usage)) - NOT_PARAMETERS <= parameters


@pytest.mark.parametrize(
    ("address", "status", "reason"),
    [
        ("usage?usr=qada", 400, "usr: there is no such parameter"),
        ("usage?last=3d&month=2024-03", 400, "`from` and `to`, or `last`, or `month`"),
        ("usage?top=0", 400, "top: "),
        ("usage?user=%00", 400, "user"),
        ("usage?rates=/etc/passwd", 400, "rates: "),
        ("usage?user=qad", 404, "The nearest are 'qada'"),
        ("now?at=2030-01-01", 400, "in the future"),
        ("now?at=noon", 400, "`at` 'noon' is not a time"),
        ("show", 400, "id: "),
        ("show?id=absent", 404, "no task or allocation"),
        ("why?id=qcy", 400, "Give one's id, or `source`"),
        ("statements?month=2031-01", 400, "has not begun"),
    ],
)
def test_a_wrong_question_is_told_what_is_wrong(street, address, status, reason):
    reply = street.client(admin=True).get(f"/v1/{address}")
    assert reply.status_code == status
    assert reason in reply.json()["detail"]


def test_metrics_are_those_of_the_command(street):
    reply = street.client(admin=True).get("/metrics")
    assert reply.text == street.ledger.metrics()
    assert reply.headers["content-type"].startswith("text/plain; version=0.0.4")
    of_a_user = street.client(username="qada").get("/metrics").text
    assert 'accounting_running{source="prod",resource_pool="main",resource="gpu"} 4.0' in of_a_user
    assert "budget" not in of_a_user


def test_no_answer_may_be_kept_by_a_shared_cache(street):
    assert street.client(admin=True).get("/v1/now").headers["cache-control"] == "no-store"


def test_an_outage_is_a_503_that_hides_the_database_and_passes_by_itself(pg_books, caplog):
    token = pg_books.ledger.add_token("reader", admin=True)
    relay = Relay(pg_books.url)
    with accounting.Ledger(relay.url) as ledger, served(ledger) as server:
        client = server.client(token)
        assert client.get("/healthz").json() == {"status": "ok"}
        relay.go_down()
        for path in ("/healthz", "/v1/now", "/metrics"):
            reply = client.get(path)
            assert (reply.status_code, reply.headers["retry-after"]) == (503, "5")
            assert "127.0.0.1" not in reply.text
        assert "cannot use the database" in caplog.text
        relay.mode = "up"
        assert client.get("/v1/now").status_code == 200
    relay.close()


def test_the_viewer_of_the_api_works_with_no_outside_network(street, chromium):
    requested = []
    with chromium.new_context() as context:
        page = context.new_page()
        page.on("request", lambda request: requested.append(request.url))
        page.goto(f"{street.url}/docs")
        page.get_by_text("/v1/statements").wait_for()
        page.get_by_text("/v1/events").wait_for()
    assert all(url.startswith((street.url, "data:")) for url in requested)
