"""Splitting the body of a request, a JSON array or JSON Lines, into one `Line` for each event.

Only the frame is judged here. What is wrong inside one event is left for `decoding` to find, so
that it costs that event alone.
"""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from io import BytesIO
from itertools import count, islice

from accounting.recording.wire import limits
from accounting.recording.wire.decoding import syntax_fault
from accounting.recording.wire.lines import MAX_LINE_BYTES, Input, Line

_GZIP_MARK = b"\x1f\x8b"
_WIDE_TEXT = re.compile(rb"\xff\xfe|\xfe\xff|[\[{]\0|\0[\[{]")  # How JSON in UTF-16 begins.
_ARRAY_START = re.compile(rb"(?:\xef\xbb\xbf|\s)*+\[")
_SPACE = re.compile(r"[ \t\r\n]*")
_AFTER_ARRAY = re.compile(r"[ \t\r\n\x1a]*")  # DOS tools end a file with Ctrl-Z.
# It only finds where a value ends, so it keeps no object, and takes all that it can step over.
_SKIPPER = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len, strict=False)


class TooLargeError(ValueError):
    """A body is past a limit. Its events may be sent again in smaller parts."""


def lines_of(body: bytes, *, is_said_to_be_gzip: bool = False) -> list[Line]:
    """A body's events, each numbered by its line, or by its place in the array.

    A `ValueError` says why the body cannot be read as a whole.
    """
    if is_said_to_be_gzip or body.startswith(_GZIP_MARK):
        body = _gunzipped(body)
    if _WIDE_TEXT.match(body):
        raise ValueError("the body looks like UTF-16. Write events in UTF-8.")
    found = _elements(body) if _ARRAY_START.match(body) else Input(BytesIO(body))
    lines = list(islice(found, limits.MAX_EVENTS + 1))
    if len(lines) > limits.MAX_EVENTS:
        raise TooLargeError(
            f"the body has over {limits.MAX_EVENTS:,} events, which is the limit. "
            "Send fewer at a time."
        )
    return lines


def check_size(size: int, what: str = "the body") -> None:
    """Raise `TooLargeError` if so many bytes are too many for a body."""
    if size > limits.MAX_BODY_BYTES:
        raise TooLargeError(
            f"{what} is over the limit of {limits.MAX_BODY_BYTES:,} bytes. "
            "Send fewer events at a time."
        )


def _gunzipped(body: bytes) -> bytes:
    """The content of gzip data, of which no more is expanded than a body may have."""
    try:
        with gzip.GzipFile(fileobj=BytesIO(body)) as file:
            content = file.read(limits.MAX_BODY_BYTES + 1)
    except EOFError:
        raise ValueError("the body is gzip data that has been cut off.") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"the body cannot be read as gzip: {error}") from None
    check_size(len(content), "after gunzip, the body")
    return content


def _elements(body: bytes) -> Iterator[Line]:
    """The elements of a JSON array, each with the very bytes that were sent."""
    text = body.decode(errors="surrogateescape")
    position = _after_space(text, text.index("[") + 1)
    if not text.startswith("]", position):
        for number in count(1):
            end = _end_of_value(text, position, number)
            content = text[position:end].encode(errors="surrogateescape")
            yield Line(number, content, is_too_long=len(content) > MAX_LINE_BYTES)
            position = _after_space(text, end)
            if text.startswith("]", position):
                break
            if position == len(text):
                raise _not_an_array(f"it is cut off after event {number:,}")
            if not text.startswith(",", position):
                raise _not_an_array(f"a comma or ] must follow event {number:,}")
            position = _after_space(text, position + 1)
    if not _AFTER_ARRAY.fullmatch(text, position + 1):
        raise _not_an_array(f"more follows its end at character {position + 1:,}")


def _end_of_value(text: str, start: int, number: int) -> int:
    try:
        _value, end = _SKIPPER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise _not_an_array(f"in event {number:,}: {syntax_fault(error)}") from None
    except RecursionError:
        raise _not_an_array(f"event {number:,} is nested too deeply") from None
    return end


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    assert space is not None
    return space.end()


def _not_an_array(cause: str) -> ValueError:
    return ValueError(f"the body cannot be read as a JSON array: {cause}.")
