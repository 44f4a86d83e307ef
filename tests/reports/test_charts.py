"""The report's charts and audit in a real browser: by mouse, by keyboard and by touch."""

import shutil
from datetime import timedelta

import pytest
from playwright.sync_api import expect

import browser
from support.books import Books, at, eventually, hold
from support.gestures import assert_a_swipe_scrolls, swipe
from support.page_tables import table_rows

expect.set_options(timeout=60_000)

DAYS = 90
HOSTILE = "<img src=x onerror=alert(1)>%{x}"
PHONE = {"viewport": {"width": 390, "height": 500}, "has_touch": True, "is_mobile": True}
# Where a time on the axis of a chart is in the window, and the middle of the chart's first panel.
POINT_AT = """(chart, time) => {
    const box = chart.querySelector(".nsewdrag").getBoundingClientRect();
    const x = box.left + chart._fullLayout.xaxis.d2p(time);
    return [x, box.top + box.height / 2];
}"""


def owner(username):
    return {"username": username, "resource_pool": "main"}


@pytest.fixture(scope="module")
def saved(sqlite_template, tmp_path_factory):
    """The folder of a report and a timeline. On the nth of `DAYS`, n slots are held for 6 hours.

    On 10 March, two more users take the pool above its capacity for an hour.
    """
    folder = tmp_path_factory.mktemp("charts")
    with Books(f"sqlite:///{shutil.copy(sqlite_template, folder / 'ledger.db')}") as books:
        rec = books.start(at("00:00") + timedelta(DAYS))
        rec.capacity("main", slots=160, at=at("00:00"))
        for day in range(DAYS):
            id, start = f"day-{day}", at("06:00") + timedelta(day)
            rec.allocated(id, at=start, slots=day + 1, nodes=["n1"], **owner("ada"))
            rec.released(id, at=start + timedelta(hours=6))
        times = ("2024-03-10 07:00", "2024-03-10 09:00:00.000250", "2024-03-10 10:00")
        hold(rec, "burst", *times, slots=132, resources={"gpu": 2}, **owner("bo"))
        hold(rec, "odd", *times, slots=20, **owner(HOSTILE))
        hold(rec, "waits", "2024-05-29 20:00", **owner("cy"))
        rec.heartbeat()
        books.ledger.aggregate_day()
        books.ledger.report().save(folder / "report.html")
        books.ledger.timeline(lanes="user").save(folder / "timeline.html")
    return folder


@pytest.fixture(scope="module")
def page(chromium, saved):
    """The report. Each test first chooses the step that it is about."""
    with browser.opened(chromium, saved / "report.html") as page:
        yield page


def point_at(page, chart, time):
    page.locator(chart).evaluate("chart => chart.scrollIntoView({block: 'center'})")
    return page.locator(chart).evaluate(POINT_AT, time)


def first_time_in_view(chart):
    return chart.evaluate("chart => new Date(axisTime(chart.layout.xaxis.range[0])).toISOString()")


@pytest.mark.parametrize("time", ["03:00", "11:00", "13:00", "21:00"])
def test_the_tooltip_is_about_the_step_under_the_pointer(page, time):
    page.mouse.move(*point_at(page, "#series-chart", f"2024-03-20 {time}"))
    expect(page.locator("#series-tip > *")).to_have_text(
        ["2024-03-20", "In use: peak 20, mean 5", "Pending: peak 0, mean 0", "Capacity: 160"]
    )


@pytest.mark.parametrize(
    ("time", "lines"),
    [
        ("2024-03-21 06:00", ["n1", "2024-03-21 to 2024-03-22", "5.375 slots"]),
        ("2024-03-24 18:00", ["n1", "2024-03-23 to 2024-03-24", "5.875 slots"]),
    ],
)
def test_the_heat_map_tells_the_days_of_the_column_under_the_pointer(page, time, lines):
    page.mouse.move(*point_at(page, "#heat-chart", time))
    expect(page.locator("#heat-chart .hovertext .line")).to_have_text(lines)


def test_a_click_leads_to_who_held_the_peak(page):
    page.locator("#series-frame").press("Home")
    page.mouse.click(*point_at(page, "#series-chart", "2024-03-10 20:00"))
    expect(page.locator("#peaks-step")).to_have_text("2024-03-10")
    assert "162 Slots at 2024-03-10 09:00:00" in page.text_content("#peak-used")
    assert table_rows(page, "#peak-used") == [
        ["bo", "1", "132", "81.5%"],
        [HOSTILE, "1", "20", "12.3%"],
        ["ada", "1", "10", "6.2%"],
    ]
    assert page.locator("#peaks code").all_text_contents() == [
        "accounting now --list --resource slots --at 2024-03-10T09:00:00.000250Z",
        "accounting now --list --resource slots --at 2024-03-10T07:00:00Z",
    ]


