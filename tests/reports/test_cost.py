"""Cost as a measure of a report, against sums by hand and against `usage` with the same rates."""

import random
from collections import Counter
from datetime import timedelta

import pytest

from support.books import at, hold, shared
from support.page_tables import downloaded, table_rows
from support.pivot_page import breakdown, cards, choose
from support.policies import load
from support.report_data import cost_in, figures, tree_nodes

RATES = """\
resource,pool,source,from,price
cpu,,,,0.04
cpu,,lab,,0.07
gpu,,,,1.00
gpu,spot,,,0.40
gpu:a100,,,,2.50
gpu:a100,,,2024-03-02,2.00
gpu:a100,,,2024-03-20,1.75
r19,,,,0.30
"""
SHAPES = [
    None,
    {"cpu": 3, "memory": 8},
    {"gpu": 1},
    {"gpu:a100": 2, "cpu": 0.5},
    {"gpu:t4": 1, "gpu:a100": 1},
    {"cores": 4},
    {f"r{number:02}": 1 for number in range(20)},  # More than a page shows.
]
ALIASES = """\
kind,alias,name,from,to
resource_pool,cheap,spot,,
resource,cores,cpu,,
username,u2,u1,2024-03-10,
"""


@pytest.fixture
def rates(tmp_path):
    (path := tmp_path / "rates.csv").write_text(RATES)
    return path


def billed(rows):
    return float(sum(row.cost or 0 for row in rows))


def record_at_random(books, chance):
    recorders = [books.start("2024-04-20 00:00", source) for source in ("prod", "lab")]
    for number in range(60):
        rec, start = chance.choice(recorders), at("2024-02-25 00:00")
        start += timedelta(days=30 * chance.random())
        rec.queued(
            f"a{number}",
            at=start,
            username=chance.choice(["u1", "u2"]),
            project=chance.choice("PQ"),
            resource_pool=chance.choice(["main", "spot", "cheap"]),
            resources=chance.choice(SHAPES),
            task_id=f"t{chance.randrange(50)}",
        )
        rec.allocated(f"a{number}", at=start)
        if number % 10:
            rec.released(f"a{number}", at=start + timedelta(days=20 * chance.random()))
    for rec in recorders:
        rec.heartbeat()


def test_each_day_and_each_project_costs_what_usage_says(books, rates, tmp_path):
    record_at_random(books, random.Random(1))
    load(books, tmp_path, aliases=ALIASES)
    ledger = books.ledger
    for selection in ({}, {"username": "u1", "from_day": "2024-03-05", "to_day": "2024-03-25"}):
        data = figures(ledger.report(rates=rates, **selection))
        assert "r19" not in data["resources"]

        by_day = Counter()
        for period, *ranks_and_figures in data["days"]["rows"]:
            by_day[data["days"]["periods"][period]] += cost_in(ranks_and_figures)
        daily = ledger.usage(rates=rates, by="day", **selection)
        days = {str(row.period) for row in daily}
        expected = {day: billed(row for row in daily if str(row.period) == day) for day in days}
        # Each of a day's four priced rows is rounded to a cent.
        assert by_day == pytest.approx(expected, abs=0.04)

        costs = {
            node.name: cost_in(node_figures)
            for node, (*_, node_figures, _waits) in zip(tree_nodes(data), data["tree"], strict=True)
            if node.kind in ("all", "project")
        }
        total = billed(ledger.usage(rates=rates, **selection))
        of_projects = {
            name: billed(ledger.usage(rates=rates, project=name, **selection)) for name in "PQ"
        }
        assert costs == pytest.approx({None: total, **of_projects}, abs=0.005)
        assert sum(map(cost_in, data["months"]["rows"])) == pytest.approx(total, abs=0.005)


def test_suspended_cores_cost_nothing(books, bring, tmp_path):
    bring(shared("slurm/sacct-epoch.txt"))
    (rates := tmp_path / "rates.csv").write_text("resource,price\ncpu,3600\nmemory,360\n")
    data = figures(books.ledger.report(rates=rates))
    total = billed(books.ledger.usage(rates=rates))
    assert sum(map(cost_in, data["days"]["rows"])) == pytest.approx(total, abs=0.005)


def test_cost_is_in_the_cards_the_tables_the_tree_and_both_files(sqlite_books, view, rates):
    rec = sqlite_books.start("2024-03-03 00:00")
    # 2 h at 2.50 and then 3 h at 2.00. The other costs 0.005, and its memory has no rate.
    ada = {"username": "ada", "resources": {"gpu:a100": 1}}
    hold(rec, "overnight", "22:00", "22:00", "2024-03-02 03:00", **ada)
    bo = {"username": "bo", "resources": {"cpu": 0.25, "memory": 1}}
    hold(rec, "small", "10:00", "10:00", "10:30", **bo)
    hold(rec, "unpriced", "10:00", "10:00", "11:00", username="cy", resources={"memory": 1})
    page = view(sqlite_books.ledger.report(rates=rates))

    assert billed(sqlite_books.ledger.usage(rates=rates)) == 11.01
    assert cards(page)["Cost"] == ["11.01"]
    assert "No rate applies to, and no cost includes: memory" in page.text_content("#notes")
    choose(page, measure="Cost", group="user", stack="day")
    assert breakdown(page)[:3] == [("ada", 11), ("2024-03-01", 5), ("2024-03-02", 6)]
    assert breakdown(page)[-1] == ("Total", 11.01)
    in_tree = {
        label.partition("user")[0]: cost for label, *_, cost, _waited in table_rows(page, "#tree")
    }
    assert in_tree.items() >= {"overnight": "11.00", "small": "0.01", "Total": "11.01"}.items()
    for button in ("#download-view", "#download-all"):
        costs = {(row["user"], row["day"]): float(row["cost"]) for row in downloaded(page, button)}
        assert {key: cost for key, cost in costs.items() if cost} == {
            ("ada", "2024-03-01"): 5,
            ("ada", "2024-03-02"): 6,
            ("bo", "2024-03-01"): 0.005,
        }
    choose(page, filter_user="ada")
    assert cards(page)["Cost"] == ["11.00"]
