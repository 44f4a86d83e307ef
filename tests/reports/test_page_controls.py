"""What the filters inside a report do to its parts, and how its rows open and read."""

import pytest

from support.books import at, hold
from support.live_page import PHONE, scrolls_sideways
from support.page_tables import downloaded, table_rows
from support.pivot_page import breakdown, cards, choose, number

DAYS = ["2024-01-15", "2024-01-31", "2024-02-01", "2024-02-29", "2024-03-01", "2024-03-10"]
USERS = ["ada", "bo", "cy"]


@pytest.fixture
def quarter(sqlite_books):
    """A ledger with one job for each user on each of `DAYS`, and no two of the same size."""
    rec = sqlite_books.start("2024-03-12 00:00")
    rec.capacity("main", slots=100, at=at("2024-01-01 00:00"))
    for day_number, day in enumerate(DAYS):
        for slots, user in enumerate(USERS, 1 + 3 * day_number):
            times = f"{day} 09:00", f"{day} 10:00", f"{day} 11:00"
            hold(rec, f"{day}.{user}", *times, username=user, slots=slots, resource_pool="main")
    sqlite_books.ledger.aggregate_day()
    return sqlite_books


def test_the_cards_the_pivot_and_all_rows_follow_the_days_and_the_filters(quarter, view):
    page = view(quarter.ledger.report())
    unfiltered = cards(page)
    assert not page.is_visible("#unfiltered-note")
    choose(page, group="month", stack="", filter_user="bo")
    for first, last in [
        ("2024-01-15", "2024-03-10"),
        ("2024-02-01", "2024-02-29"),
        ("2024-01-31", "2024-02-01"),
        ("2024-01-16", "2024-03-10"),
        ("2023-06-01", "2024-03-09"),
    ]:
        page.fill("#filter-from", first)
        page.fill("#filter-to", last)
        days = quarter.sql(
            "SELECT date, seconds / 3600 AS hours FROM usage_daily WHERE resource = 'slots' "
            "AND username = 'bo' AND date BETWEEN :first AND :last ORDER BY date",
            first=first,
            last=last,
        )
        hours, shown = sum(day.hours for day in days), cards(page)
        assert breakdown(page)[-1] == ("Total", hours)
        assert (shown["Slot-hours"], number(shown["Allocations"][0])) == ([f"{hours:g}"], len(days))
        saved = downloaded(page, "#download-all")
        assert [(row["day"], float(row["slots_hours"])) for row in saved] == days
    for title in ("Slot utilisation", "Median wait", "90th percentile wait"):
        assert shown[title] == [*unfiltered[title], "whole report, not filtered"]
    assert page.is_visible("#unfiltered-note")

    page.fill("#filter-from", "2024-03-10")
    assert page.inner_text("#pivot-empty") == "The first day is after the last."
    page.click("#clear-filters")
    assert (cards(page), page.is_visible("#unfiltered-note")) == (unfiltered, False)


def test_a_row_stays_as_the_reader_left_it_when_the_grouping_changes(quarter, view):
    page = view(quarter.ledger.report())

    def is_open(user):
        return page.locator("#breakdown").get_by_role("button", name=user, expanded=True).count()

    # Few cells are open at first, and many are closed.
    choose(page, group="user", stack="day")
    page.locator("#breakdown").get_by_role("button", name="ada").click()
    assert (is_open("ada"), is_open("bo")) == (True, False)
    choose(page, stack="month")
    page.locator("#breakdown").get_by_role("button", name="bo").click()
    assert (is_open("ada"), is_open("bo")) == (True, False)
    choose(page, group="pool", stack="day")
    choose(page, group="user")
    assert (is_open("ada"), is_open("bo")) == (True, False)


def test_on_a_phone_the_tree_shows_all_that_tells_its_rows_apart(sqlite_books, view):
    rec = sqlite_books.start("13:00")
    alike = {"name": "a-long-name-that-every-one-of-these-has", "project": "vision"}
    alike |= {"username": "somebody", "resource_pool": "accelerated"}
    hold(rec, "small", "10:00", "10:05", "11:00", resources={"cpu": 1, "gpu": 1}, **alike)
    hold(rec, "large", "10:00", "10:00", "11:00", resources={"cpu": 1, "gpu": 2}, **alike)
    hold(rec, "gave-up", "10:00", None, "12:00", **alike)
    hold(rec, "waits", "10:00", **alike)
    rec.heartbeat()
    page = view(sqlite_books.ledger.report(), viewport=PHONE)

    waited = sorted(waited for *_, waited in table_rows(page, "#tree")[1:-1])
    assert waited == ["0 s", "1 still waiting", "2 h", "5 min"]
    page.eval_on_selector("#tree", "tree => tree.parentElement.scrollTo(1000, 0)")
    is_in_full_view = """texts => texts.map(text => {
        const own = text.getBoundingClientRect(), cell = text.closest("td").getBoundingClientRect();
        return cell.left >= 0 && own.right <= cell.right && cell.right <= innerWidth;
    })"""
    assert page.eval_on_selector_all("#tree td:first-child bdi", is_in_full_view) == [True] * 9
    assert not scrolls_sideways(page)
