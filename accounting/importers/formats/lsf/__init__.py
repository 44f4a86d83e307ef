"""Reads `lsb.acct`, the accounting log of LSF and OpenLava.

`records` splits the file into records and their fields, `finishes` reads a JOB_FINISH, and
`allocations` turns that into items for the loader, with the amounts that `requirements` finds.
`resizes` then cuts the holds of resized jobs into one part for each size.
"""

from collections.abc import Iterable, Iterator

from accounting.importers.formats.lsf import allocations, records, resizes
from accounting.importers.formats.lsf.finishes import read_finish
from accounting.importers.formats.lsf.settings import SiteSettings
from accounting.importers.items import (
    Context,
    Format,
    ImportOptions,
    Item,
    Rejected,
    Skipped,
    SourceInfo,
)

_OPENINGS = ('"JOB_FINISH" "', '"JOB_RESIZE" "', '"EVENT_ADRSV_FINISH" "')


def recognises(lines: list[str], options: ImportOptions) -> bool:
    """Whether any line begins one of the three kinds of record that the log has."""
    if options.mapping or options.columns:
        return False
    return any(line.lstrip().startswith(_OPENINGS) for line in lines)


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    """Yield the items of the log's records."""
    yield SourceInfo(source=None, as_of=None)  # It names no cluster, and leaves nothing open.
    settings = SiteSettings()
    resized = resizes.ResizedJobs(context)
    for record in records.split(lines):
        context.begin_row(record.line, record.text)
        try:
            if record.kind is None:
                settings = settings.with_line(record.text)
                continue
            items = _items_of(record, settings, resized)
        except ValueError as error:
            yield Rejected(record.line, str(error), record.text)
            continue
        yield from items
        if resized.is_full:
            yield from resized.cut_into_parts()
    yield from resized.cut_into_parts()


def _items_of(
    record: records.Record, settings: SiteSettings, resized: resizes.ResizedJobs
) -> list[Item]:
    """The items of one record. Raises `ValueError` to reject it."""
    match record.kind:
        case "JOB_FINISH":
            finish = read_finish(records.Fields(record.text))
            items = allocations.items_of(finish, record.line, settings)
            resized.add_finish(finish)
            return items
        case "JOB_RESIZE":
            return resized.add_resize(records.Fields(record.text))
        case "EVENT_ADRSV_FINISH":
            return [Skipped("ends of advance reservations")]
    return [Skipped("events that are not of lsb.acct")]


FORMAT = Format("lsf", recognises, read)
