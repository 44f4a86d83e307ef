"""`accounting billing statement` as a table, as CSV and as JSON."""

import json
from decimal import Decimal
from functools import partial

import pandas
import pytest

from support.university import close_march_and_april, csv_rows, university

FORMATS = ["table", "csv", "json", "html", "focus"]


@pytest.fixture
def office(books, tmp_path):
    return university(books, tmp_path)


@pytest.fixture
def statement(cli, books):
    return partial(cli, "billing", "statement", "--db", books.url)


def squeezed(text):
    """The lines of a table, with single spaces between their cells."""
    return [" ".join(line.split()) for line in text.splitlines()]


def test_the_table_has_numbered_lines_reasons_and_subtotals(office, statement):
    close_march_and_april(office)
    assert squeezed(statement("2024-04").output) == [
        "Statement S-2024-04-000 for 2024-04: All units",
        "Closed by finance at 2024-05-02 00:00 UTC.",
        "",
        "LINE UNIT, PROJECT USER SOURCE POOL RESOURCE HOURS PRICE USD NOTE",
        "Science S-2024-04-001",
        "1 (no project) -12.50 Adjustment for 2024-04: a grant for teaching",
        "Subtotal (no project) -12.50",
        "Biology S-2024-04-002",
        "2 bio bo prod main cpu 2.500 0.04 0.10 Correction for 2024-03",
        "3 bio bo prod main gpu 0.833 1.00 0.84 Correction for 2024-03",
        "Subtotal bio 0.94",
        "Total Biology 0.94",
        "Physics S-2024-04-003",
        "4 astro ada prod main cpu -25.000 0.04 -1.00 Refund for 2024-03: the disk was full",
        "Subtotal astro -1.00",
        "5 phys ada prod main cpu 48.000 0.04 1.92",
        "6 phys ada prod main gpu:a100 24.000 2.50 60.00",
        "Subtotal phys 61.92",
        "Total Physics 60.92",
        "Total Science 49.36",
        "Total 49.36",
    ]
    assert squeezed(statement("2024-03").output)[-5:] == [
        "Total Science 43.61",
        "In no unit",
        "8 (no project) ed prod main cpu 50.000 0.04 2.00",
        "Subtotal (no project) 2.00",
        "Total 48.61",
    ]


def test_the_amounts_of_the_csv_add_up_once_and_subtotals_stand_apart(office, statement, tmp_path):
    close_march_and_april(office)
    path = tmp_path / "april.csv"
    assert "49.36 USD" in statement("2024-04", "--out", path).output

    table = pandas.read_csv(path)
    assert table["amount"].sum() == pytest.approx(49.36)
    assert table["amount_minor"].sum() == 4936
    printed = statement("2024-04", "--format", "csv")
    assert (printed.output.encode(), printed.messages) == (path.read_bytes(), "")
    rows = csv_rows(printed.output)
    assert [(row["line"], row["amount"]) for row in rows if row["line"] or row["amount"]] == [
        *[("1", "-12.50"), ("2", "0.10"), ("3", "0.84")],
        *[("4", "-1.00"), ("5", "1.92"), ("6", "60.00")],
    ]
    subtotals = [
        (row["kind"], row["statement"], row["project"], row["subtotal"])
        for row in rows
        if row["subtotal"]
    ]
    assert subtotals == [
        ("project_total", "S-2024-04-001", "", "-12.50"),
        ("project_total", "S-2024-04-002", "bio", "0.94"),
        ("unit_total", "S-2024-04-002", "", "0.94"),
        ("project_total", "S-2024-04-003", "astro", "-1.00"),
        ("project_total", "S-2024-04-003", "phys", "61.92"),
        ("unit_total", "S-2024-04-003", "", "60.92"),
        ("unit_total", "S-2024-04-001", "", "49.36"),
        ("total", "S-2024-04-000", "", "49.36"),
    ]


def test_json_has_the_tree_and_no_float(office, statement):
    close_march_and_april(office)
    output = statement("2024-04", "--unit", "Science", "--format", "json").output
    science = json.loads(output, parse_float=pytest.fail)

    assert (science["number"], science["total"], science["total_minor"]) == (
        "S-2024-04-001",
        "49.36",
        4936,
    )
    assert (science["own_total_minor"], science["close"]["actor"]) == (-1250, "finance")
    _biology, physics = science["units"]
    assert physics["projects"] == [
        {"project": "astro", "total": "-1.00", "total_minor": -100},
        {"project": "phys", "total": "61.92", "total_minor": 6192},
    ]
    refund = {"line": 4, "usage_month": "2024-03", "amount": "-1.00", "amount_minor": -100}
    assert refund.items() <= physics["charges"][0].items()


def test_every_format_marks_a_draft_and_gives_its_notes(office, statement):
    marks = {
        "table": "DRAFT statement",
        "csv": ",draft,",
        "json": '"is_draft": true',
        "html": "Draft statement",
        "focus": ",draft,",
    }
    for format, mark in marks.items():
        result = statement("2024-03", "--format", format)
        assert mark in result.output
        assert "S-2024" not in result.output
        assert "not rolled up" in result.output + result.messages

    office.close("2024-03")
    for format, mark in marks.items():
        result = statement("2024-03", "--format", format)
        assert mark not in result.output
        assert "S-2024-03-004" in result.output


