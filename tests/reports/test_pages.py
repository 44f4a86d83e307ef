"""The report, and what all pages share, used in a real browser with no network."""

import json
import os
from itertools import product

import nbformat
import pytest
from nbclient import NotebookClient

from accounting import LedgerError
from accounting.fileio.table_output import from_csv_cell
from accounting.reports import page as pages
from accounting.reports.data import pivot, tree
from support.books import ROOT, hold
from support.page_tables import downloaded, table_rows
from support.pivot_page import breakdown, cards, choose
from support.policies import record_university

NAMES = [
    "</script><script>alert(1)</script>",
    '"quoted", <b>%{x}</b>',
    "=cmd()",
    "שלום\u202e",
    "<!--<script>",
    "__proto__",
]


def test_the_page_groups_by_unit_and_its_filter_takes_in_all_under_one(
    sqlite_books, view, tmp_path
):
    record_university(sqlite_books, tmp_path)
    page = view(sqlite_books.ledger.report())
    choose(page, measure="slots", group="unit:1", stack="")
    assert breakdown(page) == [("Arts", 16), ("Science", 15), ("(none)", 0.5), ("Total", 31.5)]
    choose(page, group="unit", filter_unit="Science")
    assert breakdown(page) == [("Science/Biology", 12), ("Science/Physics", 3), ("Total", 15)]
    rows = downloaded(page, "#download-all")
    of_optics = {(row["day"], row["unit"]) for row in rows if row["project"] == "optics"}
    assert of_optics == {("2024-03-01", "Science/Physics"), ("2024-03-02", "Science/Biology")}


def test_filtering_regrouping_assuming_and_downloading_give_the_numbers_of_sql(cluster, view):
    page = view(cluster.ledger.report())

    def hours(by, where):
        sums = f"SELECT {by}, sum(seconds) / 3600 FROM usage_daily WHERE {where} GROUP BY {by}"
        return sorted(cluster.sql(sums))

    choose(page, measure="slots", group="user", stack="")
    assert breakdown(page)[:-1] == hours("username", "resource = 'slots'")

    choose(page, measure="cpu", group="day", stack="user", filter_pool="gpu")
    shown = sorted(
        (row["day"], row["user"], float(row["cpu_hours"]))
        for row in downloaded(page, "#download-view")
    )
    assert shown == hours("date, username", "resource = 'cpu' AND resource_pool = 'gpu'")
    table = breakdown(page)
    second = [("2024-03-02", 46), ("ada", 30), ("bo", 16)]
    assert table == [("2024-03-01", 32), ("ada", 32), *second, ("Total", 78)]
    page.locator("#breakdown").get_by_role("button", name="2024-03-01").press("Enter")
    assert breakdown(page)[1:4] == second
    assert page.evaluate("document.getElementById('pivot-chart').data.map(trace => trace.y)") == [
        [32, 30],
        [0, 16],
    ]

    choose(page, group="user", stack="", filter_pool="all")
    page.fill("#assume-cpu", "8")
    assert [
        (name, float(recorded), float(assumed))
        for name, recorded, _share, assumed in table_rows(page, "#breakdown")
    ] == [
        ("ada", 62, 0),
        ("bo", 16, 24),
        ("Total", 78, 24),
    ]
    assert "78+ 24 assumed" in page.text_content("#headlines")
    everything = downloaded(page, "#download-all")
    totals = [
        sum(float(row[name]) for row in everything)
        for name in ("allocations", "cpu_hours", "assumed_cpu_hours")
    ]
    assert totals == [cluster.one("SELECT count(*) FROM allocations"), 78, 24]


def test_the_tree_collapses_identical_leaves_and_works_by_keyboard(cluster, view):
    page = view(cluster.ledger.report(project="vision"))
    page.get_by_role("button", name="main").focus()
    page.keyboard.press("Enter")
    found = [
        (label.partition("user ada")[0], float(count), float(slot_hours), float(core_hours))
        for label, count, slot_hours, core_hours, *_ in table_rows(page, "#tree")
    ]
    assert sorted(found) == [
        ("Total", 32, 61, 62),
        ("main", 32, 61, 62),
        ("main.1", 1, 0.5, 1),
        ("main.2", 1, 0.5, 1),
        ("shard\N{MULTIPLICATION SIGN}30", 30, 60, 60),
        ("vision", 32, 61, 62),
    ]
    assert page.evaluate("document.activeElement.ariaExpanded") == "true"


def test_the_other_charts_add_up(cluster, view):
    page = view(
        cluster.ledger.report(resource_pool="gpu"),
        color_scheme="dark",
        viewport={"width": 375, "height": 700},
    )
    data = json.loads(page.text_content("#data"))
    edges = data["series"]["edges"]

    def hours(means, edges=edges):
        return sum(
            mean * (b - a) / 3.6e6 for mean, a, b in zip(means, edges, edges[1:], strict=False)
        )

    series = [hours(data["series"][kind][0]) for kind in ("used", "pending", "capacity")]
    assert series == pytest.approx([65, 30 + 1 / 3 + 15, 10 * 47], rel=1e-4)
    assert hours(data["heat"]["rows"][0], data["heat"]["edges"]) == pytest.approx(61, rel=1e-3)
    assert list(map(sum, data["lengths"]["counts"])) == [33, 32, 32]
    assert page.locator("#now-section .chip").all_text_contents() == [
        "cy 0 running, 5 pending",
        "bo 1 running, 0 pending",
    ]
    assert page.evaluate(
        "[document.documentElement.scrollWidth, document.documentElement.dataset.theme]"
    ) == [375, "dark"]


