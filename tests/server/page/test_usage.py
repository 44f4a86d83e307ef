"""The view Usage in a browser, against SQL, as a user, a manager and an administrator."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest

from accounting.fileio.table_output import from_csv_cell
from support import live_page
from support.books import eventually, hold
from support.live_page import (
    ADMIN,
    DESKTOP,
    MANAGER,
    PHONE,
    USER,
    VISIBLE,
    LiveSite,
    go_to,
    parameters,
    scrolls_sideways,
    wait_until_drawn,
)
from support.page_tables import downloaded
from support.pivot_page import breakdown, cards, choose, number
from support.serving import served

MARCH = "from=2024-03-01&to=2024-03-31"


def hours(site, by, where, resource="slots"):
    """March's hours of a resource by one or two columns, in SQL."""
    found = site.books.sql(
        f"SELECT {by}, sum(seconds) / 3600 FROM usage_daily WHERE resource = '{resource}' "
        f"AND date BETWEEN '2024-03-01' AND '2024-03-31' AND {where} GROUP BY {by}"
    )
    return {tuple(names): pytest.approx(amount) for *names, amount in found}


def saved_view(page):
    """The figures in "This view as CSV", by their names."""
    lines = [list(row.values()) for row in downloaded(page, "#download-view")]
    return {tuple(map(from_csv_cell, names)): float(amount) for *names, amount in lines}


def pick(page, **choices):
    for id, value in choices.items():
        choose(page, **{id: value})
        wait_until_drawn(page)


def add_filter(page, dimension, name):
    page.fill(f"#usage-{dimension}", name)
    page.press(f"#usage-{dimension}", "Enter")
    wait_until_drawn(page)


def suggestions(page, dimension):
    page.focus(f"#usage-{dimension}")
    options = page.locator(f"#usage-{dimension}-names option")
    return eventually(lambda: options.evaluate_all("all => all.map(option => option.value)"))


@pytest.mark.parametrize(
    ("site", "who"),
    [("sqlite", USER), ("postgresql", MANAGER), ("sqlite", ADMIN)],
    indirect=["site"],
)
def test_each_person_gets_the_figures_of_sql_at_both_widths(site, look, who):
    page, seen = look(who, f"#/usage?{MARCH}", size=PHONE), VISIBLE[who]
    in_march = f"date BETWEEN '2024-03-01' AND '2024-03-31' AND {seen}"
    total = site.books.one(
        f"SELECT sum(seconds) / 3600 FROM usage_daily WHERE resource = 'gpu' AND {in_march}"
    )
    grants = site.books.one(f"SELECT sum(waits) FROM queue_daily WHERE {in_march}")
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        go_to(page, f"#/usage?{MARCH}&measure=slots")
        assert saved_view(page) == hours(site, "date, resource_pool", seen)
        assert number(cards(page)["GPU-hours"][0]) == pytest.approx(total, abs=0.5)
        assert number(cards(page)["Granted requests"][0]) == grants
        page.wait_for_selector("#series-chart .main-svg")
        assert not scrolls_sideways(page)

        pick(page, measure="gpu", group="user", stack="")
        assert saved_view(page) == hours(site, "username", seen, "gpu")
        assert breakdown(page)[-1] == ("Total", pytest.approx(total, abs=0.5))
    pick(page, measure="Grants")
    assert breakdown(page)[-1] == ("Total", grants)

    everything = Counter()
    for row in downloaded(page, "#download-all"):
        if row["resource"] == "cpu":
            everything[row["period"], from_csv_cell(row["username"])] += float(row["hours"])
    assert everything == hours(site, "date, username", seen, "cpu")
    assert suggestions(page, "project") == sorted(
        project for (project,) in hours(site, "project", seen) if project
    )


def test_a_user_can_switch_to_the_totals_of_pools_and_back(site, look):
    page = look(USER, f"#/usage?{MARCH}&project=phys&group=project&stack=pool")
    assert not page.is_visible("#usage-user")
    pick(page, usage_whose="true")
    assert saved_view(page) == hours(site, "date, resource_pool", "1 = 1")
    offered = page.locator("#group option").all_text_contents()
    assert offered == ["day", "week", "month", "pool", "source"]
    assert "Slot utilisation" in cards(page)
    page.go_back()
    wait_until_drawn(page)
    assert saved_view(page) == hours(site, "project, resource_pool", VISIBLE[USER])


def test_days_filters_and_groupings_are_in_the_address(site, look):
    page = look(ADMIN, "#/usage", refusals=[404])
    assert page.text_content("#usage-subtitle") == "2024-03-12 to 2024-04-10 · America/New_York"
    assert "provisional" in page.text_content("#usage-notes")
    page.select_option("#usage-preset", label="The month 2024-03")
    wait_until_drawn(page)
    add_filter(page, "user", "ada")
    add_filter(page, "user", "bo ")
    add_filter(page, "pool", "gpu")
    pick(page, group="unit:1", stack="unit")
    by_project = hours(site, "project", "username IN ('ada', 'bo') AND resource_pool = 'gpu'")
    expected = {
        ("Science", "Science/Physics"): by_project["phys",],
        ("Science", "Science/Biology"): by_project["bio",],
    }
    assert saved_view(page) == expected
    page.reload()
    wait_until_drawn(page)
    assert saved_view(page) == expected

    add_filter(page, "source", "prd")
    assert "'prod'" in page.inner_text("#page-problem")
    assert not any(map(page.is_visible, ["#breakdown", "#headlines"]))
    page.get_by_role("button", name="Remove the filter on source prd").click()
    wait_until_drawn(page)
    assert saved_view(page) == expected

    page.fill("#usage-from", "2024-03-20")
    eventually(lambda: "2024-03-20 to 2024-03-31" in page.text_content("#usage-subtitle"))
    assert parameters(page.url)["from"] == "2024-03-20"
    pick(page, group="week", stack="month")
    mondays = {
        str(date.fromisoformat(day) - timedelta(date.fromisoformat(day).weekday()))
        for (day,) in hours(site, "date", "date >= '2024-03-20' AND username IN ('ada', 'bo')")
    }
    assert saved_view(page).keys() == {(monday, "2024-03") for monday in mondays}
    go_to(page, "#/usage?group=quarter")
    assert "cannot group by “quarter”" in page.inner_text("#page-problem")


