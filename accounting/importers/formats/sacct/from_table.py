"""Jobs from sacct's text output, parsable or fixed-width."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from accounting.fileio import table
from accounting.fileio.problems import Note, Rejected, UnreadableError, UnreadCells
from accounting.fileio.table import Header, split
from accounting.fileio.time_parser import TimeParser, duration
from accounting.importers.formats.sacct import fixed_width, parsable
from accounting.importers.formats.sacct.bounds import ExportBounds
from accounting.importers.formats.sacct.columns import Cells, header_score
from accounting.importers.formats.sacct.jobs import Job, UsageCells
from accounting.importers.formats.sacct.layout import SacctRow
from accounting.importers.formats.sacct.steps import StepFinder, usage_cells
from accounting.importers.formats.sacct.tres import OlderColumns
from accounting.importers.items import Item, Skipped
from accounting.model.times import HOUR
from accounting.wording import option

_PRINTING_TIME = HOUR // 4  # How much later than another sacct may print a row of one export.

_STEP = Skipped("job steps")
_ONLY_STEPS = Note(
    "Every JobID has a point in it, as that of a step has. If a spreadsheet or pandas saved job 1 "
    "as 1.0, save the column as text."
)


class _OpenJob(NamedTuple):
    """A job that is held back, since more of its steps may follow."""

    job: Job
    row: SacctRow
    steps: list[UsageCells]


def jobs(
    lines: Iterable[str],
    columns: Sequence[str] | None,
    clock: TimeParser,
    as_of: int,
    steps: StepFinder,
    unread: UnreadCells,
) -> Iterator[Job | Item]:
    """Yield the file's jobs, and notes, skips and rejections for everything else in it.

    `columns` are the user's names for the columns of a file that has no header.
    """
    has_steps = has_jobs = False
    open_job: _OpenJob | None = None
    try:
        for row in _rows(lines, columns):
            if not isinstance(row, SacctRow):
                yield row
            elif row.is_step:
                has_steps = True
                if open_job is not None and steps.belongs_to(row, open_job.row):
                    open_job.steps.append(usage_cells(row.cells))
                yield _STEP
            else:
                has_jobs = True
                if open_job is not None:
                    yield steps.with_steps(open_job.job, open_job.steps)
                    open_job = None
                job = _job_or_rejection(row, clock, as_of, unread)
                if row.has_usage and isinstance(job, Job):
                    open_job = _OpenJob(job, row, [])
                else:
                    yield job
    except UnreadableError:
        if open_job is not None:
            yield open_job.job  # It counts, but without its steps, since some may be lost.
        raise
    if open_job is not None:
        yield steps.with_steps(open_job.job, open_job.steps)
    yield from steps.notes()
    if has_steps and not has_jobs:
        yield _ONLY_STEPS


def jobs_for_bounds(
    lines: Iterable[str],
    columns: Sequence[str] | None,
    clock: TimeParser,
    as_of: int,
    bounds: ExportBounds,
    steps: StepFinder,
) -> Iterator[Job]:
    """Yield the jobs that may widen `bounds`, which the caller widens as it goes.

    Most rows lie inside the bounds so far, and for those it is enough to read two cells. This
    pass also shows the rows to `steps`.
    """
    unread = UnreadCells()  # The second pass reports them.
    for row in _rows(lines, columns):
        if not isinstance(row, SacctRow):
            continue
        if row.has_usage:
            steps.survey(row)
            if row.is_step:
                continue
        try:
            earliest_start = clock.readings(row.cells.start, "Start")[0]
            latest_end = clock.readings(row.cells.end, "End")[-1]
            if not (bounds.covers(earliest_start, latest_end) or row.is_step):
                yield _job(row, clock, as_of, unread)
        except ValueError:
            continue


def _job_or_rejection(
    row: SacctRow, clock: TimeParser, as_of: int, unread: UnreadCells
) -> Job | Rejected:
    try:
        return _job(row, clock, as_of, unread)
    except ValueError as error:
        return Rejected(row.line, str(error), row.text)
    except UnreadableError as error:
        raise UnreadableError(f"line {row.line:,}: {error}") from None


def _job(row: SacctRow, clock: TimeParser, as_of: int, unread: UnreadCells) -> Job:
    """Read a row's cells. A local time in the hour that the clocks repeat has two readings."""
    cells = row.cells
    elapsed = duration(cells.elapsed, "Elapsed")
    suspended = duration(cells.suspended, "Suspended")
    length = None if elapsed is None else elapsed + (suspended or 0)

    submits = clock.readings(cells.submit, "Submit")
    starts = clock.readings(cells.start, "Start")
    ends = clock.readings(cells.end, "End")
    if len(starts) > 1 and length is not None and ends == (None,):
        # It is running, so its elapsed time reaches from its start to the export.
        later_start = starts[-1]
        if later_start and later_start + length <= as_of + _PRINTING_TIME:
            starts = (later_start,)
    submit, start, end = clock.in_order([submits, starts, ends], length)

    eligible, is_ineligible = None, False
    if cells.eligible == cells.submit:  # As for most jobs.
        eligible = submit
    elif cells.eligible.strip():
        try:
            eligible = _eligible(cells, clock, submit, start)
            is_ineligible = eligible is None
        except ValueError as error:
            unread.add("Eligible", row.line, str(error))

    state = cells.state.strip()
    if not cells.end and start and length is not None and not _is_holding(state):
        end = start + length
    allocated = cells.allocated.strip()
    # In the order of the fields. As keywords, so many arguments slow the whole import down.
    return Job(
        row.line,
        submit,
        start,
        end,
        elapsed,
        suspended,
        row.text,
        cells.id.strip(),
        cells.cluster.strip() or None,
        cells.user.strip(),
        cells.account.strip(),
        cells.partition.strip(),
        cells.qos.strip(),
        state,
        allocated,
        cells.requested.strip(),
        cells.nodes.strip(),
        cells.name.strip(),
        cells.reason.strip(),
        submits[0],
        None if allocated else _older_columns(cells),
        eligible,
        is_ineligible,
        cells.time_limit.strip(),
        usage_cells(cells) if row.has_usage else None,
        cells.admin_comment.strip(),
    )


