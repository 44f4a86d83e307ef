"""Efficiency and blocked jobs on the live page and in a report, and who may see which."""

import pytest

from support import live_page
from support.books import at, hold
from support.live_page import HOSTILE, PHONE, go_to, scrolls_sideways
from support.measured_jobs import HOUR, record_sweep, run
from support.page_tables import table_rows
from support.policies import load
from support.report_data import figures

CORE_HOURS = ["Core-hours", "", "56.0", "92.9%", "7.0", "45.0", "13.5%", "4.50 EUR", "4.0"]


@pytest.fixture
def site(small_site, tmp_path):
    """ada's sweep, a failed job and an unmeasured one of bo's, and one of ada's that is blocked."""
    rec = small_site.books.start("2024-03-03 00:00")
    record_sweep(rec, HOSTILE)
    run(rec, "bo-broke", {"cpu_seconds": HOUR}, username="bo", outcome="failed")
    run(rec, "bo-unknown", username="bo")
    hold(rec, "next", "2024-03-02 23:00", username="ada", slots=3)
    rec.blocked("next", "dependency")
    rec.heartbeat()
    load(small_site.books, tmp_path, rates="resource,price,currency\ncpu,0.10,EUR\n")
    return small_site


def check_the_part_on_efficiency(page):
    page.wait_for_selector("#efficiency-section")
    assert table_rows(page, "#efficiency-totals")[0] == CORE_HOURS
    assert [row[0] for row in table_rows(page, "#efficiency-groups")] == ["ada", "bo"]
    assert table_rows(page, "#efficiency-recurring") == [
        [HOSTILE, "ada", "3", "16 → 4", "64 → 12", "1 d → 1 h 15 min", "36.00"]
    ]
    page.select_option("#efficiency-resource", "memory")
    worst, *_ = table_rows(page, "#efficiency-worst")
    assert worst == [f"{HOSTILE}-1{HOSTILE}", "ada", "completed", "64", "9.4%", "58.00"]
    assert not scrolls_sideways(page)


def test_a_report_has_the_part_only_if_something_in_it_was_measured(site, view):
    ledger = site.books.ledger
    check_the_part_on_efficiency(view(ledger.report(), viewport=PHONE))
    assert figures(ledger.report(from_day="2024-03-02"))["efficiency"] is None
    assert "onerror" not in str(figures(ledger.report(username="bo")))


def test_a_report_gives_the_energy_of_jobs_that_held_only_slots(sqlite_books, view):
    run(sqlite_books.start("2024-03-03 00:00"), "a", {"energy_joules": 7.2e6}, resources=None)
    text = view(sqlite_books.ledger.report()).inner_text("#efficiency-section")
    assert " ".join(text.split()) == "Efficiency The jobs whose energy was measured used 2 kWh."


def test_the_page_shows_efficiency_a_jobs_measurements_and_blocked_jobs_apart(look):
    page = look(live_page.ADMIN, "#/usage")
    check_the_part_on_efficiency(page)
    page.click("#efficiency-worst a")
    page.wait_for_selector(".attempt-fields >> text=6 GiB (9.4%)")

    go_to(page, "#/now?state=blocked")
    assert page.inner_text("#now-state-pending") == "Pending 0"
    assert page.inner_text("#now-state-blocked") == "Blocked 1"
    assert "3 slots blocked" in page.inner_text(".demand.blocked")
    assert [row[:2] for row in table_rows(page, "#now-jobs")] == [["next", "Blocked: dependency"]]
    go_to(page, "#/tasks?id=next")
    page.wait_for_selector("#task-title >> text=blocked")
    page.wait_for_selector("#task-why-heading >> text=Why it waits")


def test_a_user_gets_only_their_own_jobs_and_of_everyones_totals_no_job_and_no_money(site):
    bo = site.server.client(username="bo")
    own = bo.get("/page/efficiency").json()
    assert ([job["allocation_id"] for job in own["worst"]], own["recurring"]) == (["bo-broke"], [])
    assert own["totals"][0]["wasted_cost"] == "0.30 EUR"
    pools = bo.get("/page/efficiency?everyone=true").json()
    assert (pools["totals"][0]["wasted_hours"], pools["totals"][0]["wasted_cost"]) == (45, None)
    assert (pools["worst"], pools["recurring"]) == ([], [])
    assert bo.get("/v1/efficiency?everyone=true&table=worst").status_code == 400


def test_waits_can_count_from_eligibility_over_http(site):
    rec = site.books.ledger.recorder()
    hold(rec, "late", "05:00", "08:00", username="cy")
    rec.blocked("late", "delay", until=at("07:00"))
    cy = site.server.client(username="cy")
    assert cy.get("/v1/waits").json()[0]["wait_seconds"] == 3 * HOUR
    assert cy.get("/v1/waits?from-eligible=true").json()[0]["wait_seconds"] == HOUR