def test_the_mouse_still_zooms_and_the_tooltip_follows(page):
    page.mouse.move(*point_at(page, "#series-chart", "2024-04-01 00:00"))
    page.mouse.down()
    page.mouse.move(*point_at(page, "#series-chart", "2024-04-10 00:00"), steps=3)
    page.mouse.up()
    eventually(lambda: first_time_in_view(page.locator("#series-chart")) > "2024-03-30")
    page.mouse.move(*point_at(page, "#series-chart", "2024-04-05 22:00"))
    expect(page.locator("#series-tip strong")).to_have_text("2024-04-05")
    page.select_option("#series-resource", "slots")  # This draws it afresh.


def test_a_chart_that_is_drawn_again_unchanged_still_knows_its_times(page):
    page.evaluate("drawChart('series-chart'); drawChart('series-chart')")
    page.mouse.move(*point_at(page, "#series-chart", "2024-03-20 06:00"))
    expect(page.locator("#series-tip strong")).to_have_text("2024-03-20")


def test_the_keys_go_through_the_steps_and_a_screen_reader_is_told_each(page):
    slider = page.get_by_role("slider")
    for key in ("End", "ArrowRight", "Home", "ArrowLeft", "PageUp", "ArrowLeft"):
        slider.press(key)
    assert slider.get_attribute("aria-valuetext") == (
        "2024-03-10, Slots. In use: peak 162, mean 8.83. Pending: peak 152, mean 12.67. "
        "Capacity: 160"
    )
    assert [user for user, *_ in table_rows(page, "#peak-pending")] == ["bo", HOSTILE]
    slider.press("ArrowRight")
    assert "None in this step" in page.text_content("#peak-pending")
    page.get_by_role("button", name="Most pending: 152 on 2024-03-10").press("Enter")
    assert page.text_content("#peaks-step") == "2024-03-10"


def test_each_chart_has_its_figures_in_a_table_that_the_keyboard_opens(page):
    for summary in page.locator(".as-table summary").all():
        summary.press("Enter")
    expect(page.locator(".as-table tbody")).to_have_count(3)
    steps = {name: figures for name, *figures in table_rows(page, "#series-table")}
    assert len(steps) == DAYS
    assert steps["2024-03-20"] == ["5", "20", "2024-03-20 06:00:00", "0", "0", "", "160"]
    lengths = {name: counts for name, *counts in table_rows(page, "#lengths-table")}
    assert (lengths["1 h to 4 h"], lengths["15 min to 1 h"]) == (["2", "0", "2"], ["0", "2", "0"])
    [[node, first_two_days, *_]] = table_rows(page, "#heat-table")
    assert (node, first_two_days) == ("n1", "0.375")

    page.select_option("#series-resource", "gpu")
    expect(page.locator("#series-table tbody tr", has_text="2024-03-10")).to_contain_text("0.0833")
    page.select_option("#series-resource", "slots")


def test_the_audit_shows_the_excess_and_what_was_not_checked(page):
    audit = page.inner_text("#audit-section")
    assert "Warning: over-capacity (1)" in audit
    assert "default: The pool main held 162 of its 160 slots at 2024-03-10 09:00" in audit
    assert "Not checked: the stored totals and the charges of closed months." in audit
    assert "found nothing" not in audit


def test_a_swipe_on_any_chart_of_a_report_scrolls_and_a_tap_chooses(chromium, saved):
    with browser.opened(chromium, saved / "report.html", **PHONE) as page:
        page.touchscreen.tap(*point_at(page, "#series-chart", "2024-04-05 12:00"))
        expect(page.locator("#peaks-step")).to_have_text("2024-04-05")
        charts = page.locator(".js-plotly-plot").all()
        assert len(charts) == 7
        for chart in charts:
            assert_a_swipe_scrolls(page, chart)
        assert page.text_content("#peaks-step") == "2024-04-05"
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_swipe_on_a_timeline_scrolls_and_its_slider_still_slides(chromium, saved):
    with browser.opened(chromium, saved / "timeline.html", **PHONE) as page:
        chart = page.locator(".js-plotly-plot")
        assert_a_swipe_scrolls(page, chart)
        assert_a_swipe_scrolls(page, chart, ".rangeslider-bg")
        grip = chart.locator(".rangeslider-grabarea-min")
        grip.scroll_into_view_if_needed()
        box = grip.bounding_box()
        swipe(page, box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, right=120)
        eventually(lambda: first_time_in_view(chart) > "2024-03-15")
