"""Opening what is to be imported: a file in one of the formats, or Determined's database."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from accounting.errors import InputError
from accounting.fileio.encoding import WINDOWS_1252
from accounting.fileio.textfile import TextFile, open_text
from accounting.importers.formats import determined, format_of
from accounting.importers.items import Context, Format, ImportOptions, Item, Note
from accounting.store.determined import MasterDatabase, open_master
from accounting.wording import option

DETERMINED = "determined"

OnProgress = Callable[[int, int], object]  # Given how many bytes have been read, and of how many.

_URL = re.compile(r"[\w+]+://|postgres[\w+]*:/")  # `Path` drops one of the slashes.


class Input(Protocol):
    """An opened input."""

    name: str  # For messages, and so with no password.
    format_name: str
    options_taken: frozenset[str]  # Of those that only some formats take.

    def read(self, context: Context) -> Iterator[Item]: ...

    def report_progress(self, on_progress: OnProgress) -> None:
        """Say how far the reading has come, if that can be told."""

    def damage(self) -> str | None:
        """Why the reading could not reach the end, if the input itself is at fault."""


def is_url(path: str) -> bool:
    """Whether the path is a URL, which may hold a password and so must not be shown."""
    return bool(_URL.match(path))


@contextmanager
def open_input(
    path: str, format_name: str | None, encoding: str | None, options: ImportOptions
) -> Iterator[Input]:
    """Open a file or a URL. With no `format_name`, its format is told from its content."""
    opened: Input
    if format_name == DETERMINED or is_url(path):
        if format_name not in (None, DETERMINED) or not path.startswith("postgres"):
            raise InputError(
                "Determined is imported from its database's postgresql:// URL, and all other "
                "formats from a file or from standard input."
            )
        with open_master(path) as master:
            opened = _DeterminedInput(master)
            _refuse_unused_options(opened, encoding, options)
            yield opened
    else:
        with open_text(path, encoding) as file:
            format = format_of(file, format_name, options)
            opened = _FileInput(file, format, encoding_is_named=bool(encoding))
            _refuse_unused_options(opened, encoding, options)
            yield opened


class _FileInput:
    """An `Input` that is a file, read by one of the formats."""

    def __init__(self, file: TextFile, format: Format, *, encoding_is_named: bool) -> None:
        self.name = file.name
        self.format_name = format.name
        self.options_taken = format.options | {"encoding"}
        self._file = file
        self._format = format
        self._encoding_is_named = encoding_is_named

    def read(self, context: Context) -> Iterator[Item]:
        yield from self._format.read(self._file, context)
        if not self._encoding_is_named and self.format_name != "parquet":
            yield from self._doubts_about_encoding()

    def report_progress(self, on_progress: OnProgress) -> None:
        progress = self._file.progress()
        on_progress(progress.read, progress.total)

    def damage(self) -> str | None:
        return self._file.damage

    def _doubts_about_encoding(self) -> Iterator[Note]:
        if self._file.encoding == WINDOWS_1252:
            message = f"It was read as Windows-1252. {option('encoding')} names another."
            yield Note(message, warning=False)
        if line := self._file.first_garbled_line:
            yield Note(
                f"Characters that could not be read, first in line {line:,}, were replaced by "
                f"U+FFFD. If the file has another encoding, import it with {option('encoding')} "
                f"and {option('replace', True)}."
            )


class _DeterminedInput:
    """An `Input` that is the database of a Determined master."""

    def __init__(self, master: MasterDatabase) -> None:
        self.name = master.name
        self.format_name = DETERMINED
        self.options_taken: frozenset[str] = frozenset()
        self._master = master

    def read(self, context: Context) -> Iterator[Item]:
        return determined.read(self._master)

    def report_progress(self, on_progress: OnProgress) -> None:
        pass

    def damage(self) -> str | None:
        return None


def _refuse_unused_options(opened: Input, encoding: str | None, options: ImportOptions) -> None:
    """Refuse an option that the format would ignore."""
    given = {
        "columns": options.columns,
        "encoding": encoding,
        "mapping": options.mapping,
        "origin": options.origin,
    }
    for keyword, value in given.items():
        if value and keyword not in opened.options_taken:
            raise InputError(
                f"{opened.name} is {opened.format_name}, which takes no {option(keyword)}."
            )
