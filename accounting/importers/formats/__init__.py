"""One module for each format, and telling which one a file has."""

from itertools import islice

from accounting.errors import InputError
from accounting.fileio.parquet import is_parquet
from accounting.fileio.textfile import TextFile, pieces_of
from accounting.importers.formats import flyte, kubernetes, ray, sacct, swf, tabular
from accounting.importers.items import Format, ImportOptions

# The more particular come first.
_OF_FILES = (kubernetes.FORMAT, ray.FORMAT, flyte.FORMAT, sacct.FORMAT, swf.FORMAT)
_OF_TABLES = (tabular.JSONL, tabular.CSV, tabular.PARQUET)
FORMATS = {format.name: format for format in (*_OF_FILES, *_OF_TABLES)}
TABLES = frozenset(format.name for format in _OF_TABLES)

_LINES_TO_TELL = 400


def format_of(file: TextFile, name: str | None, options: ImportOptions) -> Format:
    if name is None and is_parquet(file):
        return tabular.PARQUET
    lines = [line[:20_000] for line in islice(filter(str.strip, pieces_of(file)), _LINES_TO_TELL)]
    if lines and name is not None:
        return FORMATS[name]
    # Our own exports may quote anything in their names and labels.
    ours = lines and lines[0].startswith(('{"source":', "source,"))
    for format in _OF_TABLES if ours else FORMATS.values() if lines else ():
        if format.recognises(lines, options):
            return format
    next(iter(file), None)  # A line's length is limited only where the file is not JSON.
    if file.damage:
        raise InputError(f"cannot read {file.name}: {file.damage}.")
    if not lines:
        raise InputError(f"{file.name} is empty.")
    if "\0" in lines[0]:
        raise InputError(f"{file.name} is not text, or its encoding must be named with --encoding.")
    raise InputError(
        f"cannot tell the format of {file.name}. Name it with --format ({', '.join(FORMATS)}). "
        "A table with names of its own needs --map, and one with no header needs --columns."
    )
