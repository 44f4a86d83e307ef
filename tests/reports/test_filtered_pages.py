"""A filtered report or timeline holds nothing of other owners."""

import json
import re

import pytest

from support.books import at, hold
from support.report_data import tree_nodes

FILTERS = [
    {"username": "ada"},
    {"resource_pool": "ours"},
    {"project": "vision"},
    {"source": "home"},
    {"label": "team=ml"},
]
ADA = {"username": "ada", "resource_pool": "ours", "project": "vision", "labels": {"team": "ml"}}
OTHER = {
    "username": "zqx-user",
    "resource_pool": "zqx-pool",
    "project": "zqx-project",
    "labels": {"team": "zqx-team", "zqx-key": "1"},
    "name": "zqx-name",
    "nodes": ["zqx-node"],
    "resources": {"zqx-device": 1},
}


def record_ada(books):
    rec = books.start("2024-03-02 12:00", "home")
    hold(rec, "own-parent", "09:00", "09:00", "12:00", **ADA)
    for id, parent in [("a", "own-parent"), ("b", "zqx-task"), ("c", "zqx-1"), ("d", "driver")]:
        hold(rec, id, "10:00", "10:00", "11:00", parent_id=parent, **ADA)
    hold(rec, "own-late", "10:00", "11:30", "11:00", **ADA)


def record_others(books, source):
    rec = books.start("2024-03-02 12:00", source)
    rec.capacity("zqx-pool", slots=1, resources={"zqx-device": 1}, at=at("00:00"))
    hold(rec, "zqx-1", "09:00", "09:30", "13:00", task_id="zqx-task", **OTHER)
    hold(rec, "zqx-child", "10:00", "10:00", "11:00", parent_id="own-parent", **OTHER)
    hold(rec, "zqx-backward", "10:30", "10:00", "11:00", **OTHER)
    hold(rec, "zqx-open", "10:00", "10:00", **OTHER)
    hold(rec, "zqx-waiting", "10:00", **OTHER)
    rec.phase("zqx-1", "ZQX-PHASE", start_time=at("09:30"), end_time=at("09:40"))
    rec.released("zqx-undescribed", at=at("10:00"))
    rec.heartbeat(at=at("14:00"))


def data_of(page):
    """The data that is inlined in a page."""
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.html)[1])


def mentions(page):
    """Every name of another owner's in a page. All of those begin with the mark `zqx-`.

    The chart library has every run of three letters, so the mark includes its hyphen.
    """
    return re.findall(r"(?i)zqx-\w*", page.html + json.dumps(data_of(page), ensure_ascii=False))


@pytest.mark.parametrize("filters", FILTERS, ids=lambda filters: next(iter(filters)))
def test_no_byte_of_a_filtered_page_is_about_others(books, tmp_path, filters):
    record_ada(books)
    record_others(books, "zqx-source")
    # In a source with no such task, the id of a parent is only what its child says.
    unowned = {"zqx-task", "zqx-1"} if "source" in filters else set()
    if "source" not in filters:
        record_others(books, "home")
    (rates := tmp_path / "rates.csv").write_text("resource,pool,price\nslots,,1\ncpu,zqx-pool,2\n")
    ledger = books.ledger
    assert len(set(mentions(ledger.report(rates=rates)))) > 10

    report = ledger.report(rates=rates, **filters)
    assert set(mentions(report)) == unowned
    assert data_of(report)["findingCounts"] == {"revived": 1}
    assert {"own-parent", "driver"} <= {node.name for node in tree_nodes(data_of(report))}
    for timeline in (ledger.timeline(**filters), ledger.timeline(task="own-parent", **filters)):
        assert set(mentions(timeline)) <= unowned
        assert set(re.findall(r"(?i)zqx-\w*", json.dumps(timeline.trace()))) <= unowned
        parents = {task["allocation_id"]: task["parent_id"] for task in data_of(timeline)["tasks"]}
        assert parents["a"] == "own-parent"