def test_a_report_of_past_days_shows_the_queue_as_they_left_it(cluster, view):
    page = view(cluster.ledger.report(to_day="2024-03-01"))
    assert page.text_content("#now-note") == "At 2024-03-01 23:59:59."
    assert page.locator("#now-section .chip").all_text_contents() == ["ada 30 running, 0 pending"]


def test_folded_detail_is_announced_and_totals_stay_exact(cluster, view, monkeypatch):
    monkeypatch.setattr(pivot, "_MAX_BYTES", 66)
    monkeypatch.setattr(tree, "_MAX_BYTES", 300)
    page = view(cluster.ledger.report())
    choose(page, group="user", stack="day")
    assert "(other)" in page.text_content("#folded")
    assert "(other)" in page.text_content("#tree-note")
    assert breakdown(page)[-1] == ("Total", 71)
    _label, count, slot_hours, *_ = table_rows(page, "#tree")[-1]
    assert (float(count), float(slot_hours)) == (35, 71)


def test_a_filter_on_a_folded_value_shows_no_false_zero(books, view, monkeypatch):
    rec = books.start("2024-03-20 00:00")
    for day, user in product(range(10, 19), range(1, 6)):
        times = (f"2024-03-{day} {hour:02}:00" for hour in (0, 0, user))
        hold(rec, f"{day}.{user}", *times, username=f"u{user}")
    monkeypatch.setattr(pivot, "_MAX_BYTES", 900)
    page = view(books.ledger.report())
    choose(page, group="day", stack="", filter_user="u1")
    assert "may fall short" in page.text_content("#folded")
    assert (page.is_visible("#breakdown"), page.is_enabled("#download-view")) == (False, False)
    assert "rows may be missing" in page.inner_text("#all-rows-note")
    assert not page.is_enabled("#download-all")
    assert cards(page)["Slot-hours"] == ["9"]  # The months still tell this user apart.
    page.fill("#filter-from", "2024-03-11")
    assert cards(page)["Slot-hours"] == ["unknown", "more may be in (other)"]
    page.fill("#filter-from", "")
    choose(page, group="month")
    assert (breakdown(page)[-1], page.is_visible("#folded")) == (("Total", 9), False)


def test_one_label_filters_and_one_key_groups(books, view):
    rec = books.start("12:00")
    for slots, labels in ((1, {"team": "a"}), (2, {"team": "a", "x": "1"}), (4, {"x": "1"})):
        hold(rec, str(slots), "10:00", "10:00", "11:00", slots=slots, labels=labels)
    page = view(books.ledger.report())
    choose(page, group="label:team", stack="")
    assert breakdown(page)[:-1] == [
        ("(none)", 4),
        ("a", 3),
    ]
    choose(page, filter_label="x=1")
    assert [figure for _name, figure in breakdown(page)] == [4, 2, 6]


def test_a_quiet_day_is_a_gap(books, view):
    rec = books.start("2024-03-05 00:00")
    for day in ("2024-03-01", "2024-03-04"):
        hold(rec, day, f"{day} 10:00", f"{day} 10:00", f"{day} 12:00")
    page = view(books.ledger.report())
    choose(page, group="day", stack="")
    assert page.evaluate("document.getElementById('pivot-chart').data[0].y") == [2, 0, 0, 2]


def test_a_page_is_not_saved_under_the_name_of_another_format(books, cli, tmp_path):
    for command, name in (("report", "r.json"), ("timeline", "t.csv")):
        result = cli(command, "--out", tmp_path / name, "--db", books.url)
        assert (result.status, ".html" in result.messages) == (1, True)
        assert not (tmp_path / name).exists()


def test_hostile_names_stay_text(books, view):
    rec = books.start("12:00")
    for name in NAMES:
        hold(
            rec,
            name,
            "10:00",
            "11:00",
            username=name,
            project=name,
            name=name,
            nodes=[name],
            resources={name: 1},
        )
    page = view(books.ledger.report())
    choose(page, group="user", stack="project")
    assert {name for name, *_ in table_rows(page, "#breakdown")[:-1]} == set(NAMES)
    assert '"quoted", <b>%{x}</b>' in page.locator("#pivot-chart .legendtext").all_text_contents()
    for button in ("#download-view", "#download-all"):
        cells = [row["user"] for row in downloaded(page, button)]
        assert ("'=cmd()" in cells, set(map(from_csv_cell, cells))) == (True, set(NAMES))


def test_an_empty_ledger_gives_pages_that_say_so(books, view):
    assert "no records yet" in view(books.ledger.report()).inner_text("main")
    assert "nothing to draw" in view(books.ledger.timeline()).inner_text("main")


def test_an_interrupted_report_leaves_no_file(books, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (folder := tmp_path / "out").mkdir()
    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        books.ledger.report().save(folder / "report.html")
    assert list(folder.iterdir()) == []


def test_without_the_extra_the_message_names_it(books, monkeypatch):
    monkeypatch.setattr(pages, "find_spec", lambda _: None)
    with pytest.raises(LedgerError, match="extra `report`"):
        books.ledger.report()


def test_the_example_notebook_runs_and_its_pages_display(chromium, tmp_path):
    notebook = nbformat.read(ROOT / "docs/example.ipynb", as_version=4)
    NotebookClient(notebook, timeout=120).execute()
    table, *frames = (cell.outputs[0].data["text/html"] for cell in notebook.cells[-3:])
    assert "vision" in table
    with chromium.new_context(offline=True) as context:
        for frame in frames:
            (page := context.new_page()).set_content(frame)
            assert (
                page.frame_locator("iframe")
                .locator(".barlayer .point, .js-fill[d]")
                .first.wait_for(state="attached")
                is None
            )
