"""Tables of text whose columns line up, as plain lines or as Markdown.

Cells are padded by the width that a terminal gives them, so that wide characters (CJK, emoji) and
combining marks keep the columns straight. A heading that begins with ">" has its column aligned to
the right, and the ">" is not shown.

Nothing is escaped here. The caller first makes each cell harmless for the place where it is shown.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

_RIGHT_ALIGNED = ">"
_MIN_MARKDOWN_WIDTH = 3  # The rule under a heading has at least this many characters.
_MAX_MARKDOWN_WIDTH = 60  # A longer cell sticks out, and does not widen every other row.


class _ColumnLayout(NamedTuple):
    """A column's heading, and how its cells are laid out."""

    title: str
    width: int
    is_right_aligned: bool

    def padded(self, cell: str) -> str:
        padding = " " * (self.width - display_width(cell))
        return padding + cell if self.is_right_aligned else cell + padding

    def markdown_rule(self) -> str:
        """What stands under the heading. A colon at its end aligns the column to the right."""
        if self.is_right_aligned:
            return "-" * (self.width - 1) + ":"
        return "-" * self.width


def display_width(text: str) -> int:
    """How many cells of a terminal a line of text takes up."""
    if text.isascii():
        return len(text)
    # Loading its tables takes tens of milliseconds, which most commands never need to spend.
    from wcwidth import wcswidth

    width: int = wcswidth(text)
    return width if width >= 0 else len(text)  # Text with a control character has no known width.


def plain_lines(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """A table for a terminal: the headings, then the rows, with two spaces between columns."""
    body = list(rows)
    columns = _measure(headings, body)
    titles = [column.title for column in columns]
    return ["  ".join(_padded(row, columns)).rstrip() for row in (titles, *body)]


def markdown_lines(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """A Markdown table that also reads well unrendered."""
    body = list(rows)
    columns = [
        column._replace(width=min(max(column.width, _MIN_MARKDOWN_WIDTH), _MAX_MARKDOWN_WIDTH))
        for column in _measure(headings, body)
    ]
    titles = [column.title for column in columns]
    rules = [column.markdown_rule() for column in columns]
    return [f"| {' | '.join(_padded(row, columns))} |" for row in (titles, rules, *body)]


def _measure(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[_ColumnLayout]:
    """The columns, each as wide as its widest cell or its heading."""
    columns = []
    for heading, *cells in zip(headings, *rows, strict=True):
        title = heading.removeprefix(_RIGHT_ALIGNED)
        width = max(display_width(text) for text in (title, *cells))
        columns.append(_ColumnLayout(title, width, heading.startswith(_RIGHT_ALIGNED)))
    return columns


def _padded(row: Sequence[str], columns: Sequence[_ColumnLayout]) -> list[str]:
    return [column.padded(cell) for column, cell in zip(columns, row, strict=True)]
