"""Input files as text, however they were compressed, encoded, coloured or ended."""

import codecs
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
from typing import IO, Any

from accounting.errors import InputError
from accounting.model.text import checked_text

MAX_LINE = 1_000_000

_BLOCK = 1 << 15
_OTHER_ARCHIVES = {b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"PK\3\4": "zip", b"(\xb5/\xfd": "zstd"}
_COLOUR = re.compile(r"\x1b\[[0-9;]*+[mK]")

_HEAD = 128
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_MARK_OR_NOISE = re.compile(rb"(\xff\xfe|\xfe\xff)|[^\0\w]")
_UNDECODED = re.compile("[\udc80-\udcff]+")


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

    Unless an `encoding` is named, bytes that are not UTF-8 are Windows-1252. That is settled byte
    by byte: a joined export holds both, and one cut-off character must not garble every name.
    """

    def __init__(self, name: str, stream: IO[bytes], encoding: str | None = None) -> None:
        self.name = name
        self.damage: str | None = None
        self.stream = stream
        self._encoding, self._is_named = encoding, encoding is not None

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
                number += line[-1] == "\n"
                # Joined files have a byte order mark each, and DOS tools add a Ctrl-Z.
                line = (line if line.isascii() else self._mended(line)).lstrip("\ufeff\x1a")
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
                yield block if block.isascii() else self._mended(block).replace("\ufeff", "")

    def _mended(self, text: str) -> str:
        """Bytes that do not fit a named encoding stay marked, so that their cell is rejected."""
        return text if self._is_named else _UNDECODED.sub(_as_windows_1252, text)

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
        stream: Any = io.BufferedReader(_View(self.stream), 1 << 16)
        head = stream.peek(_HEAD)
        for mark, kind in _OTHER_ARCHIVES.items():
            if head.startswith(mark):
                raise InputError(f"{self.name} is packed with {kind}. Unpack it, or use gzip.")
        if head.startswith(b"\x1f\x8b"):
            stream = gzip.GzipFile(fileobj=stream)
            head = stream.peek(_HEAD)
        self._encoding = self._encoding or _encoding_of(head)
        is_wide = codecs.lookup(self._encoding).name.startswith(("utf-16", "utf-32"))
        return io.TextIOWrapper(stream, self._encoding, "replace" if is_wide else "surrogateescape")


def pieces_of(lines: Iterable[str]) -> Iterator[str]:
    return lines.pieces(whole_lines=False) if isinstance(lines, TextFile) else iter(lines)


@contextmanager
def open_text(path: str, encoding: str | None = None) -> Iterator[TextFile]:
    """`-` is standard input."""
    encoding = None if encoding is None else _checked_encoding(encoding)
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


def _checked_encoding(name: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), checked_text(name, "encoding")).encoding
    except LookupError:
        raise ValueError(
            f"unknown encoding {name!r}. Give a name such as utf-8, cp1252 or shift_jis."
        ) from None


def _encoding_of(head: bytes) -> str:
    """The member of the UTF family in which a file begins.

    The library is shown only letters, digits and a byte order mark. It would take colour codes
    and delimiters for signs of a wrong encoding.
    """
    from charset_normalizer import from_bytes

    sample = _MARK_OR_NOISE.sub(lambda found: found[1] or b" ", head[:_HEAD])
    best = from_bytes(sample, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    return best.encoding if best else "utf_8"


def _as_windows_1252(undecoded: re.Match[str]) -> str:
    return undecoded[0].encode("ascii", "surrogateescape").decode("cp1252", "replace")
