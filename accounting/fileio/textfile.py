"""Input files as text, however they were compressed, encoded, coloured or ended."""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import IO, Any, NamedTuple

from accounting.errors import InputError
from accounting.fileio.encoding import checked_encoding, encoding_of, sample_of

MAX_LINE = 1_000_000  # Characters.

_BLOCK_CHARACTERS = 1 << 15
_GZIP_MARK = b"\x1f\x8b"
_OTHER_ARCHIVES = {b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"PK\3\4": "zip", b"(\xb5/\xfd": "zstd"}
_COLOUR = re.compile(r"\x1b\[[0-9;]*+[mK]")
_COLOURS_TO_REPLACE = 20


class Progress(NamedTuple):
    """How far the latest reading of a file has come, in bytes as the file is stored."""

    read: int
    total: int


class _OwnPosition(io.RawIOBase):
    """Reads a shared stream from its start, whatever other readers do to its position."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._stream.seek(self._position)
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class TextFile:
    """An input file as lines of text. It can be read many times, also at once.

    A reading that meets a fault, such as a truncated gzip stream, stops there and sets `damage`.

    A byte that does not fit the encoding is read as U+FFFD. If the user has named the encoding,
    it is read as a lone surrogate instead, for which its cell is rejected.
    """

    def __init__(self, name: str, stream: IO[bytes], encoding: str | None = None) -> None:
        self.name = name
        self.damage: str | None = None
        self.stream = stream
        self.first_garbled_line: int | None = None
        self._named_encoding = encoding

    @cached_property
    def encoding(self) -> str:
        return self._named_encoding or encoding_of(sample_of(self._bytes()))

    def __iter__(self) -> Iterator[str]:
        return self.pieces(whole_lines=True)

    def pieces(self, *, whole_lines: bool) -> Iterator[str]:
        """The lines, without colour codes and byte order marks.

        With `whole_lines`, one that is past the limit is damage. Without, it comes in parts, since
        a JSON file of any size may be one line.
        """
        lines_read = 0
        with self._noting_damage(lambda: lines_read):
            text = self._text()
            while line := text.readline(MAX_LINE + 1):
                if whole_lines and len(line) > MAX_LINE and line[-1] != "\n":
                    self.damage = f"line {lines_read + 1:,} is over {MAX_LINE:,} characters long"
                    return
                if "\ufffd" in line and self.first_garbled_line is None:
                    self.first_garbled_line = lines_read + 1
                if line[-1] == "\n":
                    lines_read += 1
                # Joined files have a byte order mark each, and DOS tools add a Ctrl-Z.
                line = line.lstrip("\ufeff\x1a")
                yield _COLOUR.sub("", line) if "\x1b" in line else line

    def blocks(self) -> Iterator[str]:
        """The text, many whole lines at a time. A line past the limit is cut off there."""
        lines_read = 0
        with self._noting_damage(lambda: lines_read):
            text = self._text()
            while block := text.read(_BLOCK_CHARACTERS):
                block += _rest_of_line(text)
                lines_read += block.count("\n")
                yield _without_colours(block).replace("\ufeff", "")

    @contextmanager
    def _noting_damage(self, lines_read: Callable[[], int]) -> Iterator[None]:
        """End a reading quietly at a fault in the file, and describe that in `damage`."""
        try:
            yield
        except EOFError:
            self.damage = f"the file is cut short after line {lines_read():,}"
        except (OSError, zlib.error, UnicodeError) as error:
            self.damage = f"the file is damaged after line {lines_read():,} ({error})"

    def progress(self) -> Progress:
        return Progress(self.stream.tell(), os.fstat(self.stream.fileno()).st_size)

    def _text(self) -> io.TextIOWrapper:
        errors = "surrogateescape" if self._named_encoding else "replace"
        return io.TextIOWrapper(self._bytes(), self.encoding, errors)

    def _bytes(self) -> Any:
        """The file's content from its start, unpacked."""
        stream = io.BufferedReader(_OwnPosition(self.stream), 1 << 16)
        head = stream.peek(6)
        for mark, kind in _OTHER_ARCHIVES.items():
            if head.startswith(mark):
                raise InputError(f"{self.name} is packed with {kind}. Unpack it, or use gzip.")
        return gzip.GzipFile(fileobj=stream) if head.startswith(_GZIP_MARK) else stream


def pieces_of(lines: Iterable[str]) -> Iterator[str]:
    """The lines, with no limit on their length: a file's very long ones come in parts."""
    return lines.pieces(whole_lines=False) if isinstance(lines, TextFile) else iter(lines)


@contextmanager
def open_text(path: str, encoding: str | None = None) -> Iterator[TextFile]:
    """Open an input file, or standard input for `-`.

    Files are read more than once, so what cannot be rewound is first copied to a temporary file.
    """
    encoding = None if encoding is None else checked_encoding(encoding)
    name = "standard input" if path == "-" else path
    with ExitStack() as stack:
        try:
            stream = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            if path == "-" or not stream.seekable():
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, copy)
                stream = copy
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}.") from error
        yield TextFile(name, stream, encoding)


def _rest_of_line(text: IO[str]) -> str:
    """Read to the end of the line, and return no more than `MAX_LINE` characters and its end."""
    kept = latest = text.readline(MAX_LINE)
    while len(latest) == MAX_LINE and not latest.endswith("\n"):
        latest = text.readline(MAX_LINE)
        if latest.endswith("\n"):
            kept += "\n"
    return kept


def _without_colours(block: str) -> str:
    # A log has few distinct codes, and replacing each in turn is quicker than one substitution.
    for _ in range(_COLOURS_TO_REPLACE):
        code = _COLOUR.search(block)
        if code is None:
            return block
        block = block.replace(code.group(), "")
    return _COLOUR.sub("", block)
