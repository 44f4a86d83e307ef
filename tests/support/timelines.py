"""Reading a timeline, and tables of attempts, off a page in the browser."""

from datetime import datetime

# For a page's `evaluate`: the texts of the cells that lie outside their table's box or the window.
_CUT_OFF = """selector => [...document.querySelectorAll(selector)].filter(cell => {
    const box = cell.getBoundingClientRect();
    const frame = cell.closest("aside, section").getBoundingClientRect();
    const isOutside = box.right > Math.min(frame.right, innerWidth);
    return isOutside || cell.scrollWidth > cell.clientWidth + 1;
}).map(cell => cell.textContent)"""

_ROWS = """rows => rows.map(row => Object.fromEntries(
    [...row.cells].map(cell => [cell.dataset.heading, cell.textContent])
))"""
_IDS = "cells => cells.map(cell => cell.lastChild.textContent)"
_FIELDS = """groups => Object.fromEntries(groups.map(
    group => [group.firstChild.textContent, group.lastChild.textContent]
))"""


def cut_off(page, selector):
    """The texts of those of some cells that cannot be read whole without scrolling sideways."""
    assert page.locator(selector).count() > 0
    return page.evaluate(_CUT_OFF, selector)


def folding_rows(place):
    """The rows of the folding tables under a locator, each as its texts by heading."""
    return place.locator("table.folding tbody tr").evaluate_all(_ROWS)


def listed_ids(place):
    """The allocation ids in the table of attempts under a locator."""
    return place.locator("tbody td:first-child").evaluate_all(_IDS)


def fields(place):
    """The fields of the attempt whose details are under a locator, by name."""
    return place.locator(".attempt-fields > div").evaluate_all(_FIELDS)


def search_timeline(page, text):
    """Type a search, and wait for the chart to follow, since that moves what is under it."""
    page.fill("#timeline-search", text)
    # Timers of one length fire in the order in which they were set.
    page.evaluate("new Promise(resume => setTimeout(resume, TIMELINE_TYPING_PAUSE_MS))")


def all_listed_ids(page):
    """The ids in a timeline's list, read by turning all of its pages."""
    ids = listed_ids(page.locator("#timeline-list"))
    next_page = page.locator("#timeline-list button", has_text="Next page")
    while next_page.is_enabled():
        next_page.click()
        ids += listed_ids(page.locator("#timeline-list"))
    return ids


def times_in_view(page):
    """The two ends of a timeline's axis, as local times."""
    ends = page.evaluate("byId('timeline-chart')._fullLayout.xaxis.range")
    return [datetime.fromisoformat(end) for end in ends]
