"""The view Tasks in a browser, against SQL, as a user, a manager and an administrator."""

from datetime import datetime
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pytest

from support.books import eventually, hold
from support.live_page import (
    ADMIN,
    DESKTOP,
    HOSTILE,
    MANAGER,
    NOW,
    PHONE,
    USER,
    VISIBLE,
    ZONE,
    LiveSite,
    go_to,
    opened_as,
    parameters,
    scrolls_sideways,
    wait_until_drawn,
)
from support.serving import served
from support.timelines import (
    all_listed_ids,
    cut_off,
    fields,
    folding_rows,
    listed_ids,
    search_timeline,
    times_in_view,
)

# Each person at each width, and on each database.
as_everyone = pytest.mark.parametrize(
    ("who", "size", "site"),
    [
        pytest.param(USER, DESKTOP, "sqlite", id="user-desktop-sqlite"),
        pytest.param(USER, PHONE, "postgresql", id="user-phone-postgresql"),
        pytest.param(MANAGER, DESKTOP, "postgresql", id="manager-desktop-postgresql"),
        pytest.param(MANAGER, PHONE, "sqlite", id="manager-phone-sqlite"),
        pytest.param(ADMIN, DESKTOP, "sqlite", id="admin-desktop-sqlite"),
        pytest.param(ADMIN, PHONE, "postgresql", id="admin-phone-postgresql"),
    ],
    indirect=["site"],
)


def latest_first(site, condition):
    query = f"SELECT allocation_id FROM allocations WHERE {condition} ORDER BY request_time DESC, 1"
    return [row.allocation_id for row in site.books.sql(query)]


def on_the_wall(stored):
    """A time from SQL, as the page should write it."""
    return f"{stored.astimezone(ZoneInfo(ZONE)):%Y-%m-%d %H:%M:%S}"


def follow(page, selector):
    """Click what leads to another address, and wait until that is drawn."""
    left = page.url
    page.click(selector)
    wait_for_another_address(page, left)


def wait_for_another_address(page, left):
    eventually(lambda: page.evaluate("location.href") != left)
    wait_until_drawn(page)


def all_matches(page):
    """The ids that a search has found, read by turning all of its pages."""
    ids = listed_ids(page.locator("#tasks-matches"))
    while page.is_visible("#tasks-pager-next:not([aria-disabled])"):
        follow(page, "#tasks-pager-next")
        ids += listed_ids(page.locator("#tasks-matches"))
    return ids


def evidence(page, heading):
    return page.locator("#task-evidence > div", has=page.locator("h3", has_text=heading))


def asked_routes(page):
    """A list that gains the name of each route of this view that the page asks from now on."""
    names = []

    def note(request):
        name = request.url.partition("?")[0].rpartition("/")[-1]
        if name in ("search", "task", "timeline", "why"):
            names.append(name)

    page.on("request", note)
    return names


@as_everyone
def test_each_person_finds_reads_and_diagnoses_what_sql_says_is_theirs(look, site, who, size):
    page = look(who, "#/tasks", size=size)
    check_search(page, site, who)
    check_story_and_timeline(page, site)
    check_diagnosis(page, site, who)


def check_search(page, site, who):
    assert cut_off(page, "#tasks-matches td") == []
    assert not scrolls_sideways(page)
    assert all_matches(page) == latest_first(site, VISIBLE[who])

    page.fill("#tasks-query", "OB-1")
    page.click("#tasks-filters summary")
    page.fill("#tasks-pool-0", "gpu")
    follow(page, "#tasks-form button")
    assert parameters(page.url) == {"q": "OB-1", "pool": "gpu"}
    wanted = f"{VISIBLE[who]} AND allocation_id LIKE '%ob-1%' AND resource_pool = 'gpu'"
    assert all_matches(page) == latest_first(site, wanted) != []


