"""The figures inside a report, against a plain recount of what was recorded."""

import json
import random
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest

from support.books import at, hold, shared
from support.report_data import TreeWaits, figures, pivot_rows, tree_nodes

HOUR = timedelta(hours=1)


class Job(NamedTuple):
    """An allocation as it must count. One that is open ends at the last heartbeat."""

    user: str
    slots: float
    request: datetime
    start: datetime
    end: datetime


def hours(means, edges):
    """The area under a chart's steps, whose edges are in milliseconds."""
    steps = zip(means, pairwise(edges), strict=True)
    return sum(mean * (right - left) / 3.6e6 for mean, (left, right) in steps)


def hours_inside(start, end, since, until):
    return max(min(end, until) - max(start, since), 0 * HOUR) / HOUR


def random_history(books, chance):
    """Record 40 allocations, and return them as `Job`s."""
    began = at("2024-03-28 07:00")
    length = chance.choice([40, 200, 900]) * HOUR
    last = began + length
    rec = books.start(began)
    books.set(last)
    jobs = []
    for number in range(40):
        request = began + length * chance.random()
        start = request + length * chance.choice([0, chance.random() / 4, 2])
        end = start + length * chance.choice([0, chance.random() / 2, chance.random() / 2, 2])
        user, slots = chance.choice("uv"), chance.choice([0, 0.5, 1, 2])
        rec.queued(
            f"a{number}",
            at=request,
            username=user,
            slots=slots,
            project=chance.choice("PQ"),
            task_id=f"t{chance.randrange(25)}",
            parent_id=chance.choice([None, f"t{chance.randrange(25)}"]),
            nodes=chance.choice([["n1"], ["n1", "n2"]]),
        )
        if start < last:
            rec.allocated(f"a{number}", at=start)
        if end < last:
            rec.released(f"a{number}", at=end)
        jobs.append(Job(user, slots, request, start=min(start, last), end=min(end, last)))
    rec.heartbeat()
    books.set(last + chance.choice([0, 200]) * HOUR)
    return jobs


@pytest.mark.parametrize("seed", range(6))
def test_every_part_of_a_report_equals_a_recount(books, seed):
    chance = random.Random(seed)
    zone = ZoneInfo(chance.choice(["UTC", "Europe/Oslo", "America/Santiago"]))
    books.reset(zone.key)
    jobs = random_history(books, chance)
    if seed % 2:
        books.ledger.aggregate_day()
    for first, days, users in ((0, 60, "uv"), (1, 1, "uv"), (2, 3, "u"), (10, 5, "uv")):
        day = date(2024, 3, 28) + timedelta(first)
        since = datetime.combine(day, time(), zone).astimezone(UTC)
        until = datetime.combine(day + timedelta(days), time(), zone).astimezone(UTC)
        own = [job for job in jobs if job.user in users and job.request < until and job.end > since]
        held = sum(job.slots * hours_inside(job.start, job.end, since, until) for job in own)
        waited = sum(job.slots * hours_inside(job.request, job.start, since, until) for job in own)

        last = day + timedelta(days - 1)
        data = figures(books.ledger.report(from_day=day, to_day=last, username=list(users)))
        root, *_ = tree_nodes(data)
        for rows in ([root.figures], pivot_rows(data, "days"), pivot_rows(data, "months")):
            assert sum(row.allocations for row in rows) == pytest.approx(len(own))
            assert sum(row.slot_seconds for row in rows) == pytest.approx(held * 3600)
        if own:
            series, heat = data["series"], data["heat"] or {"rows": []}
            drawn = [hours(series[kind][0], series["edges"]) for kind in ("used", "pending")]
            drawn.append(sum(hours(row, heat["edges"]) for row in heat["rows"]))
            assert drawn == pytest.approx([held, waited, held], rel=1e-3, abs=1e-6)


def test_a_silent_allocation_is_in_no_later_range(books):
    rec = books.start("12:00")
    hold(rec, "silent", "10:00", "10:00", username="ada")
    rec.heartbeat()
    later = books.start("2024-06-02 00:00", source="other")
    hold(later, "b", "2024-06-01 10:00", "2024-06-01 10:00", "2024-06-01 11:00", username="bo")
    assert figures(books.ledger.report(username="ada"))["last"] == "2024-03-01"
    events = books.ledger.timeline(since=at("2024-06-01 00:00")).trace()["traceEvents"]
    assert {event["args"]["allocation_id"] for event in events if event["ph"] == "X"} == {"b"}


def test_the_nodes_of_a_slurm_export_leave_out_suspended_time(books, bring):
    bring(shared("slurm/sacct-epoch.txt"))
    data = figures(books.ledger.report())
    suspended = books.one("SELECT count(*) FROM accounting_records WHERE suspended_us > 0")
    on_nodes = sum(hours(row, data["heat"]["edges"]) for row in data["heat"]["rows"])
    assert suspended > 0
    assert on_nodes == pytest.approx(books.ledger.usage().totals[0].hours, rel=1e-3)


