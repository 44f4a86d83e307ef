"""The formats that can be imported, and telling which one a file has."""

from itertools import islice

from accounting.errors import InputError
from accounting.importers.items import Format
from accounting.importers.swf import SWF
from accounting.importers.textfile import TextFile

FORMATS = {format.name: format for format in (SWF,)}

_LINES_TO_TELL = 200


def format_of(file: TextFile, name: str | None) -> Format:
    known = ", ".join(FORMATS)
    if name is not None and name not in FORMATS:
        raise ValueError(f"unknown format {name!r}. The formats are: {known}.")
    lines = list(islice((line for line in file if line.strip()), _LINES_TO_TELL))
    if lines and name is not None:
        return FORMATS[name]
    for format in FORMATS.values():
        if format.recognises(lines):
            return format
    if file.damage:
        raise InputError(f"cannot read {file.name}: {file.damage}.")
    if not lines:
        raise InputError(f"{file.name} is empty.")
    raise InputError(f"cannot tell the format of {file.name}. Name it with --format ({known}).")
