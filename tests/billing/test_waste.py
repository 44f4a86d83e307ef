"""Waste costs what a bill charges for it."""

from decimal import Decimal

import pytest

from support.measured_jobs import HOUR, run
from support.policies import load

SIZE = {"cpu": 4, "memory": 32, "gpu": 3, "gpu:a100": 1, "gpu:t4": 1}
IDLE = {"cpu_seconds": 0, "peak_memory": 0, "gpu_utilisation": 0}
HALF_USED = {"cpu_seconds": 20 * HOUR, "peak_memory": 16, "gpu_utilisation": 0.5}


def costs(rows):
    return {row.resource: str(row.wasted_cost) for row in rows}


@pytest.mark.parametrize(
    "rates",
    [
        "cpu,,0.04,,USD\ngpu,,1,,\ngpu:a100,,2.50,,\ngpu:t4,,,0.5,\n,,,3,",
        "gpu:*,,2,,USD\nmemory,,0.01,,",
        "su,cpu=1 memory=0.25 gpu=10 gpu:a100=5,0.03,,USD\ncpu,,0.01,,",
        "su,max(cpu=1 memory=0.25) + gpu=10,7,,JPY",
    ],
)
def test_a_job_that_used_nothing_wasted_its_whole_bill(sqlite_books, tmp_path, rates):
    rec = sqlite_books.start("2024-04-02 00:00")
    load(sqlite_books, tmp_path, rates=f"resource,weights,price,factor,currency\n{rates}\n")
    run(rec, "a", IDLE, hours=10, resources=SIZE)
    rec.heartbeat()
    sqlite_books.ledger.aggregate_day()
    charges = sqlite_books.ledger.billing.close("2024-03").charges
    rows = sqlite_books.ledger.efficiency()
    assert sum(row.wasted_cost or 0 for row in rows) == sum(line.amount for line in charges) > 0


def test_under_max_only_the_resource_that_sets_the_bill_wastes_money(sqlite_books, tmp_path):
    rates = "resource,weights,price,currency\nsu,max(cpu=1 memory=0.25),0.10,EUR\n"
    load(sqlite_books, tmp_path, rates=rates)
    run(sqlite_books.start("2024-03-03 00:00"), "a", HALF_USED, hours=10, resources=SIZE)
    rows = sqlite_books.ledger.efficiency()
    assert costs(rows) == {"cpu": "0.00", "gpu": "None", "memory": "4.00"}
    assert rows[0].currency == "EUR"
    assert "Some waste of gpu has no rate, and is in no cost." in rows.notes


def test_a_price_for_slots_counts_only_where_they_are_known_to_be_cpus(sqlite_books, tmp_path):
    rec = sqlite_books.start("2024-03-03 00:00", "master")
    load(sqlite_books, tmp_path, rates="resource,price,currency\nslots,0.50,USD\n")
    run(rec, "a", HALF_USED, hours=10, slots=4)
    (tmp_path / "jobs.csv").write_text(
        "allocation_id,cpu,cpu_seconds_used,start_time,end_time\n"
        "b,4,72000,2024-03-01T00:00Z,2024-03-01T10:00Z\n"
    )
    sqlite_books.ledger.import_file(tmp_path / "jobs.csv", source="file")
    rows = sqlite_books.ledger.efficiency(by="source", resource="cpu")
    assert {row.source: row.wasted_cost for row in rows} == {"file": Decimal(10), "master": None}
    assert "What is charged for slots is in no cost of waste" in rows.notes[-1]


def test_a_file_of_rates_takes_the_place_of_the_loaded_ones(sqlite_books, tmp_path):
    ledger = sqlite_books.ledger
    run(sqlite_books.start("2024-03-03 00:00"), "a", HALF_USED, hours=10)
    assert costs(ledger.efficiency(resource="cpu")) == {"cpu": "None"}
    load(sqlite_books, tmp_path, rates="resource,price,currency\ncpu,0.50,USD\n")
    (tmp_path / "other.csv").write_text("resource,price\ncpu,2\n")
    assert costs(ledger.efficiency(resource="cpu")) == {"cpu": "10.00"}
    assert costs(ledger.efficiency(resource="cpu", rates=tmp_path / "other.csv")) == {
        "cpu": "40.00"
    }
