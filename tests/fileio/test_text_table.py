"""Columns line up by the width that a terminal gives their characters."""

import pytest

from accounting.fileio.text_table import display_width, markdown_lines, plain_lines

# Each takes up four cells of a terminal.
FOUR_WIDE = {
    "ascii": "anna",
    "cjk": "田中",
    "fullwidth": "\uff21\uff22",
    "emoji": "🚀🚀",
    "emoji by a variation selector": "\u2764\ufe0f\u2764\ufe0f",
    "combining accent": "rene\u0301",
    "thai vowel mark": "ab\u0e01\u0e34c",
    "hangul in parts": "\u1112\u1161\u11ab\u1100\u1173\u11af",
}


def test_a_plain_table_pads_to_the_widest_cell_and_ends_no_line_in_spaces():
    rows = [["ada", "1,200", "late"], ["bernadette", "3", ""]]
    assert plain_lines(["USER", ">N", "NOTE"], rows) == [
        "USER            N  NOTE",
        "ada         1,200  late",
        "bernadette      3",
    ]


def test_a_markdown_table_marks_its_alignment_and_has_rules_of_at_least_three():
    assert markdown_lines(["User", ">N"], iter([["ada", "7"]])) == [
        "| User |   N |",
        "| ---- | --: |",
        "| ada  |   7 |",
    ]


@pytest.mark.parametrize("name", FOUR_WIDE.values(), ids=FOUR_WIDE)
def test_wide_and_combining_characters_keep_the_columns_straight(name):
    assert display_width(name) == 4
    headings, rows = ["OWNER", ">OWNER"], [[name, name]]
    assert plain_lines(headings, rows) == ["OWNER  OWNER", f"{name}    {name}"]
    assert markdown_lines(headings, rows)[-1] == f"| {name}  |  {name} |"


def test_a_wide_cell_widens_its_column():
    assert plain_lines(["A", "B"], [["研究室", "x"]]) == ["A       B", "研究室  x"]


def test_a_very_long_markdown_cell_sticks_out_and_is_kept_whole():
    *_, long, short = markdown_lines(["Reason"], [["x" * 100], ["y"]])
    assert (long, short) == (f"| {'x' * 100} |", f"| {'y':60} |")


def test_a_table_with_no_rows_has_its_headings():
    assert plain_lines(["A", ">B"], []) == ["A  B"]


def test_text_with_a_control_character_still_has_a_width():
    assert display_width("é\x1b") == 2


@pytest.mark.parametrize("lines", [plain_lines, markdown_lines])
def test_a_row_with_the_wrong_number_of_cells_is_refused(lines):
    with pytest.raises(ValueError, match="shorter"):
        lines(["A", "B"], [["only one"]])
