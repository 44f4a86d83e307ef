"""The timeline, in a real browser with no network, and as a trace."""

import json
from itertools import pairwise

import pytest

from support.books import at, hold, shared

RAY_OBJECT = "e0dc174c83599034ffffffffffffffffffffffff0100000002000000"


def test_the_timeline_finds_a_ray_objects_task_and_shows_details_on_click(books, bring, view):
    bring(shared("formats/samples/ray-tasks.json"))
    assert [attempt.name for attempt in books.ledger.show(RAY_OBJECT)] == ["split"]
    page = view(books.ledger.timeline())
    box = page.locator(".bar-label", has_text="pipeline").bounding_box()
    page.mouse.move(*(point := (box["x"] + box["width"] / 2, box["y"] + 2)))
    assert "Hold" in page.inner_text("#timeline-tooltip")
    page.mouse.click(*point)
    assert "pipeline" in page.inner_text("#timeline-details")
    page.fill("#timeline-search", RAY_OBJECT)
    assert (
        "split" in page.inner_text("#timeline-details"),
        page.locator(".rangeslider-container").count(),
    ) == (True, 1)


def test_a_timeline_opens_on_the_time_that_was_asked_for(cluster, view):
    page = view(cluster.ledger.timeline(since=at("10:30"), until=at("11:00")))
    assert page.text_content("#subtitle").startswith("1 allocation")
    shown = page.evaluate("document.getElementById('timeline-chart')._fullLayout.xaxis.range")
    assert shown == ["2024-03-01 10:30", "2024-03-01 11:00"]


def test_show_finds_a_task_by_id_name_or_prefix(cluster):
    found = [len(cluster.ledger.show(text)) for text in ("main.1", "s1", "shard", "uns")]
    assert found == [2, 1, 30, 1]


def test_a_trace_has_slices_that_do_not_overlap_and_arrows_to_children(cluster, cli, tmp_path):
    assert (
        cli("timeline", "--lanes=user", "--out", tmp_path / "t.json", "--db", cluster.url).status
        == 0
    )
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    slices = sorted(
        (event for event in events if event["ph"] == "X"),
        key=lambda bar: (bar["tid"], bar["ts"], bar["dur"]),
    )
    assert (
        sum(bar["dur"] * bar["args"]["slots"] for bar in slices if bar["cat"] == "hold")
        == 71 * 3600e6
    )
    for earlier, later in pairwise(slices):
        assert earlier["tid"] != later["tid"] or earlier["ts"] + earlier["dur"] <= later["ts"]

    def under(arrow):
        inside = (
            bar
            for bar in slices
            if bar["tid"] == arrow["tid"] and bar["ts"] <= arrow["ts"] < bar["ts"] + bar["dur"]
        )
        return next(inside)["args"]["task_id"]

    assert [under(event) for event in events if event["ph"] == "s"] == ["main"] * 30
    assert {under(event) for event in events if event["ph"] == "f"} == {f"s{n}" for n in range(30)}
    assert len(cluster.ledger.timeline(last=2).trace()["traceEvents"]) == 2 + 3


def test_zooming_in_moves_the_names_with_their_bars(books, view):
    rec = books.start("23:00")
    hold(rec, "long", "00:00", "00:00", "20:00")
    hold(rec, "brief", "10:00", "10:00", "10:20")
    page = view(books.ledger.timeline())
    assert page.locator(".bar-label").all_inner_texts() == ["long"]
    area = page.locator(".nsewdrag").bounding_box()
    page.mouse.move(area["x"] + area["width"] * 0.45, y := area["y"] + area["height"] / 2)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] * 0.55, y, steps=5)
    page.mouse.up()
    box = page.locator(".bar-label", has_text="brief").bounding_box()
    assert (box["x"] - area["x"]) / area["width"] == pytest.approx(0.5, abs=0.02)
    assert not page.is_visible("#timeline-details")


def test_a_bar_ends_at_the_time_on_the_wall_when_clocks_change(books, view):
    books.reset("Europe/Oslo")
    hold(books.start("2024-04-01 00:00"), "a", *["2024-03-31 00:00"] * 2, "2024-03-31 02:00")
    shown = view(books.ledger.timeline()).evaluate("byId('timeline-chart')._fullLayout.xaxis.range")
    assert shown == ["2024-03-31 01:00", "2024-03-31 04:00"]


def test_the_last_of_many_namesakes_is_the_latest(books):
    rec = books.start("23:00")
    for hour in range(10, 20):
        hold(rec, str(hour), f"{hour}:00", name="shard")
    events = books.ledger.timeline(task="shard", last=2).trace()["traceEvents"]
    assert [event["args"]["allocation_id"] for event in events if event["ph"] == "X"] == [
        "18",
        "19",
    ]


def test_a_wait_that_overlaps_its_hold_gets_its_own_thread(books, bring):
    times = {
        "request_time": "10:00",
        "start_time": "10:30",
        "grant_time": "11:00",
        "end_time": "12:00",
    }
    instants = {field: f"2024-03-01T{time}:00Z" for field, time in times.items()}
    bring(json.dumps({"allocation_id": "a"} | instants))
    events = books.ledger.timeline().trace()["traceEvents"]
    assert len({event["tid"] for event in events if event["ph"] == "X"}) == 2


def test_nodes_that_are_not_drawn_are_announced(books):
    hold(books.start("12:00"), "a", "10:00", "10:00", nodes=[f"n{n}" for n in range(65)])
    assert "first 64 nodes" in books.ledger.timeline().notes[0]


def test_a_range_may_end_on_the_last_day_of_the_calendar(cluster, cli, tmp_path):
    out = tmp_path / "t.json"
    assert cli("timeline", "--to=9999-12-31", "--out", out, "--db", cluster.url).status == 0
    drawn = {
        event["args"]["allocation_id"]
        for event in json.loads(out.read_text())["traceEvents"]
        if event["ph"] == "X"
    }
    assert len(drawn) == cluster.one("SELECT count(*) FROM allocations")


def test_a_task_is_drawn_with_a_deep_chain_below_it_and_a_cycle_ends_the_walk(books):
    rec = books.start("12:00")
    for n in range(12):
        hold(rec, f"ring{n}", "10:00", "10:00", "11:00", parent_id=f"ring{(n - 1) % 12}")
        hold(rec, f"chain{n}", "10:00", "10:00", "11:00", parent_id=f"chain{n - 1}")
    hold(books.start("12:00", "other"), "stranger", "10:00", "10:00", "11:00", parent_id="chain9")
    for task, below in (("chain2", range(2, 12)), ("ring2", range(12))):
        events = books.ledger.timeline(task=task).trace()["traceEvents"]
        drawn = {event["args"]["allocation_id"] for event in events if event["ph"] == "X"}
        assert drawn == {f"{task[:-1]}{n}" for n in below}
