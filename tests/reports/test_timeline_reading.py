"""Finding one's way in a saved timeline: by search, by keyboard, and on a phone."""

import shutil
from contextlib import ExitStack
from datetime import datetime

import pytest

import browser
from support.books import Books, at, eventually, hold
from support.timelines import (
    all_listed_ids,
    cut_off,
    fields,
    folding_rows,
    search_timeline,
    times_in_view,
)

LAPTOP = {"width": 1280, "height": 720}
PHONE = {"width": 390, "height": 844}
LONG_ID = "needle-" + "0123456789abcdef" * 12
HOSTILE = "</script><img src=x onerror=alert(1)>%{x}"
SHARDS = [f"shard-{number}" for number in range(45)]
ALL_IDS = ["early", HOSTILE, *SHARDS, LONG_ID, "open"]  # In the order in which they begin.


@pytest.fixture(scope="module")
def saved(sqlite_template, tmp_path_factory):
    """The file of one day's timeline, in which a short job lies in the last of many rows."""
    folder = tmp_path_factory.mktemp("timeline")
    with Books(f"sqlite:///{shutil.copy(sqlite_template, folder / 'ledger.db')}") as books:
        rec = books.start("23:00")
        hold(rec, "early", "06:00", "06:10", "07:00", username="ada", nodes=["a"])
        odd = {"name": HOSTILE, "username": HOSTILE, "nodes": [HOSTILE], "labels": {"k": HOSTILE}}
        hold(rec, HOSTILE, "07:00", "07:00", "20:00", **odd)
        for id in SHARDS:
            hold(rec, id, "08:00", "09:00", "12:00", username="bo", nodes=["b"])
        hold(rec, LONG_ID, "15:00", "15:01", "15:03", username="cy", name="x" * 200, nodes=["z"])
        hold(rec, "open", "21:00", "21:30", username="ada", nodes=["a"])
        rec.heartbeat()
        books.ledger.timeline().save(folder / "timeline.html")
    return folder / "timeline.html"


@pytest.fixture
def open_saved(chromium, saved):
    """A function that opens that timeline, in a window of some size."""
    with ExitStack() as stack:

        def open_saved(size=LAPTOP, **options):
            return stack.enter_context(browser.opened(chromium, saved, viewport=size, **options))

        yield open_saved


def selected(page):
    """The id of the attempt whose details are shown, or `None`."""
    if not page.is_visible("#timeline-panel"):
        return None
    return fields(page.locator("#timeline-panel"))["Allocation"]


def is_outline_in_sight(page):
    """Whether the selected attempt's bar is in the window, and not behind the panel."""
    return page.evaluate(
        """() => {
            const bar = document.querySelector(".bar-outline")?.getBoundingClientRect();
            const panel = byId("timeline-panel").getBoundingClientRect();
            return bar?.top >= 0 && bar.bottom <= panel.top;
        }"""
    )


def test_a_search_keeps_no_earlier_details_and_reaches_all_of_its_matches(open_saved):
    page = open_saved()
    for search in ("shard", "nothing has this name", ""):
        search_timeline(page, "early")
        assert selected(page) == "early"
        search_timeline(page, search)
        assert selected(page) is None
    assert all_listed_ids(page) == ALL_IDS

    search_timeline(page, "SHARD")
    assert page.inner_text("#timeline-status").strip() == "45 of 49 allocations match."
    assert all_listed_ids(page) == SHARDS
    page.press("#timeline-search", "Shift+Enter")
    assert selected(page) == SHARDS[-1]
    page.press("#timeline-search", "Enter")
    assert selected(page) == SHARDS[0]
    assert SHARDS[0] in page.inner_text("#timeline-list [aria-current=true]")


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_a_search_moves_to_its_match_and_no_length_is_cut_off(open_saved, size):
    page = open_saved(size)
    whole_day = times_in_view(page)
    search_timeline(page, "needle")
    eventually(lambda: times_in_view(page) != whole_day and is_outline_in_sight(page))
    start, end = times_in_view(page)
    assert datetime(2024, 3, 1, 14, 59) < start < datetime(2024, 3, 1, 15, 0)
    assert datetime(2024, 3, 1, 15, 3) < end < datetime(2024, 3, 1, 15, 4)

    steps = folding_rows(page.locator("#timeline-panel"))
    assert [step["Length"] for step in steps] == ["1 min", "2 min"]
    assert cut_off(page, "#timeline td, #timeline dd") == []
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]

    page.click("text=Show all")
    assert (times_in_view(page), selected(page)) == (whole_day, None)


