"""The view Money in a browser, against the relation `charges` and the records."""

from datetime import timedelta
from decimal import Decimal

import pytest

from support.books import at
from support.live_page import (
    ADMIN,
    DESKTOP,
    HOSTILE,
    MANAGER,
    PHONE,
    USER,
    go_to,
    opened_as,
    scrolls_sideways,
    seen_by,
    wait_until_drawn,
)
from support.office import Office
from support.page_tables import downloaded, table_rows

MARCH = "#/money?month=2024-03"
WHOLE_NAMES = {ADMIN: "All units", MANAGER: "All you may see", USER: "Your charges"}


def charges_seen_by(who, books):
    rows = books.sql("SELECT * FROM charges WHERE period = '2024-03' ORDER BY line")
    return [row for row in rows if seen_by(who, row)]


def dollars(charges):
    return f"{Decimal(sum(row.amount_minor for row in charges)).scaleb(-2):,f}"


def rows_of_all_pages(page, table, pager):
    rows = table_rows(page, table)
    while page.is_visible(f"{pager}-next:not([aria-disabled])"):
        page.click(f"{pager}-next")
        wait_until_drawn(page)
        rows += table_rows(page, table)
    return rows


def tree_totals(page):
    names = page.locator("#statement-units a bdi").all_text_contents()
    totals = page.locator("#statement-units a b").all_text_contents()
    return dict(zip(names, totals, strict=True))


def budget_texts(page):
    """The lines of each budget's card, by its title."""
    cards = page.locator(".budget").all_inner_texts()
    return {title: list(filter(None, rest)) for title, *rest in map(str.splitlines, cards)}


@pytest.mark.parametrize(
    ("site", "who", "size"),
    [
        ("sqlite", USER, DESKTOP),
        ("sqlite", MANAGER, PHONE),
        ("sqlite", ADMIN, DESKTOP),
        ("postgresql", USER, PHONE),
        ("postgresql", MANAGER, DESKTOP),
        ("postgresql", ADMIN, PHONE),
    ],
    indirect=["site"],
)
def test_a_statement_agrees_with_sql_from_the_tree_down_to_the_jobs(site, look, who, size):
    charges = charges_seen_by(who, site.books)
    page = look(who, "#/money", size=size)
    assert page.inner_text("#statement-title .pill") == "Draft"
    page.select_option("#statement-month", label="2024-03 (closed)")
    wait_until_drawn(page)

    under = {WHOLE_NAMES[who]: charges}
    for row in charges:
        for unit in filter(None, (row.unit_path or "").split("/")):
            under.setdefault(unit, []).append(row)
    assert tree_totals(page) == {unit: dollars(rows) for unit, rows in under.items()}
    assert page.inner_text("#statement-title bdi") == WHOLE_NAMES[who]
    assert not scrolls_sideways(page)
    lines = rows_of_all_pages(page, "#statement-lines", "#statement-pager")
    assert [(line, user, amount) for line, _project, user, *_, amount in lines] == [
        (f"Line {row.line}", row.username, dollars([row])) for row in charges
    ]
    assert (HOSTILE in str(lines)) == (who == ADMIN)
    assert page.locator("#money-view img").count() == 0

    page.locator("#statement-units a", has_text="Physics").click()
    wait_until_drawn(page)
    assert page.inner_text("#statement-total") == dollars(under["Physics"])
    in_the_file = [
        int(row["amount_minor"]) for row in downloaded(page, "#statement-csv") if row["line"]
    ]
    assert in_the_file == [row.amount_minor for row in under["Physics"]]

    [cores] = (row for row in charges if (row.username, row.resource_pool) == ("ada", "cpu"))
    page.click(f"#statement-line-{cores.line}")
    wait_until_drawn(page)
    assert page.locator("#charge-figures dd").first.inner_text() == dollars([cores])
    assert not scrolls_sideways(page)
    expected = {}
    for row in site.books.sql("SELECT * FROM allocations WHERE resource_pool = 'cpu'"):
        if row.username == "ada" and row.start_time < at("2024-04-01 04:00"):
            hours = row.slots * (row.end_time - row.start_time) / timedelta(hours=1)
            expected[row.allocation_id] = [f"{hours:,.4f}", f"{hours * 0.04:,.4f}"]
    jobs = rows_of_all_pages(page, "#charge-jobs", "#charge-pager")
    assert len(jobs) == len(expected) > 25
    assert {id: figures for id, _meter, *figures in jobs} == expected
    assert page.get_attribute("#charge-jobs a", "href").startswith("#/tasks?id=shard-")
    assert page.is_visible("#charge-entries") == (who == ADMIN)

    page.click("#charge-back")
    wait_until_drawn(page)
    assert page.inner_text("#statement-title bdi") == "Physics"


@pytest.mark.parametrize(
    ("who", "titles"),
    [
        (USER, ["User ada"]),
        (MANAGER, ["Unit Physics"]),
        (ADMIN, ["Project bio", "Unit Physics", "User ada", "Unit Science", "Unit Arts"]),
        ("ed", []),
    ],
)
def test_each_person_gets_their_budgets_with_the_most_urgent_first(look, who, titles):
    page = look(who, MARCH)
    assert list(budget_texts(page)) == titles
    assert page.is_visible("#budgets >> text=No budgets") == (not titles)


