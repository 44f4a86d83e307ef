"""Input files as lines of text, however they were compressed, encoded or ended."""

import codecs
import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from accounting.errors import InputError

MAX_LINE = 1_000_000

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_ARCHIVES = {b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"PK\3\4": "zip", b"(\xb5/\xfd": "zstd"}


def _as_latin_1(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("latin-1"), error.end


codecs.register_error("accounting-latin-1", _as_latin_1)


class TextFile:
    """Can be read more than once. Lines stop early at damage, which `damage` then describes."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self.name = name
        self.damage: str | None = None
        self._stream = stream

    def __iter__(self) -> Iterator[str]:
        number = 0
        self.damage = None
        try:
            with self._text() as text:
                while line := text.readline(MAX_LINE + 2):
                    if len(line) > MAX_LINE and len(line.rstrip("\n")) > MAX_LINE:
                        self.damage = f"line {number + 1:,} is over {MAX_LINE:,} characters long"
                        return
                    number += 1
                    # Joined files have a byte order mark each, and DOS tools add a Ctrl-Z.
                    yield line.lstrip("\ufeff\x1a")
        except EOFError:
            self.damage = f"the file is cut short after line {number:,}"
        except (OSError, zlib.error, UnicodeError) as error:
            self.damage = f"the file is damaged after line {number:,} ({error})"

    def progress(self) -> tuple[int, int]:
        """How many of the file's bytes have been read, and how many it has."""
        return self._stream.tell(), os.fstat(self._stream.fileno()).st_size

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Pause the reading under way, so that the file can be read from its start meanwhile."""
        position, damage = self._stream.tell(), self.damage
        try:
            yield
        finally:
            self._stream.seek(position)
            self.damage = damage

    @contextmanager
    def _text(self) -> Iterator[io.TextIOWrapper]:
        stream: Any = self._stream
        head = _head(stream)
        for mark, kind in _OTHER_ARCHIVES.items():
            if head.startswith(mark):
                raise InputError(f"{self.name} is packed with {kind}. Unpack it, or use gzip.")
        if head.startswith(b"\x1f\x8b"):
            stream = gzip.GzipFile(fileobj=stream)
            head = _head(stream)
        text = io.TextIOWrapper(stream, _encoding(head), errors="accounting-latin-1")
        try:
            yield text
        finally:
            if not text.closed:
                text.detach()


@contextmanager
def open_text(path: str) -> Iterator[TextFile]:
    """`-` is standard input."""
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
        yield TextFile(name, stream)


def _head(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    head = stream.read(6)
    stream.seek(0)
    return head


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if head[1:4:2] == b"\0\0":
        return "utf-16-le"
    return "utf-16-be" if head[0:4:2] == b"\0\0" else "utf-8"
