"""Each person gets all that is theirs to see. The figures are those in `support.neighbours`."""

import json

import pytest

from support.neighbours import marks_in
from support.serving import served
from support.university import csv_rows

MARCH = {"month": "2024-03", "resource": "gpu"}
GPU_HOURS_SEEN_BY = {
    "qada": {"qada": 3},
    "qada-login": {"qada": 3},
    "qmarie": {"qmarie": 8, "qada": 3, "qbo": 4, "qdi": 32},
    "qdi": {"qdi": 96},
    "qjohn": {"qjohn": 128},
    "smith": {"smith": 256},
    "stranger": {},
}


def answer(client, path, **parameters):
    reply = client.get(path, params=parameters)
    assert reply.status_code == 200, reply.text
    return reply.json()


def lines_of(statement):
    below = (line for unit in statement["units"] for line in lines_of(unit))
    return [*statement["charges"], *below]


@pytest.mark.parametrize("username", GPU_HOURS_SEEN_BY)
@pytest.mark.parametrize("by", ["user", "user,outcome"], ids=["from sums", "from records"])
def test_usage_is_that_of_the_caller_and_of_their_units(street, username, by):
    client = street.client(username=username)
    rows = answer(client, "/v1/usage", by=by, **MARCH)
    assert {row["username"]: row["hours"] for row in rows} == GPU_HOURS_SEEN_BY[username]
    total = sum(row["hours"] for row in answer(client, "/v1/usage", **MARCH))
    assert total == sum(GPU_HOURS_SEEN_BY[username].values())


@pytest.mark.parametrize(("username", "waits"), [("qada", 2), ("qmarie", 5), ("smith", 1)])
def test_waits_are_not_taken_from_the_sums_of_whole_pools(street, username, waits):
    client = street.client(username=username)
    [row] = answer(client, "/v1/waits", by="pool", month="2024-03")
    assert row["waits"] == waits


def test_a_filter_narrows_what_a_manager_sees(street):
    client = street.client(username="qmarie")
    for filters, hours in [
        ({"unit": "Physics"}, 39),
        ({"user": "qdi"}, 32),
        ({"user": "qmarie"}, 8),
    ]:
        [row] = answer(client, "/v1/usage", **filters, **MARCH)
        assert row["hours"] == hours


def test_everyone_sees_the_totals_of_the_pools(street):
    client = street.client(username="stranger")
    [row] = answer(client, "/v1/usage", by="pool", everyone=True, **MARCH)
    assert (row["hours"], row["capacity_hours"]) == (512, 4 * 31 * 24)
    [waits] = answer(client, "/v1/waits", everyone=True, month="2024-03")
    assert waits["waits"] == 10
    now = answer(client, "/v1/now", source="prod", resource="gpu", list=True)
    [pool] = now["pools"]
    assert (pool["running"], pool["pending"], pool["capacity"]) == (4, 6, 4)
    assert (now["users"], now["allocations"], now["running"]) == ([], [], 0)


def test_a_users_share_is_not_set_beside_the_whole_capacity(street):
    [row] = answer(street.client(username="qada"), "/v1/usage", by="pool", **MARCH)
    assert (row["hours"], row["utilisation"]) == (3, None)


def test_a_filter_on_owners_does_not_reveal_the_totals_of_others(street):
    now = answer(street.client(username="qada"), "/v1/now", project="qcy-project")
    assert {(pool["running"], pool["pending"]) for pool in now["pools"]} == {(0, 0)}


@pytest.mark.parametrize(
    ("username", "ids"), [("qada", {"qada-waits"}), ("qmarie", {"qada-waits", "qbo-runs"})]
)
def test_now_lists_the_callers_jobs_beside_the_totals(street, username, ids):
    now = answer(street.client(username=username), "/v1/now", source="prod", resource="gpu", list=1)
    assert {job["allocation_id"] for job in now["allocations"]} == ids
    assert [pool["running"] for pool in now["pools"]] == [4]


