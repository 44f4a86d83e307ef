"""Moves, aliases and all groupings give what a simple model does, rolled up or not."""

import random
from collections import Counter
from datetime import date

import pytest

from support.model_answers import NOW, SOURCES, ZONES, random_case, random_question
from support.report_data import figures, tree_nodes


def play(books, case, folder):
    """Record a case's jobs, and load its policy."""
    books.reset(case.zone)
    recorders = {source: books.start(NOW, source) for source in SOURCES}
    for job in case.jobs:
        recorder = recorders[job.source]
        described = ("username", "resource_pool", "project", "resources")
        recorder.queued(job.id, at=job.request, **{name: getattr(job, name) for name in described})
        if job.start:
            recorder.allocated(job.id, at=job.start)
        if job.end:
            recorder.released(job.id, at=job.end, outcome=job.outcome)
    for recorder in recorders.values():
        recorder.heartbeat()
    for kind, text in case.files().items():
        (folder / kind).write_text(text)
    books.ledger.billing.load(org=folder / "org", aliases=folder / "aliases")


@pytest.mark.parametrize("zone", ZONES)
def test_usage_and_waits_are_the_models(books, tmp_path, zone):
    dice = random.Random(f"{zone} {books.is_sqlite}")
    case, ledger = random_case(dice, zone), books.ledger
    play(books, case, tmp_path)
    questions = [random_question(dice) for _ in range(10)]
    expected = [(case.usage(question), case.waits(question)) for question in questions]
    assert sum(bool(usage) for usage, _ in expected) >= 5

    for _before_and_after_the_roll_up in range(2):
        for question, (usage, waits) in zip(questions, expected, strict=True):
            resource = dice.choice(["all", "all", "cpu", "gpu:a100"])
            rows = ledger.usage(by=question.by, resource=resource, **question.keywords)
            assert {(question.group_of(row), row.resource): row.seconds for row in rows} == {
                (group, name): seconds
                for (group, name), seconds in usage.items()
                if resource in ("all", name)
            }, question
            rows = ledger.waits(by=question.by, **question.keywords)
            assert {
                question.group_of(row): (row.waits, row.wait_seconds, row.abandoned) for row in rows
            } == waits, question
        ledger.aggregate_day()


@pytest.mark.parametrize("zone", ZONES[:2])
def test_a_reports_pivot_and_tree_are_the_models(books, tmp_path, zone):
    dice = random.Random(f"report {zone} {books.is_sqlite}")
    case = random_case(dice, zone)
    play(books, case, tmp_path)
    for filters in (
        {},
        {"unit": "Science"},
        {"username": "bo"},
        {"unit": "Physics", "source": "kube"},
    ):
        by = ["day", "username", "resource_pool", "project", "unit"]
        question = random_question(dice)._replace(by=by, filters=filters)
        expected = case.usage(question)
        data = figures(books.ledger.report(**question.keywords))

        found, allocations = Counter(), 0
        for period, *cells in data["days"]["rows"]:
            row = dict(
                zip([*data["values"], "count", "unsized", *data["resources"]], cells, strict=True)
            )
            names = [
                data["values"][name][row[name]] for name in ("user", "pool", "project", "unit")
            ]
            day = date.fromisoformat(data["days"]["periods"][period])
            allocations += row["count"]
            for resource in data["resources"]:
                found[(day, *names), resource] += row[resource]
        assert +found == expected, question

        root, *nodes = tree_nodes(data)
        projects = {
            node.name: node.figures.slot_seconds for node in nodes if node.kind == "project"
        }
        assert +Counter(projects) == {
            project: seconds
            for ((project,), resource), seconds in case.usage(
                question._replace(by=["project"])
            ).items()
            if resource == "slots"
        }
        assert root.figures.allocations == allocations
        waits = case.waits(question._replace(by=[]))
        granted, _seconds, _abandoned = waits.get((), (0, 0, 0))
        of_waits, _of_holds, _of_lives = data["lengths"]["counts"]
        assert sum(of_waits) == granted
