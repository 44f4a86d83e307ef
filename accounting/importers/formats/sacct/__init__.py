"""Reads the output of Slurm's `sacct`: parsable, fixed-width or JSON.

`from_table` and `from_json` turn the file into `Job`s, and `allocations` turns each `Job` into
items for the loader. The file is read twice, because its `ExportBounds` must be known first, and
so must any steps that are not below their jobs.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from accounting.fileio.jsonstream import is_json
from accounting.fileio.problems import Rejected, UnreadableError, UnreadCells
from accounting.fileio.table import LINES_TO_SEARCH, find_header
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.sacct import allocations, from_json, from_table
from accounting.importers.formats.sacct.bounds import ExportBounds
from accounting.importers.formats.sacct.columns import header_score, is_sacct_header
from accounting.importers.formats.sacct.jobs import Job
from accounting.importers.formats.sacct.revoked import PendingJobs
from accounting.importers.formats.sacct.steps import StepFinder
from accounting.importers.items import (
    Context,
    Format,
    IdScheme,
    ImportOptions,
    Item,
    SourceInfo,
    Stated,
)

_JSON_KEYS = re.compile(r'"jobs"\s*:\s*\[|"slurm"\s*:', re.IGNORECASE)
_STATE_CELL = re.compile(r"\|(COMPLETED|RUNNING|FAILED|PENDING|TIMEOUT|CANCELLED)\b")


def recognises(lines: list[str], options: ImportOptions) -> bool:
    """Whether a file that begins with these lines is sacct's."""
    if options.mapping:
        return False
    if is_json(lines):
        return _JSON_KEYS.search("".join(lines)) is not None
    if options.columns:
        return is_sacct_header(list(options.columns))
    has_fixed_width_header = any(is_sacct_header(line.split()) for line in lines[:LINES_TO_SEARCH])
    if has_fixed_width_header or _is_parsable_row(lines[0]):
        return True
    header = find_header(lines, header_score)
    return header is not None and is_sacct_header(header.names)


def _is_parsable_row(line: str) -> bool:
    """Whether the line looks like a job in parsable output, as it does when there is no header."""
    return line[0].isdigit() and line.count("|") > 3 and _STATE_CELL.search(line) is not None


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    """Yield the items of the file's jobs, each under the job's cluster as its source."""
    # Each pass has its own parser, so that what a parser counts is counted once.
    survey_clock = context.options.time_parser(lines)
    clock = context.options.time_parser(lines)
    steps = StepFinder(context.options.time_parser(lines))
    unread = UnreadCells()
    bounds = _survey(lines, survey_clock, steps, context)
    id_scheme = IdScheme(survey_clock.zone_used, bounds.has_submits)
    cluster = SourceInfo(None, bounds.as_of, id_scheme)
    yield cluster

    if is_json(lines):
        jobs = from_json.jobs(lines, unread)
    else:
        jobs = from_table.jobs(lines, context.options.columns, clock, context.as_of, steps, unread)
    pending = PendingJobs(context)
    for job in jobs:
        if not isinstance(job, Job):
            yield job
            continue
        try:
            items = allocations.items_of(job, bounds, context, unread)
        except ValueError as error:
            yield Rejected(job.line, str(error), job.text)
            continue
        if job.cluster != cluster.source:
            cluster = SourceInfo(job.cluster, bounds.as_of, id_scheme)
            yield cluster
        context.begin_row(job.line, job.text)
        yield from items
        if job.end is None and job.id.isdigit():  # Arrays are never sent to other clusters.
            for item in items:
                if type(item) is Stated and not item.statement.granted:
                    pending.add(cluster, item.statement.allocation_id)
            if pending.is_full:
                yield from pending.drop_revoked(cluster)
    yield from pending.drop_revoked(cluster)
    yield from clock.notes()
    yield from unread.notes()


def _survey(
    lines: Iterable[str], clock: TimeParser, steps: StepFinder, context: Context
) -> ExportBounds:
    """Make the first pass over the file. Its faults are left for the second pass to report."""
    bounds = ExportBounds()
    if is_json(lines):
        jobs = from_json.jobs_for_bounds(lines)
    else:
        options = context.options
        as_of = options.as_of or 0
        jobs = from_table.jobs_for_bounds(lines, options.columns, clock, as_of, bounds, steps)
    with suppress(UnreadableError):
        for job in jobs:
            if context.is_plausible(job.last_sign):
                bounds.include(job)
    steps.end_survey()
    return bounds


FORMAT = Format("sacct", recognises, read, frozenset({"columns"}))
