"""Splitting a stream of events into numbered lines, without reading ahead of the present one."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

MAX_LINE_BYTES = 4_000_000  # With its line ending. That is room for 100,000 names of nodes.

_SHOWN_OF_LONG_LINE = 1000  # Bytes.
_BYTE_ORDER_MARK = "\ufeff".encode()
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_BLANK = b" \t\r\n\x1a"  # DOS tools end a file with Ctrl-Z.


class Line(NamedTuple):
    """One line of the input that is not blank."""

    number: int
    content: bytes  # Of a line that is too long, only the beginning.
    is_too_long: bool

    def text(self) -> str:
        """The line as text. A `ValueError` says why it cannot be read."""
        if self.is_too_long:
            raise ValueError(f"the line is over the limit of {MAX_LINE_BYTES:,} bytes")
        if self.content.startswith(_UTF_16_MARKS) or self.content.startswith(b"\0"):
            raise ValueError("the line looks like UTF-16 or binary data. Write events in UTF-8.")
        try:
            return self.content.decode()
        except UnicodeDecodeError as error:
            raise ValueError(
                f"byte {error.start + 1:,} is not valid UTF-8. Write events in UTF-8."
            ) from None

    def shown(self) -> str:
        """The line as text for a report, whatever it holds."""
        return self.content.decode(errors="replace")


class Input:
    """The lines that a caller has given: an open file, or any iterable of text or bytes."""

    def __init__(self, lines: Iterable[str | bytes]) -> None:
        if isinstance(lines, str | bytes) or not isinstance(lines, Iterable):
            raise TypeError(
                f"lines must be an open file or an iterable of lines, not {type(lines).__name__}"
            )
        self._lines = lines

    @property
    def name(self) -> str:
        """What messages call the input."""
        name = getattr(self._lines, "name", None)
        if name == "<stdin>":
            return "standard input"
        if isinstance(name, str):
            return name
        return "the input"

    @property
    def is_saved(self) -> bool:
        """Whether its owner can send it again, as with a file or a list, and unlike a pipe."""
        if isinstance(self._lines, io.IOBase):
            return self._lines.seekable()
        return isinstance(self._lines, Sequence)

    def __iter__(self) -> Iterator[Line]:
        given_lines = self._lines
        if isinstance(given_lines, io.IOBase):
            given_lines = _limited_lines(given_lines.readline)
        for number, given in enumerate(given_lines, start=1):
            content = _as_bytes(given, number)
            if len(content) > MAX_LINE_BYTES:
                yield Line(number, content[:_SHOWN_OF_LONG_LINE], is_too_long=True)
                continue
            # Files that were joined have a mark each, so any line may begin with one.
            content = content.removeprefix(_BYTE_ORDER_MARK).rstrip(_BLANK)
            if content:
                yield Line(number, content, is_too_long=False)


def _limited_lines(read_line: Callable[[int], str | bytes]) -> Iterator[str | bytes]:
    """A file's lines. One that is too long is cut off past the limit, so it takes little memory."""
    while piece := read_line(MAX_LINE_BYTES + 1):
        yield piece
        while len(piece) > MAX_LINE_BYTES and piece[-1:] not in ("\n", b"\n"):
            piece = read_line(MAX_LINE_BYTES + 1)


def _as_bytes(line: object, number: int) -> bytes:
    if isinstance(line, bytes):
        return line
    if isinstance(line, str):
        return line.encode(errors="surrogatepass")  # `Line.text` refuses a lone surrogate.
    raise TypeError(f"line {number:,} must be a str or bytes, not {type(line).__name__}")