def test_the_keyboard_reaches_each_attempt_and_escape_closes_its_details(open_saved):
    page = open_saved()
    page.focus("text=Show all")
    reached = []
    for key in ("Tab", "ArrowRight", "ArrowRight", "End", "ArrowLeft", "Home", "Escape"):
        page.keyboard.press(key)
        reached.append(selected(page))
        assert is_outline_in_sight(page) == (reached[-1] is not None)
    assert reached == [None, "early", HOSTILE, "open", LONG_ID, "early", None]

    row = page.locator("#timeline-list tbody button").nth(2)
    row.press("Enter")
    assert "shard-0, waited 1 h, held 3 h" in page.inner_text("#timeline-status")
    page.press("#timeline-panel button", "Escape")
    assert selected(page) is None
    assert row.evaluate("button => button === document.activeElement")

    search_timeline(page, "early")
    page.keyboard.press("Escape")
    assert (selected(page), page.input_value("#timeline-search")) == (None, "early")


def test_one_day_has_its_date_and_names_stay_text(open_saved):
    page = open_saved()
    assert page.inner_text("#timeline-range") == "2024-03-01, 06:00:00 to 23:00:00 · UTC"
    assert any("Mar 1, 2024" in tick for tick in page.locator(".xtick").all_text_contents())

    search_timeline(page, "</script>")
    shown = fields(page.locator("#timeline-panel"))
    assert {shown[name] for name in ("Name", "Allocation", "User", "Nodes")} == {HOSTILE}
    assert shown["Labels"] == f"k={HOSTILE}"
    eventually(lambda: page.locator(".bar-label").all_text_contents() == [HOSTILE])
    assert page.locator("main img").count() == 0


def test_a_swipe_on_the_chart_scrolls_and_a_tap_picks_a_bar(open_saved):
    page = open_saved(PHONE, has_touch=True, is_mobile=True)
    whole_day = times_in_view(page)
    area = page.locator(".nsewdrag").bounding_box()
    page.touchscreen.tap(area["x"] + area["width"] / 2, area["y"] + 7)  # In the first row.
    assert eventually(lambda: selected(page)) == HOSTILE
    page.tap("#timeline-panel button")

    touches = page.context.new_cdp_session(page)
    path = [{"x": 250 - 5 * step, "y": 700 - 25 * step} for step in range(10)]
    touches.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": path[:1]})
    for point in path[1:]:
        touches.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [point]})
    touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    eventually(lambda: page.evaluate("scrollY") > 100)
    assert times_in_view(page) == whole_day


def test_details_tell_of_what_is_open_inferred_or_silent(sqlite_books, view):
    books = sqlite_books
    first = books.start("10:00")
    hold(first, "lost", "09:00", "09:30")
    first.heartbeat()
    vanished = books.start("10:00", "elsewhere")
    hold(vanished, "silent", "09:10", "09:40", nodes=[f"n{number}" for number in range(20)])
    vanished.heartbeat()
    second = books.start("2024-03-09 12:00")
    second.recover()
    second.queued("waits", at=at("2024-03-09 11:00"))
    second.heartbeat()

    page = view(books.ledger.timeline())
    # Plotly's own mask is so dark that it hides the bars under it.
    opacity = "mask => getComputedStyle(mask).fillOpacity"
    assert page.eval_on_selector(".rangeslider-mask-min", opacity) == "0.2"
    states = {row["Task"]: row["State"] for row in folding_rows(page.locator("#timeline-list"))}
    assert states == {"lost": "lost", "silent": "silent", "waits": "pending"}
    ends = {}
    for id in ("lost", "waits", "silent"):
        search_timeline(page, id)
        ends[id] = folding_rows(page.locator("#timeline-panel"))[-1]["End"]
    assert ends == {"lost": "2024-03-01 10:00:00 (inferred)", "waits": "open", "silent": "open"}
    page.click("text=and 8 more")
    assert "n19" in page.inner_text("#timeline-panel")