def test_many_resources_and_long_names_stay_within_the_size_of_a_mail(pg_books, tmp_path):
    chance, lines = random.Random(1), []
    for number in range(14_000):
        start = at("00:00") + chance.uniform(0, 2000) * HOUR
        lines.append(
            {
                "allocation_id": str(number),
                "name": f"{number}{'<' * 90}",
                "username": f"{chance.randrange(900)}{'<' * 90}",
                "resources": {f"r{kind}": chance.randrange(1, 9) for kind in range(15)},
                "start_time": start.isoformat(),
                "end_time": (start + chance.random() * HOUR).isoformat(),
            }
        )
    path = tmp_path / "jobs.jsonl"
    path.write_text("\n".join(map(json.dumps, lines)))
    pg_books.set("2025-01-01 00:00")
    pg_books.ledger.import_file(path)
    report = pg_books.ledger.report()
    assert len(report.html.encode()) < 10 * 2**20
    assert sum(row.allocations for row in pivot_rows(figures(report), "days")) == 14_000


@pytest.mark.parametrize("filters", [{}, {"username": "ada"}])
def test_with_no_range_a_report_reaches_the_last_open_wait(books, filters):
    rec = books.start("2024-03-05 12:00")
    hold(rec, "ran", "10:00", "10:00", "11:00", username="ada")
    hold(rec, "waits", "2024-03-04 10:00", username="ada", slots=3)
    rec.heartbeat()
    data = figures(books.ledger.report(**filters))
    assert (data["last"], data["now"]) == ("2024-03-05", {"slots": [["ada", 0, 3, 0, 0]]})
    assert hours(data["series"]["pending"][0], data["series"]["edges"]) == pytest.approx(3 * 26)


def test_the_default_range_is_twelve_months_and_with_filters_that_of_their_records(books):
    rec = books.start("2026-06-01 00:00")
    days_by_user = {"ada": ["2022-01-10", "2023-02-07", "2023-05-20"], "bo": ["2026-02-10"]}
    for user, days in days_by_user.items():
        for day in days:
            owner = {"username": user, "resource_pool": f"of-{user}", "labels": {"of": user}}
            hold(rec, day, f"{day} 10:00", f"{day} 10:00", f"{day} 11:00", **owner)

    def days_of(**selection):
        data = figures(books.ledger.report(**selection))
        return data["first"], data["last"]

    assert days_of() == ("2025-03-01", "2026-02-10")
    for filters in ({"username": "ada"}, {"resource_pool": "of-ada"}, {"label": "of=ada"}):
        assert days_of(**filters) == ("2023-02-07", "2023-05-20")
    assert days_of(username="ada", to_day="2022-08-01") == ("2022-01-10", "2022-08-01")
    assert days_of(username="ada", from_day="2021-01-01") == ("2021-01-01", "2023-05-20")


def test_the_charts_of_a_filtered_report_span_its_own_records(books):
    rec = books.start("2024-05-01 00:00")
    hold(rec, "long", "00:00", "00:00", "2024-04-30 00:00", username="bo")
    hold(rec, "short", "2024-04-02 10:00", "2024-04-02 10:10", "2024-04-02 10:30", username="ada")
    start, *_, end = figures(books.ledger.report(username="ada"))["series"]["edges"]
    assert [start, end] == [
        at(f"2024-04-02 {time}").timestamp() * 1000 for time in ("10:00", "10:30")
    ]


def test_a_blocked_request_is_not_pending_and_counts_as_still_waiting(books):
    rec = books.start("2024-03-03 00:00")
    ends_of_blocks = {"held": None, "delayed": at("2024-03-04 00:00"), "freed": at("11:00")}
    for name, until in ends_of_blocks.items():
        hold(rec, name, "10:00", name=name)
        rec.blocked(name, "hold", until=until)
    hold(rec, "started", "10:00", "11:00", name="started")
    rec.blocked("started", "hold")
    rec.heartbeat()
    root, *nodes = tree_nodes(figures(books.ledger.report()))
    assert {node.name: node.detail.removesuffix(" · slots=1") for node in nodes if node.name} == {
        "held": "blocked",
        "delayed": "blocked",
        "freed": "pending",
        "started": "running",
    }
    assert root.waits.pending == 3


def test_the_tree_has_the_waits_that_were_granted_or_abandoned_and_counts_open_ones(books):
    rec = books.start("2024-03-03 00:00")
    hold(rec, "granted", "10:00", "10:05", "11:00", name="granted")
    hold(rec, "gave-up", "10:00", None, "12:00", name="gave-up")
    hold(rec, "waits", "10:00", name="waits")
    hold(rec, "earlier", "2024-02-28 10:00", "2024-02-28 11:00", "11:00", name="earlier")
    rec.heartbeat()
    nodes = tree_nodes(figures(books.ledger.report(from_day="2024-03-01")))
    assert {node.name: node.waits for node in nodes if node.kind != "project"} == {
        None: TreeWaits(seconds=7500, ended=2, pending=1),
        "granted": TreeWaits(seconds=300, ended=1, pending=0),
        "gave-up": TreeWaits(seconds=7200, ended=1, pending=0),
        "waits": TreeWaits(seconds=0, ended=0, pending=1),
        "earlier": TreeWaits(seconds=0, ended=0, pending=0),
    }
