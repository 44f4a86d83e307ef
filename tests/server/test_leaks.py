"""No route gives any kind of caller another owner's names, anywhere in its reply.

The routes and their parameters are read from the server, so a new one is asked too.
"""

import re

import pytest

from support.neighbours import MARKS, SEEN_BY, every_route, marks_in
from support.serving import served

ROUTES = {
    path: operations["get"].get("parameters", [])
    for path, operations in every_route()["paths"].items()
    if "get" in operations
}
OPEN_TO_ALL = [path for path in ROUTES if re.fullmatch(r"/|/healthz|.*\.(js|css|svg)", path)]
PROTECTED = [path for path in ROUTES if path not in OPEN_TO_ALL]
ABOUT_JOBS = ("/now", "/show", "/why", "/search", "/task", "/timeline")

# Names that are nearly right draw suggestions, and short ones match many.
IDS = ["qada-waits", "qada-job", "qada-pod", "retried", "q", "qcy-job", "qearly-job", "qjohn-job"]
TEXTS = ["q", "job", "qcy"]
MOMENTS = ["2024-03-10T00:30", "2024-03-02T00:30", "2024-03-06T00:30", "2024-04-02T06:00"]
GROUPS = ["user,project,unit", "label", "label:team,outcome", "label:qc-key", "user,day"]
VALUES = {
    "id": IDS,
    "task": IDS,
    "q": TEXTS,
    "text": TEXTS,
    "at": MOMENTS,
    "by": GROUPS,
    "user": ["qada", "qcy", "qc", "smith", "qada-login"],
    "project": ["qcy-project", "qcy-former", "qc-project", "qdi-project"],
    "unit": ["Physics", "Science", "qcy-arts", "qc-arts", "Science/qc-arts/Physics"],
    "label": ["team=qcy-team", "team=qc-team"],
    "pool": ["main", "man"],
    "source": ["prod", "pods", "prd"],
    "resource": ["all", "gpu", "gp"],
    "month": ["2024-03", "2024-04"],
    "line": range(1, 15),
    "from": ["2024-03-01"],
    "to": ["2024-03-31"],
    "last": ["90d"],
    "format": ["csv", "markdown"],
    "table": ["worst", "recurring"],
    "measure": ["Cost", "Grants"],
}
# What each request has besides the parameter that is varied, if the route takes it.
USUAL = {"by": "user,project,label,unit", "list": "true", "id": "qada-waits", "line": 1}


def requests_to(path):
    """The parameters of many requests to one route: the usual ones, with one changed at a time."""
    usual = {}
    for parameter in ROUTES[path]:
        name = parameter["name"]
        if name in USUAL:
            usual[name] = USUAL[name]
        elif parameter["required"]:
            usual[name] = VALUES[name][0]
    yield usual
    for parameter in ROUTES[path]:
        name = parameter["name"]
        is_flag = parameter["schema"].get("type") == "boolean"
        for value in ["true"] if is_flag else VALUES.get(name, ()):
            yield usual | {name: value}
        if name == "everyone":
            yield {name: "true"}
            yield from ({name: "true"} | cost for cost in ({"rates": "true"}, {"measure": "Cost"}))
            yield from ({name: "true", "by": groups} for groups in ("pool,day", *GROUPS))


def check_that_only_these_are_named(marks, client, paths):
    """Ask the routes in every way. All of the marks must turn up, and no other."""
    found = set()
    for path in paths:
        for parameters in requests_to(path):
            reply = client.get(path, params=parameters)
            assert reply.status_code < 500, (path, parameters)
            assert marks_in(reply) <= marks, (path, parameters, reply.text)
            found |= marks_in(reply)
    assert found == marks


@pytest.mark.parametrize("username", SEEN_BY)
def test_no_reply_names_anyone_whom_the_caller_may_not_see(street, username):
    check_that_only_these_are_named(SEEN_BY[username], street.client(username=username), PROTECTED)


def test_with_single_sign_on_and_an_open_queue_only_the_routes_about_jobs_name_others(street):
    sign_on = {"user_header": "X-User", "trusted_proxy": "127.0.0.1"}
    with served(street.ledger, open_queue=True, rates=street.rates, **sign_on) as server:
        client = server.client()
        client.headers["X-User"] = "qada"
        others = [path for path in PROTECTED if not path.endswith(ABOUT_JOBS)]
        check_that_only_these_are_named({"qada"}, client, others)


def test_the_same_requests_show_an_administrator_everyone(street):
    client = street.client(admin=True)
    found = set()
    for path in PROTECTED:
        on_this_route = set()
        for parameters in requests_to(path):
            on_this_route |= marks_in(client.get(path, params=parameters))
        assert "qcy" in on_this_route, path
        found |= on_this_route
    assert found == MARKS


@pytest.mark.parametrize("username", ["qada", "qmarie"])
def test_another_owners_name_gets_the_same_reply_as_one_that_does_not_exist(street, username):
    client = street.client(username=username)
    names = {
        "id": "{}-job",
        "task": "{}-job",
        "user": "{}",
        "project": "{}-project",
        "unit": "{}-arts",
        "label": "team={}-team",
    }
    for path in PROTECTED:
        usual = next(requests_to(path))
        for name in names.keys() & {parameter["name"] for parameter in ROUTES[path]}:
            foreign, unknown = (
                client.get(path, params=usual | {name: names[name].format(mark)})
                for mark in ("qcy", "qzz")
            )
            assert (foreign.status_code, foreign.text) == (unknown.status_code, unknown.text)
            assert foreign.headers.get("accounting-notes") == unknown.headers.get(
                "accounting-notes"
            )


def test_callers_who_may_not_read_get_nothing_from_any_route(street):
    revoked = street.ledger.add_token("revoked", admin=True)
    street.ledger.revoke_token("revoked")
    refusals = [
        (street.client(), 401),
        (street.client("acct_unknown"), 401),
        (street.client(revoked), 401),
        (street.client(record="prod"), 403),
    ]
    for client, status in refusals:
        for path in PROTECTED:
            reply = client.get(path, params=next(requests_to(path)))
            assert (reply.status_code, marks_in(reply)) == (status, set()), path


def test_what_needs_no_token_names_nobody(street):
    for client in (street.client(), street.client(admin=True)):
        for path in (*OPEN_TO_ALL, "/docs", "/openapi.json"):
            reply = client.get(path)
            assert (reply.status_code, marks_in(reply)) == (200, set()), path


def test_the_replies_to_events_name_nobody(street):
    master = {"source": "other", "started": "2024-04-02T00:00:00Z"}
    events = [master | {"call": "queued", "id": "new", "slots": -1}, master | {"call": "recover"}]
    for scope, status in [
        ({"record": "other"}, 200),
        ({"record": "prod"}, 403),
        ({"username": "qada"}, 403),
        ({}, 401),
    ]:
        reply = street.client(**scope).post("/v1/events", json=events)
        assert (reply.status_code, marks_in(reply)) == (status, set())
