"""The printable pages of statements, and the names of their files."""

import re
import unicodedata
from html.parser import HTMLParser

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from accounting.billing.statements.file_names import file_names
from support.university import ORG, close_march_and_april, university

BUDGETS = """\
unit,project,user,amount,hours,resource,from,to
Physics,,,100,,,2024-01-01,2024-12-31
,phys,,,10,gpu,2024-03-01,2024-03-31
Physics,,,777,,,2024-04-01,2024-04-30
Science,,,5000,,,2024-01-01,2024-12-31
Music,,,300,,,2024-01-01,2024-12-31
,,ed,20,,,2024-01-01,2024-12-31
"""


class Parsed(HTMLParser):
    """A page's tags, the rows of its tables, and all the text of its body."""

    def __init__(self, page):
        super().__init__()
        self.tags, self.rows, self.text = set(), [], ""
        self._in_cell = False
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "body":
            self.text = ""
        elif tag == "tr":
            self.rows.append([])
        elif tag == "td":
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self.text += " "
        if tag == "td":
            self._in_cell = False

    def handle_data(self, text):
        self.text += text
        if self._in_cell:
            self.rows[-1][-1] += text


@pytest.fixture
def office(books, tmp_path):
    return university(books, tmp_path, budgets=BUDGETS)


def test_a_units_page_has_its_managers_lines_and_budgets_as_of_the_months_end(office):
    office.close("2024-03", actor="finance")
    page = Parsed(office.billing.statement_page("2024-03", unit="Physics", issuer="HPC").html)

    for fact in ("HPC", "S-2024-03-004", "42.28 USD", "marie", "lise", "by finance"):
        assert fact in page.text
    assert [row for row in page.rows if row] == [
        # April's part of J1, and April's budget, are left out.
        ["Physics", "2024-01-01 to 2024-12-31", "USD", "100.00", "42.28", "57.72"],
        ["Project phys", "2024-03-01 to 2024-03-31", "gpu hours", "10.000", "16.000", "-6.000"],
        ["5", "astro", "ada", "prod, main", "cpu", "25.000", "0.04", "1.00"],
        ["Subtotal astro", "1.00"],
        ["6", "phys", "ada", "prod, main", "cpu", "32.000", "0.04", "1.28"],
        ["7", "phys", "ada", "prod, main", "gpu:a100", "16.000", "2.50", "40.00"],
        ["Subtotal phys", "41.28"],
        ["Total", "42.28"],
    ]


def test_a_page_sums_up_its_units_and_says_what_each_change_is_for(office):
    close_march_and_april(office)
    page = Parsed(office.billing.statement_page("2024-04", unit="Science").html)

    assert page.rows[1:4] == [
        ["Science", "S-2024-04-001", "-12.50", "49.36"],
        ["Biology", "S-2024-04-002", "0.94", "0.94"],
        ["Physics", "S-2024-04-003", "60.92", "60.92"],
    ]
    assert "Correction for 2024-03" in page.text
    assert "Refund for 2024-03: the disk was full" in page.text
    assert "Adjustment for 2024-04: a grant for teaching" in page.text


