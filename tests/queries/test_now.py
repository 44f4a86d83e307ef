"""What is running and pending, and the same as metrics."""

import json
import re
import sys
import threading
from collections import Counter
from datetime import timedelta

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from accounting import Ledger
from support.books import ROOT, at, hold
from support.workloads import calm_run, offsets, play, workloads


def of_user(state, user):
    """What a user has running and pending, by resource."""
    return {row.resource: (row.running, row.pending) for row in state.users if row.username == user}


def test_case_6(books):
    rec = books.start("12:00")
    for n in range(14):
        hold(
            rec,
            f"e{n}",
            "11:00",
            username="eva",
            slots=0,
            resources={"cpu": 0.5 if n < 4 else 100, "memory": 0.5},
        )
    for id, start, resources in [
        ("a", "10:00", {"gpu:a100": 2}),
        ("b", "10:00", {"gpu:t4": 1}),
        ("c", None, {"gpu": 4}),
    ]:
        hold(rec, id, "10:00", start, username="bo", slots=0, resources=resources)
    pages = [books.ledger.now(limit=5, offset=n) for n in range(0, 20, 5)]
    assert (
        len({allocation.allocation_id for page in pages for allocation in page.allocations}) == 17
    )
    for state in pages:
        assert of_user(state, "eva") == {"slots": (0, 0), "cpu": (0, 1002), "memory": (0, 7)}
        assert of_user(state, "bo") == {
            "slots": (0, 0),
            "gpu": (3, 4),
            "gpu:a100": (2, 0),
            "gpu:t4": (1, 0),
        }
    rec.capacity("unknown", slots=0, resources={"gpu:a100": 8})
    state = books.ledger.now(resource="gpu:a100")
    assert [
        (row.running, row.pending, row.capacity, row.oldest_wait_seconds) for row in state.pools
    ] == [(2, 4, 8, 7200)]
    assert [allocation.allocation_id for allocation in state.allocations] == ["a", "c"]


@given(workload=workloads(), moments=st.lists(offsets, min_size=3, max_size=3))
def test_any_past_moment_equals_a_plain_recount(books, workload, moments):
    books.reset(workload.zone)
    play(books, calm_run(workload))
    books.set(workload.now)
    for moment in (workload.begins + offset for offset in moments):
        expected = {
            job.id: "running" if job.start and job.start <= moment else "pending"
            for job in workload.jobs
            if job.request <= moment < (job.end or workload.now)
        }
        state = books.ledger.now(at=moment)
        assert {row.allocation_id: row.state for row in state.allocations} == expected
        running = sum(job.slots for job in workload.jobs if expected.get(job.id) == "running")
        assert sum(row.running for row in state.pools if row.resource == "slots") == pytest.approx(
            float(running)
        )


def test_holds_with_no_recent_sign_of_life_are_shown_apart(books):
    rec = books.start("10:00")
    hold(rec, "a", "10:00", "10:00", slots=2)
    rec.heartbeat(at=at("11:00"))
    books.set("15:00")
    assert [(row.running, row.silent) for row in books.ledger.now().pools] == [(0, 2)]
    assert [(row.running, row.silent) for row in books.ledger.now(at=at("11:01")).pools] == [(2, 0)]


def test_the_totals_agree_with_the_list_while_writers_run(books):
    def write(rec, name):
        for n in range(60):
            hold(rec, f"{name}{n}", "10:00", n % 3 and "10:01", n % 2 and "10:02", slots=n)

    writers = [threading.Thread(target=write, args=(books.start("12:00"), name)) for name in "ab"]
    for writer in writers:
        writer.start()
    busy = True
    while busy:
        busy = any(writer.is_alive() for writer in writers)
        state, listed = books.ledger.now(limit=None), Counter()
        for allocation in state.allocations:
            listed[allocation.state] += allocation.slots
        assert len(state.allocations) == state.running + state.pending
        assert [
            sum(getattr(row, kind) for row in state.users) for kind in ("running", "pending")
        ] == [listed["running"], listed["pending"]]
    assert (state.running, state.pending) == (40, 20)