def test_every_format_says_who_forced_a_close_and_why(office, statement):
    office.billing.close("2024-03", force="the auditors cannot wait", actor="grace")
    for format in FORMATS:
        result = statement("2024-03", "--unit", "Arts", "--format", format)
        told = result.messages if format == "focus" else result.output
        assert "the auditors cannot wait" in told
        assert "grace" in told
        assert "2024-04-02" in told
    assert "Forced past: " in statement("2024-03").output


def test_an_empty_statement_says_so_in_every_format(office, statement):
    office.close("2024-03")
    results = {
        format: statement("2024-03", "--unit", "Music", "--format", format) for format in FORMATS
    }

    assert {result.status for result in results.values()} == {0}
    for told in (results["table"].output, results["html"].output, results["focus"].messages):
        assert "Music has no charges for 2024-03." in told
    assert [row["subtotal"] for row in csv_rows(results["csv"].output)] == ["0.00"]
    assert csv_rows(results["focus"].output) == []
    assert json.loads(results["json"].output)["total_minor"] == 0


@pytest.mark.parametrize(
    ("currency", "price", "amount", "minor"),
    [
        ("JPY", "150.5", "452", 452),
        ("KWD", "0.4115", "1.235", 1235),
        # More digits than a float has.
        ("USD", "33333333333333.33", "99,999,999,999,999.99", 9_999_999_999_999_999),
    ],
)
def test_money_is_exact_in_every_format(books, tmp_path, statement, currency, price, amount, minor):
    rates = f"resource,price,currency\ngpu,0,{currency}\ncpu,0,\nreel,{price},\n"
    office = university(books, tmp_path, rates=rates)
    office.job("cut", hours=3, project="film", resources={"reel": 1})
    office.close("2024-03")
    output = {
        format: statement("2024-03", "--unit", "Arts", "--format", format).output
        for format in FORMATS
    }

    plain = amount.replace(",", "")
    assert squeezed(output["table"])[-1] == f"Total {amount}"
    assert f"{amount} {currency}" in output["html"]
    assert plain in [row["amount"] for row in csv_rows(output["csv"])]
    assert plain in [row["BilledCost"] for row in csv_rows(output["focus"])]
    document = json.loads(output["json"])
    assert (document["total"], document["total_minor"]) == (plain, minor)


def test_users_text_stays_text_in_a_terminal_and_a_spreadsheet(office, statement):
    office.job("odd", username="=1+1", project="red\x1b[31m")
    office.billing.adjust("-1", unit="Arts", reason="-2+3")
    office.close("2024-03", actor="a\x1b[2Jb")

    for format in ("table", "csv", "json", "focus"):
        assert "\x1b" not in statement("2024-03", "--format", format).output
    rows = csv_rows(statement("2024-03", "--format", "csv").output)
    assert "'=1+1" in [row["username"] for row in rows]
    (adjustment,) = [row for row in rows if row["kind"] == "adjustment"]
    assert (adjustment["reason"], Decimal(adjustment["amount"])) == ("'-2+3", -1)


def test_the_name_of_the_output_chooses_the_format(office, statement, tmp_path):
    office.close("2024-03")
    for name, format in {"a.txt": "table", "a.CSV": "csv", "a.json": "json"}.items():
        assert statement("2024-03", "--out", tmp_path / name).status == 0
        printed = statement("2024-03", "--format", format).output
        assert (tmp_path / name).read_bytes() == printed.encode()


def test_a_wrong_request_is_refused_in_one_line_and_writes_nothing(office, statement, tmp_path):
    office.close("2024-03")
    out = tmp_path / "out"
    out.mkdir()
    refusals = {
        "has not begun": ["2199-01", "--out", out / "a.csv"],
        "The nearest are 'Arts'": ["2024-03", "--unit", "arts", "--out", f"{out}/new/"],
        "is not one of the formats": ["2024-03", "--out", out / "a.xlsx"],
        "End the name in .html": ["2024-03", "--format", "html", "--out", out / "a.pdf"],
        "is a folder": ["2024-03", "--format", "csv", "--out", out],
        "cannot write": ["2024-03", "--out", out / "missing" / "a.csv"],
        "cannot make the folder": ["2024-03", "--out", f"{tmp_path}/rates.csv/pages/"],
        "--issuer goes with": ["2024-03", "--issuer", "Us"],
        "--issuer must not be empty": ["2024-03", "--format", "focus", "--issuer", " "],
        "--out must not be empty": ["2024-03", "--out", ""],
    }
    for message, arguments in refusals.items():
        result = statement(*arguments)
        assert result.status != 0
        assert (result.output, result.messages.count("\n")) == ("", 1)
        assert message in result.messages
    assert list(out.iterdir()) == []