def check_story_and_timeline(page, site):
    go_to(page, "#/tasks?id=shard-7")
    follow(page, "#task-subtitle a")
    assert page.inner_text("#task-title") == "fit the model completed"
    steps = site.books.sql(
        "SELECT start_time, end_time, outcome FROM task_stats "
        "WHERE allocation_id IN ('fit.1', 'fit.2') ORDER BY start_time"
    )
    shown = folding_rows(page.locator("#task-attempts"))
    assert [(row["Start"], row["End"], row["Outcome"]) for row in shown] == [
        (on_the_wall(step.start_time), on_the_wall(step.end_time), step.outcome) for step in steps
    ]
    assert [row["Length"] for row in shown] == ["30 min", "1 h 30 min", "55 min", "8 h"]
    totals = page.locator("#task-figures dt + dd").all_inner_texts()
    assert totals == ["2024-03-20", "2", "1 h 25 min", "9 h 30 min"]
    assert "gpu:a100=4" in fields(page.locator(".task-attempt").first)["Resources"]

    family = latest_first(site, "'fit' IN (task_id, parent_id)")
    page.wait_for_selector(".bar-label >> text=fit the model")
    assert sorted(all_listed_ids(page)) == sorted(family)
    assert page.inner_text("#timeline-range") == f"2024-03-20, 06:00:00 to 17:00:00 · {ZONE}"
    assert cut_off(page, "#task-story td") == []
    assert not scrolls_sideways(page)


def check_diagnosis(page, site, who):
    go_to(page, "#/tasks?id=queued-ada")
    assert page.inner_text("#task-why-heading") == "Why it waits"
    assert page.inner_text("#task-verdict h3") == "The pool is full"
    assert "it asks for 4, with 3 of 16 free" in page.inner_text("#task-verdict")

    holds_a100s = "start_time IS NOT NULL AND end_time IS NULL AND CAST(resources AS text) LIKE :a"
    holders = site.books.sql(
        f"SELECT allocation_id, username, slots, {VISIBLE[who]} AS is_visible "
        f"FROM allocations WHERE {holds_a100s} ORDER BY slots DESC",
        a="%a100%",
    )
    expected = []
    for holder in holders:
        names = [holder.allocation_id, holder.username]
        expected.append(
            [*(names if holder.is_visible else ["(hidden)", "someone else"]), holder.slots]
        )
    shown = folding_rows(evidence(page, "Who held"))
    assert [[row["Allocation"], row["User"], int(row["gpu:a100"])] for row in shown] == expected
    assert evidence(page, "Who held").locator("a").all_inner_texts() == [
        holder.allocation_id for holder in holders if holder.is_visible
    ]

    moment = parameters(page.get_attribute("text=See the pool at that moment", "href"))
    assert datetime.fromisoformat(moment.pop("at")) == NOW
    assert moment == {"source": "prod", "pool": "gpu", "resource": "gpu:a100"}
    assert cut_off(page, "#task-story td") == []
    assert not scrolls_sideways(page)


def test_the_story_shows_before_its_diagnosis_and_outlasts_a_failed_one(look):
    page = look(USER, "#/tasks", refusals=[503])
    held = []
    page.route("**/page/why?*", lambda route: held.append(route))
    page.route("**/page/timeline?*", lambda route: held.append(route))
    page.evaluate("location.hash = '#/tasks?id=fit'")
    page.wait_for_selector("#task-attempts >> text=Attempt 2")
    eventually(lambda: page.is_visible("#task-story") and len(held) == 2)
    assert "Reading the records" in page.inner_text("#task-diagnosis")

    for route in held:
        if "/why?" in route.request.url:
            route.fulfill(status=503, json={"detail": "the database is away."})
        else:
            route.continue_()
    wait_until_drawn(page)
    assert page.inner_text("#task-diagnosis") == "The database is away."
    assert page.is_visible("#task-attempts")
    assert page.is_visible("#timeline-list")


def test_typing_asks_nothing_and_another_attempt_or_moment_asks_only_why(look):
    page = look(USER, "#/tasks")
    asked = asked_routes(page)
    page.locator("#tasks-query").press_sequentially("fit.")
    follow(page, "#tasks-form button")
    assert asked == ["search"]

    follow(page, "#tasks-matches tr:has-text('fit.1') a")
    assert "2024-03-20 06:15:00" in page.inner_text("#task-verdict")
    asked.clear()
    page.select_option("#task-why-attempt", "fit.2")
    wait_until_drawn(page)
    assert "2024-03-20 08:32:30" in page.inner_text("#task-verdict")
    page.fill("#task-why-moment", "2024-03-20T10:00")
    follow(page, "text=Look then")
    assert page.inner_text("#task-verdict h3") == "It was not waiting"
    assert "at 2024-03-20 10:00:00" in page.inner_text("#task-verdict")
    page.go_back()
    page.wait_for_selector("#task-verdict >> text=2024-03-20 08:32:30")
    assert asked == ["why"] * 3

    follow(page, "#task-back")
    assert page.input_value("#tasks-query") == "fit."


