"""`efficiency` agrees with a plain count of random jobs, wherever their records are kept."""

from datetime import date

import pytest

from accounting.store.archive import pieces
from support import model_efficiency as model
from support.policies import load

FIELDS = {"user": "username", "pool": "resource_pool", "day": "period", "label:team": "label"}
# The arguments of a question, and the quarters of an hour that they keep.
QUESTIONS = [
    ({"by": "user,pool"}, lambda facts: True),
    ({"by": "hour"}, lambda facts: True),
    ({"by": "day,unit", "label": "team=red"}, lambda facts: facts["label"] == "team=red"),
    ({"by": "outcome,label:team", "username": "bo"}, lambda facts: facts["username"] == "bo"),
    ({"by": "weekday", "unit": "Physics"}, lambda facts: facts["unit"] == "Science/Physics"),
    (
        {"by": "user", "from_day": "2024-03-01", "to_day": "2024-03-08"},
        lambda facts: date(2024, 3, 1) <= facts["period"] <= date(2024, 3, 8),
    ),
]
UNKNOWN_WITHOUT_MEASUREMENTS = ("used_hours", "wasted_hours", "overused_hours", "energy_kwh")
EVERY_JOB = 1000


def check(ledger, jobs, arguments, keeps):
    fields = [FIELDS.get(word, word) for word in arguments["by"].split(",")]

    def key_of(row):
        return (*(getattr(row, field) for field in fields), row.resource)

    rows = ledger.efficiency(resource="all", jobs=EVERY_JOB, **arguments)
    used = ledger.usage(resource="cpu,memory,gpu,gpu:a100", **arguments)
    assert {key_of(row): row.held_hours for row in rows} == {key_of(row): row.hours for row in used}

    expected = model.expected(jobs, fields, keeps)
    assert set(map(key_of, rows)) == set(expected)
    for row in rows:
        figures = expected[key_of(row)]
        for name in ("held_hours", "measured_hours", "failed_hours"):
            assert getattr(row, name) == pytest.approx(figures[name]), (name, row)
        for name in UNKNOWN_WITHOUT_MEASUREMENTS:
            assert getattr(row, name) == pytest.approx(figures.get(name), abs=1e-7), (name, row)
        cost = None if row.wasted_cost is None else float(row.wasted_cost)
        assert cost == pytest.approx(figures.get("wasted_cost"), abs=0.00501), row

    by_job = model.expected(jobs, ["id"], keeps)
    wasted = {key: figures["wasted_hours"] for key, figures in by_job.items()}
    assert {(job.allocation_id, job.resource): job.wasted_hours for job in rows.worst} == (
        pytest.approx({key: hours for key, hours in wasted.items() if hours})
    )
    for job in rows.worst:
        cost = by_job[job.allocation_id, job.resource]["wasted_cost"]
        assert float(job.wasted_cost) == pytest.approx(cost, abs=0.00501)


def test_every_figure_is_the_models_before_and_after_archiving(books, tmp_path, monkeypatch):
    ledger, jobs = books.ledger, list(model.random_jobs(seed=len(books.engine.name), number=36))
    books.reset(model.ZONE.key)
    books.set("2024-05-02 00:00")
    model.write_table(jobs, tmp_path / "jobs.csv")
    assert ledger.import_file(tmp_path / "jobs.csv").new == len(jobs)
    load(books, tmp_path, org=model.ORG, aliases=model.ALIASES, rates=model.RATES)
    for arguments, keeps in QUESTIONS:
        check(ledger, jobs, arguments, keeps)

    by_job = model.expected(jobs, ["id"])
    worst = [
        key
        for resource in ("cpu", "gpu", "memory")
        for key in sorted(
            (key for key in by_job if resource in key), key=lambda key: -by_job[key]["wasted_hours"]
        )[:3]
    ]

    def three_worst():
        return [(job.allocation_id, job.resource) for job in ledger.efficiency(jobs=3).worst]

    assert three_worst() == worst

    ledger.aggregate_day()
    ledger.archive(before="2024-04", to=tmp_path / "archive")
    assert books.one("SELECT count(*) FROM accounting_records") == 0
    monkeypatch.setattr(pieces, "_MOST_STAGED", 5)
    monkeypatch.setattr(pieces, "_SHORTEST_PIECE", 3 * pieces._SHORTEST_PIECE)
    check(ledger, jobs, *QUESTIONS[0])
    assert three_worst() == worst
