"""Every answer calls the same allocations silent."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.books import ROOT
from support.report_data import figures, pivot_rows, tree_nodes

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)

# For each source: the states of its hold and of its wait, by the manual's rule.
LIVE, SILENT = ("running", "pending"), ("silent", "silent")
SOURCES = {
    "beating": LIVE,
    "just-stopped": LIVE,
    "stopped": SILENT,
    "own-events": LIVE,
    "not-restored": SILENT,
    "skewed": LIVE,
    "year-ahead": SILENT,
    "stayed-ahead": SILENT,
    "no-heartbeats": LIVE,
    "imported-lately": LIVE,
    "imported-long-ago": SILENT,
}
STATES = {
    f"{source}/{kind}": state
    for source, states in SOURCES.items()
    for kind, state in zip(("hold", "wait"), states, strict=True)
}
# Each has its own power of two, so that a sum of slots tells which allocations are in it.
SLOTS = {id: 2**number for number, id in enumerate(STATES)}
SILENT_IDS = {id for id, state in STATES.items() if state == "silent"}
SLOTS_BY_STATE = {
    state: sum(SLOTS[id] for id in STATES if STATES[id] == state) for state in {*LIVE, *SILENT}
}


def fill(books, tmp_path):
    """Record a hold and a wait in each of `SOURCES`.

    The view goes by the database's clock, so the times are counted back from the real present.
    """
    now = datetime.now(UTC)
    began = now - 5 * DAY

    def master(source, *heartbeats):
        rec = books.start(began, source)
        for id in (f"{source}/hold", f"{source}/wait"):
            rec.queued(id, username="ada", resource_pool="main", slots=SLOTS[id])
        rec.allocated(f"{source}/hold")
        rec.allocated(f"{source}/over", username="ada", resource_pool="main")
        rec.released(f"{source}/over", at=began + HOUR, outcome="completed")
        for heartbeat in heartbeats:
            books.set(heartbeat)
            rec.heartbeat()
        books.set(now)
        return rec

    master("beating", now)
    master("just-stopped", now - 50 * MINUTE)
    master("stopped", now - 70 * MINUTE)
    master("skewed", now + 20 * MINUTE)
    master("year-ahead", now + 365 * DAY)
    # Days of steady heartbeats may be true, so they stay stored. They show no life at present.
    master("stayed-ahead", *(now + 365 * DAY + 12 * HOUR * number for number in range(6)))
    master("no-heartbeats")
    master("not-restored")
    books.ledger.recorder("not-restored").heartbeat()
    rec = master("own-events", now - DAY)
    for id in ("own-events/hold", "own-events/wait"):
        rec.phase(id, "PULL", start_time=now - MINUTE, end_time=now - MINUTE)
    for source, age in (("imported-lately", 47 * HOUR), ("imported-long-ago", 49 * HOUR)):
        lines = ["allocation_id,username,resource_pool,slots,request_time,start_time,end_time"]
        for id, start in ((f"{source}/hold", began.isoformat()), (f"{source}/wait", "")):
            lines.append(f"{id},ada,main,{SLOTS[id]},{began.isoformat()},{start},")
        (tmp_path / "jobs.csv").write_text("\n".join(lines) + "\n")
        books.ledger.import_file(tmp_path / "jobs.csv", source=source, as_of=now - age)
    return books


@pytest.fixture
def ledger(books, tmp_path):
    return fill(books, tmp_path).ledger


def test_now_verify_why_and_the_metrics_agree(ledger):
    assert {row.allocation_id: row.state for row in ledger.now().allocations} == STATES
    findings = ledger.verify().findings
    assert {finding.allocation_id for finding in findings if finding.kind == "silent"} == SILENT_IDS
    assert {id for id in STATES if ledger.why(id).facts["silent"]} == SILENT_IDS
    assert {id for id in STATES if "is silent" in ledger.why(id).markdown} == SILENT_IDS
    shown = (attempt for id in STATES for attempt in ledger.show(id))
    assert {attempt.allocation_id for attempt in shown if attempt.silent} == SILENT_IDS
    gauges = {
        family.name.removeprefix("accounting_"): sum(sample.value for sample in family.samples)
        for family in text_string_to_metric_families(ledger.metrics())
    }
    assert {state: gauges[state] for state in SLOTS_BY_STATE} == SLOTS_BY_STATE


def state_in(detail):
    _user, _pool, state, *_ = detail.split(" · ")
    return state


def test_every_part_of_the_report_agrees(ledger):
    data = figures(ledger.report())
    [(_user, running, pending, silent, _blocked)] = data["now"]["slots"]
    assert {"running": running, "pending": pending, "silent": silent} == SLOTS_BY_STATE
    assert data["findingCounts"]["silent"] == len(SILENT_IDS)
    details = {node.name: node.detail for node in tree_nodes(data) if node.name in STATES}
    assert {id: state_in(detail) for id, detail in details.items()} == STATES
    counts = Counter()
    for row in pivot_rows(data, "days"):
        counts[data["values"]["outcome"][row.outcome]] += row.allocations
    assert counts == Counter(STATES.values()) + Counter(completed=9)


def test_the_view_agrees(ledger, books):
    rows = books.sql("SELECT allocation_id, state, slots FROM open_allocations")
    assert sorted(rows) == sorted((id, state, SLOTS[id]) for id, state in STATES.items())


def test_the_dashboard_agrees_with_now(pg_books, tmp_path):
    pools = fill(pg_books, tmp_path).ledger.now().pools
    panels = json.loads((ROOT / "docs/monitoring/grafana.json").read_text())["panels"]
    [panel] = (panel for panel in panels if panel["title"] == "Open slots by pool")
    states = "running", "pending", "blocked", "silent"
    by_now = [sum(getattr(demand, state) for demand in pools) for state in states]
    assert pg_books.sql(panel["targets"][0]["rawSql"]) == [("main", *by_now)]
    assert by_now == [SLOTS_BY_STATE.get(state, 0) for state in states]
