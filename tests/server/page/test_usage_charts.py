"""The charts of the live page: whose figures they have, and where a peak leads."""

import re

import pytest
from playwright.sync_api import expect

from support.gestures import assert_a_swipe_scrolls
from support.live_page import (
    ADMIN,
    MANAGER,
    OWNERS,
    PHONE,
    USER,
    parameters,
    wait_until_drawn,
)

expect.set_options(timeout=60_000)

MARCH = {"month": "2024-03"}
ON_BOTH = pytest.mark.parametrize("site", ["sqlite", "postgresql"], indirect=True)


def charts(site, who, **question):
    return site.server.client(site.token_of(who)).get("/page/charts", params=question)


def texts_in(value):
    """Every text among the values of some JSON."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return {text for item in value for text in texts_in(item)}
    return {value} if isinstance(value, str) else set()


def most_slots_held_in_march(site, where):
    """By SQL: the largest sum of the holds that stand when one of them starts."""
    return site.books.one(
        f"WITH own AS (SELECT * FROM allocations WHERE {where}) "
        "SELECT max(held) FROM (SELECT sum(other.slots) AS held FROM own, own AS other "
        "WHERE other.start_time <= own.start_time AND own.start_time < other.end_time "
        "AND own.start_time < '2024-04-01 04:00:00+00' GROUP BY own.allocation_id) AS sums"
    )


@ON_BOTH
@pytest.mark.parametrize(
    ("who", "question", "where"),
    [
        (ADMIN, {}, "1 = 1"),
        ("bo", {}, "username = 'bo'"),
        (MANAGER, {}, "project IN ('phys', 'astro')"),
        ("bo", {"everyone": True, "pool": "gpu"}, "resource_pool = 'gpu'"),
    ],
)
def test_the_charts_have_what_the_viewer_may_see_and_name_nobody(site, who, question, where):
    data = charts(site, who, **MARCH, **question).json()
    of_slots, *_ = data["series"]["peaks"]["used"]
    assert max(of_slots["amounts"]) == most_slots_held_in_march(site, where)
    assert set(data) == {"resources", "series", "heat", "lengths"}
    assert texts_in(data) == {*data["resources"], *data["lengths"]["edges"]}
    assert not set(data["resources"]) & set(OWNERS)


@pytest.mark.parametrize(
    ("question", "status"),
    [
        ({"user": "bo"}, 403),
        ({"everyone": True, "project": "bio"}, 403),
        ({"pool": "gpus"}, 404),
        ({"month": "March"}, 400),
        ({"month": "1999-01"}, 200),
        ({"from": "2999-01-01"}, 200),
    ],
)
def test_an_odd_question_gets_a_plain_answer(site, question, status):
    assert charts(site, USER, **question).status_code == status


def test_a_peak_leads_to_the_view_of_that_moment(look):
    page = look(ADMIN, "#/usage?from=2024-03-01&to=2024-03-31")
    expect(page.locator("#peaks-step")).to_have_text("2024-03-20")
    assert not page.is_visible("#now-section")
    waiting = parameters(page.get_attribute("#peak-pending a", "href"))
    assert (waiting["state"], waiting["at"]) == ("pending", "2024-03-20T14:00:00Z")
    page.get_by_role("link", name="See who held them").press("Enter")
    page.wait_for_url(re.compile("#/now"))
    wait_until_drawn(page)
    asked = parameters(page.url)
    assert (asked["at"], asked["resource"]) == ("2024-03-20T14:29:00Z", "slots")
    expect(page.locator("#now-view")).to_contain_text("ada")


def test_a_swipe_on_any_chart_of_the_live_page_scrolls(look):
    page = look(USER, "#/usage", size=PHONE, has_touch=True, is_mobile=True)
    page.wait_for_selector("body[data-charts=drawn]", state="attached")
    drawn = page.locator(".js-plotly-plot:visible")
    expect(drawn).to_have_count(5)
    for chart in drawn.all():
        assert_a_swipe_scrolls(page, chart)
