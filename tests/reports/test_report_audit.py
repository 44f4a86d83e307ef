"""A report's audit finds what `verify` does, and says what it has not looked for."""

import json

import pytest

from support.books import at, hold
from support.policies import load
from support.report_data import figures

SHARED_CAPACITY = "any capacity that is shared with what the filters leave out"


@pytest.fixture
def crowded(books):
    """Two pools above their capacity, sources whose slots differ, and a wrong record and clock."""
    rec = books.start("2024-03-02 12:00", "home")
    for pool, user in (("ours", "ada"), ("zqx-pool", "zqx-user")):
        rec.capacity(pool, slots=4, at=at("00:00"))
        job = {"username": user, "resource_pool": pool, "slots": 3, "resources": {"gpu": 3}}
        hold(rec, f"{user}-1", "09:00", "09:00", "11:00", **job)
        hold(rec, f"{user}-2", "10:00", "10:00", "12:00", **job)
    other = books.ledger.recorder(source="zqx-source")
    job = {"username": "zqx-user", "slots": 2, "resources": {"cpu": 2}}
    hold(other, "zqx-cores", "09:00", "09:00", "10:00", **job)
    hold(other, "zqx-backward", "10:30", "10:00", "11:00", **job)
    other.capacity("zqx-later", slots=1, at=at("2024-03-03 09:00"))
    return books


def messages(data):
    return [finding["message"] for finding in data["findings"]]


def test_an_unfiltered_report_has_the_findings_of_verify(crowded):
    verified = crowded.ledger.verify()
    kinds = {"missing", "backward", "future-capacity", "over-capacity", "mixed-units"}
    assert set(verified.counts) == kinds
    data = figures(crowded.ledger.report())
    assert data["findingCounts"] == verified.counts
    assert messages(data) == [finding.message for finding in verified.findings]
    assert data["unchecked"] == ["the stored totals", "the charges of closed months"]


def test_a_report_has_no_excess_of_other_days(crowded):
    assert "over-capacity" not in figures(crowded.ledger.report(month="2024-04"))["findingCounts"]


@pytest.mark.parametrize("name", ["ours", "renamed"])
def test_a_report_of_a_pool_checks_that_pool_alone(crowded, tmp_path, name):
    if name == "renamed":
        load(crowded, tmp_path, aliases="kind,alias,name\npool,ours,renamed\n")
    data = figures(crowded.ledger.report(resource_pool=name))
    assert messages(data) == [
        "The pool ours held 6 of its 4 slots at 2024-03-01 10:00:00 UTC, its worst moment."
    ]
    assert "zqx-" not in json.dumps(data)


def test_a_report_of_a_source_checks_all_its_pools(crowded):
    data = figures(crowded.ledger.report(source="home"))
    assert data["findingCounts"] == {"over-capacity": 2}
    assert SHARED_CAPACITY not in data["unchecked"]


def test_a_report_of_a_user_says_that_capacity_was_not_checked(crowded):
    data = figures(crowded.ledger.report(username="ada"))
    assert (data["findings"], data["checked"]) == ([], ["each record of this report"])
    assert SHARED_CAPACITY in data["unchecked"]
    assert "zqx-" not in json.dumps(data)
