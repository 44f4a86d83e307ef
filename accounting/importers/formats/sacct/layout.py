"""The layout of sacct's text output under one header, and the rows that are read with it."""

from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import final

from msgspec import Struct, structs

from accounting.fileio.problems import Note
from accounting.fileio.table import Header, normal_name, split
from accounting.importers.formats.sacct import columns, regrouping
from accounting.importers.formats.sacct.columns import Cells

ERROR_PREFIXES = ("sacct: error:", "sacct: fatal:")  # Of lines in which sacct reports its own.

_SPREADSHEET_DELIMITERS = (",", ";", "\t")
_WARNINGS_IF_ABSENT = {
    "user": "There is no User column, so every job's user is unknown.",
    "submit": "There is no Submit column, so waits are unknown.",
    "allocated": "There is no AllocTRES column, so GPUs count only from AllocGRES or ReqTRES, and "
    "memory only from ReqTRES or from ReqMem, which may need NNodes.",
}


@final
class SacctRow(Struct, frozen=True, gc=False):
    """A job or a step, as text."""

    line: int
    text: str
    cells: Cells
    has_usage: bool  # Whether any of its columns gives measured use.

    @property
    def is_step(self) -> bool:
        """Whether its id is like `7.batch`. A range that was cut short has points too."""
        return "." in self.cells.id and "[" not in self.cells.id

    def without(self, fields: Iterable[str]) -> "SacctRow":
        """The row, less some cells that cannot be told. It counts, as no hours depend on those."""
        return structs.replace(self, cells=structs.replace(self.cells, **dict.fromkeys(fields, "")))


def error_note(line: str) -> Note:
    """The warning for a line in which sacct reports an error."""
    return Note(f"The export may lack jobs, since it says: {line.strip()[:200]}")


class Layout:
    """The columns that a header names, and how a line divides into them.

    A line splits at each delimiter into *pieces*. Its *values* are one for each column.
    """

    def __init__(self, header: Header) -> None:
        self.delimiter = header.delimiter
        self.names = [normal_name(name) for name in header.names]
        self.width = len(self.names)
        self.may_be_ambiguous = regrouping.may_be_ambiguous(self.names)
        self._positions = columns.field_positions(self.names)
        self._has_usage = not columns.USAGE_FIELDS.isdisjoint(self._positions)
        # A field with no column reads the empty value that `row` puts after the last.
        self._pick_cells = itemgetter(
            *(self._positions.get(field, self.width) for field in Cells.__struct_fields__)
        )
        # `sacct --parsable` ends every line in the delimiter, which adds a column with no name.
        self._has_closing_delimiter = self.names[-1] == ""
        self._named_width = self.width - 1 if self._has_closing_delimiter else self.width
        self.ends_in_text = regrouping.is_free_text(self.names[self._named_width - 1])
        # Empty pieces past the last column are a spreadsheet's, unless they can be a name's bars.
        self._may_be_padded = not (self.ends_in_text and self.delimiter == "|" and header.line)

    def notes(self) -> Iterator[Note]:
        """Warnings of the columns that are absent, and a list of those that are read."""
        for field, warning in _WARNINGS_IF_ABSENT.items():
            if field not in self._positions:
                yield Note(warning)
        if "jobid" not in self.names:
            yield Note("There is no JobID column, so array tasks get other ids than with one.")
        used = ", ".join(self.names[position] for position in sorted(self._positions.values()))
        yield Note(f"Columns read: {used}.", warning=False)

    def row(self, line: int, text: str, values: list[str]) -> SacctRow:
        """The row with these values. It takes the list over, to save a copy for each row."""
        values.append("")
        return SacctRow(line, text, Cells(*self._pick_cells(values)), self._has_usage)

    def values_from(self, pieces: list[str]) -> list[str] | None:
        """One value for each column, or `None` if the pieces make no row."""
        if len(pieces) == self.width:
            return pieces
        if len(pieces) > self.width:
            return next(iter(self._readings(pieces)), None)
        if len(pieces) == self._named_width:
            return [*pieces, ""]  # It lacks only the closing delimiter.
        return None

    def values_in(self, text: str) -> list[str] | None:
        """One value for each column, or `None` if the text is no row."""
        return self.values_from(split(text, self.delimiter))

    def ambiguous_fields(self, text: str) -> list[str]:
        """The fields of `Cells` on which the readings of this row differ."""
        pieces = split(text, self.delimiter)
        if len(pieces) <= self.width:
            return []
        readings = self._readings(pieces)
        return [
            field
            for field, position in self._positions.items()
            if len({reading[position] for reading in readings}) > 1
        ]

    def _readings(self, pieces: list[str]) -> list[list[str]]:
        """The ways to read a row that has more pieces than there are columns."""
        without_padding = []
        if self._may_be_padded and not any(pieces[self._named_width :]):
            without_padding = [pieces[: self.width]]
            # Otherwise an empty last cell may have been pushed out by a delimiter in a name.
            is_likely = self.delimiter in _SPREADSHEET_DELIMITERS or self.ends_in_text
            if is_likely and regrouping.all_fit(pieces, self.names):
                return without_padding
        return regrouping.readings(pieces, self.names, self.delimiter) or without_padding
