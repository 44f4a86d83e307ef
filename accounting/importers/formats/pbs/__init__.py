"""Reads the accounting logs of PBS Professional, OpenPBS and Torque.

A log has a line for each thing that happens to a job, and a job's lines lie in several days' files.
Many of them give only a job's id and a time. So each line goes two ways:

    statements   One that describes a run or a wait is stated as it stands.
    events       What it says of the job's course goes into the import state. `histories` works out
                 the course from all that is there, and `amendments` fits the allocations to it.

The result follows from the set of lines alone, so the files may come in any order. Each file is
read twice, because its `LogClock` must be known first.
"""

from collections.abc import Iterable, Iterator

from accounting.importers.formats.pbs import coverage, records
from accounting.importers.formats.pbs.batches import Batches
from accounting.importers.formats.pbs.clock import LogClock
from accounting.importers.formats.pbs.rows import items_of
from accounting.importers.items import Context, Format, ImportOptions, Item, Rejected, SourceInfo


def recognises(lines: list[str], options: ImportOptions) -> bool:
    """Whether a file that begins with these lines is an accounting log."""
    if options.mapping or options.columns:
        return False
    are_records = list(map(records.is_record, lines))
    return are_records[0] or 2 * sum(are_records) >= len(lines)


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    """Yield the items of the file's jobs, and bring up to date the jobs that were open before."""
    clock = LogClock(lines, context.options.zone)
    day_ends = {day: end for day, end in clock.day_ends().items() if context.is_plausible(end)}
    # A job's id names the server that it was submitted to, which need not be the one that ran it.
    yield SourceInfo(source=None, as_of=max(day_ends.values(), default=None))
    yield from coverage.entries(day_ends, context.options.as_of)

    batches = Batches(context, coverage.Coverage(context), coverage.left_open(context, day_ends))
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = records.record_of(number, line)
            items = items_of(record, clock, context)
        except ValueError as error:
            yield Rejected(number, str(error), line)
        else:
            yield from batches.add(record, items)
    yield from batches.finish()
    yield from clock.notes()


FORMAT = Format("pbs", recognises, read)