def test_a_folder_gets_a_page_for_each_unit_that_shows_nothing_of_the_others(office, cli, tmp_path):
    office.close("2024-03")
    folder = tmp_path / "new" / "pages"
    command = ["billing", "statement", "2024-03", "--db", office.books.url, "--format", "html"]
    assert "Wrote 6 pages" in cli(*command, "--out", folder).output

    private_words = {
        "Arts": {"film", "di"},
        "Music": {"Music", "300.00"},
        "Science": {"sci", "cy", "dean", "5,000.00"},
        "Biology": {"Biology", "bio", "bo", "rosalind"},
        "Physics": {"Physics", "phys", "astro", "ada", "marie", "lise"},
        None: {"ed", "48.61"},
    }
    under = {"Arts": {"Music"}, "Science": {"Biology", "Physics"}}
    assert {path.name for path in folder.iterdir()} == {
        "2024-03.html",
        *(f"2024-03-{unit}.html" for unit in private_words if unit),
    }
    for unit in filter(None, private_words):
        page = (folder / f"2024-03-{unit}.html").read_text()
        assert page == office.billing.statement_page("2024-03", unit=unit).html
        words = set(re.findall(r"\w+(?:[.,]\d+)*", Parsed(page).text))
        assert private_words[unit] <= words
        for other in private_words.keys() - {unit} - under.get(unit, set()):
            assert not private_words[other] & words

    whole = Parsed((folder / "2024-03.html").read_text())
    assert ["User ed", "2024-01-01 to 2024-12-31", "USD", "20.00", "2.00", "18.00"] in whole.rows
    files = office.billing.statement_page("2024-03", unit="Arts").save_all(tmp_path / "arts")
    assert {unit: path.name for unit, path in files.items()} == {
        "Arts": "2024-03-Arts.html",
        "Music": "2024-03-Music.html",
    }


def test_a_unit_that_moved_has_one_file_and_each_parent_sees_only_its_part(books, tmp_path):
    office = university(books, tmp_path, org=ORG + "Physics,Arts,,,2024-03-20\n")
    office.close("2024-03")
    files = office.billing.statement_page("2024-03").save_all(tmp_path / "pages")
    pages = {unit: Parsed(path.read_text()) for unit, path in files.items()}

    assert pages["Physics"].rows[-1] == ["Total", "42.28"]
    assert ["Total Physics (part)", "1.00"] in pages["Science"].rows
    assert "Arts" not in pages["Science"].text
    assert "Science" not in pages["Arts"].text


def test_users_text_stays_text_on_a_page(books, tmp_path):
    markup = "<b>$title &amp;"
    office = university(books, tmp_path, org=f"unit,project,manager\n{markup},{markup},{markup}\n")
    names = dict.fromkeys(("project", "username", "resource_pool"), markup)
    office.job("odd", **names)
    office.job("mirrored", username="ab\u202ecd")
    office.billing.adjust(1, unit=markup, reason=markup)
    office.billing.close("2024-03", force=markup, actor=markup)

    for unit in (None, markup):
        page = Parsed(office.billing.statement_page("2024-03", unit=unit, issuer=markup).html)
        assert markup in page.text
        assert "\u202e" not in page.text
        assert not page.tags & {"b", "script", "link", "img"}


@given(st.sets(st.text(min_size=1, max_size=255) | st.text("aAß sSé\u0301._-", min_size=1)))
@example({"Physics", "physics", "R&D", "R D", "..", "\\", "é", "e\u0301", "𐐀" * 255, "𐐀" * 254})
def test_file_names_are_plain_short_and_distinct_on_any_file_system(units):
    names = list(file_names("2024-03", units).values())

    folded = {unicodedata.normalize("NFD", name).casefold() for name in names}
    assert len(folded) == len(units) + 1
    for name in names:
        assert re.fullmatch(r"2024-03[^\s/\\:*?\"<>|.\x00-\x1f]*\.html", name)
        assert len(name.encode()) <= 200


def test_a_browser_shows_a_draft_offline_within_the_width_of_a_sheet(
    sqlite_books, tmp_path, chromium
):
    office = university(sqlite_books, tmp_path, budgets=BUDGETS)
    office.job("long", username="x" * 200, project="y" * 200)
    path = tmp_path / "page.html"
    office.billing.statement_page("2024-03").save(path)
    assert path.stat().st_size < 20_000

    a4_between_margins = {"width": 672, "height": 980}
    with chromium.new_context(offline=True, viewport=a4_between_margins) as context:
        page, requests = context.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.emulate_media(media="print")
        assert page.get_by_text("DRAFT: 2024-03 is not closed").is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= a4_between_margins["width"]
        assert requests == [path.as_uri()]