def test_a_budget_says_what_is_left_and_when_it_runs_out(site, look):
    budgets = budget_texts(look(ADMIN, MARCH))
    spent = site.books.sql("SELECT * FROM charges WHERE unit = 'Arts'")
    left = Decimal(3000) - Decimal(dollars(spent))
    assert budgets["Unit Arts"] == [
        "Ended",
        f"{left:,f} USD left",
        f"{dollars(spent)} of 3,000.00 used ({int((3000 - left) / 30)}%)",
        "2024-01-01 to 2024-03-31",
        "Some usage of these has no rate, and is not counted: memory.",
    ]
    outlook, rest, *_ = budgets["Project bio"]
    assert outlook == "Used up"
    assert rest.endswith("USD over")

    [of_ada] = site.books.ledger.budgets(username="ada")
    seconds = site.books.one(
        "SELECT sum(seconds) FROM usage_daily WHERE username = 'ada' AND resource = 'gpu:a100' "
        "AND date < '2024-04-09'"
    )
    # `train-ada` has held six for twenty hours, and the three hours of `job-0` are refunded.
    hours = seconds / 3600 + 6 * 20 - 3
    assert budgets["User ada"][:2] == [
        f"Runs out {of_ada.runs_out_on}",
        f"{900 - hours:.3f} gpu:a100-hours left",
    ]


def test_a_draft_gives_the_reasons_for_refunds_and_adjustments(look):
    page = look(ADMIN, "#/money?month=2024-04&unit=Science")
    assert "DRAFT: 2024-04 is not closed" in page.inner_text("#statement-standing")
    assert "Refund for 2024-03: the disk was full" in page.inner_text("#statement-lines")
    page.locator("#statement-lines tr", has_text="a grant for teaching").locator("a").click()
    wait_until_drawn(page)
    assert page.locator("#charge-figures dd").all_inner_texts() == ["-12.50", "USD"]
    assert page.is_hidden("#charge-jobs")


def test_another_persons_line_or_unit_shows_nothing_of_theirs(site, look):
    of_bo = site.books.one("SELECT min(line) FROM charges WHERE username = 'bo'")
    page = look(USER, f"{MARCH}&line={of_bo}", refusals=[400, 404])
    assert f"no line {of_bo} that you may see" in page.inner_text("#page-problem-text")
    assert page.is_hidden("#charge-results")

    go_to(page, f"{MARCH}&unit=Biology")
    assert page.inner_text("#statement-total") == "0.00"
    assert page.is_visible("#statement-no-lines >> text=No charges")

    go_to(page, "#/money?month=2031-01")
    assert "2031-01 has not begun" in page.inner_text("#page-problem-text")
    assert page.is_hidden("#statement")


def test_a_unit_that_moved_has_a_part_at_each_place_and_one_statement(
    chromium, small_site, tmp_path
):
    office = Office(small_site.books, tmp_path)
    office.load(
        rates="resource,price,currency\ngpu,1.00,USD\n",
        org="unit,parent,project,manager,from\n"
        "Science,,,dean,\n"
        "Physics,Science,phys,marie,\n"
        "Physics,Arts,,,2024-03-15\n",
    )
    office.job("before", "2024-03-10 00:00", hours=2)
    office.job("after", "2024-03-20 00:00", hours=5)
    office.close("2024-03")
    number = office.billing.statement("2024-03", unit="Physics").number
    with opened_as(chromium, small_site, ADMIN, f"{MARCH}&unit=Physics") as page:
        chosen = page.locator("#statement-units [aria-current=true] > *").all_text_contents()
        assert chosen == ["Physics (part)", "5.00", "Physics (part)", "2.00"]
        assert page.inner_text("#statement-total") == "7.00"
        assert "Physics has moved" in page.inner_text("#statement-remarks")
        assert number in page.inner_text("#statement-standing")
        lines = [row for row in downloaded(page, "#statement-csv") if row["line"]]
        assert sorted(row["amount_minor"] for row in lines) == ["200", "500"]

    # Only the whole of a statement may bear its number.
    for username, total, shown_number in [
        ("marie", "7.00", number),
        ("dean", "2.00", None),
        ("ada", "7.00", None),
    ]:
        client = small_site.server.client(username=username)
        sheet = client.get("/page/statement?month=2024-03&unit=Physics").json()
        assert (sheet["total"], sheet["number"]) == (total, shown_number)
        assert ("no statement to pay" in str(sheet["remarks"])) == (shown_number is None)


def test_a_ledger_with_no_rates_says_so_and_a_large_one_keeps_every_line_and_cent(
    chromium, small_site, tmp_path
):
    office = Office(small_site.books, tmp_path)
    for number in range(30):
        office.job(f"job-{number}", hours=333, username=f"user-{number:02}")
    with opened_as(chromium, small_site, ADMIN, "#/money") as page:
        assert "The ledger has no rates" in page.inner_text("#no-statement")
        assert "No budgets" in page.inner_text("#budgets")

        budgets = [f"p{number},100,2024-01-01,2024-12-31\n" for number in range(8)]
        office.load(
            rates="resource,price,currency\ngpu,999999999999.99,USD\n",
            budgets="".join(["project,amount,from,to\n", *budgets]),
        )
        go_to(page, MARCH)
        page.reload()
        wait_until_drawn(page)
        assert page.inner_text("#statement-total") == "9,989,999,999,999,900.10"
        lines = rows_of_all_pages(page, "#statement-lines", "#statement-pager")
        assert [line for line, *_ in lines] == [f"Line {number}" for number in range(1, 31)]
        assert page.locator(".budget").count() == 6
        page.click("text=Show all 8")
        wait_until_drawn(page)
        assert page.locator(".budget").count() == 8