def test_a_terminal_gets_a_stacked_bar_for_each_user(books, cli, monkeypatch):
    rec = books.start("12:00")
    hold(rec, "a", "10:00", "10:00", username="ada", slots=2)
    hold(rec, "b", "10:00", username="ada", slots=1)
    rec.capacity("unknown", slots=6)
    assert "█" not in cli("now", "--db", books.url).output
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert re.search(r"ada +2 +1 .* █{8}░{4}\n", cli("now", "--db", books.url).output)


def samples(text):
    """The values in Prometheus's text format, by each one's name and labels' values."""
    families = text_string_to_metric_families(text)
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_the_metrics_as_text_and_from_a_collector(books, tmp_path):
    rec, pool = books.start("2024-03-02 12:00"), 'a"\\\nb'
    hold(rec, "a", "10:00", "10:00", resource_pool=pool, slots=2)
    hold(rec, "b", "2024-03-02 11:00", resource_pool=pool)
    rec.heartbeat()
    books.roll_up(books.now + timedelta(seconds=5))
    found = {tuple(sorted(key)): value for key, value in samples(books.ledger.metrics()).items()}
    assert found == {
        tuple(sorted((f"accounting_{name}", *labels))): value
        for name, labels, value in [
            *(
                (name, ("default", pool, "slots"), n)
                for name, n in (("running", 2), ("pending", 1), ("blocked", 0), ("silent", 0))
            ),
            ("oldest_wait_seconds", ("default", pool), 3605),
            ("heartbeat_age_seconds", ("default",), 5),
            ("feed_age_seconds", ("default",), 5),
            ("feed_stopped", ("default",), 0),
            ("last_rolled_up_day_timestamp_seconds", (), at("2024-03-02 00:00").timestamp()),
            ("up", (), 1),
        ]
    }
    for ledger, expected in (
        (books.ledger, found),
        (Ledger(tmp_path / "none"), {("accounting_up",): 0}),
    ):
        (registry := CollectorRegistry()).register(ledger.collector())
        assert {
            tuple(sorted(key)): n for key, n in samples(generate_latest(registry).decode()).items()
        } == expected


def test_a_file_of_metrics_says_when_the_ledger_cannot_be_read(cli, tmp_path):
    (out := tmp_path / "a.prom").write_text("accounting_up 1.0\n")
    assert cli("metrics", "--out", out, "--db", tmp_path / "none").status == 1
    assert samples(out.read_text()) == {("accounting_up",): 0}


def test_the_alerts_name_real_metrics(books):
    [group] = yaml.safe_load((ROOT / "docs/monitoring/alerts.yml").read_text())["groups"]
    used = {name for rule in group["rules"] for name in re.findall(r"accounting_\w+", rule["expr"])}
    assert len(used) > 4
    assert used <= {gauge.name for gauge in books.ledger.collector().describe()}


def test_the_dashboards_queries_give_the_right_answers(pg_books):
    rec = pg_books.start("12:00")
    hold(rec, "a", "09:00", "10:00", "12:00", username="ada", resource_pool="gpu", slots=3)
    hold(rec, "b", "11:00", username="bo", resource_pool="gpu")
    hold(rec, "c", "11:00", username="bo", resource_pool="gpu", slots=4)
    rec.blocked("c", "hold")
    pg_books.roll_up()
    dashboard = json.loads((ROOT / "docs/monitoring/grafana.json").read_text())

    def answer(sql):
        for macro, value in [
            ("$__timeFrom()", "'2024-02-01T00:00:00Z'"),
            ("$__timeTo()", "'2024-04-01T00:00:00Z'"),
            ("${resource:sqlstring}", "'slots'"),
        ]:
            sql = sql.replace(macro, value)
        return [row[-2:] for row in pg_books.sql(sql)]

    assert answer(dashboard["templating"]["list"][1]["query"]) == [("slots",)]
    assert [answer(panel["targets"][0]["rawSql"]) for panel in dashboard["panels"]] == [
        [("gpu", 6)],
        [("ada", 6)],
        [("gpu", 3600)],
        [(4, 0)],
    ]
    assert pg_books.one(dashboard["panels"][-1]["targets"][0]["rawSql"]).pending == 1
