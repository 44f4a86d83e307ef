"""The rows of sacct's default output, in which a line of dashes gives each column's width."""

import re
from collections.abc import Iterable, Iterator

from msgspec import structs

from accounting.fileio.problems import Note, UnreadableError
from accounting.fileio.table import Header
from accounting.importers.formats.sacct.columns import (
    OBSERVED_FIELDS,
    RECOMMENDED_COMMAND,
    best_column,
    header_score,
)
from accounting.importers.formats.sacct.layout import ERROR_PREFIXES, Layout, SacctRow, error_note
from accounting.importers.items import Item

_RULER = re.compile(r"\s*-+( +-+)+\s*")
# No hours depend on their ends.
_FIELDS_THAT_MAY_BE_CUT = OBSERVED_FIELDS | {"state", "nodes", "name", "reason", "qos"}
_CUT_QOS = Note("Jobs whose QOS sacct cut short, and that get no label qos: {}. Export with -P.")


def is_ruler(line: str) -> bool:
    """Whether this is the line of dashes below a header."""
    return _RULER.fullmatch(line) is not None


def rows(lines: Iterable[str]) -> Iterator[SacctRow | Item]:
    """The file's rows, and notes about it.

    The whole file is checked first, since one that has cut values cannot give right totals.
    """
    cut_columns = _cut_columns(lines)
    if cut_columns:
        raise UnreadableError(
            f"sacct cut the values of {', '.join(sorted(cut_columns))} short. "
            f"Export with `{RECOMMENDED_COMMAND}`"
        )
    return _unchecked_rows(lines)


def _cut_columns(lines: Iterable[str]) -> set[str]:
    """The columns in which a job's value was too long. sacct ends such a value in `+`."""
    cut = set()
    for row in _unchecked_rows(lines):
        if type(row) is not SacctRow or "." in row.cells.id:
            continue
        for field, value in structs.asdict(row.cells).items():
            if value.endswith("+") and field not in _FIELDS_THAT_MAY_BE_CUT:
                cut.add(best_column(field))
    return cut


def _unchecked_rows(lines: Iterable[str]) -> Iterator[SacctRow | Item]:
    """Cut each line into cells, where the latest ruler of dashes shows the columns to be.

    Headers are passed over, and sacct's error messages become notes.
    """
    layout: Layout | None = None
    spans: list[slice] = []
    previous_line = ""
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if is_ruler(line):
            spans = [slice(dashes.start(), dashes.end()) for dashes in re.finditer("-+", line)]
            layout = Layout(Header(number, " ", [previous_line[span] for span in spans]))
            yield from layout.notes()
        elif line.startswith(ERROR_PREFIXES):
            yield error_note(line)
        elif layout is not None and not header_score(line.split()):
            encoded = line.encode(errors="replace")  # sacct pads by bytes.
            values = [encoded[span].decode(errors="ignore").strip() for span in spans]
            row = layout.row(number, line, values)
            if row.cells.qos.endswith("+") and not row.is_step:
                row = row.without(["qos"])
                yield _CUT_QOS
            yield row
        previous_line = line
