"""Reads Slurm's job completion log, which the plugin `jobcomp/filetxt` writes.

`records` finds each job's text, `fields` splits that, and `allocations` turns it into items for the
loader. The file is read twice, because its resizes and its kind of ids must be known first.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from accounting.fileio.problems import Note, Rejected, UnreadableError
from accounting.fileio.table import LINES_TO_SEARCH
from accounting.importers.formats.jobcomp import allocations
from accounting.importers.formats.jobcomp.fields import fields_of
from accounting.importers.formats.jobcomp.records import BEGINNING, Record, records
from accounting.importers.formats.slurmctld.resizes import Resize, Resizes
from accounting.importers.items import Context, Format, IdScheme, ImportOptions, Item, SourceInfo
from accounting.wording import option

_END_TIME = re.compile(r" EndTime=(?P<time>\S+)")


class _Survey(NamedTuple):
    """What the first pass over the file finds."""

    last_end: int | None
    id_scheme: IdScheme
    resizes: defaultdict[str, Resizes]  # By cluster.


def recognises(lines: list[str], options: ImportOptions) -> bool:
    """Whether a file that begins with these lines is a completion log."""
    if options.mapping or options.columns:
        return False
    return any(BEGINNING.match(line.lstrip()) for line in lines[:LINES_TO_SEARCH])


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    """Yield the items of the log's jobs, each under the job's cluster as its source."""
    survey = _survey(lines, context)
    reader = allocations.RecordReader(context.options.time_parser(lines), context)
    cluster = None
    lacks_cluster = False
    for record in records(lines):
        if isinstance(record, Rejected):
            yield record
            continue
        try:
            fields = fields_of(record)
            resizes = survey.resizes[fields.cluster]
            if fields.cluster != cluster:
                cluster = fields.cluster
                lacks_cluster |= not cluster
                source = SourceInfo(cluster or None, survey.last_end, survey.id_scheme)
                yield source
                yield from resizes.settle(source, context)
            items = reader.items_of(record, fields, resizes)
        except ValueError as error:
            yield Rejected(record.line, str(error), record.text)
        except UnreadableError as error:
            raise UnreadableError(f"line {record.line:,}: {error}") from None
        else:
            context.begin_row(record.line, record.text)
            yield from items
    yield from reader.notes()
    if lacks_cluster:
        yield Note(
            "Some lines name no cluster. If their jobs are also imported from sacct or squeue, "
            f"{option('source')} must give the cluster's name, or they are counted twice.",
            warning=False,
        )


def _survey(lines: Iterable[str], context: Context) -> _Survey:
    """Make the first pass over the file. Its faults are left for the second pass to report."""
    clock = context.options.time_parser(lines)  # Its own, so that what it counts is counted once.
    last_end = 0
    all_have_submits = True
    resizes: defaultdict[str, Resizes] = defaultdict(Resizes)
    for record in records(lines):
        if not isinstance(record, Record) or not (found := _END_TIME.search(record.text)):
            continue
        all_have_submits &= " EligibleTime=" in record.text  # So SubmitTime before it is whole.
        with suppress(ValueError, UnreadableError):
            end = clock.time(found["time"], "EndTime") or 0
            if end > last_end and context.is_plausible(end):
                last_end = end
            if " JobState=RESIZING " in record.text:
                fields = fields_of(record)
                times = allocations.times_of(fields, clock)
                if fields.state == "RESIZING" and times.run and times.end:
                    resizes[fields.cluster].add(Resize(times.run, times.end, record.line))
    return _Survey(last_end or None, IdScheme(clock.zone_used, all_have_submits), resizes)


FORMAT = Format("jobcomp", recognises, read)