def test_a_task_that_two_people_tried_shows_each_their_own_attempt(street):
    for username, id in [("qada", "qada-try"), ("qcy", "qcy-try")]:
        [attempt] = answer(street.client(username=username), "/v1/show", id="retried")
        assert (attempt["allocation_id"], attempt["parent_id"]) == (id, None)


def test_why_counts_every_rival_and_names_those_that_the_caller_may_see(street):
    whole = answer(street.client(admin=True), "/v1/why", id="qada-waits")
    seen = answer(street.client(username="qmarie"), "/v1/why", id="qada-waits")
    assert (seen["verdict"], seen["resources"]) == (whole["verdict"], whole["resources"])
    holders = [(rival["allocation_id"], rival["amounts"]["gpu"]) for rival in seen["holders"]]
    assert holders == [(None, 2), ("qbo-runs", 1), (None, 1)]


def test_the_schedulers_reason_keeps_its_code_and_loses_its_message(street):
    seen = answer(street.client(username="qada"), "/v1/why", id="qada-pod")
    assert seen["scheduler_reason"] == "Unschedulable"


@pytest.mark.parametrize(
    ("username", "granted"), [("qada", [500]), ("qmarie", [900, 700]), ("qcy", [600])]
)
def test_budgets_are_those_that_name_the_caller_or_lie_under_their_units(street, username, granted):
    budgets = answer(street.client(username=username), "/v1/budgets")
    assert [budget["granted"] for budget in budgets] == granted


@pytest.mark.parametrize("username", GPU_HOURS_SEEN_BY)
def test_a_statement_adds_up_to_the_lines_that_the_caller_sees(street, username):
    client = street.client(username=username)
    statement = answer(client, "/v1/statements", month="2024-03")
    dollars = sum(GPU_HOURS_SEEN_BY[username].values())  # A GPU-hour costs one.
    assert statement["total"] == f"{dollars}.00"
    assert sum(line["amount_minor"] for line in lines_of(statement)) == 100 * dollars
    assert statement["number"] is None
    *_, total = csv_rows(client.get("/v1/statements?month=2024-03&format=csv").text)
    assert total["subtotal"] == f"{dollars}.00"
    assert "only the lines that you may see" in total["reason"]


def test_a_manager_gets_the_numbered_statement_of_their_unit(street):
    asked = {"month": "2024-03", "unit": "Physics"}
    whole = answer(street.client(admin=True), "/v1/statements", **asked)
    seen = answer(street.client(username="qmarie"), "/v1/statements", **asked)
    assert seen["total"] == "39.00"
    assert (seen["number"], seen["charges"]) == (whole["number"], whole["charges"])
    assert seen["close"]["reason"] is not None  # They still learn that the close was forced.


@pytest.mark.parametrize(
    "address",
    [
        "usage?user=qbo",
        "now?unit=Physics",
        "budgets?user=qbo",
        "statements?month=2024-03&unit=Physics",
        "usage?everyone=true&by=user",
        "waits?everyone=true&project=qbo-project",
    ],
)
def test_a_question_that_can_only_be_about_others_is_refused_and_not_answered_with_zero(
    street, address
):
    assert street.client(username="qada").get(f"/v1/{address}").status_code == 403


def test_an_answer_says_that_it_is_only_the_callers_part(street):
    for scope, is_said in [({"username": "qada"}, True), ({"admin": True}, False)]:
        for path in ("/v1/usage", "/v1/waits"):
            notes = json.loads(street.client(**scope).get(path).headers["accounting-notes"])
            assert any("you may see" in note for note in notes) == is_said


def test_an_open_queue_shows_everyones_jobs_and_keeps_sums_and_money_private(street):
    with served(street.ledger, open_queue=True) as server:
        client = server.client(username="qada")
        for address in ("now?list=true", "why?id=qada-waits", "show?id=qcy-runs"):
            assert "qcy" in marks_in(client.get(f"/v1/{address}")), address
        for address in ("usage?by=user", "waits?by=user", "budgets", "statements?month=2024-03"):
            assert marks_in(client.get(f"/v1/{address}")) == {"qada"}, address
