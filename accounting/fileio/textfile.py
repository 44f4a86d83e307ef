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
from typing import IO, Any

from accounting.errors import InputError
from accounting.fileio.encoding import checked_encoding, encoding_of, sample_of

MAX_LINE = 1_000_000

_BLOCK = 1 << 15
_OTHER_ARCHIVES = {b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"PK\3\4": "zip", b"(\xb5/\xfd": "zstd"}
_COLOUR = re.compile(r"\x1b\[[0-9;]*+[mK]")


class _View(io.RawIOBase):
    """A position of its own in a shared file."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.position = stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._stream.seek(self.position)
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


class TextFile:
    """Can be read many times, also at once. The text stops early where there is `damage`.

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
        """Lines. Without `whole_lines`, a long one comes in parts, as JSON may be one line."""
        number = 0
        with self._noting_damage(lambda: number):
            text = self._text()
            while line := text.readline(MAX_LINE + 1):
                if whole_lines and len(line) > MAX_LINE and line[-1] != "\n":
                    self.damage = f"line {number + 1:,} is over {MAX_LINE:,} characters long"
                    return
                if "\ufffd" in line and self.first_garbled_line is None:
                    self.first_garbled_line = number + 1
                number += line[-1] == "\n"
                # Joined files have a byte order mark each, and DOS tools add a Ctrl-Z.
                line = line.lstrip("\ufeff\x1a")
                yield _COLOUR.sub("", line) if "\x1b" in line else line

    def blocks(self) -> Iterator[str]:
        """Many whole lines at a time. A line past the limit is cut off there."""
        number = 0
        with self._noting_damage(lambda: number):
            text = self._text()
            while block := text.read(_BLOCK):
                block += (rest := text.readline(MAX_LINE))
                while len(rest) == MAX_LINE and rest[-1] != "\n":
                    rest = text.readline(MAX_LINE)
                    block += "\n" * rest.endswith("\n")
                number += block.count("\n")
                for _ in range(20):  # A log has few distinct codes, and this way is the quickest.
                    if not (code := _COLOUR.search(block)):
                        break
                    block = block.replace(code[0], "")
                else:
                    block = _COLOUR.sub("", block)
                yield block.replace("\ufeff", "")

    @contextmanager
    def _noting_damage(self, lines: Callable[[], int]) -> Iterator[None]:
        try:
            yield
        except EOFError:
            self.damage = f"the file is cut short after line {lines():,}"
        except (OSError, zlib.error, UnicodeError) as error:
            self.damage = f"the file is damaged after line {lines():,} ({error})"

    def progress(self) -> tuple[int, int]:
        """How many of the file's bytes the latest reading has had, and how many there are."""
        return self.stream.tell(), os.fstat(self.stream.fileno()).st_size

    def _text(self) -> io.TextIOWrapper:
        errors = "surrogateescape" if self._named_encoding else "replace"
        return io.TextIOWrapper(self._bytes(), self.encoding, errors)

    def _bytes(self) -> Any:
        """The file's content from its start, unpacked."""
        stream = io.BufferedReader(_View(self.stream), 1 << 16)
        head = stream.peek(6)
        for mark, kind in _OTHER_ARCHIVES.items():
            if head.startswith(mark):
                raise InputError(f"{self.name} is packed with {kind}. Unpack it, or use gzip.")
        return gzip.GzipFile(fileobj=stream) if head.startswith(b"\x1f\x8b") else stream


def pieces_of(lines: Iterable[str]) -> Iterator[str]:
    return lines.pieces(whole_lines=False) if isinstance(lines, TextFile) else iter(lines)


@contextmanager
def open_text(path: str, encoding: str | None = None) -> Iterator[TextFile]:
    """`-` is standard input."""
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
