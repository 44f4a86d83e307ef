"""The rows of sacct's parsable output, in which a delimiter separates the columns.

sacct escapes nothing, so a job's name may hold the delimiter or a line break. Exports that were
joined repeat their header, perhaps with other columns.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct

from accounting.fileio.problems import Note, Rejected
from accounting.fileio.table import Header, as_header, split
from accounting.importers.formats.sacct import regrouping
from accounting.importers.formats.sacct.columns import OBSERVED_FIELDS, best_column, header_score
from accounting.importers.formats.sacct.layout import ERROR_PREFIXES, Layout, SacctRow, error_note
from accounting.importers.items import Item, Skipped

_MAX_LINES_OF_A_ROW = 20
_JOB_ID = re.compile(r"\d+(?:[_+.]\S+)?")
_HEADER_HINT = re.compile("jobid", re.IGNORECASE)
_FIELDS_NOT_BILLED_BY = OBSERVED_FIELDS | {"name", "reason", "nodes", "qos"}

_COMMENTED_OUT = Skipped("rows that are commented out")
_CONTINUED = Note("Lines that were taken to continue a job's name or comment: {}.")
_UNSURE_NAME = Note("Rows whose text holds the delimiter, so that their name may be wrong: {}.")
_UNSURE_QOS = Note(
    "Rows whose text holds the delimiter, so that their QOS cannot be told, and they get no label "
    "qos: {}."
)
_UNSURE_OBSERVATIONS = Note(
    "Rows whose text holds the delimiter, so that a measurement or Eligible cannot be told, and is "
    "left out: {}."
)


class _OpenRow(Struct, frozen=True, gc=False):
    """A row that is held back, since the next line may be part of it."""

    line: int
    text: str
    values: list[str] | None  # `None` if its text so far does not fill the columns.


def rows(lines: Iterable[str], header: Header) -> Iterator[SacctRow | Item]:
    """Yield the rows below the header, and notes, skips and rejections for the other lines."""
    layout = Layout(header)
    yield from layout.notes()
    for line in islice(lines, header.line):
        if line.startswith(ERROR_PREFIXES):
            yield error_note(line)

    open_row: _OpenRow | None = None
    for number, line in islice(enumerate(lines, 1), header.line, None):
        pieces = split(line, layout.delimiter)
        values: list[str] | None = pieces
        # Nearly every line has a piece for each column and begins with a digit: it is a row.
        if len(pieces) != layout.width or not line[0].isdigit():
            if not any(map(str.strip, pieces)):
                continue
            if line.startswith(ERROR_PREFIXES):
                yield error_note(line)
                continue
            if new_header := _header_in(number, line):
                if open_row is not None:
                    yield from _closed(open_row, layout)
                layout, open_row = Layout(new_header), None
                continue
            if _is_comment(line, pieces, open_row, layout):
                if len(pieces) >= layout.width:
                    yield _COMMENTED_OUT
                continue
            values = layout.values_from(pieces)

        if open_row is not None:
            if longer_row := _continued(open_row, line, values, layout):
                open_row = longer_row
                yield _CONTINUED
                continue
            yield from _closed(open_row, layout)
        open_row = _OpenRow(number, line, values)
    if open_row is not None:
        yield from _closed(open_row, layout)


def _header_in(number: int, line: str) -> Header | None:
    if not _HEADER_HINT.search(line):
        return None
    return as_header(number, line, header_score)


def _is_comment(line: str, pieces: list[str], open_row: _OpenRow | None, layout: Layout) -> bool:
    """Whether the line is a comment. A job's name may begin with `#` too."""
    if not line.startswith("#"):
        return False
    if len(pieces) * 2 > layout.width and regrouping.fits(layout.names[0], pieces[0]):
        return False
    if open_row is not None and open_row.values is None:
        # It may yet complete a row whose name holds a line break.
        return layout.values_in(open_row.text + line) is None
    return True


def _continued(
    open_row: _OpenRow, line: str, values: list[str] | None, layout: Layout
) -> _OpenRow | None:
    """The open row with the line added, or `None` if the line begins another row.

    `values` are those that the line has if it is read on its own.
    """
    is_complete = open_row.values is not None
    if values is not None and (is_complete or regrouping.all_fit(values, layout.names)):
        return None
    if open_row.text.count("\n") >= _MAX_LINES_OF_A_ROW:
        return None

    text = open_row.text + line
    joined_values = layout.values_in(text)
    if is_complete:
        continues = joined_values is not None and _may_continue_last_column(line, layout)
    else:
        continues = joined_values is not None or layout.delimiter not in line
    return _OpenRow(open_row.line, text, joined_values) if continues else None


def _may_continue_last_column(line: str, layout: Layout) -> bool:
    """Whether the line looks like more free text, and not like a row that was cut short."""
    if not layout.ends_in_text or line.count(layout.delimiter) >= 3:
        return False
    return not _JOB_ID.fullmatch(line.partition(layout.delimiter)[0])


def _closed(open_row: _OpenRow, layout: Layout) -> list[SacctRow | Item]:
    """The finished row, or its rejection.

    It is rejected if it does not fill the columns, or if delimiters in its text leave it open whose
    job it is or what that held.
    """
    if open_row.values is None:
        found = len(split(open_row.text, layout.delimiter))
        reason = f"it has {found} fields, and there are {layout.width} columns"
        return [Rejected(open_row.line, reason, open_row.text)]
    row = layout.row(open_row.line, open_row.text, open_row.values)
    if not layout.may_be_ambiguous:
        return [row]
    ambiguous = layout.ambiguous_fields(row.text)
    if not ambiguous:
        return [row]

    notes: list[Item] = []
    # A summary in AdminComment has a checksum, so a wrong reading of that gives no figures.
    if unsure := OBSERVED_FIELDS.intersection(ambiguous) - {"admin_comment"}:
        row = row.without(unsure)
        notes.append(_UNSURE_OBSERVATIONS)
    if row.is_step:
        return [row, *notes]

    billed_by = [best_column(field) for field in ambiguous if field not in _FIELDS_NOT_BILLED_BY]
    if billed_by:
        reason = (
            f"its text holds the delimiter, so that {' and '.join(billed_by)} can be read in two "
            "ways. Export with JobName last and no other free text, or with another --delimiter"
        )
        return [Rejected(row.line, reason, row.text)]
    if "qos" in ambiguous:
        row = row.without(["qos"])
        notes.append(_UNSURE_QOS)
    return [row, _UNSURE_NAME, *notes]
