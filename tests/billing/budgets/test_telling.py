"""Budgets as the command prints them, and as Prometheus gets them."""

import csv
import json
import re
import shlex

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from accounting.cli import budgets as command
from support.books import ROOT

MANUAL = (ROOT / "docs/budgets.md").read_text()


@pytest.fixture
def budgets(office, cli, monkeypatch):
    """A function that runs `accounting budgets` by the test's clock."""
    monkeypatch.setattr("accounting.ledger.Ledger", lambda *_, **__: office.ledger)
    return lambda *arguments: cli("budgets", *arguments)


def budget_samples(text):
    return sorted(
        (sample.name.removeprefix("accounting_budget_"), sample.labels["last_day"], sample.value)
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if "budget" in sample.name
    )


def test_the_manuals_file_gives_the_manuals_table(office, budgets):
    office.load(budgets=re.search(r"```csv\n(.*?)```", MANUAL, re.DOTALL)[1])
    office.job("J1", "2024-03-31 20:00", hours=10, resources={"cpu": 8, "gpu:a100": 4})
    office.job("J2", hours=5 / 6, username="bo", project="bio", resources={"cpu": 3, "gpu": 1})
    table = re.search(r"\$ accounting budgets\n(.*?)```", MANUAL, re.DOTALL)[1]
    assert budgets() == (1, table, "The budget of project phys (USD) is used up.\n")
    for example in command.EXAMPLES.splitlines():
        assert "phys" in budgets(*shlex.split(example)[2:]).output


def test_the_exit_status_is_for_current_budgets_only(office, grant, budgets):
    grant(",phys,,10,,", ",phys,,1,,,2024-03-01,2024-03-31", ",bio,,10,,")
    office.job("a", hours=9)
    assert budgets().status == budgets("--warn-at", 90.1).status == 0
    warned = budgets("--warn-at", 90)
    assert (warned.status, warned.messages) == (
        1,
        "The budget of project phys (USD) is 90% used.\n",
    )
    assert budgets("--to", "2024-03-31").status == 1
    assert len(budgets("--current").output.splitlines()) == 3

    office.job("b", "2024-04-01 00:00")
    assert budgets().status == budgets("--unit", "Science").status == 1
    assert budgets("--unit", "Biology").status == budgets("--project", "bio").status == 0


def test_a_filter_that_matches_nothing_fails_and_a_ledger_with_no_budgets_does_not(grant, budgets):
    none = budgets("--format", "json")
    assert (none.status, none.output) == (0, "[]\n")
    assert "billing load --budgets" in none.messages
    grant(",phys,,10,,")
    for flag in ("--unit", "--project", "--user"):
        mistyped = budgets(flag, "pyhs")
        assert (mistyped.status, mistyped.output) == (1, "")
        assert "No budget matches" in mistyped.messages


def test_wrong_options_are_refused_by_name(budgets):
    for flag, value in [("--warn-at", "0"), ("--warn-at", "nan"), ("--user", " ")]:
        refused = budgets(flag, value)
        assert (refused.status, flag in refused.messages) == (2, True)


def test_csv_and_json_have_every_field_and_notes_go_to_standard_error(office, grant, budgets):
    grant(",'=phys,,10,,", ",,ada,10,,")
    office.job("a", project="=phys", hours=0.25, resources={"gpu": 1, "tpu": 1})
    note = "Some usage of these has no rate, and is not counted: tpu."
    as_json = budgets("--format", "json")
    first, _ = json.loads(as_json.output)
    assert first == {
        "unit": None,
        "project": "=phys",
        "username": None,
        "resource": None,
        "currency": "USD",
        "first_day": "2024-01-01",
        "last_day": "2024-12-31",
        "granted": 10,
        "used": 0.25,
        "left": 9.75,
        "is_current": True,
        "is_used_up": False,
        "runs_out_on": None,
        "notes": [note],
    }
    assert as_json.messages == f"project =phys (USD) and 1 more: {note}\n"
    row, _ = csv.DictReader(budgets("--format", "csv").output.splitlines())
    assert list(row) == list(first)
    assert (row["project"], row["left"], row["notes"]) == ("'=phys", "9.75", note)


def test_each_current_budget_has_its_own_series(office, grant):
    assert "budget" not in office.ledger.metrics()
    office.job("a", hours=3)
    grant(
        ",phys,,10,,",
        ",phys,,,20,gpu",
        ",phys,,30,,,2024-04-01,2024-04-30",
        ",phys,,40,,,2024-03-01,2024-03-31",
    )
    text = office.ledger.metrics()
    assert budget_samples(text) == [
        ("granted", "2024-04-30", 30),
        ("granted", "2024-12-31", 10),
        ("granted", "2024-12-31", 20),
        ("used", "2024-04-30", 0),
        ("used", "2024-12-31", 3),
        ("used", "2024-12-31", 3),
    ]
    assert (
        'accounting_budget_used{unit="",project="phys",username="",resource="gpu",currency="",'
        'first_day="2024-01-01",last_day="2024-12-31"} 3.0\n'
    ) in text
    series = [line.rpartition(" ")[0] for line in text.splitlines() if line[0] != "#"]
    assert len(set(series)) == len(series)


def test_a_collector_recounts_after_five_minutes_or_a_load(office, grant):
    registry = CollectorRegistry()
    registry.register(office.ledger.collector())

    def scraped():
        return [value for *_, value in budget_samples(generate_latest(registry).decode())]

    assert scraped() == []
    grant(",phys,,10,,")
    assert scraped() == [10, 0]
    office.job("a", hours=3)
    office.books.set("2024-04-02 00:04:59")
    assert scraped() == [10, 0]
    assert ("used", "2024-12-31", 3) in budget_samples(office.ledger.metrics())
    office.books.set("2024-04-02 00:05")
    assert scraped() == [10, 3]
    grant(",phys,,20,,")
    assert scraped() == [20, 3]