def test_an_id_that_fits_several_tasks_offers_those_that_the_reader_may_see(look, site):
    page = look(MANAGER, "#/tasks?id=train-", refusals=[403, 404])
    fitting = latest_first(site, f"{VISIBLE[MANAGER]} AND allocation_id LIKE 'train-%'")
    assert listed_ids(page.locator("#task-choices")) == fitting
    follow(page, "#task-choices >> text=sky survey")
    assert page.inner_text("#task-title") == "sky survey running"
    assert not page.is_visible("#task-inexact")
    go_to(page, "#/tasks?id=train-")
    assert not page.is_visible("#task-story")
    go_to(page, "#/tasks?id=train-c")
    assert page.is_visible("#task-inexact")

    refusals = set()
    for id in ("train-bo", "train-nobody"):
        go_to(page, f"#/tasks?id={id}")
        refusals.add(page.inner_text("#task-choices"))
    (refusal,) = refusals
    assert refusal.startswith("No such task")

    go_to(page, "#/tasks?unit=Physics")
    assert page.is_visible("#tasks-matches")
    go_to(page, "#/tasks?unit=Arts")
    assert "units that you manage" in page.inner_text("#page-problem")
    assert not page.is_visible("#tasks-matches")


def test_hostile_names_stay_text(look):
    page = look(ADMIN, f"#/tasks?q={quote(HOSTILE)}&user={quote(HOSTILE)}", refusals=[404])
    assert {row["User"] for row in folding_rows(page.locator("#tasks-matches"))} == {HOSTILE}
    follow(page, "#tasks-matches tr:has-text('train-odd') a")
    assert page.inner_text("#task-title bdi >> nth=0") == HOSTILE
    assert page.wait_for_selector(".bar-label").text_content() == HOSTILE
    go_to(page, "#/tasks?id=job-5")
    assert evidence(page, "The request").locator("li").first.inner_text().startswith(HOSTILE)
    go_to(page, f"#/tasks?id=no{quote(HOSTILE)}")
    assert HOSTILE in page.inner_text("#task-choices")
    assert page.locator("#tasks-view img").count() == 0


def test_a_timeline_keeps_nothing_of_the_last_tasks(look):
    page = look(USER, "#/tasks?id=fit")
    page.wait_for_selector(".bar-label")
    before = times_in_view(page)
    page.click("#theme")  # This draws the chart again, which must leave it fit for the next task.
    assert times_in_view(page) == before
    search_timeline(page, "shard-12")
    follow(page, "#timeline-panel a:has-text('shard-12')")
    assert (page.input_value("#timeline-search"), page.is_visible("#timeline-panel")) == ("", False)
    assert all_listed_ids(page) == ["shard-12"]

    rows_in_view = "byId('timeline-chart')._fullLayout.yaxis.range"
    drawn = times_in_view(page), page.evaluate(rows_in_view)
    page.click("#timeline-chart [data-title='Zoom in']")
    eventually(lambda: times_in_view(page) != drawn[0])
    page.click("#timeline-chart [data-title='Reset axes']")
    eventually(lambda: times_in_view(page) == drawn[0])
    assert page.evaluate(rows_in_view) == drawn[1]


def test_ids_that_fit_too_many_or_lie_in_two_sources_lead_to_each_task(sqlite_books, chromium):
    books = sqlite_books
    east, west = books.start("23:00", "east"), books.start("23:00", "west")
    for number in range(101):
        hold(east, f"many-{number}", "10:00")
    hold(east, "twin", "09:00", "09:00", "09:30", username="ada")
    for hour in range(10, 15):
        times = [f"{hour}:00", f"{hour}:10", f"{hour}:30"]
        hold(west, f"twin.{hour}", *times, task_id="twin", username="bo")

    with (
        served(books.ledger) as server,
        opened_as(
            chromium, LiveSite(books, server), ADMIN, "#/tasks?id=many", refusals=[400]
        ) as page,
    ):
        assert parameters(page.url) == {"q": "many"}
        assert len(listed_ids(page.locator("#tasks-matches"))) == 25

        go_to(page, "#/tasks?id=twin")
        assert page.locator("#task-choices a").all_inner_texts() == ["twin in west", "twin in east"]
        follow(page, "text=twin in west")
        assert fields(page.locator("#task-attempts"))["Allocation"] == "twin.14"
        page.click("#task-attempts summary >> nth=1")
        page.wait_for_selector("#task-attempts dd >> text=twin.11")
        assert all_listed_ids(page) == [f"twin.{hour}" for hour in range(10, 15)]
