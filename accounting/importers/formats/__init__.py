"""The file formats that can be imported, and telling which one a file has.

To add a format, write one module in this package, and list its `FORMAT` in `_SCHEDULER_FORMATS`.
Detection, the `format` option, compression, encodings, dry runs and the summary then work for it.
`importers/items.py` describes all that a reader may yield, and `fileio` has readers for tables,
JSON, YAML, times and amounts. This is a whole format, for lines such as
`RAN 17 ada 4 2024-03-01T10:00Z 2024-03-01T11:00Z`::

    from collections.abc import Iterable, Iterator

    from accounting.importers import items
    from accounting.model.statements import Statement
    from accounting.model.text import checked_text


    def recognises(lines: list[str], options: items.ImportOptions) -> bool:
        return any(line.startswith("RAN ") for line in lines)


    def read(lines: Iterable[str], context: items.Context) -> Iterator[items.Item]:
        times = context.options.time_parser(lines)
        yield items.SourceInfo(source=None, as_of=None)  # This log states neither.
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            context.begin_row(number, line)
            try:
                _ran, job, user, gpus, started, ended = line.split()
                start, end = times.time(started, "the start"), times.time(ended, "the end")
                size = int(gpus)
                statement = Statement(
                    allocation_id=checked_text(job, "the job's id"),
                    description=items.checked_description({"gpu": size}, slots=size, username=user),
                    request=None,
                    grant=None,
                    start=start,  # A time that is empty, or not set, is `None`.
                    end=end,
                    granted=start is not None,
                    ended=end is not None,
                )
            except ValueError as error:
                yield items.Rejected(number, str(error), line)
            else:
                yield items.Stated(number, statement)
        yield from times.notes()


    FORMAT = items.Format("ran", recognises, read)

Determined is a database and no file, so `importers/run.py` opens it by itself.
"""

from collections.abc import Iterable
from itertools import islice

from accounting.errors import InputError
from accounting.fileio.parquet import is_parquet
from accounting.fileio.textfile import TextFile, pieces_of
from accounting.importers.formats import (
    flyte,
    gridengine,
    htcondor,
    jobcomp,
    kubernetes,
    lsf,
    pbs,
    ray,
    sacct,
    squeue,
    swf,
    tabular,
)
from accounting.importers.items import Format, ImportOptions
from accounting.wording import option

# A file has the first format that recognises it. The general tables are asked last.
_SCHEDULER_FORMATS = (
    kubernetes.FORMAT,
    ray.FORMAT,
    flyte.FORMAT,
    squeue.FORMAT,
    jobcomp.FORMAT,
    pbs.FORMAT,
    lsf.FORMAT,
    gridengine.FORMAT,
    htcondor.FORMAT,
    sacct.FORMAT,
    swf.FORMAT,
)
_TABLE_FORMATS = (tabular.JSONL, tabular.CSV, tabular.PARQUET)

FORMATS = {format.name: format for format in (*_SCHEDULER_FORMATS, *_TABLE_FORMATS)}
TABLES = frozenset(format.name for format in _TABLE_FORMATS)

_SAMPLE_LINES = 400
_SAMPLE_LINE_LENGTH = 20_000
_OPENINGS_OF_OUR_EXPORTS = ('{"source":', "source,")


def format_of(file: TextFile, name: str | None, options: ImportOptions) -> Format:
    """The format with this name, or with no name, the one that the file's content shows."""
    if name is None and is_parquet(file):
        return tabular.PARQUET
    filled_lines = filter(str.strip, pieces_of(file))
    sample = [line[:_SAMPLE_LINE_LENGTH] for line in islice(filled_lines, _SAMPLE_LINES)]
    if sample:
        if name is not None:
            return FORMATS[name]
        for format in _candidates(sample[0]):
            if format.recognises(sample, options):
                return format
    raise _unrecognised(file, sample)


def _candidates(first_line: str) -> Iterable[Format]:
    # The names and labels in our own exports may quote anything that marks another format.
    if first_line.startswith(_OPENINGS_OF_OUR_EXPORTS):
        return _TABLE_FORMATS
    return FORMATS.values()


def _unrecognised(file: TextFile, sample: list[str]) -> InputError:
    """The error that gives the likeliest cause."""
    # The sample was read with no limit on a line, as JSON needs. Any other file has that limit.
    next(iter(file), None)
    if file.damage:
        return InputError(f"cannot read {file.name}: {file.damage}.")
    if not sample:
        return InputError(f"{file.name} is empty.")
    if "\0" in sample[0]:
        return InputError(
            f"{file.name} is not text, or its encoding must be named with {option('encoding')}."
        )
    return InputError(
        f"cannot tell the format of {file.name}. Name it with {option('format')} "
        f"({', '.join(FORMATS)}). A table with names of its own needs {option('mapping')}, and "
        f"one with no header needs {option('columns')}."
    )