def test_the_pivot_does_not_wait_for_the_charts_and_a_peak_leads_to_its_moment(site, look):
    page, held_back = look(ADMIN, "#/usage?from=2024-04-01"), []
    page.wait_for_selector("#series-chart .main-svg")
    page.clock.set_fixed_time(datetime.now(UTC))  # No answer grows old, however slow the test is.
    page.route("**/page/charts*", lambda route: held_back.append(route))
    go_to(page, f"#/usage?{MARCH}&pool=cpu")
    pick(page, group="user", stack="")
    assert saved_view(page) == hours(site, "username", "resource_pool = 'cpu'")
    assert page.inner_text("#usage-charts-status") == "Loading the charts…"
    assert not page.is_visible("#series-chart")
    [request] = held_back  # Regrouping has not asked again.
    request.continue_()

    page.get_by_role("button", name="Most in use").click()
    link = page.locator("#usage-charts a[href^='#/now']").first
    moment = parameters(link.get_attribute("href"))
    assert (moment["pool"], moment["at"].startswith("2024-03-20")) == ("cpu", True)


def test_cost_labels_and_hundreds_of_users(sqlite_books, chromium, tmp_path):
    rec = sqlite_books.start("2024-03-03 00:00")
    for user in range(450):
        labels = {"team": f"t{user % 2}", "note": "a, b"}
        owner = {"username": f"u{user}", "labels": labels, "resources": {"gpu": 1, "memory": 2}}
        hold(rec, f"a{user}", "23:00", "23:00", "2024-03-02 01:00", **owner)
    (rates := tmp_path / "rates.csv").write_text("resource,from,price\ngpu,,1\ngpu,2024-03-02,3\n")
    with served(sqlite_books.ledger, rates=rates) as server:
        site = LiveSite(sqlite_books, server)
        with live_page.opened_as(chromium, site, ADMIN, "#/usage?measure=Cost") as page:
            assert cards(page)["Cost"] == ["1,800.00", "without unpriced memory, slots"]
            pick(page, group="user", stack="day")
            assert saved_view(page) == {
                (f"u{user}", day): cost
                for user in range(450)
                for day, cost in (("2024-03-01", 1), ("2024-03-02", 3))
            }
            assert suggestions(page, "user") == [f"u{user}" for user in range(450)]

            assert suggestions(page, "label") == ["note=a, b", "team=t0", "team=t1"]
            pick(page, group="label:team", stack="label:note")
            assert saved_view(page) == {("t0", "a, b"): 900, ("t1", "a, b"): 900}
            add_filter(page, "label", "team=t1")
            pick(page, stack="")
            assert breakdown(page) == [("t1", 900), ("Total", 900)]


def test_grouping_by_two_labels_keeps_a_value_that_looks_like_more_labels(small_site, chromium):
    recorder = small_site.books.start("12:00")
    both = {"args": "lr=1,bs=2", "team": "ml,x=y"}
    for index, labels in enumerate([both, {"args": "lr=1,bs=4"}, {"team": "db"}, {"x": "y"}]):
        hold(recorder, f"a{index}", "09:00", "09:00", "10:00", slots=2**index, labels=labels)
    address = "#/usage?group=label:team&stack=label:args"
    with live_page.opened_as(chromium, small_site, ADMIN, address) as page:
        assert saved_view(page) == {
            ("ml,x=y", "lr=1,bs=2"): 1,
            ("(none)", "lr=1,bs=4"): 2,
            ("db", "(none)"): 4,
            ("(none)", "(none)"): 8,
        }


def test_an_empty_ledger_says_so(small_site, chromium):
    with live_page.opened_as(chromium, small_site, USER, "#/usage") as page:
        assert "The ledger has no records yet." in page.inner_text("#usage-notes")
        assert not page.is_enabled("#download-view")


@pytest.mark.parametrize("site", ["sqlite", "postgresql"], indirect=True)
def test_what_the_pivot_cannot_answer_is_refused_with_the_reason(site):
    client = site.server.client(username=USER)
    for question, status, reason in [
        ("measure=Cost", 400, "--rates"),
        ("measure=gpus", 404, "'gpu'"),
        ("measure=Grants&by=user&everyone=true", 403, "source, pool and time"),
        ("by=colour", 400, "cannot group by"),
    ]:
        reply = client.get(f"/page/usage?{question}")
        assert (reply.status_code, reason in reply.json()["detail"]) == (status, True)