def _eligible(cells: Cells, clock: TimeParser, submit: int | None, start: int | None) -> int | None:
    """The time in Eligible. Of two readings, it is the first that is not before the submission."""
    if cells.eligible == cells.start:
        return start
    readings = clock.readings(cells.eligible, "Eligible")
    if (readings[0] or 0) < (submit or 0):
        return readings[-1]
    return readings[0]


def _is_holding(state: str) -> bool:
    return state.upper() in ("RUNNING", "SUSPENDED")


def _older_columns(cells: Cells) -> OlderColumns:
    return OlderColumns(
        cpus=cells.cpus.strip(),
        requested_cpus=cells.requested_cpus.strip(),
        memory=cells.memory.strip(),
        node_count=cells.node_count.strip(),
        gres=cells.gres.strip(),
    )


def _rows(lines: Iterable[str], columns: Sequence[str] | None) -> Iterator[SacctRow | Item]:
    """The file's rows, from the reader for the way in which it was printed."""
    first_lines = list(islice(lines, table.LINES_TO_SEARCH))
    if any(map(fixed_width.is_ruler, first_lines)):
        return fixed_width.rows(lines)
    header = table.find_header(lines, header_score)
    if header is not None:
        return parsable.rows(lines, header)
    if not columns:
        example = option("columns", ["JobID", "User"])
        raise UnreadableError(f"it has no header. Name its columns in order, as in {example}")
    return parsable.rows(lines, _checked_header(table.given_header(lines, columns), first_lines))


def _checked_header(header: Header, first_lines: list[str]) -> Header:
    """The header that the user gave, once it is known to fit the file's first lines."""
    width = len(header.names)
    split_lines = (split(line, header.delimiter) for line in first_lines)
    whole_rows = [pieces for pieces in split_lines if len(pieces) >= width]
    if not whole_rows:
        raise UnreadableError(
            f"its lines do not have {width} fields, as {option('columns')} says. Fixed-width "
            "output needs its own header"
        )
    if all(len(pieces) > width and pieces[-1] == "" for pieces in whole_rows):
        # Each row ends in a delimiter, as those of `sacct --parsable` do.
        return Header(header.line, header.delimiter, [*header.names, ""])
    return header
