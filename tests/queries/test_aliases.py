"""Aliases apply to answers, and leave the records as they came."""

import csv
import json
from decimal import Decimal

import pytest

from accounting import NotFoundError
from support.books import at, hold
from support.policies import hours, load
from support.report_data import figures

# The login `jo` was John's through 1 March, and is someone else's after that.
ALIASES = """\
kind,alias,name,source,from,to
user,ada@uni.edu,ada,,,
user,jo,john,,,2024-03-01
pool,accel,gpu,,,
resource,card,gpu,,,
resource,gpu:a100-80gb,gpu:a100,,,
"""


@pytest.fixture
def ledger(books, tmp_path):
    rec = books.start("2024-03-03 00:00")
    rec.capacity("gpu", slots=2, resources={"gpu:a100": 2}, at=at("00:00"))
    rec.capacity("accel", slots=3, resources={"card:a100-80gb": 3}, at=at("00:00"))
    new = {"username": "ada", "resource_pool": "gpu", "resources": {"gpu:a100": 1}}
    old = {"username": "ada@uni.edu", "resource_pool": "accel", "resources": {"card:a100-80gb": 1}}
    hold(rec, "new", "2024-03-02 23:00", "2024-03-02 23:00", **new)
    hold(rec, "old", "2024-03-02 21:00", "2024-03-02 22:00", **old)
    hold(rec, "jo", "20:00", "20:00", "2024-03-02 08:00", username="jo", resource_pool="cpu")
    rec.heartbeat()
    load(books, tmp_path, aliases=ALIASES)
    return books.ledger


def test_a_name_takes_in_its_aliases_and_an_alias_stands_for_its_name(ledger):
    for _before_and_after_the_roll_up in range(2):
        assert hours(ledger.usage(by="user"), "username") == {"ada": 3, "john": 4, "jo": 8}
        for name in ("ada", "ada@uni.edu"):
            assert hours(ledger.usage(by="user", username=name), "username") == {"ada": 3}
            assert [row.waits for row in ledger.waits(username=name)] == [2]
        for resource in ("gpu:a100", "gpu:a100-80gb", "card:a100-80gb"):
            for filters in ({}, {"username": "ada"}):
                rows = ledger.usage(resource=resource, **filters)
                assert hours(rows, "resource") == {"gpu:a100": 3}
        ledger.aggregate_day()
    note = "The pool 'accel' is an alias, so this is about 'gpu'."
    assert note in ledger.usage(resource_pool="accel").notes
    assert note in ledger.waits(resource_pool="accel").notes
    assert ledger.now(resource_pool="accel").notes == (note,)


def test_a_login_that_has_changed_hands_gives_each_their_own_and_says_so(ledger):
    assert hours(ledger.usage(by="user", username=["john", "ada"]), "username") == {
        "john": 4,
        "ada": 3,
    }
    note = "The user 'jo' counts as 'john' through 2024-03-01. That is left out."
    later, earlier = ledger.usage(username="jo"), ledger.usage(username="jo", to_day="2024-03-01")
    assert ([row.hours for row in later], earlier) == ([8], [])
    assert note in later.notes
    assert note in earlier.notes
    assert "john" not in json.dumps(figures(ledger.report(username="jo")))
    with pytest.raises(NotFoundError, match="The nearest are 'john'"):
        ledger.usage(username="johnn")


def test_the_capacities_of_a_pools_names_add_up(ledger):
    days = {"from_day": "2024-03-02", "to_day": "2024-03-02"}
    for pool in ("gpu", "accel"):
        rows = ledger.usage(by="pool", resource="all", resource_pool=pool, **days)
        assert [
            (row.resource_pool, row.resource, row.hours, row.capacity_hours) for row in rows
        ] == [("gpu", resource, 3, 5 * 24) for resource in ("gpu", "gpu:a100", "slots")]


def test_capacity_that_is_stated_under_one_name_serves_the_other(books, tmp_path):
    rec = books.start("2024-03-02 00:00")
    rec.capacity("gpu", slots=1, at=at("12:00"))
    hold(rec, "a", "06:00", "06:00", "18:00", resource_pool="accel")
    load(books, tmp_path, aliases=ALIASES)
    [row] = books.ledger.usage(by="pool")
    assert (row.hours, row.capacity_hours, row.utilisation) == (12, 12, 0.5)


def test_rates_go_by_the_names(ledger, tmp_path):
    (rates := tmp_path / "rates.csv").write_text("resource,pool,price\ngpu:a100,gpu,2.50\n")
    for resource in ("gpu:a100", "gpu:a100-80gb"):
        [row] = ledger.usage(by="user", resource=resource, rates=rates)
        assert (row.username, row.resource, row.cost) == ("ada", "gpu:a100", Decimal("7.50"))


def test_now_and_the_metrics_show_the_names(ledger):
    snapshot = ledger.now(username="ada", resource="card")
    assert [
        (row.resource_pool, row.resource, row.running, row.capacity) for row in snapshot.pools
    ] == [("gpu", "gpu", 2, 5)]
    assert [(row.username, row.running) for row in snapshot.users] == [("ada", 2)]
    assert [row.resources for row in snapshot.allocations] == [{"gpu": 1, "gpu:a100": 1}] * 2
    assert [row.username for row in ledger.now(at=at("23:00")).users] == ["john"]
    metrics = ledger.metrics()
    assert (
        'accounting_running{source="default",resource_pool="gpu",resource="gpu:a100"} 2.0'
        in metrics
    )
    assert "accel" not in metrics


def test_a_report_has_no_alias_in_it(ledger):
    data = figures(ledger.report(username="ada"))
    assert data["resources"] == ["slots", "gpu", "gpu:a100"]
    for alias in ("uni.edu", "accel", "card", "80gb"):
        assert alias not in json.dumps(data)


def test_a_report_leaves_out_the_source_in_which_a_name_is_anothers(books, tmp_path):
    for source in ("slurm", "kube"):
        rec = books.start("12:00", source)
        hold(rec, source, "09:00", "10:00", "11:00", username="jo", nodes=[f"{source}-1"])
    load(books, tmp_path, aliases="kind,alias,name,source\nuser,jo,john,kube\n")
    assert figures(books.ledger.report(username="jo"))["heat"]["nodes"] == ["slurm-1"]
    assert figures(books.ledger.report(username="john"))["heat"]["nodes"] == ["kube-1"]


def test_records_keep_the_names_that_they_came_with(ledger, tmp_path):
    assert [attempt.username for attempt in ledger.show("old")] == ["ada@uni.edu"]
    ledger.export("allocations", tmp_path / "out.csv", username="ada@uni.edu")
    with (tmp_path / "out.csv").open() as file:
        assert [row["resource_pool"] for row in csv.DictReader(file)] == ["accel"]

    summary = ledger.export("allocations", tmp_path / "out.csv", username="ada")
    timeline = ledger.timeline(username="ada")
    assert summary.rows == 1
    assert summary.notes == timeline.notes
    assert timeline.notes[0].endswith("For all of the user 'ada', also name 'ada@uni.edu'.")
    assert "uni.edu" not in timeline.html
