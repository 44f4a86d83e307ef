"""Whoever is given a login that was another's sees nothing of that other person's.

john had the login `smith`. The alias that says so is loaded only after March has been closed.
"""

import pytest

from support.neighbours import described, marks_in
from support.office import RATES, Office
from support.serving import served

BUDGETS = "user,amount,from,to\nsmith,100,2024-01-01,2024-12-31\n"


@pytest.fixture
def office(books, tmp_path):
    """john has had a job of 10 hours on 10 March, and one that hangs since its master died."""
    office = Office(books, tmp_path)
    office.load(rates=RATES, budgets=BUDGETS)
    office.job("qjohn-job", hours=10, **described("qjohn", username="smith"))
    dead_master = books.start("2024-03-05 00:00", "old")
    dead_master.allocated("qjohn-hung", **described("qjohn", username="smith"))
    dead_master.heartbeat()
    books.set("2024-04-02 00:00")
    books.ledger.retire("old")
    return office


def hand_over(office, last_day_of_john):
    office.close("2024-03")
    office.load(aliases=f"kind,alias,name,to\nuser,smith,qjohn,{last_day_of_john}\n", restate=True)
    office.close("2024-04")


def everything_told(client):
    """The marks in the replies about jobs, budgets, and both months' bills."""
    addresses = ["/v1/now?list=true", "/v1/show?id=qj", "/page/search", "/v1/usage?by=project"]
    for month in ("2024-03", "2024-04"):
        addresses.append(f"/v1/statements?month={month}")
        addresses += (f"/page/line?month={month}&line={line}" for line in (1, 2, 3))
    return set().union(*(marks_in(client.get(address)) for address in addresses))


def totals(client):
    months = ("2024-03", "2024-04")
    return [client.get(f"/v1/statements?month={month}").json()["total"] for month in months]


def test_a_closed_month_and_its_correction_follow_the_person(office):
    hand_over(office, "2024-03-31")
    with served(office.ledger) as server:
        john, heir = server.client(username="qjohn"), server.client(username="smith")
        assert everything_told(heir) == set()
        assert heir.get("/v1/budgets").json() == []
        assert (totals(john), totals(heir)) == (["10.00", "0.00"], ["0.00", "0.00"])
        attempts = john.get("/v1/show?id=qj").json()
        assert {attempt["allocation_id"] for attempt in attempts} == {"qjohn-job", "qjohn-hung"}


def test_a_line_that_has_both_peoples_jobs_is_shown_to_neither(office):
    office.job(
        "qsmith-job",
        "2024-03-20 00:00",
        **described("qsmith", username="smith", project="qjohn-project"),
    )
    hand_over(office, "2024-03-15")
    with served(office.ledger) as server:
        john, heir = server.client(username="qjohn"), server.client(username="smith")
        assert "qsmith" not in everything_told(john)
        for month in ("2024-03", "2024-04"):
            for line in (1, 2):
                assert heir.get(f"/page/line?month={month}&line={line}").status_code == 404
