"""Reads the file `accounting` of Grid Engine and its descendants, with colons or as JSON lines.

`rows` reads a line, and `allocations` turns the row of a run into a statement, with the amounts
that `category` finds. `parallel` then adds to a parallel job what the rows of its tasks have used.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from accounting.importers.formats.gridengine import allocations, rows
from accounting.importers.formats.gridengine.parallel import ParallelJobs
from accounting.importers.items import (
    Context,
    Format,
    ImportOptions,
    Item,
    Rejected,
    SourceInfo,
    Stated,
    UnreadableError,
)

_HEADER_LINE = "# DO NOT MODIFY THIS FILE MANUALLY!"
_ROWS_TO_TRY = 10


def recognises(lines: list[str], options: ImportOptions) -> bool:
    """Whether one of the first lines is a row, or the file has nothing but its header yet."""
    if options.mapping or options.columns:
        return False
    first_rows = list(islice(filter(_is_row, lines), _ROWS_TO_TRY))
    if not first_rows:
        return _HEADER_LINE in map(str.strip, lines)
    for line in first_rows:
        with suppress(ValueError):
            rows.read_row(line)
            return True
    return rows.is_of_reporting_file(first_rows[0])  # So that `read` can say what is wrong.


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    """Yield the items of the file's rows."""
    yield SourceInfo(source=None, as_of=None)  # It names no cluster, and leaves nothing open.
    parallel = ParallelJobs(context)
    for number, line in enumerate(lines, 1):
        if not _is_row(line):
            continue
        if rows.is_of_reporting_file(line):
            raise UnreadableError(
                f"line {number:,} is from Grid Engine's file `reporting`, which has several rows "
                "for one run. Import the file `accounting` beside it"
            )
        context.begin_row(number, line)
        try:
            items = _items_of(rows.read_row(line), number, parallel)
        except ValueError as error:
            yield Rejected(number, str(error), line)
            continue
        yield from items
        if parallel.is_full:
            yield from parallel.add_up_tasks()
    yield from parallel.add_up_tasks()
    yield from parallel.notes()


def _is_row(line: str) -> bool:
    """Whether a line should be a row. As in `qacct`, a single character is none."""
    text = line.strip()
    return len(text) > 1 and not text.startswith("#")


def _items_of(row: rows.Row, line: int, parallel: ParallelJobs) -> list[Item]:
    """The items of one row. Raises `ValueError` to reject it."""
    if row.start is None or row.end is None:
        return allocations.items_without_times(row)
    run = allocations.Run(row.task_id, row.start, row.end)
    if run.end < run.start:
        raise ValueError("it ends before it starts")
    if row.pe_task is not None:
        return parallel.add_task(row, run)
    items: list[Item] = []
    statement = allocations.statement_of(row, run, items)
    items.append(Stated(line, statement))
    if row.is_parallel:
        items.append(parallel.add_run(run))
    return items


FORMAT = Format("sge", recognises, read)
