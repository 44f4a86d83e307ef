"""Slurm's `sacct`: parsable, fixed-width and JSON output."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from accounting.fileio.jsonstream import is_json
from accounting.fileio.table import LINES_TO_SEARCH, find_header
from accounting.fileio.time_parser import TimeParser
from accounting.importers.formats.sacct import from_json, from_table, jobs
from accounting.importers.formats.sacct.columns import is_sacct, score
from accounting.importers.formats.sacct.jobs import Job, Matters, Window
from accounting.importers.formats.sacct.revoked import PendingJobs
from accounting.importers.items import (
    Context,
    Format,
    IdScheme,
    ImportOptions,
    Item,
    Rejected,
    SourceInfo,
    Stated,
    UnreadableError,
)
from accounting.model.times import END_OF_TIME

_STATE = re.compile(r"\|(COMPLETED|RUNNING|FAILED|PENDING|TIMEOUT|CANCELLED)\b")


def recognises(lines: list[str], options: ImportOptions) -> bool:
    if options.mapping:
        return False
    if is_json(lines):
        head = "".join(lines)
        return bool(re.search(r'"jobs"\s*:\s*\[|"slurm"\s*:', head, re.IGNORECASE))
    if options.columns:
        return is_sacct(list(options.columns))
    spaced = any(is_sacct(line.split()) for line in lines[:LINES_TO_SEARCH])
    headless = lines[0][0].isdigit() and lines[0].count("|") > 3 and _STATE.search(lines[0])
    header = find_header(lines, score)
    return bool(spaced or headless or (header and is_sacct(header.names)))


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    found = from_json.jobs if is_json(lines) else from_table.jobs
    ahead, clock = (context.options.time_parser(lines) for _ in range(2))
    window = _window(partial(found, lines, context.options, ahead), context)
    origin = SourceInfo(None, window.as_of, IdScheme(ahead.zone_used, window.has_submits))
    yield origin
    pending = PendingJobs(context)
    for job in found(lines, context.options._replace(as_of=context.as_of), clock):
        if not isinstance(job, Job):
            yield job
            continue
        try:
            items = jobs.allocations(job, window, context)
        except ValueError as error:
            yield Rejected(job.line, str(error), job.text)
            continue
        if job.cluster != origin.source:
            yield (origin := origin._replace(source=job.cluster))
        context.begin_row(job.line, job.text)
        yield from items
        if job.end is None and job.id.isdigit():  # Arrays are never sent to other clusters.
            for item in items:
                if type(item) is Stated and not item.statement.granted:
                    pending.add(origin, item.statement.allocation_id)
            if pending.are_many:
                yield from pending.check(origin)
    yield from pending.check(origin)
    yield from clock.notes()


def _window(found: Callable[[Matters], Iterable[Job | Item]], context: Context) -> Window:
    first, last, as_of, has_submits = END_OF_TIME, 0, 0, False

    def matters(clock: TimeParser, start: str, end: str) -> bool:
        try:
            starts, ends = clock.readings(start, "Start"), clock.readings(end, "End")
        except ValueError:
            return False
        return not (starts[0] and ends[-1] and first <= starts[0] <= ends[-1] <= last)

    with suppress(UnreadableError):
        for job in found(matters):
            if type(job) is Job and context.is_plausible(alive := job.last_sign):
                first = min(first, job.start or first)
                last, as_of = max(last, job.end or 0), max(as_of, alive)
                has_submits |= job.submit is not None
    return Window(first, last, as_of or None, has_submits)


FORMAT = Format("sacct", recognises, read, frozenset({"columns"}))
